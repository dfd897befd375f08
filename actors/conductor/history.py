"""What the log says has been decided for a batch.

A conductor that starts goes on from this, and decides none of it again.
So a release may route, schedule or name things in another way than the one that began the batch.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from greenline.bus.bus import Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchRevised, BatchSpec, Decided, FeatureMoved, FeatureRemoved, Paused, Steered
from greenline.bus.events.gate import Boarded, Landed
from greenline.bus.events.task import EdgeTaken, Task, TaskCancelled, TaskDone, TaskReady
from greenline.bus.view import BatchView
from greenline.flows.flow import PERSON

INPUTS = (BatchRevised, Boarded, Landed, TaskDone, Steered, Paused)
DECISIONS = (FeatureMoved, FeatureRemoved, TaskReady, TaskCancelled, EdgeTaken, Decided)


@dataclass
class Course:
    """An active feature's steps since it started, under the flows and settings of that moment."""

    spec: BatchSpec
    author: str | None = None  # of the saved work from which it started
    entries: list[Task] = field(default_factory=list)
    tasks: dict[tuple[str, int], Task] = field(default_factory=dict)  # by node and visit
    done: list[TaskDone] = field(default_factory=list)
    edges: int = 0


class History:
    def __init__(self, submitted: Entry) -> None:
        self.view = BatchView(submitted)
        self.courses: dict[str, Course] = {}
        self.starts: Counter[str] = Counter()  # by feature, as are the moves
        self.moves: Counter[str] = Counter()
        self.gate_tasks = 0
        self.blocked_in_a_row = 0
        self.opened_with: object = None
        self.closed = False  # nothing has changed since the record was asked for
        self._answers: set[str] = set()  # tasks that wait for a person, which the conductor itself ends

    @property
    def basis(self) -> object:
        """When this changes, the batch is opened again."""
        spec = self.view.spec
        return spec.source.head.commit, spec.settings.check, spec.settings.setup

    def restore(self, entries: Sequence[Entry]) -> list[Entry]:
        """Takes in a batch's stored events, and returns those that are still to be answered."""
        marks = [entry.event.through for entry in entries if isinstance(entry.event, Decided)]
        # Format 1 has no marks. What came before its last decision has been answered, or shows in a course.
        through = max(marks or (entry.seq for entry in entries if isinstance(entry.event, DECISIONS)), default=0)
        pending = []
        for entry in entries:
            if entry.seq <= through or self.is_decision(entry.event):
                self.take(entry.event, entry.time)
            else:
                pending.append(entry)
        return pending

    def is_decision(self, event: Event) -> bool:
        if isinstance(event, Paused):
            return not event.holds_work
        return event.task in self._answers if isinstance(event, TaskDone) else isinstance(event, DECISIONS)

    def take(self, event: Event, time: float | None = None) -> None:
        view = self.view
        view.time = time or view.time
        view.fold(event)
        match event:
            case FeatureMoved(feature=feature):
                self.moves[feature.id] += 1
                self.blocked_in_a_row += bool(feature.blocker and event.kept) and feature.needs is None
                self.closed = False
                self.courses.pop(feature.id, None)
                if feature.state == "active":
                    self.starts[feature.id] += 1
                    kept = view.kept(feature.id)
                    self.courses[feature.id] = Course(view.spec, kept.author if kept else None)
            case FeatureRemoved():
                self.moves[event.feature] += 1
                self.closed = False
            case TaskReady(task=task) if task is view.gate_task:
                self.gate_tasks += 1
                self.closed = task.node == "close"
            case TaskReady(task=task) if task.feature and task.route and (course := self.courses.get(task.feature.id)):
                course.tasks[task.node, task.visit] = task
                course.entries += [] if course.done else [task]
                self._answers.update([task.id] if task.role == PERSON else [])
            case TaskDone(feature=str(name)) if name in self.courses:
                self.courses[name].done.append(event)
            case EdgeTaken(between_features=False) if event.feature in self.courses:
                self.courses[event.feature].edges += 1
            case Landed(opens=True):
                self.opened_with = self.basis
            case Landed() if event.passing:
                self.blocked_in_a_row, self.closed = 0, False
                for feature in event.passing:
                    self.courses.pop(feature.id, None)
            case BatchRevised() | Steered(action="retry"):
                self.blocked_in_a_row, self.closed = 0, False
