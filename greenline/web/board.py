"""One batch as the page shows it. Each part remembers when it last changed, so a viewer is sent only the news."""

from collections import Counter, defaultdict
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from greenline.bus.bus import Entry
from greenline.bus.events.batch import BatchRevised, FeatureMoved
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import EdgeTaken, TaskCancelled, TaskDone, TaskReady, TaskStarted
from greenline.bus.view import BatchView
from greenline.client.history import features_of
from greenline.client.wire import BatchInfo, BatchStatus
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON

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
            case BatchRevised():
                for name in self.view.features:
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
            exit_code=view.exit_code if stop else None,
            reason=stop.reason if stop else "",
            waiting=tuple(task.feature.id for task in view.approvals if task.feature),
        )

    def news(self, since: int) -> dict[str, Any]:
        """What someone needs who has seen the log up to `since`."""
        view, settings = self.view, self.view.settings
        whole, stop = not self._submitted <= since <= view.seq, view.paused or view.ended
        scored = [trail.figures["scores"] for trail in self.trails.values() if "scores" in trail.figures]
        return {
            "whole": whole,
            "batch": self.info().model_dump()
            | {
                "head": view.head and view.head.commit,
                "ended": self._ended,
                "reason": stop.reason if stop else "",
                "notices": view.notices,
                "workers": settings.workers,
                "budget": settings.budget,
                "max_tokens": settings.max_tokens,
                "usage": view.usage.model_dump(),
                "completion_rate": view.completion_rate,
                "scores": {name: fmean(each[name] for each in scored) for name in SCORES} if scored else None,
                "order": list(view.features),
            },
            "features": [self._card(f) for f in view.features.values() if whole or self.trails[f.id].seq > since],
            "spans": [asdict(span) for span in self._spans.values() if span.start and (whole or span.seq > since)],
        }

    def _card(self, feature: Feature) -> dict[str, Any]:
        progress, trail = self.view.progress[feature.id], self.trails[feature.id]
        tasks = list(progress.tasks.values()) if feature.state == "active" else []
        return {
            "id": feature.id,
            "title": feature.title[:200],
            "state": "unverified" if feature.unverified else feature.state,
            "depends_on": feature.depends_on,
            "nodes": [task.node for task in tasks],
            "waiting": any(task.role == PERSON for task in tasks),
            "attempt": progress.attempt,
            "started": progress.started,
            "ended": progress.ended,
            "usage": progress.usage.model_dump(),
            "seq": trail.seq,
        }
