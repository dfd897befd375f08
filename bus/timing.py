"""Where a batch's time goes, and what is running now."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from typing import Literal

from greenline.bus.bus import Bus
from greenline.bus.events import Event
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import Busy, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.flows.flow import PERSON, VERIFIER

Part = Literal["model", "tools", "set-up", "tests", "waiting"]
PARTS: tuple[Part, ...] = ("model", "tools", "set-up", "tests", "waiting")

_SLOW_SECONDS = 1.0


class TimeSpent:
    """Seconds, summed over work that runs side by side. `tools` are agents' own commands and edits.

    `waiting` is a step's time in the queue, a call's time held by the pacer or a limit, and a ride on the train.
    """

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(PARTS, 0.0)
        self.runs: Counter[str] = Counter()  # the verifier's, by their purpose
        self._since: dict[str, tuple[Task, float]] = {}  # by task
        self._counted: dict[str | None, float] = {}  # by feature: seconds of its running step that have their part

    def add(self, event: Event, now: float) -> list[tuple[Part, float]]:
        """Returns what the event adds."""
        added = [(part, seconds) for part, seconds in self._parts(event, now) if seconds > 0]
        for part, seconds in added:
            self.seconds[part] += seconds
        return added

    def _parts(self, event: Event, now: float) -> Iterator[tuple[Part, float]]:
        match event:
            case CallSettled():
                self._count(event.feature, event.seconds + event.waited)
                yield from (("model", event.seconds), ("waiting", event.waited))
            case Ran():
                self.runs[event.purpose] += 1
                yield from (("tests", event.seconds), ("set-up", event.setup_seconds))
            case Busy(setup_seconds=seconds):
                self._count(event.feature, seconds)
                yield "set-up", seconds
            case TaskReady(task=task) if task.feature and task.role != PERSON:
                self._since[task.id] = task, now
            case TaskStarted() if event.task in self._since:
                task, since = self._since[event.task]
                self._since[task.id] = task, now
                self._counted.pop(event.feature, None)
                yield "waiting", now - since
            case TaskDone() | TaskCancelled():
                yield from self._ended(event.task, now)
            case Landed():
                for name in event.tasks:
                    yield from self._ended(name, now)

    def _count(self, feature: str | None, seconds: float) -> None:
        self._counted[feature] = self._counted.get(feature, 0) + seconds

    def _ended(self, name: str, now: float) -> Iterator[tuple[Part, float]]:
        task, since = self._since.pop(name, (None, now))
        if task and task.feature and task.role != VERIFIER:
            yield "tools", now - since - self._counted.pop(task.feature.id, 0)
        elif task and task.options.get("do") == "land":
            yield "waiting", now - since


@contextlib.asynccontextmanager
async def busy(bus: Bus, batch: str, feature: str | None, what: str, setup: bool = False) -> AsyncIterator[None]:
    """Says what is running, if that turns out to be slow. With `setup`, its time counts as an agent's set-up."""
    event, start = Busy(batch=batch, feature=feature, what=what), time.monotonic()

    async def say() -> None:
        await asyncio.sleep(_SLOW_SECONDS)
        await bus.publish(event)

    saying = asyncio.create_task(say())
    try:
        yield
    finally:
        saying.cancel()
        await asyncio.gather(saying, return_exceptions=True)
    if (seconds := time.monotonic() - start) >= _SLOW_SECONDS:
        await bus.publish(event.but(ended=True, setup_seconds=seconds * setup))
