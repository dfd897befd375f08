"""Shows a person what waits for them, and turns their order into events or says why it cannot be carried out."""

from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Steered
from greenline.bus.events.task import Task
from greenline.bus.view import BatchView
from greenline.errors import Refusal, suggestion
from greenline.features.feature import Feature
from greenline.git.store import Store
from greenline.record import Record
from greenline.sandbox.process import clip

_DIFF_CHARACTERS = 200_000
_SUFFIXES = {"planner": ".json"}


class Subject(NamedTuple):
    step: str  # spec, plan, tests, merge or a node's name
    text: str  # all that the person should read
    editable: str | None = None  # the part that they may change, and send back with their approval
    suffix: str = ".md"  # for a file that holds `editable`


async def describe(view: BatchView, bus: Bus, task: Task) -> Subject:
    dossier, author = task.dossier, task.options.get("author")
    step, note = task.options.get("step", task.node), dossier.notes.get(author or "")
    parts = [dossier.feedback]  # why an edit was not taken
    parts += [f"The {name} will be: {command}" for name, command in dossier.adopts.items()]
    if command := dossier.verification or (task.feature and task.feature.verification):
        parts.append(f"The command: {command}")
    subject = Subject(step, "", note, _SUFFIXES.get(author or "", ".md"))
    if author in ("tester", "designer") or note is None:
        subject = Subject(step, "")
    shown = ""
    if dossier.base and dossier.work and (subject.editable is None or author == "architect"):
        store = Store(view.spec.source, bus)
        await store.fetch(dossier.base, dossier.work)
        shown = clip(await store.diff(dossier.base.commit, dossier.work.commit), _DIFF_CHARACTERS)
        if author == "tester" and len(dossier.locked) == 1:
            test = await store.git.read(dossier.work.commit, dossier.locked[0]) or b""
            subject = Subject(step, "", test.decode(errors="replace"), "." + dossier.locked[0].rpartition(".")[2])
    return subject._replace(text="\n\n".join(filter(None, [*parts, shown or note])))


class Asked(Record):
    """The body of a request. FastAPI cannot work with a model whose validator is built on first use."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


class Order(Asked):
    """What a person asks of a batch."""

    action: Literal["retry", "cancel", "approve", "reject", "scale"]
    features: tuple[str, ...] = Field(
        (), description="None means all that are blocked, the whole batch, or the one step that waits."
    )
    comment: str = Field("", description="With `reject`: what the role should change.")
    edit: str | None = Field(None, description="With `approve`: the step's result, as you changed it.")
    task: str | None = Field(
        None, description="The waiting task that you read. If another waits by now, nothing is done."
    )
    workers: int | None = Field(None, description="With `scale`: features in progress at once.")


class Receipt(Record):
    """An order was taken."""

    batch: str = Field(description="Where it takes effect. A service retries an ended batch as a new one.")
    features: tuple[str, ...] = ()


def find_feature(view: BatchView, name: str) -> Feature:
    if name not in view.features:
        raise Refusal(f"the batch has no feature {name}{suggestion(name, view.features)}. See `greenline status`.")
    return view.features[name]


async def steered(bus: Bus, view: BatchView, order: Order) -> list[Steered]:
    """Raises Refusal, and then no part of the order is carried out."""
    if view.ended and order.action != "retry":
        raise Refusal(f"the batch {view.id} has ended, so there is nothing to {order.action}.")
    named = [find_feature(view, name) for name in dict.fromkeys(order.features)]
    if order.action == "scale":
        if not 1 <= (order.workers or 0) <= 1024:
            raise Refusal(f"the number of workers must be from 1 to 1024, not {order.workers}.")
        return [Steered(batch=view.id, action="scale", workers=order.workers)]
    if order.action == "retry":
        return [Steered(batch=view.id, action="retry", feature=name) for name in _to_retry(view, named)]
    if order.action == "cancel":
        _require_state(named, ("active", "not_started"), "there is no work to cancel")
        names: list[str | None] = [feature.id for feature in named]
        return [Steered(batch=view.id, action="cancel", feature=name) for name in names or [None]]
    return await _answers(bus, view, order, [feature.id for feature in named])


def _require_state(features: list[Feature], states: tuple[str, ...], consequence: str) -> None:
    if faults := [f"{f.id} is {f.state}, so {consequence}." for f in features if f.state not in states]:
        raise Refusal(*faults)


def _to_retry(view: BatchView, named: list[Feature]) -> list[str]:
    _require_state(named, ("blocked", "not_started"), "it cannot be retried. Only blocked or cancelled features can")
    features = named or [feature for feature in view.features.values() if feature.state == "blocked"]
    if not features:
        raise Refusal("no feature is blocked, so there is nothing to retry.")
    return [feature.id for feature in features]


def waiting_tasks(view: BatchView, names: list[str]) -> dict[str, Task]:
    """The step that waits for a person in each named feature, or in the only one that has such a step."""
    waiting = {task.feature.id: task for task in reversed(view.approvals) if task.feature}
    if not waiting:
        raise Refusal("no step waits for approval. See `greenline status`.")
    choices = ", ".join(sorted(waiting))
    if not names and len(waiting) > 1:
        raise Refusal(f"several features wait for approval: {choices}. Name those that you mean.")
    if faults := [f"{name} does not wait for approval. These do: {choices}." for name in names if name not in waiting]:
        raise Refusal(*faults)
    return {name: waiting[name] for name in names} or waiting


async def _answers(bus: Bus, view: BatchView, order: Order, names: list[str]) -> list[Steered]:
    tasks = waiting_tasks(view, names)
    if order.task and [task.id for task in tasks.values()] != [order.task]:
        raise Refusal("the step has changed since you read it. Read it again.")
    if order.action == "reject" and not order.comment.strip():
        raise Refusal("a rejection needs a comment, which tells the role what to change.")
    if order.edit is not None and (len(tasks) > 1 or order.action == "reject"):
        raise Refusal("an edit goes with the approval of one feature.")
    if order.edit is not None and (subject := await describe(view, bus, next(iter(tasks.values())))).editable is None:
        raise Refusal(
            f"the step `{subject.step}` has no text to edit. Approve it as it is, or reject it with a comment."
        )
    return [
        Steered(batch=view.id, action=order.action, feature=name, comment=order.comment, edit=order.edit)
        for name in tasks
    ]
