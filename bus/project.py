"""What a result branch knows: one fold over its log, which outlives every batch.

A batch's first event holds the fold's state, so a reader may start at any batch and older ones may be pruned.
"""

from collections import defaultdict

from greenline.bus import entry as moves
from greenline.bus.entry import Cancelled, Dropped, Entry, Queued, Refused, Request, Waiting
from greenline.bus.entry_forms import as_entry
from greenline.bus.events import Event
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSpec,
    FeatureMoved,
    FeatureRemoved,
    GitSeen,
    Steered,
)
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Task, TaskCancelled, TaskDone, TaskReady, kept_after
from greenline.bus.relist import Listing, as_git_shows, relist
from greenline.bus.snapshot import Effort, GivenOrder, Snapshot
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON

CAPS = ("budget", "max_tokens")
_REMEMBERED_ORDERS = 1000
_ORDER_CHARACTERS = 4000


class Project:
    def __init__(self, snapshot: Snapshot) -> None:
        self.changed: set[str] = set()  # entries that have changed since a reader last cleared this
        self._tasks: defaultdict[str, dict[str, Task]] = defaultdict(dict)  # by feature: steps that have not ended
        self._started: dict[str, float] = {}
        self._before_hand_in: Entry | None = None
        self._load(snapshot)

    @classmethod
    def at_start_of(cls, spec: BatchSpec) -> "Project":
        project = cls(spec.project)
        if spec.handed and not (entry := project.entries[spec.handed.feature]).passing:
            # The person's work takes the place of an agent's. What they have approved stays approved.
            start = entry.work.start if isinstance(entry.work, Queued) else None
            project._put(entry.but(work=Queued(goal=entry.goal or moves.Goal(), start=start and start.but(route=None))))
            project._before_hand_in = entry
        return project

    def _load(self, snapshot: Snapshot) -> None:
        self.entries = {entry.spec.id: entry for entry in snapshot.entries}
        self.head, self.ahead = snapshot.head, snapshot.ahead
        self.checkout, self.list_path = snapshot.checkout, snapshot.list_path
        self.chosen, self.efforts, self.orders = dict(snapshot.chosen), dict(snapshot.efforts), list(snapshot.orders)

    def snapshot(self) -> Snapshot:
        return Snapshot(
            entries=tuple(self.entries.values()),
            head=self.head,
            ahead=self.ahead,
            checkout=self.checkout,
            list_path=self.list_path,
            chosen=self.chosen,
            efforts=self.efforts,
            orders=tuple(self.orders[-_REMEMBERED_ORDERS:]),
        )

    def fold(self, event: Event, time: float) -> None:
        match event:
            case BatchRevised():
                self._revise(event)
            case Steered():
                self._steer(event, time)
            case GitSeen():
                for entry in list(self.entries.values()):
                    self._put(as_git_shows(entry, event.shown))
            case FeatureMoved():
                self._move(event, time)
            case FeatureRemoved():
                self._remove(event.feature)
            case Landed(opens=True):
                self._open(event)
            case Landed():
                self._land(event, time)
            case TaskReady(task=Task(feature=Feature(id=name)) as task):
                self._tasks[name][task.id] = task
                self._look_for_request(name)
            case TaskDone(feature=str(name)) if name in self.entries:
                self._end_step(name, event)
            case TaskCancelled(feature=str(name)):
                self._tasks[name].pop(event.task, None)
                self._look_for_request(name)
            case CallSettled(feature=str(name)):
                self._spend(name, usage=self.effort(name).usage + event.usage)
            case BatchEnded():
                self._end_batch()

    def after(self, order: Steered) -> Entry | Refused:
        """What the order would make of its feature. Nothing is changed."""
        entry, step = self.entries[order.feature or ""], self.answered_step(order)
        return moves.apply(moves.at_step(entry, _request(step)) if step else entry, order)

    def answered_step(self, order: Steered) -> Task | None:
        """The step of a running flow that the order approves or rejects. Several may wait in one feature."""
        steps = (task for task in self._steps(order.feature or "") if order.task in (None, task.id))
        return next(steps, None) if order.action in ("approve", "reject") else None

    def effort(self, name: str) -> Effort:
        return self.efforts.get(name) or Effort()

    def _put(self, entry: Entry) -> None:
        if self.entries.get(name := entry.spec.id) is not entry:
            self.entries[name] = entry
            self.changed.add(name)

    def _spend(self, name: str, **figures: object) -> None:
        self.efforts[name] = self.effort(name).but(**figures)

    # The client and people

    def _revise(self, event: BatchRevised) -> None:
        """The list is joined again here, since work may have gone on while the client read it."""
        spec = event.spec
        if event.same_list:
            self.chosen |= {name: getattr(spec.settings, name) for name in event.sets}
            return
        now = self.snapshot()
        only_in_git = tuple(entry for entry in spec.project.entries if entry.spec.id not in self.entries)
        listing = Listing(spec.features, spec.project.list_path, is_record=bool(spec.list_text))
        joined = relist(now.but(entries=(*now.entries, *only_in_git)), listing, spec.shown)
        self._load(joined.but(chosen=spec.project.chosen))

    def _steer(self, order: Steered, time: float) -> None:
        if order.workers:
            self.chosen["workers"] = order.workers
        if (name := order.feature or "") not in self.entries or isinstance(entry := self.after(order), Refused):
            return
        if step := self.answered_step(order):
            del self._tasks[name][step.id]
        self._put(entry)
        self._look_for_request(name)
        comment = order.comment[:_ORDER_CHARACTERS]
        self.orders.append(GivenOrder(time=time, action=order.action, feature=name, comment=comment))

    # The conductor

    def _move(self, event: FeatureMoved, time: float) -> None:
        """The conductor's word on `work` is final. It also repeats what an order did, which changes nothing here."""
        name, said = event.feature.id, as_entry(event.feature, event.kept)
        entry = self.entries.get(name) or said.but(landed=None)
        if said.spec.parts and not entry.spec.parts:
            entry = moves.split(entry, said.spec.parts, said.spec.flow)
        self._stop_clock(name, time)
        self._tasks.pop(name, None)
        if said.running:
            self._started[name] = time
            self._spend(name, batches=tuple(dict.fromkeys([*self.effort(name).batches, event.batch])), attempt=0)
            entry = entry.but(work=said.work.but(kept=entry.kept))
        elif not _repeats(said, entry):
            entry = entry.but(work=said.work)
        self._put(entry.but(listed=True))

    def _remove(self, name: str) -> None:
        if name in self.entries and self.entries[name].passing:
            self._put(self.entries[name].but(listed=False))
        elif self.entries.pop(name, None):
            self.changed.add(name)

    def _end_step(self, name: str, done: TaskDone) -> None:
        entry = self.entries[name]
        if task := self._tasks[name].pop(done.task, None):
            entry = moves.declined(entry, done.summary) if done.outcome == "answered" else entry
            self._put(moves.stepped(entry, kept_after(entry.kept, task, done)))
            self._look_for_request(name)
        scores = done.dossier.data.get("scores")
        self._spend(name, attempt=done.dossier.attempt, **{"scores": scores} if isinstance(scores, dict) else {})

    def _steps(self, name: str) -> list[Task]:
        return [task for task in self._tasks.get(name, {}).values() if task.role == PERSON]

    def _look_for_request(self, name: str) -> None:
        if name in self.entries:
            self._put(moves.at_step(self.entries[name], next(map(_request, self._steps(name)), None)))

    def _stop_clock(self, name: str, time: float) -> None:
        if name in self._started:
            self._spend(name, seconds=self.effort(name).seconds + time - self._started.pop(name))

    def _end_batch(self) -> None:
        self._tasks.clear()
        for entry in [entry for entry in self.entries.values() if entry.running]:
            self._put(moves.requeued(entry))
        before = self._before_hand_in
        now = before and self.entries.get(before.spec.id)
        if before and now and not (now.passing or isinstance(now.work, Waiting)):  # a failed try changes nothing
            self._put(now.but(work=before.work))

    # The verifier

    def _open(self, event: Landed) -> None:
        self.head = event.head.commit
        holding = {feature.id: feature for feature in event.passing}
        for name, entry in list(self.entries.items()):
            entry = moves.restacked(entry, event.restacked)
            # An opening need not name the features with an order whose proofs hold.
            if (name in holding or (entry.ordered and name not in event.lapsed)) and is_claim(entry):
                self._put(moves.held(entry, holding.get(name)))
            elif entry.listed:
                self._put(moves.lapsed(entry))
            else:  # no list asks for it, so it is not built again
                del self.entries[name]

    def _land(self, event: Landed, time: float) -> None:
        self.ahead |= bool(event.commits) or not event.records
        seen, self.head = {self.head}, event.head.commit
        for result in event.passing:
            # Work that changes nothing lands at the commit before it, which is not its own.
            commit = event.commits.get(result.id)
            own = None if commit in seen else commit
            seen.add(commit)
            entry = self.entries.get(result.id) or Entry(spec=result.asked(), listed=False)
            self._put(moves.landed(entry, result, own))
            self._stop_clock(result.id, time)
            self._tasks.pop(result.id, None)
        for result in event.followed:
            if result.id in self.entries:
                self._put(moves.followed(self.entries[result.id], result))
        if any(result.dropped for result in event.passing):
            for entry in list(self.entries.values()):
                self._put(moves.unblocked_by_drop(entry))


def is_claim(entry: Entry) -> bool:
    """True for an entry that the verifier checks when it opens the branch."""
    return entry.passing or entry.ordered is not None or (isinstance(entry.work, Queued) and entry.work.claimed)


def _request(step: Task) -> Request:
    return Request(id=step.id, kind="step", why=step.step)


def _repeats(said: Entry, entry: Entry) -> bool:
    """Whether a move says only what the entry holds already, and in more detail."""
    if isinstance(entry.work, Cancelled):  # before format 3, a cancelled feature was stored as not started
        return isinstance(said.work, Cancelled | Queued) and not said.ordered
    return isinstance(said.work, Queued | Dropped) and (said.work.state, said.goal) == (entry.work.state, entry.goal)
