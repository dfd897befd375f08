"""Events of the fleet, which belong to no batch."""

from typing import ClassVar

from greenline.bus.events import Event

FLEET = ""
"""Their `batch`."""


class Pooled(Event):
    """All batches together get at most `workers` agents at a time. None lifts the limit."""

    TOPIC: ClassVar[str] = "pool"
    workers: int | None
    started_with: int | None = None  # the service's own --workers at that time; 0 if it had none

    def topic(self) -> str:
        return self.TOPIC


class Assigned(Event):
    """How many tasks an agent may hold from now on. With none, it finishes what it holds and leaves."""

    worker: str
    slots: int
    pool: int | None
    run_slots: int = 0  # for the verifier on a cluster: the commands that all nodes together run at once

    def topic(self) -> str:
        return self.worker
