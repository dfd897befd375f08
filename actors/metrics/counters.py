"""The metrics that only grow."""

from collections import defaultdict
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Histogram

from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded
from greenline.bus.events.calls import CallSettled, MissCause
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import Busy, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.timing import PARTS, TimeSpent
from greenline.flows.flow import VERIFIER
from greenline.models.model import Fault

_MODEL = ("provider", "model")
_CALLER = (*_MODEL, "role")
_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 900)
_TRAINS = (1, 2, 4, 8, 16, 32)


class Counters:
    """A figure that the provider did not report adds nothing, and makes no series."""

    kinds = (Busy, CallSettled, Landed, Ran, TaskReady, TaskStarted, TaskDone, TaskCancelled)

    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"greenline_{name}_total", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(f"greenline_{name}", meaning, labels, registry=registry, buckets=buckets)

        self._tokens = counter("tokens", "Tokens, as the provider reported them.", *_CALLER, "kind")
        self._cost = counter("cost_dollars", "What calls with a known price cost.", *_CALLER)
        # A saving can be negative and a counter cannot, so it is the difference of two.
        self._uncached = counter("uncached_cost_dollars", "What the same calls would cost with no cache.", *_CALLER)
        self._misses = counter("cache_misses", "Calls that missed the prompt cache.", *_CALLER, "cause")
        self._calls = counter("calls", "Model calls and runs of outside programs, failed ones too.", *_CALLER)
        self._errors = counter("call_errors", "Calls that failed.", *_MODEL, "fault")
        self._latency = histogram("call_duration_seconds", "How long calls that succeeded took.", _SECONDS, *_MODEL)
        self._waits = histogram("call_wait_seconds", "How long calls waited to be made.", _SECONDS, *_MODEL)
        self._landed = counter("landed_features", "Features that landed on the branch.")
        self._fixes = counter("fix_rounds", "Times that work went back to its author after a failure.")
        self._refusals = counter("gate_refusals", "Candidates that the verifier refused.", "reason")
        self._trains = histogram("train_length", "Features that landed together.", _TRAINS)
        self._commands = histogram("command_duration_seconds", "The verifier's commands.", _SECONDS, "purpose")
        self._seconds = counter("spent_seconds", "Where the time went, summed over work side by side.", "part")
        for part in PARTS:
            self._seconds.labels(part)
        self._spent: dict[str, TimeSpent] = defaultdict(TimeSpent)  # by batch
        self._gate_tasks: set[str] = set()
        self._failed: set[tuple[str, str]] = set()  # the batch and feature of each step that just failed

    def apply(self, event: Event, time: float) -> None:
        for part, seconds in self._spent[event.batch].add(event, time):
            self._seconds.labels(part).inc(seconds)
        match event:
            case BatchEnded():
                del self._spent[event.batch]
            case CallSettled():
                self._call(event)
            case Landed() if event.commits and not event.opens:
                self._landed.inc(len(event.commits))
                self._trains.observe(len(event.commits))
            case Ran():
                self._commands.labels(event.purpose).observe(event.seconds)
            case TaskReady(task=task) if task.feature:
                if task.role == VERIFIER:
                    self._gate_tasks.add(task.id)
                elif task.visit > 1 and (event.batch, task.feature.id) in self._failed:
                    self._fixes.inc()
                self._failed.discard((event.batch, task.feature.id))
            case TaskDone(feature=str(feature)):
                if event.outcome == "fail":
                    self._failed.add((event.batch, feature))
                if event.task in self._gate_tasks and event.outcome in ("fail", "conflict"):
                    self._refusals.labels(event.reason or "other").inc()
                self._gate_tasks.discard(event.task)
            case TaskCancelled():
                self._gate_tasks.discard(event.task)

    def _call(self, call: CallSettled) -> None:
        model, caller = (call.provider, call.model), (call.provider, call.model, call.role)
        self._calls.labels(*caller).inc()
        self._waits.labels(*model).observe(call.waited)
        # Prometheus sees an increase only in a series that it has already seen at zero.
        for fault in get_args(Fault):
            self._errors.labels(*model, fault).inc(fault == call.fault)
        if not call.fault:
            self._latency.labels(*model).observe(call.seconds)
        usage = call.usage
        if call.fault and not usage.tokens:
            return
        if usage.cached_tokens is not None:
            for cause in get_args(MissCause):
                self._misses.labels(*caller, cause).inc(call.miss is not None and call.miss.cause == cause)
        from_cache = (usage.cached_tokens or 0) + (usage.cache_write_tokens or 0)
        kinds = {
            "fresh": None if usage.input_tokens is None else max(0, usage.input_tokens - from_cache),
            "cache_read": usage.cached_tokens,
            "cache_write": usage.cache_write_tokens,
            "output": usage.output_tokens,
        }
        for kind, tokens in kinds.items():
            if tokens is not None:
                self._tokens.labels(*caller, kind).inc(tokens)
        if usage.cost_usd is not None:
            self._cost.labels(*caller).inc(usage.cost_usd)
            self._uncached.labels(*caller).inc(max(0, usage.cost_usd + (call.saved_usd or 0)))
