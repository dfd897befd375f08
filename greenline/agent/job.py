"""One task as a role sees it: its feature, its model, its workspace and its journal.

A role is a plain async function of a Job. After a crash it runs again from the top, and the journal
answers for every step that it had finished. So whatever costs money, changes files or may differ
between runs goes through `ask` or `step`. A journal that no longer matches the role, because the settings or
the role have changed, is dropped, and the turn starts again from the files that it had saved.
"""

import contextlib
import json
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from pydantic import ValidationError

from greenline.agent.ignored import ignored_sources
from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchRevised, Paused
from greenline.bus.events.calls import PauseWanted
from greenline.bus.events.task import Outcome, Stepped, Task
from greenline.bus.log import Lease
from greenline.bus.timing import busy
from greenline.bus.view import BatchView
from greenline.git.store import Store
from greenline.models.model import Completion, ModelError, Request
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.secrets.mask import mask_fields
from greenline.workspace.hidden import learn_secrets
from greenline.workspace.workspace import Workspace, borrow

R = TypeVar("R", bound=Record)

# Entries of a journal that answer no step, and only hold files.
_SAVED = "saved"  # in the middle of a long step
_RESTART = "restart"  # the entries before it no longer count


class Stopped(Exception):
    """Ends the task with the outcome `stopped`. The message is the blocker."""


class Asked(Exception):
    """Ends the task with the outcome `waits`. The message is a question for the user."""


class _JournalDiffers(Exception):
    """The role takes another step than the one that its journal holds next."""


class LeaseEnded(Exception):
    """The task was cancelled, or another worker has it now."""


class Answer(Record):
    """A call's journal entry. No completion means that the prompt was too long."""

    completion: Completion | None = None


class NoProgress(Record):
    """For `save`, where there is nothing to keep but the files."""


Commit = Callable[[Answer, Sequence[Event]], Awaitable[None]]


class Caller(Protocol):
    async def __call__(self, job: "Job", request: Request, commit: Commit) -> None:
        """Gets an answer, and hands it to `commit` with the events that must be stored together with it."""
        ...

    async def admit(self, job: "Job") -> None:
        """Returns once the caps leave room for a run of an outside program."""
        ...


class Gate(Protocol):
    """What a role may learn from the verifier's side."""

    async def complaint(self, job: "Job") -> str | None:
        """What the rules that need no test run say against the work so far."""
        ...

    def lessons(self, job: "Job") -> list[str]:
        """Those of the work that had landed in this batch when the task became ready."""
        ...

    async def failing_output(self, job: "Job", command: str | None) -> str:
        """What the command printed when the verifier saw it fail on the very files that the job has."""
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
        gate: Gate,
        journal: list[Stepped],
        ready_at: float,
    ) -> None:
        assert task.feature and task.route and view.head
        self.task, self.feature, self.route = task, task.feature, task.route
        self.view, self.bus, self.store, self.gate = view, bus, store, gate
        self.lease, self._caller = lease, caller
        self.ready_at = ready_at  # by the log's clock, so the same in every run of the role
        self.base = task.dossier.base or view.head
        self.steps = journal[-1].step + 1 if journal else 0  # the number of the journal's next entry
        self.check_seconds = 0.0  # what the project's check took in its latest accepted run, if there is one
        self.cancelled = False  # no other worker will take the task
        self._workspace: Workspace | None = None
        self._held = contextlib.AsyncExitStack()
        self._touched = False
        self.keeps_files = True  # false for a turn whose files are no part of the work
        self._checked_out = 0.0  # when the workspace was ready
        self._begin(journal[max((at for at, entry in enumerate(journal) if entry.what == _RESTART), default=0) :])

    def _begin(self, journal: list[Stepped]) -> None:
        self.work = self.task.dossier.work or self.base
        # The first step will find the files of an earlier try at this turn.
        self.interrupted = bool(journal) and journal[0].what in (_SAVED, _RESTART)
        self.progress: bytes | None = None  # what the step that was interrupted last gave to `save`
        self._journal = deque(journal)
        self._kept: dict[str, Any] = {"needs": None} if self.task.dossier.needs == "answer" else {}

    @property
    def dossier(self) -> Dossier:
        """As it arrived, with the work so far and all that was given to `keep`."""
        return self.task.dossier.but(**self._kept).but(base=self.base, work=self.work)

    def keep(self, **fields: Any) -> None:
        """Changes the dossier in a way that lasts even if the role is stopped or asks a question."""
        self._kept |= fields

    @contextlib.contextmanager
    def discarding_files(self) -> Iterator[None]:
        """What the role changes in the block never joins the work, not even through the journal after a crash."""
        before, self.keeps_files = self.work, False
        try:
            yield
        finally:
            self.work = before

    async def play(self, role: Callable[["Job"], Awaitable[Outcome]]) -> Outcome:
        async with self._held:
            await self.store.fetch(self.base, self.work, self.view.first_base)
            if check := next(reversed(self.view.checks.values()), None):
                self.check_seconds = json.loads(await self.bus.get(check)).get("seconds", 0.0)
            await learn_secrets(self.store, self.view.settings)
            latest = self._journal[-1].work if self._journal else None
            with contextlib.suppress(_JournalDiffers):
                outcome = await self._outcome(role)
                if all(entry.what in (_SAVED, _RESTART) for entry in self._journal):
                    return outcome
            self.work = latest or self.work
            await self.publish(restart := self._entry(_RESTART, NoProgress()))
            self._begin([restart])
            return await self._outcome(role)

    async def _outcome(self, role: Callable[["Job"], Awaitable[Outcome]]) -> Outcome:
        try:
            return await role(self)
        except Stopped as why:
            return Outcome("stopped", self.dossier.after_role(self.task.dossier), str(why), "stopped")
        except Asked as question:
            waiting = self.dossier.after_role(self.task.dossier).but(needs="answer", feedback="")
            return Outcome("waits", waiting, str(question), "question")

    async def workspace(self, changes: bool = True) -> Workspace:
        """The work so far, checked out. Use it inside a `step`, which then saves any changes."""
        if self._workspace is None:
            await self.store.fetch(self.work)
            workspace = await self._held.enter_async_context(borrow(self.store, self.view.settings, "agent"))
            async with self.busy("the set-up", setup=True):
                failure = await workspace.checkout(self.work.commit, self.base.commit)
            # A set-up that the work itself broke is the developer's to mend.
            if failure and self.work == self.base:
                raise Stopped(f"the set-up fails (exit {failure.code}): {clip(failure.output.strip(), 500)}")
            self._workspace, self._checked_out = workspace, time.time()
        self._touched |= changes
        return self._workspace

    async def snapshot(self) -> None:
        """Brings `work` up to date with the workspace, inside a step."""
        if self._touched and self._workspace:
            self.work = await self._workspace.snapshot(self.base)

    async def ignored_sources(self) -> list[str]:
        """The source files that were written in this turn and that git ignores."""
        return await ignored_sources(self._workspace, self._checked_out) if self._workspace else []

    async def install(self) -> str:
        """Runs the set-up if a manifest has changed, so that its lock file joins the work. Returns any complaint."""
        if self._touched and self._workspace and self.view.settings.setup:
            async with self.busy("the set-up", setup=True):
                if failure := await self._workspace.install():
                    return f"A manifest changed, and the set-up now fails:\n{clip(failure.output.strip(), 4000)}"
        return ""

    def busy(self, what: str, setup: bool = False) -> contextlib.AbstractAsyncContextManager[object]:
        """Shows the user what runs, if it is slow."""
        return busy(self.bus, self.view.id, self.feature.id, what, setup=setup)

    async def step(self, what: str, kind: type[R], act: Callable[[], Awaitable[R]]) -> R:
        """Does `act` once, however often the role runs, and stores its result with the files after it."""
        if (result := await self._replay(what, kind)) is None:
            result = await act()
            await self.snapshot()
            self._touched, self.progress = False, None
            await self.publish(self._entry(what, result))
        return result

    async def save(self, progress: Record) -> None:
        """Stores the files in the middle of a long step, if they or `progress` have changed."""
        before, body = self.work, progress.model_dump_json().encode()
        self.work = await (await self.workspace()).peek(self.base)
        if self.work.commit != before.commit or body != (self.progress or b"{}"):
            self.progress = body
            # A cancelled task has no lease, and no successor whose journal this could disturb.
            await self.bus.publish(self._entry(_SAVED, progress), lease=None if self.cancelled else self.lease)

    async def ask(self, request: Request) -> Completion:
        """One model call. Raises ModelError only for a prompt that is too long."""
        answers = []

        async def commit(answer: Answer, events: Sequence[Event]) -> None:
            answers.append(answer)
            await self.publish(*events, self._entry("reply", answer))

        if stored := await self._replay("reply", Answer):
            answers.append(stored)
        else:
            await self._caller(self, mask_fields(request, ("system", "text")), commit)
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
        await pause(self.bus, self.view, paused, self.task.id)

    def _entry(self, what: str, result: Record) -> Stepped:
        blob = self.bus.put(result.model_dump_json().encode())
        where = {"batch": self.view.id, "task": self.task.id, "feature": self.feature.id}
        self.steps += 1
        return Stepped(**where, step=self.steps - 1, what=what, blob=blob, work=self.work if self.keeps_files else None)

    async def _replay(self, what: str, kind: type[R]) -> R | None:
        """The stored result of the next step. None if that step was never finished."""
        while self._journal:
            entry = self._journal.popleft()
            self.work = entry.work or self.work
            await self.store.fetch(self.work)
            if entry.what == _SAVED:
                self.progress = await self.bus.get(entry.blob)
            elif entry.what == what:
                self.progress = None
                try:
                    return kind.model_validate_json(await self.bus.get(entry.blob))
                except ValidationError:
                    raise _JournalDiffers from None
            elif entry.what != _RESTART:
                raise _JournalDiffers
        return None


async def pause(bus: Bus, view: BatchView, paused: Paused, task: str | None = None) -> None:
    """Pauses the batch, and returns once the view shows that it has been revised.

    A pause ends the run, so where outside programs may be at work, the pacer publishes it after they have ended.
    """
    seen, waits = view.seq, view.settings.outside_agent and paused.cause != "disk"
    await bus.publish(PauseWanted(batch=view.id, pause=paused, task=task) if waits else paused)
    async for page in bus.follow([BatchRevised], view.id, after=seen):
        while view.seq < page[-1].seq:
            await view.changed()
        return
