"""Shows a person what waits for them, and turns their order into events or says why it cannot be carried out."""

from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Action, BatchRevised, Steered
from greenline.bus.events.task import Kept, Task
from greenline.bus.view import BatchView
from greenline.errors import Refusal, named, suggestion
from greenline.features.feature import Feature
from greenline.git.store import Store
from greenline.record import Record
from greenline.sandbox.process import clip
from greenline.settings import Count, Positive

_DIFF_CHARACTERS = 200_000
_SUFFIXES = {"planner": ".json"}


class Subject(NamedTuple):
    step: str  # spec, plan, tests, merge or a node's name
    text: str  # all that the person should read
    editable: str | None = None  # the part that they may change, and send back with their approval
    suffix: str = ".md"  # for a file that holds `editable`
    draft: str | None = None  # their version, which could not be used


async def describe(view: BatchView, bus: Bus, task: Task | Kept) -> Subject:
    if isinstance(task, Kept):
        dossier = task.dossier
        judged = (await bus.get(dossier.shown)).decode(errors="replace") if dossier.shown else "\n".join(dossier.review)
        return Subject("change", f"{task.summary}\n\n{judged}".strip())
    dossier, author = task.dossier, task.options.get("author")
    step, note = task.step, dossier.notes.get(author or "")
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
    return subject._replace(
        draft=dossier.edit if subject.editable is not None else None,
        text="\n\n".join(filter(None, [*parts, shown or note])),
    )


class Asked(Record):
    """The body of a request. FastAPI cannot work with a model whose validator is built on first use."""

    model_config = ConfigDict(extra="forbid", defer_build=False)


class Order(Asked):
    """What a person asks of a batch."""

    action: Action | Literal["continue"]
    features: tuple[str, ...] = Field(
        (), description="None means all that are blocked, the whole batch, or the one step that waits."
    )
    comment: str = Field(
        "", max_length=100_000, description="With `reject`, `revise` or `retry`: what should change, or the answer."
    )
    edit: str | None = Field(None, description="With `approve`: the step's result, as you changed it.")
    task: str | None = Field(
        None, description="The waiting task that you read. If another waits by now, nothing is done."
    )
    workers: int | None = Field(None, description="With `scale`: features in progress at once.")
    budget: Positive | None = Field(None, description="With `continue`: the batch's new cap in dollars.")
    max_tokens: Count | None = Field(None, description="With `continue`: the batch's new cap in tokens.")
    causes: tuple[str, ...] = Field((), max_length=500, description="Comments on a pull request that it carries out.")


class Receipt(Record):
    """An order was taken."""

    batch: str = Field(description="Where it takes effect. A service goes on from an ended batch with a new one.")
    features: tuple[str, ...] = ()
    notes: tuple[str, ...] = Field(
        (), description="What else follows from it, such as for features that depend on these."
    )


def find_feature(view: BatchView, name: str) -> Feature:
    known = view.known
    if name not in known:
        raise Refusal(f"the batch has no feature {name}{suggestion(name, known)}. See `greenline status`.")
    return known[name]


async def give(bus: Bus, view: BatchView, order: Order) -> Receipt:
    """Publishes the order. Raises Refusal, and then no part of it is carried out."""
    if order.action == "continue":
        await bus.publish(_continued(view, order))
        return Receipt(batch=view.id)
    events = await steered(bus, view, order)
    names = [event.feature for event in events if event.feature]
    notes = dependents(view, names) if order.action == "drop" else ()
    await bus.publish(*events)
    return Receipt(batch=view.id, features=tuple(names), notes=tuple(notes))


def _continued(view: BatchView, order: Order) -> BatchRevised:
    if view.paused is None:
        raise Refusal(f"the batch {view.id} is not paused.")
    caps = order.model_dump(include={"budget", "max_tokens"}, exclude_none=True)
    spec = view.spec.but(settings=view.spec.settings.but(**caps), inherited=tuple(set(view.spec.inherited) - set(caps)))
    # A base that could not be opened is checked again, which takes a whole revision.
    if view.paused.cause == "setup":
        return BatchRevised(batch=view.id, spec=spec.but(features=tuple(view.features.values()), starts={}, kept={}))
    return BatchRevised(batch=view.id, spec=spec, same_list=True)


async def steered(bus: Bus, view: BatchView, order: Order) -> list[Steered]:
    features = [find_feature(view, name) for name in dict.fromkeys(order.features)]
    match order.action:
        case "approve" | "reject":
            return await _answers(bus, view, order, [feature.id for feature in features])
        case "scale" | "cancel" if view.ended and not (features and all(f.follow_up for f in features)):
            raise Refusal(f"the batch {view.id} has ended, so there is nothing to {order.action}.")
        case "scale":
            if not 1 <= (order.workers or 0) <= 1024:
                raise Refusal(f"the number of workers must be from 1 to 1024, not {order.workers}.")
            return [Steered(batch=view.id, action="scale", workers=order.workers)]
        case "cancel" if not features:
            return [Steered(batch=view.id, action="cancel")]
        case "cancel":
            _require_state(
                [f for f in features if not f.follow_up], ("active", "not_started"), "there is no work to cancel"
            )
        case "retry":
            features = _to_retry(view, features, order.comment)
        case "revise":
            _require_revisable(features, order.comment)
        case "drop":
            features = _to_drop(view, features)
    assert order.action != "continue"
    return [
        Steered(batch=view.id, action=order.action, feature=f.id, comment=order.comment, causes=order.causes)
        for f in features
    ]


def _require_state(features: list[Feature], states: tuple[str, ...], consequence: str) -> None:
    if faults := [f"{f.id} is {f.state}, so {consequence}." for f in features if f.state not in states]:
        raise Refusal(*faults)


def _to_retry(view: BatchView, given: list[Feature], comment: str) -> list[Feature]:
    cure = "it cannot be retried. Only blocked, cancelled or dropped features can; `revise` changes one that has landed"
    _require_state(given, ("blocked", "not_started"), cure)
    blocked = [feature for feature in view.features.values() if feature.state == "blocked"]
    if given or (comment and len(blocked) == 1):
        return given or blocked
    if comment and blocked:
        raise Refusal(f"several features are blocked: {named([f.id for f in blocked])}. Name the one that you mean.")
    # Starting again would throw away work that only waits for a word.
    if stuck := [feature for feature in blocked if not feature.needs]:
        return stuck
    if blocked:
        raise Refusal(f"{named([f.id for f in blocked])} can go on with a word from you. See `greenline status`.")
    raise Refusal("no feature is blocked, so there is nothing to retry.")


def _require_revisable(features: list[Feature], comment: str) -> None:
    if not (features and comment.strip()):
        raise Refusal("`revise` needs a feature, and a comment that says what to change.")
    for feature in features:
        if feature.standing_proof is None:
            cure = "Reword it in the list, or give it a hint with `retry --comment`."
            raise Refusal(f"{feature.id} has not landed, so there is nothing to revise. {cure}")


def _to_drop(view: BatchView, features: list[Feature]) -> list[Feature]:
    """With the parts that a planner made of them."""
    if not features:
        raise Refusal("name the features to drop.")
    known = view.known
    for feature in features:
        features += [known[part] for part in feature.parts if part in known and known[part] not in features]
    leaving = [f for f in features if not f.dropped]
    if not leaving:
        raise Refusal(f"{features[0].id} is dropped already. `greenline retry` brings it back.")
    return leaving


def dependents(view: BatchView, names: list[str]) -> list[str]:
    staying = [f for f in view.known.values() if f.id not in names and not f.dropped]
    gone, notes = list(names), []
    for name in gone:
        for feature in (f for f in staying if name in f.depends_on and f.id not in gone):
            gone.append(feature.id)
            fate = "will not start until that is retried"
            if feature.standing_proof:
                fate = "stays, so the drop lands only if its proof still holds. Drop it too if it should go"
            notes.append(f"{feature.id} depends on {name}, and {fate}.")
    return notes


def waiting_steps(view: BatchView) -> dict[str, Task | Kept]:
    """By feature, what waits for approval: a step of its flow, or work that the gate could not judge."""
    steps: dict[str, Task | Kept] = {task.feature.id: task for task in reversed(view.approvals) if task.feature}
    for feature in view.features.values():
        if feature.needs == "approval" and (kept := view.progress[feature.id].kept):
            steps[feature.id] = kept
    return steps


def waiting_tasks(view: BatchView, names: list[str]) -> dict[str, Task | Kept]:
    """What waits in each named feature, or in the only one in which something does."""
    waiting = waiting_steps(view)
    for feature in (view.features[name] for name in names if name in view.features and name not in waiting):
        if feature.needs == "answer":
            raise Refusal(
                f"{feature.id} waits for an answer. Give it with `greenline retry {feature.id} --comment TEXT`."
            )
        if feature.needs:
            raise Refusal(
                f"the work of {feature.id} is not in this log. `greenline retry {feature.id}` builds it again."
            )
    if not waiting:
        raise Refusal("no step waits for approval. See `greenline status`.")
    choices = ", ".join(sorted(waiting))
    if not names and len(waiting) > 1:
        raise Refusal(f"several features wait for approval: {choices}. Name those that you mean.")
    if faults := [f"{name} does not wait for approval. These do: {choices}." for name in names if name not in waiting]:
        raise Refusal(*faults)
    return {name: waiting[name] for name in names} or waiting


def step_id(step: Task | Kept) -> str:
    return step.id if isinstance(step, Task) else step.task


def _require_usable(edit: str, step: Task) -> None:
    """What can be told without running anything. The verifier tries a test, and a draft that fails comes back."""
    from greenline.actors.roles.planner import Plan, folded
    from greenline.actors.roles.typed import Invalid, parse

    try:
        if not edit.strip():
            raise Invalid("it is empty")
        if step.options.get("author") == "planner":
            folded(parse(Plan, edit).features)
    except Invalid as fault:
        raise Refusal(f"your edit cannot be used, so nothing is approved: {fault}") from None


async def _answers(bus: Bus, view: BatchView, order: Order, names: list[str]) -> list[Steered]:
    steps = waiting_tasks(view, names)
    if order.task and [step_id(step) for step in steps.values()] != [order.task]:
        raise Refusal("the step has changed since you read it. Read it again.")
    if order.action == "reject" and not order.comment.strip():
        raise Refusal("a rejection needs a comment, which tells the role what to change.")
    if order.edit is not None and (len(steps) > 1 or order.action == "reject"):
        raise Refusal("an edit goes with the approval of one feature.")
    if order.edit is not None and (subject := await describe(view, bus, next(iter(steps.values())))).editable is None:
        raise Refusal(
            f"the step `{subject.step}` has no text to edit. Approve it as it is, or reject it with a comment."
        )
    if order.edit is not None and isinstance(step := next(iter(steps.values())), Task):
        _require_usable(order.edit, step)
    said = order.model_dump(include={"action", "comment", "edit", "causes"})
    return [Steered(batch=view.id, feature=name, task=step_id(step), **said) for name, step in steps.items()]
