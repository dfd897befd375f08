"""What a person's order does to one feature. Pure, and the same for a running batch, a stopped one and an ended one."""

from collections.abc import Iterable
from typing import NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.events.batch import Steered
from greenline.bus.events.task import Kept, Task, TaskDone
from greenline.features.feature import Feature, FollowUp
from greenline.flows.flow import PERSON, VERIFIER
from greenline.flows.outcomes import ANY_STEP, WRITING

USER = "user"  # the name under which a person's words stand in a dossier's notes
_REMEMBERED_CAUSES = 20


class Effect(NamedTuple):
    feature: Feature
    start: Kept | None = None
    cancelled: bool = False


def kept_after(before: Kept | None, task: Task, done: TaskDone) -> Kept:
    """A comment goes to the role that stopped, or else to the last one that wrote."""
    wrote = task.role in (*WRITING, "planner") or done.dossier.work != task.dossier.work
    own = task.role not in (VERIFIER, PERSON) and not task.options.get("amend") and (wrote or done.outcome in ANY_STEP)
    author = task.node if own else before.author if before else None
    return Kept(
        dossier=done.dossier, route=task.route, node=task.node, author=author, task=task.id, summary=done.summary
    )


def answered_step(order: Steered, tasks: Iterable[Task]) -> Task | None:
    """The step of a flow that the order approves or rejects."""
    waiting = (task for task in tasks if task.role == PERSON and order.task in (None, task.id))
    return next(waiting, None) if order.action in ("approve", "reject") else None


def answer(order: Steered, task: Task) -> TaskDone:
    """How a step that waited for a person ends. Later rounds and roles find a rejection's words in the notes."""
    outcome, dossier = "pass", task.dossier.but(feedback="", edit=order.edit)
    if order.action == "reject":
        said = f"On rejecting the step `{task.step}`: {order.comment}"
        outcome = "fail"
        dossier = dossier.but(feedback=f"a person rejected it: {order.comment}", notes=_notes_with(dossier, said))
    return TaskDone(
        batch=order.batch,
        task=task.id,
        feature=order.feature or "",
        outcome=outcome,
        summary=dossier.feedback,
        dossier=dossier,
    )


def carry_out(order: Steered, feature: Feature, kept: Kept | None) -> Effect | None:
    """None if the order does not apply to the feature as it is by now."""
    idle = feature.moved("not_started", ordered_by=(*feature.ordered_by[-_REMEMBERED_CAUSES:], *order.causes))
    judged = kept if feature.needs == "approval" and kept and order.task in (None, kept.task) else None
    match order.action:
        case "approve" if judged:
            allowed = judged.dossier.but(approved=judged.dossier.doubt, needs=None, feedback="")
            return Effect(idle, judged.but(dossier=allowed))
        case "reject" if judged:
            return Effect(idle, _told(judged, f"A person rejected this: {judged.summary}", order.comment))
        case "retry" if feature.state in ("blocked", "not_started"):
            return Effect(idle.but(dropped=False), _retried(feature, kept, order.comment.strip()))
        case "cancel" if (order_before := feature.follow_up) is not None:
            landed = order_before.model_dump(include={"evidence", "review"})
            return Effect(idle.but(state="passing", follow_up=None, proof=order_before.proof, **landed))
        case "cancel" if feature.state in ("active", "not_started"):
            return Effect(idle, cancelled=True)
        case "revise" | "drop" if proof := feature.standing_proof:
            landed = (feature.follow_up or feature).model_dump(include={"evidence", "review"})
            unmet = feature.follow_up.comment if feature.follow_up and feature.state != "blocked" else ""
            comment = "\n\n".join(filter(None, [unmet, order.comment])) if order.action == "revise" else order.comment
            follow_up = FollowUp(action=order.action, comment=comment, proof=proof, **landed)
            return Effect(idle.but(follow_up=follow_up))
        case "drop":
            return Effect(idle.but(dropped=True))
    return None


def _retried(feature: Feature, kept: Kept | None, comment: str) -> Kept | None:
    if not comment:
        return None
    if kept is None:
        return Kept(dossier=Dossier(notes={USER: comment}))
    if feature.needs == "answer":
        return _told(kept, f"You asked: {kept.summary}", comment)
    return _told(kept, f"The work stopped here: {kept.dossier.feedback or kept.summary}", comment)


def _told(kept: Kept, cause: str, comment: str) -> Kept:
    """The work goes on with its author. Later roles find the person's words in the notes."""
    dossier = kept.dossier
    words = f"{cause}\n\nThe user says: {comment}"
    said = f"Asked: {kept.summary}\nAnswer: {comment}" if dossier.needs == "answer" else comment
    notes = _notes_with(dossier, said)
    if kept.author is None:
        return Kept(dossier=Dossier(notes=notes))
    return kept.but(node=kept.author, dossier=dossier.but(feedback=words, notes=notes, needs=None))


def _notes_with(dossier: Dossier, said: str) -> dict[str, str]:
    return dossier.notes | {USER: "\n\n".join(filter(None, [dossier.notes.get(USER), said]))}
