"""An agent: the actor of one role. It mostly waits, so it holds several conversations at once."""

import contextlib
import threading

from greenline.actors import roles
from greenline.actors.model_calls import ModelCalls
from greenline.actors.worker import Worker
from greenline.agent.job import Job
from greenline.bus.bus import Bus, Entry
from greenline.bus.events.batch import BatchSubmitted, FeatureMoved
from greenline.bus.events.task import Outcome, Stepped, Task
from greenline.bus.log import Lease
from greenline.bus.view import BatchView
from greenline.models.providers import choose, connect
from greenline.settings import Settings


class Agent(Worker):
    kinds = (FeatureMoved, *ModelCalls.kinds)

    def __init__(self, bus: Bus, name: str, role: str) -> None:
        super().__init__(bus, name, role)
        self._calling = ModelCalls()

    def seen(self, entry: Entry) -> None:
        super().seen(entry)
        self._calling.seen(entry)
        if isinstance(entry.event, BatchSubmitted) and not (settings := entry.event.spec.settings).outside_agent:
            threading.Thread(target=self._load_sdk, args=(settings,), daemon=True).start()

    def _load_sdk(self, settings: Settings) -> None:
        """It takes a second or more, which passes while the base is checked. The first call reports any fault."""
        with contextlib.suppress(Exception):
            connect(choose(settings, self.queue), settings.call_timeout)

    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome:
        journal = [e.event async for e in self.bus.replay([Stepped], topic=task.id) if isinstance(e.event, Stepped)]
        return await Job(task, lease, view, self.bus, self.store(view), self._calling, journal).play(roles.play)
