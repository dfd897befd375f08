"""A batch as it stands: a span of its project's log, with a budget. Status, reports and the verifier all read this.

Once the batch has ended its features no longer change. Its project goes on taking orders.
"""

import asyncio
import copy
from collections import defaultdict
from collections.abc import Awaitable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from greenline.bus.bus import Bus, Entry
from greenline.bus.entry import Dropped
from greenline.bus.entry import Entry as ProjectEntry
from greenline.bus.entry_forms import as_feature
from greenline.bus.events import Event
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSpec,
    BatchSubmitted,
    FeatureMoved,
    GitSeen,
    Notice,
    Paused,
    Steered,
)
from greenline.bus.events.calls import CallGranted, CallSettled
from greenline.bus.events.gate import Boarded, Flaky, Landed
from greenline.bus.events.task import Busy, Kept, Noted, Stepped, Task, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.project import CAPS, Project, is_claim
from greenline.bus.snapshot import Snapshot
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
    busy: str = ""  # the slow command that runs for it


class BatchView:
    def __init__(self, entry: Entry) -> None:
        assert isinstance(entry.event, BatchSubmitted)
        self.id = entry.event.batch
        self.spec: BatchSpec = entry.event.spec
        self.seq = entry.seq
        self.started = self.time = entry.time
        self.project = Project.at_start_of(self.spec)
        self._entries_at_end: dict[str, ProjectEntry] | None = None
        self.features: dict[str, Feature] = {}  # the project's listed entries
        self.carried: dict[str, Feature] = {}  # those that have landed and are not in the list
        self.progress: dict[str, Progress] = defaultdict(Progress)
        self.head: Code | None = None  # none until the verifier has opened the batch
        self.base: Code | None = None  # where it was last opened
        self.first_base: Code | None = None
        self.landings = 0
        self._boarded: dict[str, Boarded] = {}  # by feature
        self.checks: dict[str, str] = {}  # by each head so far: a blob with the check's result
        self._adopted: dict[str, str] = {}
        self._changed = asyncio.Event()
        self.usage, self.spent = Usage(), TimeSpent()
        self._held: dict[str, Usage] = {}  # by call that has not ended: its worst case
        self._lost = Usage()  # what calls that were cut off may have cost beyond their usage
        self.backlog: list[Noted] = []
        self.notices: list[str] = []
        self.remarks: list[str] = []  # those of the notices that bear on the work
        self.flaky: list[Flaky] = []
        self.paused: Paused | None = None
        self.ended: BatchEnded | None = None
        self.cancelled = False
        self.revisions = 0
        self.gate_task: Task | None = None  # the one that opens the batch, or writes its record
        self.busy = ""  # the slow command that runs for no one feature
        self._only = None if self.spec.only is None else set(self.spec.only)
        self.resumes_at: float | None = None  # of a pause that is being waited out
        self._waited, self._tries, self._paused_at, self._unrecorded = 0.0, 0, 0.0, False
        self._show_all()

    @classmethod
    async def load(cls, bus: Bus, batch: str | None = None) -> "BatchView | None":
        """The named batch, or else the latest."""
        submitted = [entry async for entry in bus.replay([BatchSubmitted], batch)]
        if not submitted:
            return None
        view = cls(submitted[-1])
        await view.catch_up(bus)
        return view

    async def catch_up(self, bus: Bus) -> None:
        async for entry in bus.replay(batch=self.id, after=self.seq):
            self.apply(entry)

    def apply(self, entry: Entry) -> None:
        """Takes in the batch's next event. One that it has seen changes nothing."""
        if entry.seq <= self.seq:
            return
        self.seq = entry.seq
        self._changed.set()
        self._changed = asyncio.Event()
        if self.ended and isinstance(entry.event, Steered | GitSeen):
            self.project.fold(entry.event, entry.time)
            return
        self.time = entry.time
        self.spent.add(entry.event, entry.time)
        self.fold(entry.event)

    def fold(self, event: Event) -> None:
        """For the conductor, which takes in its own decisions before the log has them."""
        answered = self.project.answered_step(event) if isinstance(event, Steered) else None
        self.project.fold(event, self.time)
        match event:
            case BatchRevised():
                self._revise(event)
            case FeatureMoved():
                self._move(event.feature)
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
                progress.tasks.pop(event.task, None)
                progress.attempt, progress.base, progress.work = dossier.attempt, dossier.base, dossier.work
                progress.busy, self._tries = "", 0
            case Busy():
                owner = self.progress[event.feature] if event.feature else self
                if not event.ended or owner.busy == event.what:
                    owner.busy = "" if event.ended else event.what
            case CallGranted():
                self._held[event.call] = Usage(input_tokens=int(event.tokens), cost_usd=event.dollars)
            case CallSettled():
                self._settle(event)
            case Noted():
                self.backlog.append(event)
            case Notice():
                self.notices.append(event.text)
                self.remarks += [event.text] * event.on_the_work
            case Boarded():
                self._boarded[event.feature] = event
            case Flaky():
                self.flaky.append(event)
            case Paused():
                self._pause(event)
            case Steered():
                self._steer(event, answered)
            case BatchEnded():
                self.ended, self.paused, self.resumes_at = event, None, None
                self._end()
        if not self.ended:
            self._show_changed()

    def changed(self) -> Awaitable[object]:
        """Waits until an event has been applied that had not when this was called."""
        return self._changed.wait()

    def with_project(self, snapshot: Snapshot | None = None) -> "BatchView":
        """A copy that shows the project as it is now, with the orders given since the batch ended."""
        view = copy.copy(self)
        view.project = Project(snapshot) if snapshot else self.project
        view.features, view.carried, view._entries_at_end = {}, {}, None
        view.progress = defaultdict(Progress, {name: copy.copy(each) for name, each in self.progress.items()})
        view._show_all()
        return view

    def _show_all(self) -> None:
        self.features.clear()
        self.carried.clear()
        for name, entry in self.project.entries.items():
            self._show(name)
            if entry.kept and (progress := self.progress[name]).work is None:
                progress.base, progress.work = entry.kept.dossier.base, entry.kept.dossier.work

    def _show(self, name: str) -> None:
        """Until the verifier has seen it hold in this batch, no feature is shown as passing."""
        entry = self.project.entries.get(name)
        if entry is None or entry.listed:
            self.carried.pop(name, None)
        if entry is None or not entry.listed:
            self.features.pop(name, None)
        if entry is None:
            return
        feature = as_feature(entry)
        if feature.state == "passing" and not (self.head and feature.proof):
            feature = feature.moved("not_started")
        if entry.listed:
            self.features[name] = feature
        elif self.head:
            self.carried[name] = feature

    def _show_changed(self) -> None:
        for name in self.project.changed:
            self._show(name)
        self.project.changed.clear()

    def _end(self) -> None:
        if self.spec.handed:  # the report keeps why a person's own work did not land, which the project forgets
            self.project.changed.discard(self.spec.handed.feature)
        self._show_changed()
        self._entries_at_end = dict(self.project.entries)

    @property
    def _entries(self) -> Mapping[str, ProjectEntry]:
        """Those that `features` shows."""
        return self.project.entries if self._entries_at_end is None else self._entries_at_end

    def _revise(self, event: BatchRevised) -> None:
        if not event.same_list:
            self.spec, self._waited, self._tries = event.spec.but(project=self.project.snapshot()), 0, 0
            self._only = None if event.spec.only is None else set(event.spec.only)
            self._show_all()
        else:
            caps = event.spec.settings.model_dump(include=set(CAPS))
            self.spec = self.spec.but(settings=self.spec.settings.but(**caps), inherited=event.spec.inherited)
            self._waited += self.time - self._paused_at if self.resumes_at else 0
            self._tries += 1
        self.paused = self.resumes_at = None
        self.revisions += 1

    def _settle(self, call: CallSettled) -> None:
        self.usage += call.usage
        if call.feature:
            self.progress[call.feature].usage += call.usage
        if (held := self._held.pop(call.call, None)) and call.cut_off:
            tokens = (held.tokens or 0) - (call.usage.tokens or 0)
            dollars = (held.cost_usd or 0) - (call.usage.cost_usd or 0)
            self._lost += Usage(input_tokens=tokens, cost_usd=dollars)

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
        progress = self.progress[feature.id]
        if self._only is not None:
            self._only.add(feature.id)
        if feature.state == "active":
            progress.started, progress.ended, progress.attempt = self.time, None, 0
            if self.kept(feature.id) is None:  # or the last attempt's files would pass for this one's
                progress.base = progress.work = None
        elif progress.started is not None and progress.ended is None:
            progress.ended, progress.busy = self.time, ""

    def _land(self, event: Landed) -> None:
        self.head, self.landings = event.head, event.turn + 1
        self._adopted |= event.adopts
        self._unrecorded |= bool(event.commits)
        if event.check:
            self.checks[event.head.commit] = event.check
        if event.opens:
            self.base, self.first_base = event.head, self.first_base or event.head
            for progress in self.progress.values():
                progress.commit = event.restacked.get(progress.commit or "", progress.commit) or None
            self._show_all()
        for name, commit in event.commits.items():
            progress = self.progress[name]
            progress.commit, progress.ended = commit, self.time
            progress.tasks = {key: task for key, task in progress.tasks.items() if key not in event.tasks}

    def _steer(self, event: Steered, answered: Task | None) -> None:
        if not self.held:
            self.paused = None
        if event.workers:
            self.spec = self.spec.but(settings=self.spec.settings.but(workers=event.workers))
        self.cancelled |= event.action == "cancel" and event.feature is None
        if answered and event.feature and answered is not self.project.answered_step(event):
            self.progress[event.feature].tasks.pop(answered.id, None)

    @property
    def known(self) -> Mapping[str, Feature]:
        """Every feature that an order may name, as the project has it now."""
        return {name: as_feature(entry) for name, entry in self.project.entries.items()}

    @property
    def claims(self) -> list[Feature]:
        """What the verifier checks when it opens the branch: all that has landed, and what the list calls done."""
        return [as_feature(entry) for entry in self.project.entries.values() if is_claim(entry)]

    @property
    def standing(self) -> list[Feature]:
        """The features whose proofs must go on holding."""
        entries = self._entries
        return [f for f in (self.carried | self.features).values() if f.standing_proof and entries[f.id].passing]

    def kept(self, name: str) -> Kept | None:
        """The feature's unfinished work."""
        entry = self._entries.get(name)
        return entry.kept if entry else None

    def is_untaken(self, name: str) -> bool:
        """True for a feature whose landing or drop the user's own branch lacks, as far as the project knows."""
        entry = self._entries.get(name)
        if entry is None or not self.project.ahead:
            return False
        if entry.landed:
            return entry.passing and not entry.landed.taken
        return isinstance(entry.work, Dropped) and entry.work.evidence is not None and not entry.work.taken

    def is_resting(self, feature: Feature) -> bool:
        """True for a feature that this batch will not start unless an order names it."""
        return feature.cancelled or self.cancelled or (self._only is not None and feature.id not in self._only)

    @property
    def charged(self) -> Usage:
        """What counts against the batch's caps: its usage, and the worst case of calls that were cut off.

        No call is in flight at the end or at a cap, so those that have not ended by then are lost.
        """
        is_quiet = self.ended is not None or (self.paused is not None and self.paused.cause == "cap")
        return sum(self._held.values() if is_quiet else (), self.usage + self._lost)

    @property
    def only(self) -> set[str] | None:
        return set() if self.cancelled else self._only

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
        leaving = (f for f in self.features.values() if f.follow_up and f.follow_up.action == "drop" and not f.done)
        needing = (f for f in leaving if f.follow_up and feature.id in (*f.depends_on, *f.follow_up.relies_on))
        return [f.id for f in needing if feature.follow_up.action == "drop"]

    def unbuilt(self, feature: Feature) -> set[str]:
        """The features that it depends on, and of which nothing is on the branch yet."""
        return set() if feature.follow_up else {n for n in self.unmet(feature) if not self.features[n].standing_proof}

    @property
    def boarded(self) -> dict[str, Boarded]:
        """The features whose work is verified, and waits on the train for the check."""
        return {name: event for name, event in self._boarded.items() if event.task in self.progress[name].tasks}

    def head_start(self, feature: Feature) -> Code | None:
        """The verified work on which a feature may start although what it depends on has not landed."""
        if not self._boarded or not (unmet := set(self.unmet(feature))) or unmet != self.unbuilt(feature):
            return None
        boarded = self.boarded
        holding = (boarded[name].code for name in unmet if name in boarded and unmet.issubset(boarded[name].holds))
        return next(holding, None) if unmet.issubset(boarded) else None

    def could_start(self, feature: Feature) -> bool:
        idle = feature.state == "not_started" and not feature.settled
        return idle and not self.is_resting(feature) and not self.unmet(feature)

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
        if feature.state == "blocked" or feature.blocker:
            return feature.blocker or "no reason was given"
        if any(task.role == PERSON for task in self.progress[feature.id].tasks.values()):
            return "waits for approval"
        if feature.state == "active":
            return "paused" if self.held else "in progress"
        if feature.dropped:
            return f"dropped: {feature.dropped_because}" if feature.dropped_because else "dropped"
        if self.is_resting(feature):
            return "cancelled" if feature.cancelled or not self.spec.handed else "left for the next run"
        if unmet := [self.features[need] for need in self.unmet(feature)]:
            return "waits for " + ", ".join(map(_as_obstacle, unmet))
        return f"queued, to {feature.follow_up.action} it" if feature.follow_up else "queued"

    @property
    def exit_code(self) -> int:
        if self.ended and self.ended.outcome == "refused":
            return 2
        if self.paused:
            return 2 if self.paused.cause == "setup" and self.usage.tokens == 0 else 3
        # An order that has failed leaves its feature passing, and fails only the batch that tried it.
        failed = (f for f in self.features.values() if f.blocker and self.progress[f.id].started is not None)
        return 0 if all(feature.settled for feature in self.features.values()) and not any(failed) else 1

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
