"""A service for tests: the real routes on a real port, with its fleet in this process."""

import asyncio
import contextlib
import os
import queue
import re
import threading
from concurrent.futures import Future

import httpx2
import msgpack

from greenline import Client
from greenline.bus.log import FORMAT
from greenline.client.config import load_settings
from greenline.client.remote import Remote, SharedKeeper
from greenline.git.repository import Repository
from greenline.web.admission import Policy
from greenline.web.server import Listener
from greenline.web.service import serve
from tests.project import fleet_in_process

TOKEN = "a-token-for-tests"


class Served:
    def __init__(self, state):
        self.state, self.port, self._thread = state, 0, None

    def start(self, home=None, allow=(), names=(), **settings):
        """Starts again on the same port, after `stop`."""
        os.environ["GREENLINE_TOKEN"] = TOKEN
        listener, ready = Listener("127.0.0.1", self.port, names), Future()
        self.url, self.port = listener.url, listener.socket.getsockname()[1]
        policy = Policy.of(load_settings(self.state, settings), allow)
        repository = home and Repository(home.root)

        async def main():
            task, loop = asyncio.current_task(), asyncio.get_running_loop()
            self._cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            try:
                with contextlib.suppress(asyncio.CancelledError):
                    await serve(listener, self.state, policy, repository, fleet_in_process, tell)
            except Exception as error:
                ready.done() or ready.set_exception(error)
                raise

        def tell(text):
            ready.done() or ready.set_result(text)

        self._thread = threading.Thread(target=asyncio.run, args=(main(),))
        self._thread.start()
        ready.result()
        self.client = Client(self.url, TOKEN)
        return self

    def stop(self):
        if self._thread and self._thread.is_alive():
            self._cancel()
            self._thread.join()

    def request(self, method, path, headers=None, token=TOKEN, **options):
        headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
        return httpx2.request(method, self.url + path, headers=headers, trust_env=False, timeout=120, **options)

    @contextlib.contextmanager
    def stream(self, path):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        with httpx2.stream("GET", self.url + path, headers=headers, trust_env=False, timeout=120) as response:
            yield response.iter_lines()

    def fetch(self, batch, project):
        """Brings back what has landed so far, which the service also does by itself a moment later."""

        async def sync():
            async with Remote(self.url, TOKEN) as remote:
                await SharedKeeper(Repository(project.root), remote.bus).sync(await remote.view(batch))

        asyncio.run(sync())

    def cli(self, project, *args):
        return project.cli(*args, "--server", self.url, env={"GREENLINE_TOKEN": TOKEN})

    def until(self, batch, holds):
        """Waits on the log until `holds(status)`."""
        cursor = 0
        while not holds(status := self.client.status(batch)):
            cursor = msgpack.unpackb(self.request("GET", f"/api/log?after={cursor}&wait=30&format={FORMAT}").content)[1]
        return status


class Held:
    """A script for the stand-in that keeps each named feature's first call waiting until it is let go."""

    def __init__(self, script, *names):
        self._script = script
        self.arrived = {name: threading.Event() for name in names}
        self.arrivals = queue.Queue()
        self._gates = {name: threading.Event() for name in names}

    def __call__(self, seen):
        if seen.feature in self._gates and not seen.turn:
            self.arrivals.put(seen.feature)
            self.arrived[seen.feature].set()
            self._gates[seen.feature].wait()
        return self._script(seen)

    def let_go(self, *names):
        for name in names or self._gates:
            self._gates[name].set()


def visit(page, service):
    page.goto(f"{service.url}/?token={TOKEN}")


def node(page, name, state):
    return page.get_by_role("link", name=re.compile(f"^{re.escape(name)}, {state}:"))
