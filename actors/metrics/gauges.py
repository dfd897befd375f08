"""The metrics that show how things stand now, summed over each branch's latest batch."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeVar, get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from greenline.bus.bus import Entry
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSubmitted,
    FeatureMoved,
    FeatureRemoved,
    Paused,
    Steered,
)
from greenline.bus.events.calls import CallDenied, CallGranted, CallSettled, CallWanted
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.view import BatchView
from greenline.features.feature import Needs
from greenline.flows.flow import VERIFIER

Labels = TypeVar("Labels", bound=tuple[str, ...])

_STARTED = time.time()
_STATES = ("not_started", "active", "passing", "blocked", "unverified")
_PAUSES = get_args(Paused.model_fields["cause"].annotation)


@dataclass
class _Batch:
    view: BatchView
    queued: dict[str, str] = field(default_factory=dict)  # roles, by task
    busy: dict[str, str] = field(default_factory=dict)
    waiting: dict[str, CallWanted] = field(default_factory=dict)  # by call
    flying: dict[str, CallWanted] = field(default_factory=dict)
    tokens: int = 0  # the known part, where the view's totals are unknown as a whole
    dollars: float = 0

    def forget_calls(self, task: str) -> None:
        for calls in (self.waiting, self.flying):
            for call in [call for call, wanted in calls.items() if wanted.task == task]:
                del calls[call]


class Gauges(Collector):
    kinds = (
        *(BatchSubmitted, BatchRevised, BatchEnded, Paused, Steered, FeatureMoved, FeatureRemoved, Landed),
        *(TaskReady, TaskStarted, TaskDone, TaskCancelled, CallWanted, CallGranted, CallDenied, CallSettled),
    )

    def __init__(self) -> None:
        self._batches: dict[str, _Batch] = {}
        self._latest: dict[tuple[str, str], str] = {}  # by repository and branch
        self._roles = {VERIFIER}
        self._widths: dict[tuple[str, str], int | None] = {}  # by provider and model

    def apply(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchSubmitted):
            branch = event.spec.source.key, event.spec.settings.branch
            self._batches.pop(self._latest.get(branch, ""), None)
            self._latest[branch], self._batches[event.batch] = event.batch, _Batch(BatchView(entry))
        if (batch := self._batches.get(event.batch)) is None:
            return
        batch.view.apply(entry)
        match event:
            case TaskReady(task=task) if event.queue():
                self._roles.add(task.role)
                batch.queued[task.id] = task.role
            case TaskStarted():
                batch.forget_calls(event.task)
                if event.task in batch.queued:
                    batch.busy[event.task] = batch.queued.pop(event.task)
            case TaskDone() | TaskCancelled():
                batch.forget_calls(event.task)
                batch.queued.pop(event.task, None)
                batch.busy.pop(event.task, None)
            case Landed():
                for task_id in event.tasks:
                    batch.busy.pop(task_id, None)
            case CallWanted() if event.prompt:
                batch.waiting[event.call] = event
                self._widths.setdefault((event.terms.provider, event.terms.model), None)
            case CallGranted() if event.call in batch.waiting:
                wanted = batch.flying[event.call] = batch.waiting.pop(event.call)
                self._widths[wanted.terms.provider, wanted.terms.model] = event.width
            case CallDenied():
                batch.waiting.pop(event.call, None)
            case CallSettled():
                batch.flying.pop(event.call, None)
                batch.tokens += event.usage.tokens or 0
                batch.dollars += event.usage.cost_usd or 0

    def collect(self) -> Iterator[GaugeMetricFamily]:
        batches = list(self._batches.values())
        unfinished = [batch for batch in batches if not batch.view.ended]
        running = [batch for batch in unfinished if not batch.view.paused]
        yield from _progress([batch.view for batch in batches])

        yield _gauge("start_time_seconds", "When this run or service began.", {(): _STARTED})
        pauses = Counter(batch.view.paused.cause for batch in unfinished if batch.view.paused)
        yield _gauge("running_batches", "Batches that have neither ended nor paused.", {(): len(running)})
        yield _gauge("paused_batches", "Batches that are paused.", {(why,): pauses[why] for why in _PAUSES}, "cause")
        yield _gauge("cap_used_ratio", "The most that an open batch has spent of a cap.", _caps(unfinished), "unit")

        workers = sum(batch.view.settings.workers for batch in running)
        yield _gauge("workers", "Features that running batches may have in progress at once.", {(): workers})
        queued = Counter(role for batch in unfinished for role in batch.queued.values())
        busy = Counter(role for batch in running for role in batch.busy.values())
        for name, meaning, tasks in (
            ("queue_depth", "Tasks that wait for an actor.", queued),
            ("busy_workers", "Tasks that an actor is working on.", busy),
        ):
            yield _gauge(name, meaning, {(role,): tasks[role] for role in self._roles}, "role")

        for name, meaning, calls in (
            ("calls_waiting", "Calls that the pacer holds back.", [batch.waiting for batch in running]),
            ("calls_in_flight", "Calls that are being made.", [batch.flying for batch in running]),
        ):
            counts = Counter((call.terms.provider, call.terms.model) for each in calls for call in each.values())
            yield _gauge(name, meaning, {model: counts[model] for model in self._widths}, "provider", "model")
        widths = {model: width for model, width in self._widths.items() if width}
        yield _gauge("calls_allowed", "Calls at once for a model that has refused some.", widths, "provider", "model")


def _progress(views: list[BatchView]) -> Iterator[GaugeMetricFamily]:
    features = [(feature, view.progress[feature.id]) for view in views for feature in view.features.values()]
    states = Counter("unverified" if feature.unverified else feature.state for feature, _ in features)
    yield _gauge("features", "Features by state.", {(state,): states[state] for state in _STATES}, "state")
    needs = Counter(feature.needs for feature, _ in features)
    waiting = {(need,): needs[need] for need in get_args(Needs)}
    yield _gauge("waiting_features", "Blocked features that wait for a person.", waiting, "needs")
    landed = [feature for feature, _ in features if feature.state == "passing" and feature.proof]
    to_read = {(): sum(bool(feature.review) for feature in landed)}
    yield _gauge("review_features", "Passing features with lines that a person should read.", to_read)
    unproved = {(): sum(not feature.proof.shows_change for feature in landed if feature.proof)}
    yield _gauge("unproved_features", "Passing features that show only that nothing broke.", unproved)
    passed = [feature.state == "passing" for feature, progress in features if progress.started is not None]
    rate = {(): sum(passed) / len(passed)} if passed else {}
    yield _gauge("verified_completion_ratio", "Passing features, of those that were activated.", rate)


def _caps(batches: list[_Batch]) -> dict[tuple[str], float]:
    used: dict[tuple[str], float] = {}
    for batch in batches:
        caps = batch.view.settings
        for unit, spent, cap in (("tokens", batch.tokens, caps.max_tokens), ("dollars", batch.dollars, caps.budget)):
            if cap:
                used[unit,] = max(used.get((unit,), 0), spent / cap)
    return used


def _gauge(name: str, meaning: str, values: Mapping[Labels, float], *labels: str) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"greenline_{name}", meaning, labels=labels)
    for key, value in sorted(values.items()):
        family.add_metric(key, value)
    return family
