"""Takes work from one queue, holds its leases while it runs, and publishes the outcomes of tasks."""

import asyncio
import contextlib
import errno
import logging
import os
import shutil
import socket
from abc import ABC, abstractmethod
from functools import partial
from pathlib import Path
from typing import NamedTuple

from greenline.agent.job import LeaseEnded, pause
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchRevised, Paused
from greenline.bus.events.fleet import Assigned
from greenline.bus.events.gate import RUNNER, Landed, RunEnded
from greenline.bus.events.task import Outcome, Stepped, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.log import LEASE_SECONDS, Ask, Claim, Lease, LogFailed, Pool
from greenline.bus.open_batches import Views
from greenline.bus.queue import SUSPECT
from greenline.bus.view import BatchView
from greenline.flows.flow import VERIFIER
from greenline.git.command import GitError
from greenline.git.store import Store, cache_root
from greenline.workspace.cleanup import clean_cache

_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EIO, errno.EFBIG)
_GIT_WORDS = (*map(os.strerror, _NUMBERS), "insufficient permission", "Out of diskspace")
_LEAST_BYTES = 2**20


def disk_pause(batch: str, error: BaseException, where: str = "") -> Paused | None:
    """The pause for `error`, if the disk is its cause."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (disk_pause(batch, inner, where) for inner in error.exceptions)), None)
    if isinstance(error, OSError) and error.errno in _NUMBERS:
        cause = f"cannot write to {error.filename or 'the disk'}{where}: {error.strerror}"
    elif isinstance(error, GitError) and any(words in str(error) for words in _GIT_WORDS):
        cause = f"cannot write to the disk{where}: {' '.join(str(error).split())}"
    else:
        return None
    return Paused(batch=batch, cause="disk", reason=f"{cause}. Make room or mend its permissions, and run again.")


def require_room(folder: Path) -> None:
    """On a full disk a test fails for no fault of the code, so no verdict from there counts."""
    folder.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < _LEAST_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


STRIKES = SUSPECT + 2
_UNPOOLED = (VERIFIER, RUNNER)
_PROBATION_SECONDS = 30  # for which a suspect keeps new work out of its worker

logger = logging.getLogger(__name__)


class _Held(NamedTuple):
    batch: str
    suspect: bool
    running: asyncio.Task[None]


class Consumer(ABC):
    kinds: tuple[type[Event], ...] = ()  # what its views need beyond settings, pauses and landings
    waits_out_pauses = True

    def __init__(self, bus: Bus, name: str, queue: str, slots: int = 1) -> None:
        """It holds `slots` tasks at most, until the fleet assigns it another number."""
        self.bus, self.name, self.queue = bus, name, queue
        self.views = Views(bus, [BatchRevised, Paused, Landed, TaskCancelled, *self.kinds], self.seen)
        self._slots, self._pool = slots, 0
        self.run_slots = 1  # the commands that a cluster runs at once
        self._held: dict[Lease, _Held] = {}
        self._changed = asyncio.Event()
        self._stores: dict[str, Store] = {}
        self.node = socket.gethostname()

    @abstractmethod
    async def work(self, event: Event, claim: Claim) -> None:
        """Does what the event asks, and publishes one that settles it."""

    def store(self, view: BatchView) -> Store:
        if view.id not in self._stores:
            self._stores[view.id] = Store(view.spec.source, self.bus)
        return self._stores[view.id]

    def seen(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchEnded):
            self._stores.pop(event.batch, None)
        if isinstance(event, TaskCancelled | BatchEnded) or (isinstance(event, RunEnded) and not event.result):
            for lease, held in self._held.items():
                if held.batch == event.batch and event.topic() in (None, lease.topic):
                    held.running.cancel()
        if isinstance(event, Paused | BatchRevised):
            self._changed.set()

    async def run(self) -> None:
        """Returns once it has been assigned no slots, and has finished what it held."""
        async for entry in self.bus.replay([Assigned], topic=self.name):
            self._assign(entry)
        await self.views.start()
        async with asyncio.TaskGroup() as group:
            chores = (self.views.follow(), self._follow_assignments(), self._renew())
            standing = [group.create_task(chore) for chore in chores]
            group.create_task(asyncio.to_thread(clean_cache))
            while self._slots or self._held:
                self._changed.clear()
                if (ask := self._ask()).limit > 0:
                    await self._take(ask, group)
                else:
                    await self._changed.wait()
            for chore in standing:
                chore.cancel()

    def _ask(self) -> Ask:
        """Tasks that wait out a pause take no room, or one batch's pause would stop the others."""
        views = self.views.open.values() if self.waits_out_pauses else ()
        paused = tuple(view.id for view in views if view.paused and view.paused.cause not in ("approval", "blocked"))
        return Ask(
            self.queue,
            self.name,
            ticket=os.urandom(8).hex(),
            limit=self._slots - sum(held.batch not in paused for held in self._held.values()),
            suspects=not any(held.suspect for held in self._held.values()),
            pool=Pool(self._pool, _UNPOOLED, paused) if self._pool and self.queue not in _UNPOOLED else None,
        )

    async def _take(self, ask: Ask, group: asyncio.TaskGroup) -> None:
        if claims := await self._claim(ask):
            await self.views.catch_up()
        for claim in claims:
            ready = Entry.of(claim.stored).event
            running = group.create_task(self.work(ready, claim))
            running.add_done_callback(partial(self._let_go, claim.lease))
            self._held[claim.lease] = _Held(ready.batch, claim.strikes >= SUSPECT, running)
            if claim.strikes >= SUSPECT:
                await asyncio.wait([running], timeout=_PROBATION_SECONDS)

    async def _claim(self, ask: Ask) -> list[Claim]:
        """Waits for work, and takes the request back if its terms no longer hold."""
        claiming = asyncio.create_task(self.bus.log.claim(ask, WAIT_SECONDS))
        claiming.add_done_callback(lambda _: self._changed.set())
        try:
            while not claiming.done():
                now = self._ask()
                if now.limit < ask.limit or (now.pool, now.suspects) != (ask.pool, ask.suspects):
                    await self.bus.log.withdraw(ask.ticket)
                    break
                self._changed.clear()
                await self._changed.wait()
            return await claiming
        finally:
            claiming.cancel()

    def _let_go(self, lease: Lease, ended: asyncio.Task[None]) -> None:
        del self._held[lease]
        self._changed.set()

    async def _follow_assignments(self) -> None:
        async for page in self.bus.follow([Assigned], topic=self.name):
            self._assign(page[-1])

    def _assign(self, entry: Entry) -> None:
        assert isinstance(entry.event, Assigned)
        self._slots, self._pool = entry.event.slots, entry.event.pool or 0
        self.run_slots = max(1, entry.event.run_slots)
        self._changed.set()

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            for lease in await self.bus.log.renew(list(self._held), LEASE_SECONDS) if self._held else ():
                if lease in self._held:
                    self._held[lease].running.cancel()


class Worker(Consumer):
    @abstractmethod
    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome: ...

    async def work(self, event: Event, claim: Claim) -> None:
        assert isinstance(event, TaskReady)
        task, lease = event.task, claim.lease
        where = {"batch": event.batch, "task": task.id, "feature": task.feature and task.feature.id}
        with contextlib.suppress(LeaseEnded):
            if (view := self.views.open.get(event.batch)) is None:
                await self.bus.publish(TaskCancelled(**where))
            elif await self.bus.publish(TaskStarted(**where, worker=f"{self.name}@{self.node}"), lease=lease):
                name, dossier, summary, reason = await self.outcome(task, claim, view)
                done = TaskDone(**where, outcome=name, dossier=dossier, summary=summary, reason=reason)
                await self.bus.publish(done, lease=lease)

    def pause_for(self, view: BatchView, error: BaseException) -> Paused | None:
        """The pause for an error that is the machine's doing."""
        return disk_pause(view.id, error, f" on {self.node}")

    async def _crashed(self, task: Task, why: str) -> Outcome:
        """With the files as its journal last had them."""
        dossier = task.dossier
        async for entry in self.bus.replay([Stepped], topic=task.id):
            if isinstance(entry.event, Stepped) and entry.event.work and dossier.base:
                dossier = dossier.but(work=entry.event.work)
        return Outcome("crashed", dossier, why, "crashed")

    async def outcome(self, task: Task, claim: Claim, view: BatchView) -> Outcome:
        if claim.strikes >= STRIKES:
            why = f"it kills its worker: the {task.role} died {claim.strikes} times in a row while it held this work"
            return await self._crashed(task, why)
        while True:
            try:
                require_room(cache_root())
                outcome = await self.handle(task, claim.lease, view)
                if outcome.name != "pass":
                    require_room(cache_root())
                return outcome
            except (LeaseEnded, LogFailed):
                raise
            except (Exception, SystemExit, asyncio.CancelledError) as error:
                if (this := asyncio.current_task()) and this.cancelling():
                    raise
                if not (paused := self.pause_for(view, error)):
                    logger.exception("%s failed on %s", self.name, task.id)
                    why = f"the {task.role} failed: {type(error).__name__}: {error}"
                    return await self._crashed(task, why)
                await pause(self.bus, view, paused)
