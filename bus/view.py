"""A batch as it stands: a fold over its events. Status, reports and the verifier all read this."""

import asyncio
from collections import ChainMap, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from greenline.bus.bus import Bus, Entry
from greenline.bus.events import Event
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
from greenline.bus.events.task import Busy, Kept, Noted, Stepped, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.orders import answered_step, carry_out, kept_after
from greenline.bus.timing import TimeSpent
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON
from greenline.git.code import Code
from greenline.models.usage import Usage
from greenline.settings import Settings

Phase = Literal["running", "paused", "finished", "refused", "cancelled"]

_MACHINE = ("disk", "setup", "machine")  # pauses in which no command can be trusted to run
_FIRST_GAP, _LONGEST_GAP = 20.0, 1800.0  # seconds between tries, where nobody names the end of a limit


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
    kept: Kept | None = None
    start: Kept | None = None  # where it will start, if not from nothing
    cancelled: bool = False  # it stays stopped until `retry`
    busy: str = ""  # the slow command that runs for it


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
        self.usage, self.spent = Usage(), TimeSpent()
        self.backlog: list[Noted] = []
        self.notices: list[str] = []
        self.flaky: list[Flaky] = []
        self.paused: Paused | None = None
        self.ended: BatchEnded | None = None
        self.cancelled = False
        self.revisions = 0
        self.gate_task: Task | None = None  # the one that opens the batch, or writes its record
        self.busy = ""  # the slow command that runs for no one feature
        self.ordered: set[str] = set()  # features that a person has steered since the batch ended
        self.resumes_at: float | None = None  # of a pause that is being waited out
        self._waited, self._tries, self._paused_at, self._unrecorded = 0.0, 0, 0.0, False
        self._take_over(self.spec)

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
        self.spent.add(entry.event, entry.time)
        self.fold(entry.event)

    def fold(self, event: Event) -> None:
        """For the conductor, which takes in its own decisions before the log has them."""
        match event:
            case BatchRevised():
                self._revise(event)
            case FeatureMoved():
                self._move(event.feature)
                if event.kept:
                    self.progress[event.feature.id].kept = event.kept
            case FeatureRemoved():
                gone = self.features.pop(event.feature, None)
                if gone and gone.proof and any(feature.id == gone.id for feature in self.spec.carried):
                    self.carried[gone.id] = gone
            case Landed():
                self._land(event)
            case TaskReady(task=task) if task.feature and task.route:
                progress = self.progress[task.feature.id]
                progress.tasks[task.id] = task
                progress.flow = task.route.flow
                if task.role != PERSON and not self.held:
                    self.paused = None  # an order came just before the conductor's pause
            case TaskReady(task=Task(node="open" | "close", feature=None)):
                self.gate_task = event.task
            case TaskDone() | TaskCancelled() if self.gate_task and event.task == self.gate_task.id:
                self._unrecorded &= not (isinstance(event, TaskDone) and self.gate_task.node == "close")
                self.gate_task = None
            case TaskStarted(feature=str(name)):
                self.progress[name].worker = event.worker
            case Stepped(feature=str(name), work=Code()):
                self.progress[name].work = event.work
            case TaskCancelled(feature=str(name)):
                self.progress[name].tasks.pop(event.task, None)
            case TaskDone(feature=str(name), dossier=dossier):
                progress = self.progress[name]
                if step := progress.tasks.pop(event.task, None):
                    progress.kept = kept_after(progress.kept, step, event)
                progress.attempt, progress.base, progress.work = dossier.attempt, dossier.base, dossier.work
                progress.busy, self._tries = "", 0
            case Busy():
                owner = self.progress[event.feature] if event.feature else self
                if not event.ended or owner.busy == event.what:
                    owner.busy = "" if event.ended else event.what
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
                self._pause(event)
            case Steered():
                self._steer(event)
            case BatchEnded():
                self.ended, self.paused, self.resumes_at = event, None, None

    async def changed(self) -> None:
        """Waits until the next event has been applied."""
        await self._changed.wait()

    def _take_over(self, spec: BatchSpec) -> None:
        for name, kept in spec.kept.items():
            progress = self.progress[name]
            progress.kept, progress.base, progress.work = kept, kept.dossier.base, kept.dossier.work
        for name, start in spec.starts.items():
            self.progress[name].start = start
        for name in spec.held:
            self.progress[name].cancelled = True

    def _revise(self, event: BatchRevised) -> None:
        if not event.same_list:
            self.spec, self._waited, self._tries = event.spec, 0, 0
            self._take_over(event.spec)
        else:
            caps = event.spec.settings.model_dump(include={"budget", "max_tokens"})
            self.spec = self.spec.but(settings=self.spec.settings.but(**caps), inherited=event.spec.inherited)
            self._waited += self.time - self._paused_at if self.resumes_at else 0
            self._tries += 1
        self.paused = self.resumes_at = None
        self.revisions += 1

    def _pause(self, event: Paused) -> None:
        """Several workers may meet one limit. The first speaks for all, unless the machine itself fails."""
        if self.held and event.cause not in _MACHINE:
            return
        self.paused, self._paused_at, self.resumes_at = event, self.time, None
        left = (self.settings.wait or 0) - self._waited
        if event.cause in ("quota", "outage") and left > 0:
            named = (event.until or 0) - self.time
            gap = min(_FIRST_GAP * 2 ** min(self._tries, 20), _LONGEST_GAP, left)
            if named <= left:
                self.resumes_at = self.time + (named if named > 0 else gap)

    def _move(self, feature: Feature) -> None:
        progress, before = self.progress[feature.id], self.features.get(feature.id)
        self.features[feature.id] = feature
        self.carried.pop(feature.id, None)
        if feature.state == "active":
            progress.started, progress.ended, progress.attempt = self.time, None, 0
            progress.kept, progress.start = progress.start, None
        elif before and before.state == "active":
            progress.ended, progress.busy = self.time, ""
        if progress.cancelled and before and before.definition() != feature.definition():
            progress.cancelled = False

    def _land(self, event: Landed) -> None:
        self.head, self.landings = event.head, event.turn + 1
        self._adopted |= event.adopts
        self._unrecorded |= bool(event.commits)
        if event.check:
            self.checks[event.head.commit] = event.check
        if event.opens:
            self.base, self.first_base, self.carried = event.head, self.first_base or event.head, {}
        listed = {feature.id for feature in self.spec.features} if event.opens else set()
        for feature in event.passing:
            now = self.features.get(feature.id)
            if now is None and feature.id not in listed:
                self.carried[feature.id] = feature
            elif not (event.opens and now and now.follow_up):  # an order may come while the base is checked
                self.features[feature.id] = feature
                if feature.id in event.commits:
                    progress = self.progress[feature.id]
                    progress.commit, progress.ended = event.commits[feature.id], self.time
                    progress.kept, progress.cancelled = None, False
                    progress.tasks = {name: task for name, task in progress.tasks.items() if name not in event.tasks}
        for feature in event.followed:
            known = self.features if feature.id in self.features else self.carried
            if (now := known.get(feature.id)) and (proof := feature.standing_proof):
                if now.follow_up:
                    known[now.id] = now.but(follow_up=now.follow_up.but(proof=proof))
                elif now.state == "passing":
                    known[now.id] = now.but(proof=proof, review=feature.review)

    def _steer(self, event: Steered) -> None:
        """A stopped batch has no conductor to answer, so the view shows at once what an order does."""
        if not self.held:
            self.paused = None
        if event.workers:
            self.spec = self.spec.but(settings=self.spec.settings.but(workers=event.workers))
        if event.action == "cancel" and event.feature is None:
            self.cancelled = True
            for name in (name for name, feature in self.features.items() if not feature.settled):
                self.progress[name].cancelled = True
        if (feature := self.known.get(name := event.feature or "")) is None:
            return
        progress = self.progress[name]
        if step := answered_step(event, progress.tasks.values()):
            del progress.tasks[step.id]
        elif effect := carry_out(event, feature, progress.kept):
            self._move(effect.feature)
            progress.start, progress.cancelled = effect.start, effect.cancelled
            if self.ended:
                self.ordered.add(name)

    @property
    def known(self) -> Mapping[str, Feature]:
        """Every feature that an order may name. Until the base has been checked, what had landed counts as landed."""
        if self.head:
            return ChainMap(self.features, self.carried)
        landed = {f.id: f for f in (*self.spec.carried, *self.spec.features) if f.state == "passing" and f.proof}
        return ChainMap({name: f for name, f in self.features.items() if f.follow_up}, landed, self.features)

    @property
    def held(self) -> bool:
        """It is paused, and nothing starts until it is revised."""
        return self.paused is not None and self.paused.holds_work

    @property
    def owes_record(self) -> bool:
        """It has paused for good, and what has landed is still to be written down on the branch."""
        return bool(self.paused and self.paused.cause not in _MACHINE and self._unrecorded and not self.resumes_at)

    @property
    def stopped(self) -> bool:
        """Nothing more will happen until a person acts."""
        return bool(self.ended or (self.paused and not self.owes_record and not self.resumes_at))

    def unmet(self, feature: Feature) -> list[str]:
        """The features that it still waits for. One is dropped only after those that depend on it."""
        if feature.follow_up is None:
            return [need for need in feature.depends_on if need in self.features and not self.features[need].done]
        leaving = (f for f in self.features.values() if f.follow_up and f.follow_up.action == "drop")
        return [f.id for f in leaving if feature.id in f.depends_on and feature.follow_up.action == "drop"]

    def could_start(self, feature: Feature) -> bool:
        idle = feature.state == "not_started" and not feature.settled
        return idle and not self.progress[feature.id].cancelled and not self.unmet(feature)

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
        if feature.state == "active":
            return "paused" if self.held else "in progress"
        if feature.dropped or self.progress[feature.id].cancelled:
            return "dropped" if feature.dropped else "cancelled"
        if unmet := [self.features[need] for need in self.unmet(feature)]:
            return "waits for " + ", ".join(map(_as_obstacle, unmet))
        return f"queued, to {feature.follow_up.action} it" if feature.follow_up else "queued"

    @property
    def exit_code(self) -> int:
        if self.ended and self.ended.outcome == "refused":
            return 2
        if self.paused:
            return 2 if self.paused.cause == "setup" and self.usage.tokens == 0 else 3
        return 0 if all(feature.settled for feature in self.features.values()) else 1

    def summary(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        head = self.head or self.spec.source.head
        return {
            "branch": self.spec.settings.branch,
            "head": head.commit,
            "features": [feature.native() for feature in self.features.values()],
            "usage": self.usage.model_dump(),
        }


def _as_obstacle(feature: Feature) -> str:
    if feature.dropped or feature.state == "blocked":
        return f"{feature.id} ({'dropped' if feature.dropped else 'needs you' if feature.needs else 'blocked'})"
    return feature.id


def _unproven(feature: Feature) -> Feature:
    """A list's `passing` is a claim until the verifier has seen it hold."""
    return feature.moved("not_started") if feature.state in ("passing", "active") else feature
