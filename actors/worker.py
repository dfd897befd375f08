"""Takes tasks from one queue, holds their leases while they run, and publishes their outcomes."""

import asyncio
import errno
import logging
from abc import ABC, abstractmethod

from greenline.actors.views import Views
from greenline.agent.job import LeaseEnded, pause
from greenline.bus.batch_events import BatchEnded, BatchRevised, Paused
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.event import Event
from greenline.bus.gate_events import Landed
from greenline.bus.log import LEASE_SECONDS, Claim, Lease
from greenline.bus.task_events import Outcome, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.view import BatchView
from greenline.workspace.store import Store

_STRIKES = 5
_DISK = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)

logger = logging.getLogger(__name__)


class Worker(ABC):
    kinds: tuple[type[Event], ...] = ()  # what its views need beyond settings and landings

    def __init__(self, bus: Bus, name: str, queue: str, slots: int) -> None:
        self.bus, self.name, self.queue, self.slots = bus, name, queue, slots
        self.views = Views(bus, [BatchRevised, Landed, TaskCancelled, *self.kinds], self.seen)
        self._running: dict[Lease, tuple[str, asyncio.Task[None]]] = {}
        self._room = asyncio.Event()
        self._stores: dict[str, Store] = {}

    @abstractmethod
    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome: ...

    def store(self, view: BatchView) -> Store:
        if view.id not in self._stores:
            self._stores[view.id] = Store(view.spec.source, self.bus)
        return self._stores[view.id]

    def seen(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchEnded):
            self._stores.pop(event.batch, None)
        if isinstance(event, TaskCancelled | BatchEnded):
            for lease, (batch, running) in self._running.items():
                if batch == event.batch and event.topic() in (None, lease.topic):
                    running.cancel()

    async def run(self) -> None:
        await self.bus.log.release(self.name)
        await self.views.start()
        async with asyncio.TaskGroup() as group:
            group.create_task(self.views.follow())
            group.create_task(self._renew())
            while True:
                while (free := self.slots - len(self._running)) <= 0:
                    self._room.clear()
                    await self._room.wait()
                claims = await self.bus.log.claim(self.queue, self.name, free, LEASE_SECONDS, WAIT_SECONDS)
                if claims:
                    await self.views.catch_up()
                for claim in claims:
                    ready = Entry.of(claim.stored).event
                    assert isinstance(ready, TaskReady)
                    self._running[claim.lease] = ready.batch, group.create_task(self._work(ready, claim))

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            for lease in await self.bus.log.renew(list(self._running), LEASE_SECONDS) if self._running else ():
                if lease in self._running:
                    self._running[lease][1].cancel()

    async def _work(self, ready: TaskReady, claim: Claim) -> None:
        task, lease = ready.task, claim.lease
        where = {"batch": ready.batch, "task": task.id, "feature": task.feature and task.feature.id}
        try:
            if (view := self.views.open.get(ready.batch)) is None:
                await self.bus.publish(TaskCancelled(**where))
            elif await self.bus.publish(TaskStarted(**where, worker=self.name), lease=lease):
                name, dossier, summary, reason = await self._outcome(task, claim, view)
                done = TaskDone(**where, outcome=name, dossier=dossier, summary=summary, reason=reason)
                await self.bus.publish(done, lease=lease)
        except LeaseEnded:
            pass
        finally:
            del self._running[lease]
            self._room.set()

    async def _outcome(self, task: Task, claim: Claim, view: BatchView) -> Outcome:
        if claim.strikes >= _STRIKES:
            return Outcome("crashed", task.dossier, f"its worker died {claim.strikes} times in a row", "crashed")
        while True:
            try:
                return await self.handle(task, claim.lease, view)
            except LeaseEnded:
                raise
            except Exception as error:
                if not (isinstance(error, OSError) and error.errno in _DISK):
                    logger.exception("%s failed on %s", self.name, task.id)
                    why = f"the {task.role} failed: {type(error).__name__}: {error}"
                    return Outcome("crashed", task.dossier, why, "crashed")
                reason = f"cannot write {error.filename or 'to the disk'}: {error.strerror}. Mend that and run again."
                await pause(self.bus, view, Paused(batch=view.id, cause="disk", reason=reason))
