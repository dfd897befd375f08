"""Events of a task: one visit to one node of a feature's flow."""

from typing import Any, NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON, Route
from greenline.git.code import Code
from greenline.record import Record


class Outcome(NamedTuple):
    """How a role ends a task. `name` picks the flow's edge."""

    name: str
    dossier: Dossier
    summary: str = ""  # the blocker, if the outcome leads nowhere
    reason: str | None = None  # one of a few fixed words, for metrics


class Task(Record):
    id: str
    role: str
    node: str
    visit: int = 1
    options: dict[str, Any] = {}
    feature: Feature | None = None  # none for the tasks that open and close a batch
    route: Route | None = None
    dossier: Dossier = Dossier.model_construct()

    @property
    def step(self) -> str:
        """The name under which a person is asked to approve it."""
        return str(self.options.get("step", self.node))


class Kept(Record):
    """A feature's work as it stood after its latest step, from which it can go on in any later batch."""

    dossier: Dossier
    route: Route | None = None
    node: str | None = None  # that step; none to start at the top of the flow
    author: str | None = None  # the step to which a person's comment goes
    task: str = ""
    summary: str = ""


class TaskReady(Event):
    task: Task

    def topic(self) -> str:
        return self.task.id

    def queue(self) -> str | None:
        return None if self.task.role == PERSON else self.task.role


class _OfTask(Event):
    task: str
    feature: str | None = None

    def topic(self) -> str:
        return self.task


class TaskStarted(_OfTask):
    fenced = True
    worker: str


class Stepped(_OfTask):
    """One entry of a task's journal: a model's reply, or what tools did and the files after it."""

    fenced = True
    step: int
    what: str
    blob: str
    work: Code | None = None

    def key(self) -> str:
        return f"step/{self.task}/{self.step}"


class TaskDone(_OfTask):
    fenced = True
    outcome: str
    summary: str = ""
    reason: str | None = None
    dossier: Dossier

    def key(self) -> str:
        return f"done/{self.task}"

    def settles(self) -> bool:
        return True


class TaskCancelled(_OfTask):
    def settles(self) -> bool:
        return True


class EdgeTaken(Event):
    """An edge between two steps of `feature`, or one that leads to it from a feature that it depends on."""

    feature: str
    source: str
    outcome: str
    target: str
    between_features: bool = False


class Busy(Event):
    """A slow command, such as the set-up, has begun or ended. It lets people see what is running."""

    feature: str | None
    what: str
    ended: bool = False
    setup_seconds: float = 0  # when an agent's set-up has ended


class Noted(Event):
    """An entry for the backlog."""

    feature: str
    text: str

    def key(self) -> str:
        return f"noted/{self.batch}/{self.feature}/{self.text}"
