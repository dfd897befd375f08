"""Shows a person what waits for them, and turns their order into events or says why it cannot be carried out."""

from collections.abc import Collection
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from greenline.bus.bus import Bus
from greenline.bus.entry import Blocked, Dropped, Entry, Refused, Request
from greenline.bus.entry_forms import as_feature
from greenline.bus.events.batch import Action, BatchRevised, Steered
from greenline.bus.events.task import Kept, Task
from greenline.bus.project import CAPS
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
        "", max_length=100_000, description="What should change, the answer, or the reason. Later agents are told it."
    )
    edit: str | None = Field(None, description="With `approve`: the step's result, as you changed it.")
    task: str | None = Field(
        None, description="The waiting task that you read. If another waits by now, nothing is done."
    )
    workers: int | None = Field(None, description="With `scale`: features in progress at once.")
    budget: Positive | None = Field(None, description="With `continue`: the batch's new cap in dollars.")
    max_tokens: Count | None = Field(None, description="With `continue`: the batch's new cap in tokens.")
    causes: tuple[str, ...] = Field((), max_length=500, description="Comments on a pull request that it carries out.")
    may_decline: bool = Field(False, description="With `revise`: the developer may answer and change nothing.")


class Receipt(Record):
    """An order was taken."""

    batch: str = Field(description="Where it takes effect. A service goes on from an ended batch with a new one.")
    features: tuple[str, ...] = ()
    notes: tuple[str, ...] = Field(
        (), description="What else follows from it, such as for features that depend on these."
    )


def find_id(typed: str, ids: Collection[str], where: str, cure: str) -> str:
    """An id, or any start of one that no other shares."""
    fitting = [typed] if typed in ids else [each for each in ids if typed and each.startswith(typed)]
    if len(fitting) > 1:
        raise Refusal(f"several features start with {typed}: {named(fitting)}. Type more of the id.")
    if not fitting:
        raise Refusal(f"{where} has no feature {typed}{suggestion(typed, ids)}. {cure}.")
    return fitting[0]


def find_feature(view: BatchView, typed: str) -> Feature:
    name = find_id(typed, view.project.entries, "the batch", "See `greenline status`")
    return view.features.get(name) or as_feature(view.project.entries[name])


async def give(bus: Bus, view: BatchView, order: Order) -> Receipt:
    """Publishes the order. Raises Refusal, and then no part of it is carried out."""
    if order.action == "continue":
        await bus.publish(*_continued(view, order))
        return Receipt(batch=view.id)
    events = await steered(bus, view, order)
    names = [event.feature for event in events if event.feature]
    notes = [*dependents(view, names), *_reverts(view, names)] if order.action == "drop" else []
    await bus.publish(*events)
    return Receipt(batch=view.id, features=tuple(names), notes=tuple(notes))


def _continued(view: BatchView, order: Order) -> list[BatchRevised]:
    if view.paused is None:
        raise Refusal(f"the batch {view.id} is not paused.")
    caps = order.model_dump(include=set(CAPS), exclude_none=True)
    if order.budget and order.budget <= (dollars := view.charged.cost_usd or 0):
        raise Refusal(f"the batch has used ${dollars:,.2f}, so it would pause again at once. Give a higher cap.")
    if order.max_tokens and order.max_tokens <= (tokens := view.charged.tokens or 0):
        raise Refusal(f"the batch has used {tokens:,} tokens, so it would pause again at once. Give a higher cap.")
    spec = view.spec.but(settings=view.spec.settings.but(**caps), inherited=tuple(set(view.spec.inherited) - set(caps)))
    going_on = BatchRevised(batch=view.id, spec=spec, same_list=True, sets=tuple(caps))
    if view.paused.cause != "setup":
        return [going_on]
    # A base that could not be opened is checked again, which takes a whole revision.
    project = view.project.snapshot().but(chosen=view.project.chosen | caps)
    return [BatchRevised(batch=view.id, spec=spec.but(project=project, shown=spec.shown.but(ahead=None)))]


async def steered(bus: Bus, view: BatchView, order: Order) -> list[Steered]:
    """The order as events, one for each feature that it is about. The project says whether each can be obeyed."""
    assert order.action != "continue"
    names = list(dict.fromkeys(find_feature(view, name).id for name in order.features))
    if order.action == "scale" or (order.action == "cancel" and not names):
        return [_for_the_batch(view, order)]
    names = _meant(view, order, names)
    said = order.model_dump(include={"action", "comment", "edit", "causes", "may_decline"})
    events = [
        Steered(batch=view.id, feature=name, task=order.task or _seen(view, order, name), **said) for name in names
    ]
    if faults := [after.why for after in map(view.project.after, events) if isinstance(after, Refused)]:
        raise Refusal(*faults)
    if order.edit is not None:
        await _require_editable(bus, view, order, events)
    return events


def _for_the_batch(view: BatchView, order: Order) -> Steered:
    if view.ended:
        raise Refusal(f"the batch {view.id} has ended, so there is nothing to {order.action}.")
    if order.action == "cancel":
        return Steered(batch=view.id, action="cancel")
    if not 1 <= (order.workers or 0) <= 1024:
        raise Refusal(f"the number of workers must be from 1 to 1024, not {order.workers}.")
    return Steered(batch=view.id, action="scale", workers=order.workers)


def _meant(view: BatchView, order: Order, names: list[str]) -> list[str]:
    """The features that an order is about, which need not be just those that it names."""
    match order.action:
        case "approve" | "reject":
            return names or [_only_one_waiting(view)]
        case "retry":
            return names or _blocked(view, order.comment)
        case "drop" if names:
            return _with_parts(view, names)
        case "drop":
            raise Refusal("name the features to drop.")
    if not names:
        raise Refusal("`revise` needs a feature, and a comment that says what to change.")
    return names


def _seen(view: BatchView, order: Order, name: str) -> str | None:
    """An answer covers only what waits as it is given."""
    request = view.project.entries[name].request
    return request.id if request and order.action in ("approve", "reject") else None


def _blocked(view: BatchView, comment: str) -> list[str]:
    entries = view.project.entries
    stuck = [name for name, entry in entries.items() if isinstance(entry.work, Blocked)]
    waiting = [name for name, entry in entries.items() if entry.request and not entry.running]
    if comment and len(stuck + waiting) > 1:
        raise Refusal(f"several features are blocked: {named(stuck + waiting)}. Name the one that you mean.")
    if waiting and not (stuck or comment):  # starting again would throw away work that only waits for a word
        raise Refusal(f"{named(waiting)} can go on with a word from you. See `greenline status`.")
    if not (stuck or waiting):
        raise Refusal("no feature is blocked, so there is nothing to retry.")
    return stuck or waiting


def _with_parts(view: BatchView, names: list[str]) -> list[str]:
    """With the parts that a planner made of them, less those that are dropped already."""
    entries, names = view.project.entries, list(names)
    for name in names:
        names += [part for part in entries[name].spec.parts if part in entries and part not in names]
    return [name for name in names if not isinstance(entries[name].work, Dropped)] or names[:1]


def _reverts(view: BatchView, names: list[str]) -> list[str]:
    landed = {name: view.project.entries[name].landed for name in names}
    commits = {name: [commit[:10] for commit in each.commits] for name, each in landed.items() if each}
    return [f"Dropping {name} reverts {', '.join(own)}." for name, own in commits.items() if own]


def _needs(entry: Entry) -> tuple[str, ...]:
    """Return the features that the list names for it, and those that its work turned out to need."""
    return (*entry.spec.depends_on, *(entry.landed.relies_on if entry.landed else ()))


def dependents(view: BatchView, names: list[str]) -> list[str]:
    staying = [e for e in view.project.entries.values() if e.spec.id not in names and not isinstance(e.work, Dropped)]
    gone, notes = list(names), []
    for name in gone:
        for entry in (e for e in staying if name in _needs(e) and e.spec.id not in gone):
            gone.append(entry.spec.id)
            fate = "will not start until that is retried"
            if entry.landed:
                fate = "stays, so the drop lands only if its proof still holds. Drop it too if it should go"
            notes.append(f"{entry.spec.id} depends on {name}, and {fate}.")
    return notes


def waiting_steps(view: BatchView) -> dict[str, Task | Kept]:
    """By feature, what waits for approval: a step of its flow, or work that the gate could not judge."""
    steps = {name: _waiting(view, entry) for name, entry in view.project.entries.items()}
    return {name: step for name, step in steps.items() if step}


def _waiting(view: BatchView, entry: Entry) -> Task | Kept | None:
    match entry.request:
        case Request(kind="step", id=task):
            return view.progress[entry.spec.id].tasks.get(task)
        case Request(kind="change", resume=kept):
            return kept
    return None


def waiting_tasks(view: BatchView, names: list[str]) -> dict[str, Task | Kept]:
    """What waits in each named feature, or in the only one in which something does."""
    names, waiting = names or [_only_one_waiting(view)], waiting_steps(view)
    tried = (view.project.after(Steered(batch=view.id, action="approve", feature=name)) for name in names)
    if faults := [after.why for after in tried if isinstance(after, Refused)]:
        raise Refusal(*faults)
    return {name: waiting[name] for name in names}


def _only_one_waiting(view: BatchView) -> str:
    waiting = sorted(waiting_steps(view))
    if not waiting:
        raise Refusal("no step waits for approval. See `greenline status`.")
    if waiting[1:]:
        raise Refusal(f"several features wait for approval: {', '.join(waiting)}. Name those that you mean.")
    return waiting[0]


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


async def _require_editable(bus: Bus, view: BatchView, order: Order, events: list[Steered]) -> None:
    if len(events) > 1 or order.action != "approve":
        raise Refusal("an edit goes with the approval of one feature.")
    step = view.project.answered_step(events[0]) or waiting_steps(view)[events[0].feature or ""]
    if (subject := await describe(view, bus, step)).editable is None:
        raise Refusal(
            f"the step `{subject.step}` has no text to edit. Approve it as it is, or reject it with a comment."
        )
    if isinstance(step, Task):
        _require_usable(order.edit or "", step)
