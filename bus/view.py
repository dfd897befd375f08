"""A batch as it stands: a fold over its events. Status, reports and the verifier all read this."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from greenline.bus.bus import WAIT_SECONDS, Bus, Entry, Kinds
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSpec,
    BatchSubmitted,
    FeatureMoved,
    FeatureRemoved,
    Notice,
    Paused,
    Steered,
)
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.gate import Flaky, Landed
from greenline.bus.events.task import Noted, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON
from greenline.git.code import Code
from greenline.models.usage import Usage
from greenline.settings import Settings

Phase = Literal["running", "paused", "finished", "refused", "cancelled"]


@dataclass
class Progress:
    """How far one feature has come."""

    tasks: dict[str, Task] = field(default_factory=dict)  # those not yet done
    worker: str | None = None
    flow: str | None = None
    attempt: int = 0
    started: float | None = None
    ended: float | None = None
    usage: Usage = field(default_factory=Usage)
    base: Code | None = None
    work: Code | None = None
    commit: str | None = None


class BatchView:
    def __init__(self, entry: Entry) -> None:
        assert isinstance(entry.event, BatchSubmitted)
        self.id = entry.event.batch
        self.spec: BatchSpec = entry.event.spec
        self.seq = entry.seq
        self.started = self.time = entry.time
        self.features: dict[str, Feature] = {feature.id: _unproven(feature) for feature in self.spec.features}
        self.carried: dict[str, Feature] = {}
        self.progress: dict[str, Progress] = defaultdict(Progress)
        self.head: Code | None = None  # none until the verifier has opened the batch
        self.base: Code | None = None  # where it was last opened
        self.first_base: Code | None = None
        self.landings = 0
        self.checks: dict[str, str] = {}  # by each head so far: a blob with the check's result
        self._adopted: dict[str, str] = {}
        self._changed = asyncio.Event()
        self.usage = Usage()
        self.backlog: list[Noted] = []
        self.notices: list[str] = []
        self.flaky: list[Flaky] = []
        self.paused: Paused | None = None
        self.ended: BatchEnded | None = None

    @classmethod
    async def load(cls, bus: Bus, batch: str | None = None) -> "BatchView | None":
        """The named batch, or else the latest."""
        submitted = [entry async for entry in bus.replay([BatchSubmitted], batch)]
        if not submitted:
            return None
        view = cls(submitted[-1])
        async for entry in bus.replay(batch=view.id, after=view.seq):
            view.apply(entry)
        return view

    def apply(self, entry: Entry) -> None:
        """Takes in the batch's next event. One that it has seen changes nothing."""
        if entry.seq <= self.seq:
            return
        self.seq, self.time = entry.seq, entry.time
        self._changed.set()
        self._changed = asyncio.Event()
        match event := entry.event:
            case BatchRevised():
                self.spec, self.paused = event.spec, None
            case FeatureMoved():
                self._move(event.feature)
            case FeatureRemoved():
                self.features.pop(event.feature, None)
            case Landed():
                self._land(event)
            case TaskReady(task=task) if task.feature and task.route:
                progress = self.progress[task.feature.id]
                progress.tasks[task.id] = task
                progress.flow = task.route.flow
            case TaskStarted(feature=str(name)):
                self.progress[name].worker = event.worker
            case TaskCancelled(feature=str(name)):
                self.progress[name].tasks.pop(event.task, None)
            case TaskDone(feature=str(name), dossier=dossier):
                progress = self.progress[name]
                progress.tasks.pop(event.task, None)
                progress.attempt, progress.base, progress.work = dossier.attempt, dossier.base, dossier.work
            case CallSettled():
                self.usage += event.usage
                if event.feature:
                    self.progress[event.feature].usage += event.usage
            case Noted():
                self.backlog.append(event)
            case Notice():
                self.notices.append(event.text)
            case Flaky():
                self.flaky.append(event)
            case Paused():
                self.paused = event
            case Steered():
                self._steer(event)
            case BatchEnded():
                self.ended, self.paused = event, None

    async def changed(self) -> None:
        """Waits until the next event has been applied."""
        await self._changed.wait()

    def _move(self, feature: Feature) -> None:
        self.features[feature.id] = feature
        self.carried.pop(feature.id, None)
        progress = self.progress[feature.id]
        if feature.state == "active":
            progress.started, progress.ended, progress.attempt = self.time, None, 0
        else:
            progress.ended = self.time

    def _land(self, event: Landed) -> None:
        self.head, self.landings = event.head, event.turn + 1
        self._adopted |= event.adopts
        if event.check:
            self.checks[event.head.commit] = event.check
        if event.opens:
            self.base, self.first_base, self.carried = event.head, self.first_base or event.head, {}
        for feature in event.passing:
            if feature.id in self.features:
                self.features[feature.id] = feature
                if feature.id in event.commits:
                    progress = self.progress[feature.id]
                    progress.commit, progress.ended = event.commits[feature.id], self.time
            else:
                self.carried[feature.id] = feature

    def _steer(self, event: Steered) -> None:
        if self.paused and self.paused.cause in ("approval", "blocked"):
            self.paused = None
        if event.workers:
            self.spec = self.spec.but(settings=self.spec.settings.but(workers=event.workers))
        # A stopped batch has no conductor to answer, so the view shows at once what one would decide.
        if (feature := self.features.get(event.feature or "")) is None:
            return
        tasks = self.progress[feature.id].tasks
        if (event.action, feature.state) in (("retry", "blocked"), ("cancel", "active")):
            self._move(feature.moved("not_started"))
        elif event.action in ("approve", "reject"):
            tasks.pop(next((task.id for task in tasks.values() if task.role == PERSON), ""), None)

    @property
    def settings(self) -> Settings:
        given = self.spec.settings
        adopted = {name: value for name, value in self._adopted.items() if getattr(given, name) is None}
        return given.but(**adopted) if adopted else given

    @property
    def approvals(self) -> list[Task]:
        """The steps that wait for a person."""
        return [task for each in self.progress.values() for task in each.tasks.values() if task.role == PERSON]

    @property
    def completion_rate(self) -> float | None:
        """Passing ÷ activated."""
        activated = [f for f in self.features.values() if self.progress[f.id].started is not None]
        return sum(f.state == "passing" for f in activated) / len(activated) if activated else None

    @property
    def phase(self) -> Phase:
        return self.ended.outcome if self.ended else "paused" if self.paused else "running"

    def why_not(self, feature: Feature) -> str:
        """Why a feature is not passing."""
        if feature.unverified:
            return "the list says done, and there is no command to show it"
        if feature.state == "blocked":
            return feature.blocker or "no reason was given"
        if any(task.role == PERSON for task in self.progress[feature.id].tasks.values()):
            return "waits for approval"
        needs = [self.features[need] for need in feature.depends_on if need in self.features]
        if unmet := [need.id for need in needs if need.state != "passing" and not need.unverified]:
            return f"waits for {', '.join(unmet)}"
        return "in progress" if feature.state == "active" else "not started"

    @property
    def exit_code(self) -> int:
        if self.ended and self.ended.outcome == "refused":
            return 2
        if self.paused:
            return 2 if self.paused.cause == "setup" and self.usage.tokens == 0 else 3
        return 0 if all(f.state == "passing" or f.unverified for f in self.features.values()) else 1

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        head = self.head or self.spec.source.head
        return {
            "branch": self.spec.settings.branch,
            "head": head.commit,
            "features": [feature.native() for feature in self.features.values()],
            "usage": self.usage.model_dump(),
        }


def _unproven(feature: Feature) -> Feature:
    """A list's `passing` is a claim until the verifier has seen it hold."""
    return feature.moved("not_started") if feature.state in ("passing", "active") else feature


class Views:
    def __init__(self, bus: Bus, kinds: Kinds, seen: Callable[[Entry], None] = lambda entry: None) -> None:
        """Views are folded from `kinds` alone. `seen` is told of each event, after its view."""
        self.open: dict[str, BatchView] = {}
        self._bus, self._seen = bus, seen
        self._kinds: Kinds = None if kinds is None else [*kinds, BatchSubmitted, BatchEnded]
        self._cursor = 0

    async def start(self) -> None:
        """Replays the log from the oldest batch that is still open."""
        starts: dict[str, int] = {}
        async for entry in self._bus.replay([BatchSubmitted, BatchEnded]):
            self._cursor = entry.seq
            if isinstance(entry.event, BatchSubmitted):
                starts[entry.event.batch] = entry.seq - 1
            else:
                starts.pop(entry.event.batch, None)
        self._cursor = min(starts.values(), default=self._cursor)
        await self.catch_up()

    async def catch_up(self) -> None:
        while await self.advance(0):
            pass

    async def follow(self) -> None:
        while True:
            await self.advance(WAIT_SECONDS)

    async def advance(self, wait: float) -> bool:
        """Takes in one page, and returns whether it held anything."""
        page, cursor = await self._bus.read(self._cursor, self._kinds, wait=wait)
        for entry in page:
            if entry.seq > self._cursor:  # another call may have been first
                self._apply(entry)
        self._cursor = max(self._cursor, cursor)
        return bool(page)

    def _apply(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchSubmitted):
            self.open[event.batch] = BatchView(entry)
        if view := self.open.get(event.batch):
            view.apply(entry)
            self._seen(entry)
            if view.ended:
                del self.open[event.batch]
