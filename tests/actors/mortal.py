"""A fleet in this process whose actors can be killed, on nodes that come and go."""

import asyncio
import contextlib

from greenline.actors.runtime.supervisor import Died, Site, build, staff
from greenline.bus.bus import Bus
from greenline.bus.log import open_log
from greenline.client.config import load_settings
from greenline.client.run import run_batch
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from tests.project import Recorder


class Mortal:
    def __init__(self, nodes=None):
        self.site, self.living, self.posts, self.asked = Site(), {}, [], []
        self.site.nodes = nodes or self.site.nodes
        self.site.ask_for = self.asked.append
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def __call__(self, place, settings):
        async with open_log(place) as log, asyncio.TaskGroup() as group:
            self.bus = Bus(log)
            staffing = group.create_task(staff(Bus(log), settings, self._launch, self.site))
            yield self.bus
            staffing.cancel()

    async def _launch(self, post):
        self.posts.append(post)
        self.living[post] = asyncio.create_task(build(post, Bus(self.bus.log)).run())
        self.notify()
        try:
            await self.living[post]
        except asyncio.CancelledError:
            if asyncio.current_task().cancelling():
                raise
            raise Died("killed") from None
        finally:
            del self.living[post]
            self.notify()

    def of(self, kind):
        return [post for post in self.living if post.kind == kind]

    def kill(self, kind):
        for post in self.of(kind):
            self.living[post].cancel()

    def move_to(self, *nodes):
        self.site.nodes = list(nodes)
        self.site.changed.set()

    def notify(self):
        self._changed.set()

    async def until(self, holds):
        """Looks again whenever an actor comes or goes, and at each `notify`."""
        while not holds():
            self._changed.clear()
            await self._changed.wait()

    def run(self, project, director=None, **settings):
        """Runs a batch, with `director()` beside it."""

        async def both():
            project.recorder = Recorder(lambda view, event: self.notify())
            listed, loaded = read_list(None, project.root), load_settings(project.root, settings)
            async with asyncio.timeout(300), asyncio.TaskGroup() as group:
                if director:
                    group.create_task(director())
                return await run_batch(Repository(project.root), listed, loaded, self, project.recorder)

        return asyncio.run(both())
