"""One batch as the page shows it. Each part remembers when it last changed, so a viewer is sent only the news."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from greenline.bus.bus import Entry
from greenline.bus.events.batch import BatchEnded, BatchRevised, FeatureMoved, Paused, Steered
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Busy, EdgeTaken, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.view import BatchView
from greenline.client import overview
from greenline.client.history import features_of
from greenline.client.review import for_the_whole_batch, landing_of, open_order, review_of
from greenline.client.wire import BatchInfo, BatchStatus
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON
from greenline.models.usage import Usage
from greenline.shortening import whole_sentences

SCORES = ("reasonableness", "executability", "satisfaction")


@dataclass
class Span:
    """A task on the timeline."""

    task: str
    feature: str | None
    node: str
    role: str
    job: str | None  # the verifier's
    start: float | None = None
    end: float | None = None
    outcome: str | None = None
    seq: int = 0


@dataclass
class Trail:
    """A feature's way through its flow."""

    entries: list[Entry] = field(default_factory=list)
    edges: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    figures: dict[str, Any] = field(default_factory=dict)  # its latest scores and quality
    seq: int = 0


class Board:
    def __init__(self, entry: Entry) -> None:
        self.view = BatchView(entry)
        self.trails: defaultdict[str, Trail] = defaultdict(Trail)
        self._spans: dict[str, Span] = {}
        self._submitted = entry.seq
        self._all_changed = 0
        self._ended: float | None = None

    def apply(self, entry: Entry) -> None:
        if entry.seq <= self.view.seq:
            return
        self.view.apply(entry)
        if self.view.ended and self._ended is None:
            self._ended = entry.time
        event = entry.event
        for name in features_of(event):
            self.trails[name].entries.append(entry)
            self.trails[name].seq = entry.seq
        match event:
            case BatchRevised() | Paused() | BatchEnded() | Landed(opens=True) | Steered(feature=None):
                self._all_changed = entry.seq
            case Busy(feature=str(name)):
                self.trails[name].seq = entry.seq
            case FeatureMoved(feature=feature) if feature.state == "active":
                self.trails[feature.id].edges.clear()
            case EdgeTaken(between_features=False):
                self.trails[event.feature].edges[event.source, event.outcome, event.target] += 1
            case TaskDone(feature=str(name)):
                data = event.dossier.data
                self.trails[name].figures |= {key: data[key] for key in ("scores", "quality") if data.get(key)}
        if isinstance(event, EdgeTaken | TaskCancelled) and event.feature:
            self.trails[event.feature].seq = entry.seq
        self._time(entry)

    def _time(self, entry: Entry) -> None:
        match event := entry.event:
            case TaskReady(task=task):
                feature = task.feature.id if task.feature else None
                span = Span(task.id, feature, task.node, task.role, task.options.get("do"))
                span.start, span.seq = entry.time if task.role == PERSON else None, entry.seq
                self._spans[task.id] = span
            case TaskStarted() if event.task in self._spans:
                span = self._spans[event.task]
                span.start, span.seq = span.start or entry.time, entry.seq
            case TaskDone():
                self._close(event.task, event.outcome, entry)
            case TaskCancelled():
                self._close(event.task, "cancelled", entry)
            case Landed():
                for name in event.tasks:
                    self._close(name, "landed", entry)

    def _close(self, task: str, outcome: str, entry: Entry) -> None:
        if (span := self._spans.get(task)) and span.end is None:
            span.end, span.outcome, span.seq = entry.time, outcome, entry.seq

    def info(self) -> BatchInfo:
        view = self.view
        return BatchInfo(
            id=view.id,
            repository=view.spec.source.path,
            repository_key=view.spec.source.key,
            branch=view.settings.branch,
            phase=self.view.phase,
            started=view.started,
            passing=sum(feature.state == "passing" for feature in view.features.values()),
            total=len(view.features),
        )

    def status(self) -> BatchStatus:
        view = self.view
        stop = view.paused or view.ended
        return BatchStatus(
            **dict(self.info()),
            head=view.summary()["head"],
            features=tuple(view.features.values()),
            usage=view.usage,
            exit_code=view.exit_code if view.stopped else None,
            reason=stop.reason if stop else "",
            waiting=tuple(task.feature.id for task in view.approvals if task.feature),
        )

    def news(self, since: int, view: BatchView) -> dict[str, Any]:
        """What someone needs who has seen the log up to `since`. `view` is this batch's, perhaps with later orders.

        It covers every feature that the branch holds. Only the figures under `overall` span several batches.
        """
        settings, stop = view.settings, view.paused or view.ended
        whole = bool(view.ended) or not self._submitted <= since <= view.seq
        features = {name: view.features.get(name) or known for name, known in view.known.items()} | view.features
        efforts = {name: view.project.effort(name) for name in features}
        scored = [effort.scores for effort in efforts.values() if effort.scores]
        begun = [features[name].standing_proof is not None for name, effort in efforts.items() if effort.batches]
        changed = [f for f in features.values() if self._last_change(f) > since or whole]
        review = review_of(view)
        return {
            "whole": whole,
            "batch": self.info().model_dump()
            | {
                "head": view.head and view.head.commit,
                "ended": self._ended,
                "reason": stop.reason if stop else "",
                "cause": view.paused and view.paused.cause,
                "resumes_at": view.resumes_at,
                "busy": view.busy,
                "has_result": overview.has_result(view),
                "notices": [notice for notice in view.notices if notice not in view.remarks],
                "workers": settings.workers,
                "budget": settings.budget,
                "max_tokens": settings.max_tokens,
                "usage": view.usage.model_dump(),
                "charged": view.charged.model_dump(),
                "passing": sum(feature.state == "passing" for feature in view.features.values()),
                "total": len(view.features),
                "completion_rate": self.view.completion_rate,
                "seconds": view.spent.seconds,
                "overall": {
                    "usage": sum((effort.usage for effort in efforts.values()), Usage()).model_dump(),
                    "completion_rate": fmean(begun) if begun else None,
                },
                "scores": {name: fmean(each[name] for each in scored) for name in SCORES} if scored else None,
                "to_review": [each.feature.id for each in review.landings if each.reasons],
                "untaken": [
                    {"id": e.feature.id, "risk": e.risk, "reasons": e.reasons, "order": open_order(view, e)}
                    for e in review.landings
                ],
                "common": for_the_whole_batch(view, review),
                "order": [*(name for name in features if name not in view.features), *view.features],
            },
            "features": [self._card(view, feature) for feature in changed],
            "spans": [asdict(span) for span in self._spans.values() if span.start and (whole or span.seq > since)],
        }

    def _last_change(self, feature: Feature) -> int:
        """Why a feature waits changes with those that it depends on."""
        return max(self._all_changed, *(self.trails[name].seq for name in (feature.id, *feature.depends_on)))

    def _card(self, view: BatchView, feature: Feature) -> dict[str, Any]:
        progress, past = view.progress[feature.id], view.project.effort(feature.id)
        entry = view.project.entries.get(feature.id)
        tasks = list(progress.tasks.values()) if feature.state == "active" else []
        return {
            "id": feature.id,
            "title": whole_sentences(feature.title, 200),
            "state": "unverified" if feature.unverified else feature.state,
            "shown": self._shown(view, feature),
            "reason": whole_sentences((overview.reason if feature.blocker else overview.doing)(view, feature), 400),
            "needs": feature.needs,
            "review": landing_of(feature).reasons[:50],
            "risk": (feature.follow_up or feature).risk,
            "landed": bool(entry and entry.landed),
            "has_work": bool(entry and entry.kept),
            "failed_order": bool(feature.state == "passing" and feature.blocker),
            "follow_up": feature.follow_up and feature.follow_up.action,
            "depends_on": feature.depends_on,
            "nodes": [task.node for task in tasks],
            "waiting": any(task.role == PERSON for task in tasks),
            "attempt": past.attempt,
            "started": progress.started,
            "ended": progress.ended,
            "seconds": past.seconds if past.batches else None,
            "usage": progress.usage.model_dump(),
            "overall_usage": past.usage.model_dump(),
            "seq": self.trails[feature.id].seq,
        }

    def _shown(self, view: BatchView, feature: Feature) -> str:
        """The state, told apart as far as it matters to someone who may have to act."""
        progress = view.progress[feature.id]
        match state := overview.state_of(feature):
            case "active" if any(task.role == PERSON for task in progress.tasks.values()):
                return "waiting"
            case "active" if view.held:
                return "paused"
            case "not_started" if view.is_resting(feature):
                return "cancelled"
            case "not_started":
                stuck = [view.features[need] for need in view.unmet(feature)]
                held = any(f.state == "blocked" or f.dropped or view.is_resting(f) for f in stuck)
                return "held" if held or (stuck and view.ended) else "queued"
        return state
