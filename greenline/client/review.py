"""All that the user has not taken yet, riskiest first. The terminal, the report and the page all show this."""

from collections import defaultdict
from typing import NamedTuple

from greenline.bus.view import BatchView
from greenline.client.overview import flaky_words, kind_of_drop, kind_of_proof
from greenline.features.feature import Feature
from greenline.features.review import RISKS, Criterion, Risk

_SAID_ONCE_FROM = 3  # features that have the same line


class Landing(NamedTuple):
    """What the branch holds for one feature. An order about the feature does not hide it."""

    feature: Feature
    risk: Risk
    reasons: tuple[str, ...]  # the weightiest first
    criteria: tuple[Criterion, ...]
    proof: str  # in words
    command: str
    evidence: str

    @property
    def commit(self) -> str:
        return self.evidence[:7]


class Review(NamedTuple):
    landings: list[Landing]
    common: dict[str, list[str]]  # lines that many features have, which are said once, each with those features
    earlier: int  # passing features that the user's own branch holds already

    def by_risk(self) -> dict[str, list[Landing]]:
        """Return the landings under their headings. Where all are of low risk, the heading does not speak of risk."""
        groups = {risk: [each for each in self.landings if each.risk == risk] for risk in RISKS}
        if not (groups["high"] or groups["normal"]):
            return {"Landed": self.landings}
        return {f"Landed, {risk} risk": group for risk, group in groups.items() if group}


def review_of(view: BatchView) -> Review:
    """The review covers every batch since the user last took the branch."""
    features = view.carried | view.features
    landings = [landing_of(feature) for name, feature in features.items() if view.is_untaken(name)]
    landings.sort(key=lambda each: (RISKS.index(each.risk), -len(each.reasons)))
    earlier = sum(f.state == "passing" and not view.is_untaken(f.id) for f in view.features.values())

    # A feature of high risk keeps all of its reasons beside it.
    holders = defaultdict(list)
    for landing in (each for each in landings if each.risk != "high"):
        for line in landing.reasons:
            holders[line].append(landing.feature.id)
    common = {line: names for line, names in holders.items() if len(names) >= _SAID_ONCE_FROM}
    return Review([_without(common, each) for each in landings], common, earlier)


def _without(common: dict[str, list[str]], landing: Landing) -> Landing:
    own = (line for line in landing.reasons if landing.feature.id not in common.get(line, ()))
    return landing._replace(reasons=tuple(own))


def landing_of(feature: Feature) -> Landing:
    landed = feature.follow_up or feature
    return Landing(
        feature=feature,
        risk=landed.risk or ("normal" if landed.review else "low"),  # a drop has none, nor has work in an old log
        reasons=landed.review,
        criteria=landed.criteria,
        proof=kind_of_drop(feature) if feature.dropped else kind_of_proof(feature.but(proof=landed.proof)),
        command=landed.proof.command if landed.proof else "",
        evidence=landed.evidence or "",
    )


def open_order(view: BatchView, landing: Landing) -> str:
    """Return how an order to revise or drop the landed feature stands, if it is queued or being carried out."""
    feature = landing.feature
    is_open = feature.follow_up and feature.state in ("active", "not_started") and feature.id in view.features
    return view.why_not(feature) if is_open else ""


def for_the_whole_batch(view: BatchView, review: Review) -> list[str]:
    """Return what is said once, and not of each feature."""
    lines = [f"{', '.join(names)}: {line}" for line, names in review.common.items()]
    return [*lines, *view.remarks, *(f"flaky: {flaky_words(flaky)}" for flaky in view.flaky)]


def not_yet_told(criteria: tuple[Criterion, ...], reasons: tuple[str, ...]) -> list[Criterion]:
    """Return the criteria, less each unproved one that a reason quotes already. Those without proof come first."""
    untold = (each for each in criteria if each.proved or not any(f"“{each.text}”" in line for line in reasons))
    return sorted(untold, key=lambda each: each.proved)
