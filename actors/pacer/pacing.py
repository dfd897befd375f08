"""The pacer's decisions. Pure: it is told each event and the time, and answers with events."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from greenline.actors.pacer.cache import Cache
from greenline.actors.pacer.caps import Caps, Reached, no_price
from greenline.actors.pacer.lane import RETRIED, Lane, backoff
from greenline.actors.pacer.pausing import patience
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
from greenline.bus.events.calls import CallBegan, CallDenied, CallGranted, CallSettled, CallWanted, Outline, PauseWanted
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.view import BatchView

INPUTS = (
    *(CallWanted, CallGranted, CallDenied, CallBegan, CallSettled, PauseWanted, Ran),
    *(TaskReady, TaskStarted, TaskDone, TaskCancelled),
    *(BatchRevised, Paused, Steered, FeatureMoved, FeatureRemoved, Landed),
)

_LONGEST_WAIT = 3600.0  # a server that asks for more has, in effect, no quota left
_NOTABLE_WAIT = 30.0
_GO_ON = "All work is kept."


class _Waiting(NamedTuple):
    wanted: CallWanted
    since: float


class _Flight(NamedTuple):
    wanted: CallWanted
    grant: CallGranted
    since: float


class _Stuck(NamedTuple):
    """Why a call cannot be made until the user acts."""

    cause: str
    reason: str
    of_feature: bool = False
    until: float | None = None


@dataclass
class _Batch:
    view: BatchView
    caps: Caps
    cache: Cache = field(default_factory=Cache)
    flying: dict[str, _Flight] = field(default_factory=dict)  # by task, which makes one call at a time
    unsettled: dict[str, _Flight] = field(default_factory=dict)  # by call; lost ones too, which may yet settle
    closed: dict[object, _Stuck] = field(default_factory=dict)  # by lane
    halted: dict[str | None, _Stuck] = field(default_factory=dict)  # the pauses that are wanted, by task
    told: set[str] = field(default_factory=set)
    paused: bool = False
    resumed: float = -math.inf
    heard: float = -math.inf

    @property
    def runs_programs(self) -> bool:
        return any(flight.wanted.prompt is None for flight in self.flying.values())


class Pacing:
    def __init__(self) -> None:
        self.wake = math.inf  # when `decide` should be called again, if no event comes first
        self._batches: dict[str, _Batch] = {}
        self._lanes: defaultdict[object, Lane] = defaultdict(Lane)
        self._waiting: dict[str, _Waiting] = {}  # by task, oldest first
        self._tasks: dict[str, str] = {}  # by waiting call
        self._out: list[Event] = []

    def apply(self, event: Event, view: BatchView, now: float) -> None:
        """Takes in the next event of the log. `view` is its batch's, and has already seen it."""
        if isinstance(event, BatchSubmitted):
            self._batches[event.batch] = _Batch(view, Caps(view.settings))
        batch = self._batches[event.batch]
        batch.heard = now
        match event:
            case BatchSubmitted() | BatchRevised():
                self._revise(batch, now)
            case BatchEnded():
                for task in [*batch.flying, *self._waiting_in(batch)]:
                    self._abandon(batch, task)
                del self._batches[event.batch]
            case Paused() if event.cause not in ("approval", "blocked"):
                batch.paused = True
            case TaskStarted() | TaskDone() | TaskCancelled():
                self._abandon(batch, event.task)
            case PauseWanted(pause=pause):
                self._abandon(batch, event.task or "")
                batch.halted[event.task] = _Stuck(pause.cause, pause.reason, until=pause.until)
                if batch.runs_programs:
                    self._tell(batch, f"the batch will pause once the programs at work have ended: {pause.reason}")
            case Ran():
                batch.cache.note_pause(event.seconds)
            case CallWanted():
                self._abandon(batch, event.task)
                self._waiting[event.task], self._tasks[event.call] = _Waiting(event, now), event.task
                if event.prompt:
                    batch.cache.asked(event.terms, event.prompt, now, batch.resumed)
            case CallGranted() if event.call in self._tasks:  # by an earlier life of the pacer
                self._start(batch, event, now)
            case CallDenied() if event.call in self._tasks:
                self._leave_queue(self._tasks[event.call])
            case CallBegan() if (flight := batch.unsettled.get(event.call)) and flight.wanted.prompt:
                batch.cache.written(flight.wanted, flight.wanted.prompt, flight.since, flight.grant.long_cache)
            case CallSettled():
                self._settle(batch, event, now)

    def take_over(self) -> None:
        """Ends a replay. Nobody knows which callers still live, so those that do must ask again."""
        for task in list(self._waiting):
            self._deny(task)
        for batch in self._batches.values():
            for task in list(batch.flying):
                self._abandon(batch, task)

    def decide(self, now: float) -> list[Event]:
        self.wake = math.inf
        stuck: defaultdict[str, dict[str, _Stuck]] = defaultdict(dict)
        for task, waiting in list(self._waiting.items()):
            batch = self._batches[waiting.wanted.batch]
            if not batch.paused and (why := self._consider(batch, waiting, now)):
                stuck[batch.view.id][task] = why
                if why.cause == "setup" and not batch.runs_programs:
                    self._pause(batch, why)
        for name, batch in self._batches.items():
            for asker, why in batch.halted.items():
                if asker:
                    stuck[name][asker] = why
                if (asker is None or why.cause == "setup") and not batch.runs_programs:
                    self._pause(batch, why)
        for name, tasks in stuck.items():
            self._pause_when_quiet(self._batches[name], tasks, now)
        decided, self._out = self._out, []
        return decided

    # Deciding

    def _consider(self, batch: _Batch, waiting: _Waiting, now: float) -> _Stuck | None:
        """Grants the call, denies it or leaves it to wait; or says why it is stuck."""
        wanted = waiting.wanted
        if wanted.prompt is None:
            if batch.halted:
                return next(iter(batch.halted.values()))
            if reached := batch.caps.exhausted(wanted.feature):
                return _Stuck("cap", *reached)
            self._grant(batch, CallGranted(batch=wanted.batch, call=wanted.call), now)
            return None
        terms, lane = wanted.terms, self._lanes[wanted.terms.lane]
        closed = batch.closed.get(terms.lane)
        if not terms.priced and batch.caps.limit("dollars"):
            closed = _Stuck("setup", no_price(str(terms)))
        if closed and closed.cause == "setup":
            return closed
        if wanted.has_fallback and (closed or wanted.failures >= 2 or lane.troubled(now)):
            self._tell(batch, f"{terms} is overloaded or out of quota, so the {wanted.role} uses its fallback model")
            self._deny(wanted.task, fall_back=True)
            return None
        if closed:
            return closed
        if not wanted.has_fallback and lane.failure and lane.down(batch.view.settings.outage_timeout):
            if lane.failure.fault == "unreachable" and batch.view.usage.tokens == 0:
                return _Stuck("setup", f"{terms}: {lane.failure.error}")
            return _Stuck("outage", f"{terms} keeps failing: {_sentence(lane.failure.error)} {_GO_ON}")
        leader = batch.cache.held_until(terms, wanted.prompt, now, batch.caps.limit())
        if (ready := max(lane.opens, waiting.since + backoff(wanted.failures), leader)) > now:
            self.wake = min(self.wake, ready)
        elif not lane.full:
            return self._reserve(batch, wanted, wanted.prompt, now)
        return None

    def _reserve(self, batch: _Batch, wanted: CallWanted, prompt: Outline, now: float) -> _Stuck | None:
        terms, cache = wanted.terms, batch.cache
        long_cache = cache.slow and terms.long_cache_seconds is not None
        decision = batch.caps.reserve(wanted, *cache.most_input(terms, prompt), long_cache)
        if isinstance(decision, Reached):
            return _Stuck("cap", *decision)
        if decision:
            forecast = cache.forecast(wanted, prompt, now)
            grant = CallGranted(
                batch=wanted.batch,
                call=wanted.call,
                max_output=decision.output,
                tokens=decision.amount.tokens,
                dollars=decision.amount.dollars,
                width=self._lanes[terms.lane].width,
                warms=cache.wants_warming(terms, prompt, now),
                long_cache=long_cache,
                cached=forecast.cached,
                miss=forecast.miss,
            )
            self._grant(batch, grant, now)
        return None

    def _grant(self, batch: _Batch, grant: CallGranted, now: float) -> None:
        self._out.append(grant)
        self._start(batch, grant, now)

    def _deny(self, task: str, fall_back: bool = False) -> None:
        wanted = self._leave_queue(task)
        self._out.append(CallDenied(batch=wanted.batch, call=wanted.call, fall_back=fall_back))

    def _pause_when_quiet(self, batch: _Batch, stuck: dict[str, _Stuck], now: float) -> None:
        """A pause ends the run, and with it every call in flight, which would then be paid for twice."""
        if batch.paused or batch.flying or not stuck.keys() >= set(self._waiting_in(batch)):
            return
        why = min(stuck.values(), key=lambda each: each.of_feature)
        if (due := batch.heard + patience(batch.view, stuck, others_can_call=why.of_feature)) > now:
            self.wake = min(self.wake, due)
        else:
            self._pause(batch, why)

    def _pause(self, batch: _Batch, why: _Stuck) -> None:
        if not batch.paused:
            batch.paused = True
            fields = {"batch": batch.view.id, "cause": why.cause, "reason": why.reason, "until": why.until}
            self._out.append(Paused.model_validate(fields))

    def _tell(self, batch: _Batch, text: str) -> None:
        if text not in batch.told:
            batch.told.add(text)
            self._out.append(Notice(batch=batch.view.id, text=text))

    # Keeping track

    def _revise(self, batch: _Batch, now: float) -> None:
        batch.caps.revise(batch.view.settings)
        batch.closed, batch.halted, batch.paused, batch.resumed = {}, {}, False, now
        for lane in self._lanes.values():
            lane.forgive()
        for task in self._waiting_in(batch):
            self._deny(task)

    def _waiting_in(self, batch: _Batch) -> list[str]:
        return [task for task, waiting in self._waiting.items() if waiting.wanted.batch == batch.view.id]

    def _leave_queue(self, task: str) -> CallWanted:
        wanted = self._waiting.pop(task).wanted
        del self._tasks[wanted.call]
        return wanted

    def _start(self, batch: _Batch, grant: CallGranted, now: float) -> None:
        wanted = self._leave_queue(self._tasks[grant.call])
        flight = batch.flying[wanted.task] = _Flight(wanted, grant, now)
        if wanted.prompt:
            batch.unsettled[wanted.call] = flight
            batch.caps.hold(wanted, grant)
            batch.cache.started(wanted, wanted.prompt, now)
            batch.cache.slow |= grant.long_cache
            self._lanes[wanted.terms.lane].start(wanted.call)

    def _abandon(self, batch: _Batch, task: str) -> None:
        """The task's worker has gone, or gone on. A call that it had out counts at its worst case."""
        if task in self._waiting:
            self._leave_queue(task)
        if (flight := batch.flying.pop(task, None)) and (wanted := flight.wanted).prompt:
            batch.caps.lose(wanted.call)
            batch.cache.ended(wanted, wanted.prompt)
            self._lanes[wanted.terms.lane].drop(wanted.call)

    def _settle(self, batch: _Batch, call: CallSettled, now: float) -> None:
        flight = batch.unsettled.pop(call.call, None)
        batch.caps.settle(call, flight.grant if flight else None)
        for text in batch.caps.warnings(call.feature or ""):
            self._tell(batch, text)
        if flight is None or (wanted := flight.wanted).prompt is None:
            return
        terms, lane, wait = wanted.terms, self._lanes[wanted.terms.lane], call.retry_after or 0
        if call.fault is None:
            lane.succeeded(call.call, now)
            batch.cache.written(wanted, wanted.prompt, flight.since, flight.grant.long_cache, call.usage)
        elif call.fault == "setup":
            batch.closed[terms.lane] = _Stuck("setup", f"{terms}: {call.error}")
        elif call.fault == "quota" or wait > _LONGEST_WAIT:
            reason = f"{terms} is out of quota: {_sentence(call.error)} {_GO_ON}"
            batch.closed[terms.lane] = _Stuck("quota", reason, until=now + wait if wait else None)
        elif call.fault in RETRIED:
            lane.failed(call, now)
            if wait > _NOTABLE_WAIT:
                self._tell(batch, f"{terms} limits its rate, and calls wait for as long as it asks")
        if batch.flying.get(wanted.task) is flight:
            self._abandon(batch, wanted.task)  # the ledger has settled it, so this only frees its places


def _sentence(text: str) -> str:
    return text.rstrip(". \n") + "."
