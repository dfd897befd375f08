"""What a report says beyond a batch's view: spending by role, the cache's misses, scores and quality."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Self

from greenline.bus.bus import Bus
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.task import TaskDone
from greenline.bus.view import BatchView
from greenline.cli.reports.gallery import Gallery, gallery_of
from greenline.client.overview import phase_of, state_of
from greenline.client.refs import blocked_ref
from greenline.client.review import review_of
from greenline.features.feature import Feature
from greenline.models.usage import Usage


@dataclass
class Spending:
    calls: int = 0
    usage: Usage = field(default_factory=Usage)
    saved_usd: float | None = 0.0  # unknown if it is so for any call

    def add(self, call: CallSettled) -> None:
        self.calls += 1
        self.usage += call.usage
        if call.usage.tokens != 0:
            unknown = self.saved_usd is None or call.saved_usd is None
            self.saved_usd = None if unknown else (self.saved_usd or 0) + (call.saved_usd or 0)


@dataclass
class Report:
    view: BatchView
    phase: str
    total: Spending = field(default_factory=Spending)
    by_role: dict[tuple[str, str], Spending] = field(default_factory=dict)  # and by model
    misses: Counter[tuple[str | None, str, str, str]] = field(default_factory=Counter)  # feature, role, cause, words
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # by feature, of its latest round
    quality: dict[str, dict[str, Any]] = field(default_factory=dict)
    gallery: Gallery = field(default_factory=dict)

    @classmethod
    async def load(cls, bus: Bus, view: BatchView, attended: bool, pictures: bool = True) -> Self:
        report = cls(view, phase_of(view, attended), gallery=await gallery_of(bus, view) if pictures else {})
        async for entry in bus.replay([CallSettled, TaskDone], view.id):
            if entry.seq > view.seq:  # a running batch has gone on since the view was read
                break
            match entry.event:
                case CallSettled() as call:
                    report._add_call(call)
                case TaskDone(feature=str(name), dossier=dossier) if name in view.features:
                    for key, figures in (("scores", report.scores), ("quality", report.quality)):
                        if isinstance(dossier.data.get(key), dict):
                            figures[name] = dossier.data[key]
        return report

    def _add_call(self, call: CallSettled) -> None:
        self.total.add(call)
        self.by_role.setdefault((call.role, f"{call.provider}:{call.model}"), Spending()).add(call)
        if call.miss:
            self.misses[call.feature, call.role, call.miss.cause, str(call.miss)] += 1

    def having(self, *states: str) -> list[Feature]:
        return [feature for feature in self.view.features.values() if state_of(feature) in states]

    def seconds(self, feature: Feature) -> float | None:
        progress = self.view.progress[feature.id]
        return None if progress.started is None else (progress.ended or self.view.time) - progress.started

    def kept_work(self, feature: Feature) -> str | None:
        """The ref that holds a blocked feature's work."""
        progress = self.view.progress[feature.id]
        return blocked_ref(feature.id) if feature.blocker and progress.work != progress.base else None

    def json(self) -> dict[str, Any]:
        """What `run --json` prints, and more."""
        view = self.view
        return view.summary() | {
            "batch": view.id,
            "phase": self.phase,
            "completion_rate": view.completion_rate,
            "to_review": [landing.feature.native() for landing in review_of(view).landings],
            "results": {name: self._result(feature) for name, feature in view.features.items()},
            "roles": [
                {"role": role, "model": model, "calls": spent.calls, "usage": spent.usage.model_dump()}
                for (role, model), spent in self.by_role.items()
            ],
            "cache": {
                "hit_rate": view.usage.cache_share,
                "saved_usd": self.total.saved_usd,
                "misses": [
                    {"feature": feature, "role": role, "cause": cause, "detail": words, "calls": calls}
                    for (feature, role, cause, words), calls in self.misses.items()
                ],
            },
            "seconds": view.spent.seconds,
            "runs": dict(view.spent.runs),
            "backlog": [{"feature": note.feature, "text": note.text} for note in view.backlog],
            "flaky": list(dict.fromkeys(flaky.command for flaky in view.flaky)),
            "flaky_tests": sorted({test for flaky in view.flaky for test in flaky.tests}),
        }

    def _result(self, feature: Feature) -> dict[str, Any]:
        progress = self.view.progress[feature.id]
        return {
            "commit": progress.commit,
            "flow": progress.flow,
            "attempts": progress.attempt,
            "seconds": self.seconds(feature),
            "usage": progress.usage.model_dump(),
            "scores": self.scores.get(feature.id),
            "quality": self.quality.get(feature.id),
        }
