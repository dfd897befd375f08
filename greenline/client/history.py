"""What happened, as people read it: a batch's course, and a feature's conversations and verdicts."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from greenline.bus.bus import Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSubmitted,
    FeatureMoved,
    FeatureRemoved,
    Notice,
    Paused,
    Steered,
)
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.gate import Flaky, Landed, Ran
from greenline.bus.events.task import Noted, Stepped, Task, TaskDone, TaskReady
from greenline.bus.view import BatchView
from greenline.client.overview import flaky_words
from greenline.errors import Refusal
from greenline.flows.flow import PERSON, VERIFIER
from greenline.record import Record

Kind = Literal["note", "step", "prompt", "reply", "call", "output", "usage", "run", "verdict", "landed"]

_COURSE = (
    *(BatchSubmitted, BatchRevised, BatchEnded, FeatureMoved, FeatureRemoved, Notice, Paused, Steered),
    *(TaskReady, TaskDone, Landed, Flaky, Noted),
)
_SETBACKS = ("fail", "conflict", "gave_up", "stopped", "crashed")


class Item(Record):
    """One entry of a history."""

    time: float
    feature: str | None = None
    kind: Kind
    title: str
    text: str = ""
    failed: bool = False


async def course(bus: Bus, batch: str) -> list[Item]:
    """The batch from end to end, without conversations and output."""
    return [item async for entry in bus.replay(_COURSE, batch) for item in _headlines(entry)]


async def last_check(bus: Bus, view: BatchView) -> Item:
    """The latest run of the project's check."""
    runs = [
        (entry.time, entry.event)
        async for entry in bus.replay([Ran], view.id)
        if isinstance(entry.event, Ran) and entry.event.purpose == "check"
    ]
    if not runs:
        cure = "" if view.settings.check else " None is set: pass --check to `greenline run`."
        raise Refusal(f"the check has not run in the batch {view.id}.{cure}")
    return await _run(bus, *runs[-1])


async def batch_that_worked_on(bus: Bus, view: BatchView, feature: str) -> BatchView:
    """`view`, or the latest earlier batch of its branch if the feature only came along as it was."""
    if view.progress[feature].started is not None:
        return view
    places = {
        entry.event.batch: (entry.event.spec.source.key, entry.event.spec.settings.branch)
        async for entry in bus.replay([BatchSubmitted])
        if isinstance(entry.event, BatchSubmitted)
    }
    batches = [batch for batch, place in places.items() if place == places[view.id]]
    for batch in reversed(batches[: batches.index(view.id)]):
        earlier = await BatchView.load(bus, batch)
        if earlier and feature in earlier.features and earlier.progress[feature].started is not None:
            return earlier
    return view


async def story(bus: Bus, batch: str, feature: str) -> list[Item]:
    """All that was said, run and decided for one feature."""
    return await tell(bus, feature, [entry async for entry in bus.replay([*_COURSE, Stepped, Ran, CallSettled], batch)])


def with_orders(items: list[Item], view: BatchView, feature: str) -> list[Item]:
    """With every order that the project has had about the feature, in whichever batch or between two."""
    told = {(item.time, item.title) for item in items}
    orders = [
        Item(time=order.time, feature=feature, kind="note", title=_asked_to(order.action), text=order.comment)
        for order in view.project.orders
        if order.feature == feature and (order.time, _asked_to(order.action)) not in told
    ]
    return sorted([*items, *orders], key=lambda item: item.time)


def _asked_to(action: str) -> str:
    return f"asked to {action}"


def features_of(event: Event) -> list[str]:
    """The features in whose stories the event has a place."""
    match event:
        case Landed():
            return [feature.id for feature in event.passing]
        case FeatureMoved(feature=feature) | TaskReady(task=Task(feature=feature)):
            return [feature.id] if feature else []
        case TaskDone() | Stepped() | Ran() | Steered() | Noted() | Flaky() | FeatureRemoved() | CallSettled():
            return [event.feature] if event.feature else []
    return []


async def tell(bus: Bus, feature: str, entries: list[Entry]) -> list[Item]:
    entries = [entry for entry in entries if feature in features_of(entry.event)]
    endings = {entry.event.task: entry.event for entry in entries if isinstance(entry.event, TaskDone)}
    items: list[Item] = []
    for entry in entries:
        if isinstance(entry.event, Landed) and entry.event.opens and items:
            continue
        items += [item for item in _headlines(entry) if item.feature == feature]
        match event := entry.event:
            case TaskReady(task=task) if task.role not in (VERIFIER, PERSON):
                for text in await _prompts(bus, task, endings.get(task.id)):
                    items.append(Item(time=entry.time, feature=feature, kind="prompt", title="prompt", text=text))
            case Stepped() if event.what != "saved":
                for kind, title, text, failed in _step(event.what, json.loads(await _text(bus, event.blob) or "{}")):
                    items.append(
                        Item(time=entry.time, feature=feature, kind=kind, title=title, text=text, failed=failed)
                    )
            case Ran():
                items.append(await _run(bus, entry.time, event))
            case CallSettled():
                items.append(_call(entry.time, event))
    return items


def _headlines(entry: Entry) -> Iterator[Item]:
    def item(feature: str | None, title: str, text: str = "", kind: Kind = "note", failed: bool = False) -> Item:
        return Item(time=entry.time, feature=feature, kind=kind, title=title, text=text, failed=failed)

    match event := entry.event:
        case BatchSubmitted():
            yield item(None, f"batch {event.batch} starts at {event.spec.source.head.commit[:7]}")
        case BatchRevised():
            yield item(None, "the batch goes on")
        case BatchEnded():
            yield item(None, event.outcome, event.reason, failed=event.outcome == "refused")
        case Paused():
            yield item(None, "paused", event.reason)
        case Notice():
            yield item(None, "note", event.text)
        case Steered():
            yield item(event.feature, _asked_to(event.action), str(event.workers or event.comment))
        case FeatureMoved(feature=feature) if feature.blocker:
            title = f"waits for your {feature.needs}" if feature.needs else "blocked"
            yield item(feature.id, title, feature.blocker or "", "verdict", failed=not feature.needs)
        case FeatureRemoved():
            yield item(event.feature, "removed from the list")
        case TaskReady(task=task) if task.feature and task.options.get("do") == "update":
            yield item(task.feature.id, "merge with the branch", kind="step")
        case TaskReady(task=task) if task.feature:
            again = f" (round {task.visit})" if task.visit > 1 else ""
            waits = " waits for approval" if task.role == PERSON else ""
            yield item(task.feature.id, f"{task.node}{again}{waits}", kind="step")
        case TaskDone(feature=str(name)):
            yield item(name, event.outcome, event.summary, "verdict", event.outcome in _SETBACKS)
        case Landed():
            for feature in event.passing:
                title = "dropped" if feature.dropped else "passing" if feature.id in event.commits else "still passing"
                review = [f"review: {line}" for line in feature.review if feature.id in event.commits]
                yield item(feature.id, title, "\n".join([feature.evidence or "", *review]), "landed")
        case Flaky():
            yield item(event.feature, "flaky", flaky_words(event))
        case Noted():
            yield item(event.feature, "for the backlog", event.text)


async def _prompts(bus: Bus, task: Task, done: TaskDone | None) -> list[str]:
    """What the role was told. Its conversation is stored when the task ends; until then, the feedback stands in."""
    before, after = task.dossier.threads, done.dossier.threads if done else {}
    for name, digest in after.items():
        if digest != before.get(name) and (now := await _told(bus, digest)):
            earlier = await _told(bus, before.get(name))
            return now[len(earlier) :] if now[: len(earlier)] == earlier else now
    return [task.dossier.feedback] if task.dossier.feedback else []


async def _told(bus: Bus, thread: str | None) -> list[str]:
    """Empty for an outside program's thread, which is an id of its own and no blob."""
    saved = json.loads(await _text(bus, thread) or "{}")
    return [message["text"] for message in saved.get("messages", ()) if message["role"] == "user"]


def _step(what: str, result: dict[str, Any]) -> Iterator[tuple[Kind, str, str, bool]]:
    """A journal's entries are of any type that a role or plugin likes, so they are read by their shape."""
    if what == "reply":
        reply = (result.get("completion") or {}).get("reply", {})
        if reply.get("text"):
            yield "reply", "model", reply["text"], False
        for call in reply.get("calls", ()):
            yield "call", call["name"], call["fault"] or _fields(call["arguments"]), bool(call["fault"])
    elif result.get("role") == "tool":
        for each in result["results"]:
            yield "output", f"output of {each['name']}", each["text"], each["failed"]
        if result["text"]:
            yield "output", what, result["text"], False
    elif "output" in result and "code" in result:
        yield "output", f"{what}, exit {result['code']}", result["output"], result["code"] != 0
    elif result:
        yield "output", what, _fields(result), False


def _fields(values: dict[str, Any]) -> str:
    lines = []
    for name, value in values.items():
        text = value.rstrip("\n") if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        lines.append(f"{name}:\n{text}" if "\n" in text else f"{name}: {text}")
    return "\n".join(lines)


def _call(time: float, call: CallSettled) -> Item:
    usage = call.usage
    figures = {"in": usage.input_tokens, "from cache": usage.cached_tokens, "out": usage.output_tokens}
    parts = [f"{number:,} {name}" for name, number in figures.items() if number]
    parts += [f"${usage.cost_usd:.4f}"] if usage.cost_usd else []
    parts += [f"{call.seconds:.1f} s", *filter(None, [call.fault, f"cache miss: {call.miss}" if call.miss else None])]
    title = f"{call.provider}:{call.model}: {', '.join(parts)}"
    return Item(time=time, feature=call.feature, kind="usage", title=title, text=call.error, failed=bool(call.fault))


async def _run(bus: Bus, time: float, ran: Ran) -> Item:
    command = f"`{ran.command}`" if ran.command else "a hidden command"
    return Item(
        time=time,
        feature=ran.feature,
        kind="run",
        title=f"{ran.purpose}: {command} on {ran.commit[:7]}, exit {ran.exit_code}",
        text=await _text(bus, ran.output),
        failed=ran.exit_code != 0 and ran.purpose not in ("probe", "before", "leftovers"),  # those are meant to be red
    )


async def _text(bus: Bus, digest: str | None) -> str:
    """Empty for a blob that has been cleaned up."""
    try:
        return (await bus.get(digest)).decode(errors="replace") if digest else ""
    except KeyError:
        return ""
