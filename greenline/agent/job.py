"""One task as a role sees it: its feature, its model, its workspace and its journal.

A role is a plain async function of a Job. After a crash it runs again from the top, and the journal
answers for every step that it had finished. So whatever costs money, changes files or may differ
between runs goes through `ask` or `step`.
"""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol, TypeVar

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchRevised, Paused
from greenline.bus.events.task import Outcome, Stepped, Task
from greenline.bus.log import Lease
from greenline.bus.view import BatchView
from greenline.git.store import Store
from greenline.models.model import Completion, ModelError, Request
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.workspace.workspace import Workspace, borrow

R = TypeVar("R", bound=Record)


class Stopped(Exception):
    """Ends the task with the outcome `stopped`. The message is the blocker."""


class LeaseEnded(Exception):
    """The task was cancelled, or another worker has it now."""


class Answer(Record):
    """A call's journal entry. No completion means that the prompt was too long."""

    completion: Completion | None = None


Commit = Callable[[Answer, Sequence[Event]], Awaitable[None]]


class Caller(Protocol):
    async def __call__(self, job: "Job", request: Request, commit: Commit) -> None:
        """Gets an answer, and hands it to `commit` with the events that must be stored together with it."""
        ...

    async def admit(self, job: "Job") -> None:
        """Returns once the caps leave room for a run of an outside program."""
        ...


class Job:
    def __init__(
        self,
        task: Task,
        lease: Lease,
        view: BatchView,
        bus: Bus,
        store: Store,
        caller: Caller,
        journal: list[Stepped],
    ) -> None:
        assert task.feature and task.route and view.head
        self.task, self.feature, self.route = task, task.feature, task.route
        self.view, self.bus, self.store = view, bus, store
        self.base = task.dossier.base or view.head
        self.work = task.dossier.work or self.base
        self.lease, self._caller, self._journal = lease, caller, journal
        self.steps = 0
        self._workspace: Workspace | None = None
        self._held = contextlib.AsyncExitStack()
        self._touched = False

    @property
    def dossier(self) -> Dossier:
        """As it arrived, with the work so far."""
        return self.task.dossier.but(base=self.base, work=self.work)

    async def play(self, role: Callable[["Job"], Awaitable[Outcome]]) -> Outcome:
        async with self._held:
            await self.store.fetch(self.base, self.work, self.view.first_base)
            try:
                return await role(self)
            except Stopped as why:
                return Outcome("stopped", self.dossier, str(why), "stopped")

    async def workspace(self, changes: bool = True) -> Workspace:
        """The work so far, checked out. Use it inside a `step`, which then saves any changes."""
        if self._workspace is None:
            await self.store.fetch(self.work)
            workspace = await self._held.enter_async_context(borrow(self.store, self.view.settings, "agent"))
            failure = await workspace.checkout(self.work.commit, self.base.commit)
            # A set-up that the work itself broke is the developer's to mend.
            if failure and self.work == self.base:
                raise Stopped(f"the set-up fails (exit {failure.code}): {clip(failure.output.strip(), 500)}")
            self._workspace = workspace
        self._touched |= changes
        return self._workspace

    async def step(self, what: str, kind: type[R], act: Callable[[], Awaitable[R]]) -> R:
        """Does `act` once, however often the role runs, and stores its result with the files after it."""
        if self.steps < len(self._journal):
            return await self._replay(kind)
        result = await act()
        if self._touched and self._workspace:
            self.work, self._touched = await self._workspace.snapshot(self.base), False
        await self._record(what, result)
        return result

    async def ask(self, request: Request) -> Completion:
        """One model call. Raises ModelError only for a prompt that is too long."""
        answers = []

        async def commit(answer: Answer, events: Sequence[Event]) -> None:
            answers.append(answer)
            await self._record("reply", answer, *events)

        if self.steps < len(self._journal):
            answers.append(await self._replay(Answer))
        else:
            await self._caller(self, request, commit)
        if answers[0].completion is None:
            raise ModelError("context", "the prompt is longer than the model's context")
        return answers[0].completion

    async def admit(self) -> None:
        await self._caller.admit(self)

    async def publish(self, *events: Event) -> None:
        if not await self.bus.publish(*events, lease=self.lease):
            raise LeaseEnded

    async def pause(self, paused: Paused) -> None:
        """Pauses the batch, and returns when it goes on."""
        await pause(self.bus, self.view, paused)

    async def _record(self, what: str, result: Record, *events: Event) -> None:
        blob = self.bus.put(result.model_dump_json().encode())
        where = {"batch": self.view.id, "task": self.task.id, "feature": self.feature.id}
        self.steps += 1
        await self.publish(*events, Stepped(**where, step=self.steps - 1, what=what, blob=blob, work=self.work))

    async def _replay(self, kind: type[R]) -> R:
        entry = self._journal[self.steps]
        self.steps += 1
        self.work = entry.work or self.work
        await self.store.fetch(self.work)
        return kind.model_validate_json(await self.bus.get(entry.blob))


async def pause(bus: Bus, view: BatchView, paused: Paused) -> None:
    """Publishes the pause, and returns once the view shows that the batch has been revised."""
    seen = view.seq
    await bus.publish(paused)
    async for page in bus.follow([BatchRevised], view.id, after=seen):
        while view.seq < page[-1].seq:
            await view.changed()
        return
