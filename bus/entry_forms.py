"""An entry as a `Feature`, and back. That is its form in tasks, in events, in the record file and in `--json`."""

from typing import Any, Literal

from greenline.bus.entry import (
    Blocked,
    Cancelled,
    Dropped,
    Entry,
    Goal,
    Idle,
    OnBranch,
    Queued,
    Request,
    Waiting,
    Work,
    started,
)
from greenline.bus.events.task import Kept
from greenline.features.feature import Feature, FollowUp

_RESULTS = ("proof", "evidence", "review", "risk", "criteria", "relies_on")


def as_feature(entry: Entry) -> Feature:
    """A feature whose revision or drop has failed is `passing`, with the failure as its `blocker`."""
    fields: dict[str, Any] = {"ordered_by": entry.causes}
    landed, order = entry.landed, entry.ordered
    if landed:
        results = {name: getattr(landed, name) for name in _RESULTS}
        fields |= {"commits": landed.commits, "verification": entry.spec.verification or landed.command}
        if order:
            fields["follow_up"] = FollowUp.model_validate(dict(order) | results)
        if entry.passing and isinstance(entry.work, Idle | Blocked):
            fields |= {"state": "passing", **results}
    return entry.spec.but(**_fields_of_work(entry) | fields)


def _fields_of_work(entry: Entry) -> dict[str, Any]:
    if entry.running:
        return {"state": "active"}
    match entry.work:
        case Queued(claimed=True):
            return {"state": "passing"}
        case Waiting(request=request):
            needs = "approval" if request.kind == "change" else "answer"
            fields = {"state": "blocked", "blocker": request.why, "needs": needs, "review": request.review}
            criteria = request.resume.dossier.criteria if request.resume else ()
            return fields | ({"risk": "high", "criteria": criteria} if needs == "approval" else {})
        case Blocked(why=why):
            return {"state": "blocked", "blocker": why}
        case Cancelled():
            return {"cancelled": True}
        case Dropped(reason=reason, reverted=reverted, evidence=evidence, review=review):
            facts = {"dropped_because": reason, "commits": reverted, "evidence": evidence, "review": review}
            return {"dropped": True, **facts}
    return {}


def as_entry(feature: Feature, kept: Kept | None = None) -> Entry:
    """`kept` is the feature's unfinished work, which its stored form does not hold."""
    landed, results = None, feature.follow_up or feature
    if proof := feature.standing_proof:
        landed = OnBranch(
            commits=feature.commits,
            proof=proof,
            command=feature.verification,
            evidence=results.evidence,
            review=results.review,
            risk=results.risk,
            criteria=results.criteria,
            relies_on=results.relies_on,
        )
    entry = Entry(
        spec=feature.asked(),
        landed=landed,
        work=_work_of(feature, kept),
        causes=feature.ordered_by,
        has_landed=bool(landed or feature.commits),
    )
    return started(entry) if feature.state == "active" else entry


def _work_of(feature: Feature, kept: Kept | None) -> Work:
    order = feature.follow_up
    goal = Goal(action=order.action, comment=order.comment, may_decline=order.may_decline) if order else Goal()
    if feature.dropped:
        reason, reverted = feature.dropped_because, feature.commits
        return Dropped(reason=reason, reverted=reverted, evidence=feature.evidence, review=feature.review)
    if feature.cancelled:
        return Cancelled(kept=kept)
    if feature.needs:
        kind: Literal["change", "question"] = "change" if feature.needs == "approval" else "question"
        task, why = kept.task if kept else "", feature.blocker or ""
        return Waiting(goal=goal, request=Request(id=task, kind=kind, why=why, review=feature.review, resume=kept))
    if feature.state == "blocked" or (order and feature.state == "passing"):
        return Blocked(goal=goal, why=feature.blocker or "no reason was given", kept=kept)
    if feature.unverified or (feature.state == "passing" and feature.proof):
        return Idle()
    return Queued(goal=goal, start=kept, claimed=feature.state == "passing")
