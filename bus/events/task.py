"""Events of a task: one visit to one node of a feature's flow."""

from typing import Any, NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.events import Event
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON, VERIFIER, Route
from greenline.flows.outcomes import ANY_STEP, WRITING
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

    def approved(self) -> "Kept":
        """The same work, with a person's permission for what the gate could not judge."""
        return self.but(dossier=self.dossier.but(approved=self.dossier.doubt, needs=None, feedback=""))

    def told(self, cause: str, words: str) -> "Kept | None":
        """The work goes back to its author, with a person's words. None if no agent has written any."""
        if self.author is None:
            return None
        feedback = f"{cause}\n\nThe user says: {words}"
        return self.but(node=self.author, dossier=self.dossier.but(feedback=feedback, needs=None))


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


def kept_after(before: Kept | None, task: Task, done: TaskDone) -> Kept:
    """The work after a step. A person's comment will go to the role that stopped, or else to the last that wrote."""
    wrote = task.role in (*WRITING, "planner") or done.dossier.work != task.dossier.work
    is_agent = task.role not in (VERIFIER, PERSON) and not task.options.get("amend")
    author = task.node if is_agent and (wrote or done.outcome in ANY_STEP) else before.author if before else None
    return Kept(
        dossier=done.dossier, route=task.route, node=task.node, author=author, task=task.id, summary=done.summary
    )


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
