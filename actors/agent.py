"""An agent: the actor of one role. It mostly waits, so it holds several conversations at once."""

from greenline.actors import roles
from greenline.actors.calling import Calling
from greenline.actors.worker import Worker
from greenline.agent.job import Job
from greenline.bus.batch_events import FeatureMoved
from greenline.bus.bus import Bus, Entry
from greenline.bus.log import Lease
from greenline.bus.task_events import Outcome, Stepped, Task
from greenline.bus.view import BatchView


class Agent(Worker):
    kinds = (FeatureMoved, *Calling.kinds)

    def __init__(self, bus: Bus, name: str, role: str) -> None:
        super().__init__(bus, name, role)
        self._calling = Calling()

    def seen(self, entry: Entry) -> None:
        super().seen(entry)
        self._calling.seen(entry)

    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome:
        journal = [e.event async for e in self.bus.replay([Stepped], topic=task.id) if isinstance(e.event, Stepped)]
        return await Job(task, lease, view, self.bus, self.store(view), self._calling, journal).play(roles.play)
