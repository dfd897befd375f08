"""One feature as the project knows it, and every way in which it changes.

All that decides a transition is in this file, and nothing here does I/O. An entry has two independent halves.
`landed` says what the branch holds, and follows the verifier and git. `work` says what is wanted next, and only
orders and the conductor change it. So an order that comes to nothing cannot change how a feature stands.
"""

import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from pydantic import Field

from greenline.bus.events.task import Kept
from greenline.features.feature import Feature, Needs
from greenline.features.proof import Proof
from greenline.features.review import Criterion, Risk, highest
from greenline.record import Record

if TYPE_CHECKING:
    from greenline.bus.events.batch import Steered

_REMEMBERED_CAUSES = 20
_TO_TYPE = {
    "approval": "Allow it with `greenline approve {0}`, or send it back with `greenline reject {0} --comment TEXT`.",
    "answer": "Answer with `greenline retry {0} --comment TEXT`.",
}


class OnBranch(Record):
    """What the verifier has put on the branch for a feature."""

    commits: tuple[str, ...] = ()  # the first commit and its revisions, oldest first; a drop reverts exactly these
    proof: Proof
    command: str | None = None  # the feature's own, which the gate supplies if the list gave none
    evidence: str | None = None
    review: tuple[str, ...] = ()
    risk: Risk | None = None
    criteria: tuple[Criterion, ...] = ()
    relies_on: tuple[str, ...] = ()
    lapsed: bool = False  # the proof failed when the branch was last opened, or the list now asks for another
    taken: bool = False  # the user's own branch holds it too


class Goal(Record):
    """What the next piece of work is for."""

    action: Literal["build", "revise", "drop"] = "build"
    comment: str = ""
    may_decline: bool = False  # the comment may ask for nothing, so an answer in words can settle it


class Request(Record):
    """Something that only a person can settle. An answer names its `id`, so it covers just what was shown."""

    id: str  # empty if another log holds the work
    kind: Literal["step", "change", "question"]
    why: str = ""
    review: tuple[str, ...] = ()
    resume: Kept | None = None  # none for a step, whose flow is still running


class Idle(Record):
    """Nothing is wanted of the feature."""

    state: Literal["idle"] = "idle"


class Queued(Record):
    state: Literal["queued"] = "queued"
    goal: Goal = Goal()
    start: Kept | None = None  # where the work goes on, if not from nothing
    claimed: bool = False  # the list says done, which the verifier checks before anything is built


class Building(Record):
    state: Literal["building"] = "building"
    goal: Goal = Goal()
    kept: Kept | None = None  # the work after its latest step


class Waiting(Record):
    state: Literal["waiting"] = "waiting"
    goal: Goal = Goal()
    request: Request


class Blocked(Record):
    state: Literal["blocked"] = "blocked"
    goal: Goal = Goal()
    why: str
    kept: Kept | None = None


class Cancelled(Record):
    """A person stopped the first build. The feature stays so until they retry it or reword it."""

    state: Literal["cancelled"] = "cancelled"
    kept: Kept | None = None


class Dropped(Record):
    """A person took the feature out, by an order or by reverting it. It stays out until they retry it."""

    state: Literal["dropped"] = "dropped"
    reason: str = ""
    reverted: tuple[str, ...] = ()
    evidence: str | None = None  # it names the verifier's revert, if there is one
    review: tuple[str, ...] = ()
    taken: bool = False  # the user's own branch holds that revert too


Work = Idle | Queued | Building | Waiting | Blocked | Cancelled | Dropped
Unfinished = Queued | Building | Waiting | Blocked


class Entry(Record):
    spec: Feature  # what the user asked for, with no state or result
    landed: OnBranch | None = None
    work: Annotated[Work, Field(discriminator="state")] = Queued()
    said: tuple[str, ...] = ()  # all that people have said of it, which every later agent is told
    causes: tuple[str, ...] = ()  # the latest comments on a pull request that have been carried out on it
    answer: str = ""  # what the developer said of the latest comment, if it saw nothing to change
    listed: bool = True  # false for landed work that the present list lacks; its proof still holds
    has_landed: bool = False  # at some time, so a `done` in the list is Greenline's own mark

    @property
    def passing(self) -> bool:
        """True while the branch holds the feature and its proof holds there."""
        return self.landed is not None and not self.landed.lapsed

    @property
    def goal(self) -> Goal | None:
        return self.work.goal if isinstance(self.work, Unfinished) else None

    @property
    def ordered(self) -> Goal | None:
        """The revision or the drop that a person has asked for, until it lands."""
        goal = self.goal
        return goal if goal and goal.action != "build" else None

    @property
    def request(self) -> Request | None:
        return self.work.request if isinstance(self.work, Waiting) else None

    @property
    def running(self) -> bool:
        """True while its flow is under way, even if a step of it waits for a person."""
        return isinstance(self.work, Building) or (self.request is not None and self.request.kind == "step")

    @property
    def kept(self) -> Kept | None:
        """Its unfinished work."""
        match self.work:
            case Building(kept=kept) | Blocked(kept=kept) | Cancelled(kept=kept) | Queued(start=kept):
                return kept
        return self.request.resume if self.request else None


# A person's orders


class Refused(NamedTuple):
    why: str


def apply(entry: Entry, order: "Steered") -> Entry | Refused:
    """Return the entry after a person's order. The client checks an order with this, and the fold carries it out."""
    work = _work_after(entry, order)
    if isinstance(work, Refused):
        return work
    causes = (*entry.causes[-_REMEMBERED_CAUSES:], *order.causes)
    return entry.but(work=work, said=(*entry.said, *_words(entry, order)), causes=causes, answer="", listed=True)


def _work_after(entry: Entry, order: "Steered") -> Work | Refused:
    comment = order.comment.strip()
    match order.action:
        case "approve" | "reject":
            return _answered(entry, order)
        case "retry" if order.comment and not comment:
            return Refused("the comment is blank. Write a hint, or leave it out to start again from nothing.")
        case "retry":
            return _retried(entry, comment)
        case "cancel":
            return _cancelled(entry)
        case "revise":
            return _revised(entry, comment, order.may_decline)
        case "drop":
            return _dropped(entry, comment)
    return Refused(f"`{order.action}` is an order for a batch, and not for {entry.spec.id}.")


def _words(entry: Entry, order: "Steered") -> list[str]:
    """What later agents are told of an order. A revision's words join only when it lands."""
    comment, request = order.comment.strip(), entry.request
    if not comment or order.action not in ("approve", "reject", "retry"):
        return []
    if request and request.kind == "question" and request.resume:
        return [f"Asked: {request.resume.summary}\nAnswer: {comment}"]
    if request and request.kind == "step":
        return [f"On {'approving' if order.action == 'approve' else 'rejecting'} the step `{request.why}`: {comment}"]
    return [comment]


def _answered(entry: Entry, order: "Steered") -> Work | Refused:
    name, work = entry.spec.id, entry.work
    if not isinstance(work, Waiting):
        return Refused(f"{name} does not wait for approval. See `greenline status`.")
    request = work.request
    if request.kind == "question":
        return Refused(f"{name} waits for an answer. Give it with `greenline retry {name} --comment TEXT`.")
    if order.task not in (None, request.id):
        return Refused(f"what {name} waits for has changed since you read it. Read it again.")
    if order.action == "reject" and not order.comment.strip():
        return Refused("a rejection needs a comment, which tells the role what to change.")
    if request.kind == "step":
        return Building(goal=work.goal)  # the flow itself goes on, along the step's `pass` or `fail` edge
    if request.resume is None:
        return Refused(f"the work of {name} is not in this log. `greenline retry {name}` builds it again.")
    if order.action == "approve":
        return Queued(goal=work.goal, start=request.resume.approved())
    cause = f"A person rejected this: {request.resume.summary}"
    return Queued(goal=work.goal, start=request.resume.told(cause, order.comment))


def _retried(entry: Entry, hint: str) -> Work | Refused:
    if entry.running or isinstance(entry.work, Idle):
        state = "active" if entry.running else "passing" if entry.passing else "done, the list says"
        cure = "Only blocked, cancelled or dropped features can; `revise` changes one that has landed."
        return Refused(f"{entry.spec.id} is {state}, so it cannot be retried. {cure}")
    kept, goal = entry.kept, entry.goal or Goal()
    if not (hint and kept):
        return Queued(goal=goal)
    if entry.request and entry.request.kind == "question":
        return Queued(goal=goal, start=kept.told(f"You asked: {kept.summary}", hint))
    return Queued(goal=goal, start=kept.told(f"The work stopped here: {kept.dossier.feedback or kept.summary}", hint))


def _cancelled(entry: Entry) -> Work | Refused:
    if not isinstance(entry.work, Unfinished):
        state = "passing" if entry.passing else "done" if isinstance(entry.work, Idle) else entry.work.state
        return Refused(f"{entry.spec.id} is {state}, so there is no work to cancel.")
    if entry.passing:
        return Idle()
    return Cancelled(kept=None if entry.ordered else entry.kept)


def _revised(entry: Entry, comment: str, may_decline: bool) -> Work | Refused:
    if not comment:
        return Refused("`revise` needs a feature, and a comment that says what to change.")
    if not (entry.passing or entry.ordered):
        cure = "Reword it in the list, or give it a hint with `retry --comment`."
        return Refused(f"{entry.spec.id} has not landed, so there is nothing to revise. {cure}")
    earlier = entry.ordered
    if may_decline and earlier and earlier.action == "drop":
        return Refused(f"{entry.spec.id} is being dropped.")
    if earlier and earlier.action == "revise" and not isinstance(entry.work, Blocked):
        comment = f"{earlier.comment}\n\n{comment}"  # the earlier wish has not been met yet
        may_decline &= earlier.may_decline
    return Queued(goal=Goal(action="revise", comment=comment, may_decline=may_decline))


def _dropped(entry: Entry, reason: str) -> Work | Refused:
    if isinstance(entry.work, Dropped):
        return Refused(f"{entry.spec.id} is dropped already. `greenline retry` brings it back.")
    if entry.landed is None:
        return Dropped(reason=reason)
    return Queued(goal=Goal(action="drop", comment=reason))


# The conductor's decisions


def started(entry: Entry) -> Entry:
    return entry.but(work=Building(goal=entry.goal or Goal(), kept=entry.kept))


def stepped(entry: Entry, kept: Kept) -> Entry:
    """A step of its flow has ended, and left this work."""
    return entry.but(work=entry.work.but(kept=kept)) if isinstance(entry.work, Building) else entry


def declined(entry: Entry, answer: str) -> Entry:
    """The developer has answered a comment and changed nothing. That counts only where the comment allows it."""
    return entry.but(answer=answer) if entry.ordered and entry.ordered.may_decline else entry


def at_step(entry: Entry, request: Request | None) -> Entry:
    """A running flow waits for a person at this step, or no longer at any."""
    if not entry.running or request == entry.request:
        return entry
    goal = entry.goal or Goal()
    return entry.but(work=Waiting(goal=goal, request=request) if request else Building(goal=goal))


def stopped(
    entry: Entry, why: str, kept: Kept | None = None, needs: Needs | None = None, review: tuple[str, ...] = ()
) -> Entry:
    """Its flow has led nowhere. It waits for a person if it `needs` one, and is otherwise blocked."""
    goal = entry.goal or Goal()
    if entry.answer and entry.passing and goal.may_decline:
        return entry.but(work=Idle())
    if needs and kept:
        sentence = why.rstrip() + ("" if why.rstrip().endswith((".", "?")) else ".")
        why = f"{sentence} {_TO_TYPE[needs].format(shlex.quote(entry.spec.id))}"
        kind: Literal["change", "question"] = "change" if needs == "approval" else "question"
        request = Request(id=kept.task, kind=kind, why=why, review=review, resume=kept)
        return entry.but(work=Waiting(goal=goal, request=request))
    if entry.ordered:
        why = f"its {'revision' if goal.action == 'revise' else 'drop'} failed: {why}"
    return entry.but(work=Blocked(goal=goal, why=why, kept=kept))


def requeued(entry: Entry, start: Kept | None = None) -> Entry:
    """Its work starts again for the same goal, from `start` or else from nothing."""
    return entry.but(work=Queued(goal=entry.goal or Goal(), start=start))


def split(entry: Entry, parts: tuple[str, ...], flow: str | None) -> Entry:
    """A planner has made parts of it, for which it now waits."""
    return requeued(entry).but(spec=_with_parts(entry.spec, parts, flow))


def _with_parts(spec: Feature, parts: tuple[str, ...], flow: str | None) -> Feature:
    return spec.but(parts=parts, depends_on=tuple(dict.fromkeys([*spec.depends_on, *parts])), flow=flow)


# The verifier's verdicts


def landed(entry: Entry, result: Feature, commit: str | None) -> Entry:
    """The verifier has landed `result`. `commit` is none if that needed no change of its own."""
    before, order = entry.landed, entry.ordered
    if result.dropped:
        reason = order.comment if order and order.action == "drop" else ""
        evidence = f"{commit[:10]}: reverted" if commit else None
        gone = Dropped(
            reason=reason, reverted=before.commits if before else (), evidence=evidence, review=result.review
        )
        return entry.but(landed=None, work=gone)
    if not _proves(result, entry.spec):  # the list was edited while it rode the train
        return requeued(entry)
    assert result.proof
    now = OnBranch(
        commits=(*(before.commits if before else ()), *filter(None, [commit])),
        proof=result.proof,
        command=result.verification,
        evidence=result.evidence,
        review=result.review,
        risk=result.risk,
        criteria=result.criteria,
        relies_on=result.relies_on,
    )
    if before:
        now = _with_findings_of(before, now)
    entry = entry.but(landed=now, has_landed=True)
    if isinstance(entry.work, Dropped):  # a person dropped it while it rode the train
        return entry.but(work=Queued(goal=Goal(action="drop", comment=entry.work.reason)))
    if order and (order.action == "drop" or isinstance(entry.work, Queued)):  # an order that came meanwhile
        return requeued(entry)
    said = (*entry.said, f"A revision that has landed: {order.comment}") if order else entry.said
    return entry.but(work=Idle(), said=said)


def _with_findings_of(before: OnBranch, now: OnBranch) -> OnBranch:
    """A revision adds to what was found before. The lines of the riskier landing come first."""
    risk = highest(before.risk, now.risk)
    first, second = (now, before) if risk == now.risk != before.risk else (before, now)
    return now.but(
        review=tuple(dict.fromkeys([*first.review, *second.review])),
        risk=risk,
        criteria=now.criteria or before.criteria,
        relies_on=tuple(dict.fromkeys([*before.relies_on, *now.relies_on])),
    )


def held(entry: Entry, result: Feature | None) -> Entry:
    """The verifier has opened the branch, and seen the feature hold there. `result` is what it saw, if it says."""
    if entry.landed:
        proof = (result and (result.proof or result.standing_proof)) or entry.landed.proof
        return entry.but(landed=entry.landed.but(proof=proof, lapsed=False))
    if result and result.proof and isinstance(entry.work, Queued) and _proves(result, entry.spec):
        found = OnBranch(proof=result.proof, command=result.verification, evidence=result.evidence, taken=True)
        return entry.but(landed=found, work=Idle(), has_landed=True)
    return entry


def lapsed(entry: Entry) -> Entry:
    """The verifier has opened the branch, and the feature does not hold there. It is built again."""
    work = entry.work
    if isinstance(work, Queued):
        work = work.but(claimed=False)
    elif entry.landed and isinstance(work, Idle):
        work = Queued()
    return entry.but(landed=entry.landed and entry.landed.but(lapsed=True), work=work)


def followed(entry: Entry, result: Feature) -> Entry:
    """Other work has changed its tests, and its proof has followed them."""
    if not (entry.landed and result.standing_proof):
        return entry
    review = tuple(dict.fromkeys([*entry.landed.review, *result.review]))
    risk = entry.landed.risk if review == entry.landed.review else "high"  # its proof has lost its tests
    return entry.but(landed=entry.landed.but(proof=result.standing_proof, review=review, risk=risk))


def unblocked_by_drop(entry: Entry) -> Entry:
    """Another feature has been dropped. That may be what stood in the way of dropping this one."""
    is_stuck = isinstance(entry.work, Blocked) and entry.work.goal.action == "drop"
    return requeued(entry) if is_stuck else entry


def _proves(result: Feature, spec: Feature) -> bool:
    same_command = spec.verification in (None, result.verification)
    return same_command and (result.behavior, result.holdout) == (spec.behavior, spec.holdout)


# What the user did in git, and in their list


def restacked(entry: Entry, new_ids: Mapping[str, str]) -> Entry:
    """Its commits have other ids now. An empty one stands for a commit that no longer applies."""
    if entry.landed is None or not new_ids.keys() & entry.landed.commits:
        return entry
    commits = tuple(new_ids.get(commit, commit) for commit in entry.landed.commits)
    cited, _, rest = (entry.landed.evidence or "").partition(":")
    cited = next((new[:10] for old, new in new_ids.items() if new and old[:10] == cited), cited)
    now = entry.landed.but(commits=tuple(filter(None, commits)), evidence=f"{cited}:{rest}")
    return entry.but(landed=now) if all(commits) else discarded(entry)


def discarded(entry: Entry) -> Entry:
    """No branch holds its work any more, so it is built again. A drop then has nothing left to do."""
    order = entry.ordered
    if order and order.action == "drop":
        return entry.but(landed=None, work=Dropped(reason=order.comment))
    said = (*entry.said, order.comment) if order else entry.said
    return entry.but(landed=None, work=Queued() if order or entry.passing else entry.work, said=said)


def reverted(entry: Entry, reason: str) -> Entry:
    """The user has taken its change out of their own branch."""
    if entry.landed is None:
        return entry
    return entry.but(landed=None, work=Dropped(reason=reason, reverted=entry.landed.commits))


def first_listed(listed: Feature, start: Kept | None = None) -> Entry:
    """The entry for a feature that is new. A list's word is never evidence, and without a command cannot be checked."""
    spec, says_done = listed.asked(), listed.state == "passing" or listed.unverified
    if listed.dropped:
        return Entry(spec=spec, work=Dropped(reason=listed.dropped_because))
    if listed.cancelled:
        return Entry(spec=spec, work=Cancelled())
    if says_done and not listed.verification:
        return Entry(spec=spec.but(unverified=True), work=Idle())
    if listed.state == "blocked":
        return Entry(spec=spec, work=Blocked(why=listed.blocker or "the list says that it is blocked"))
    return Entry(spec=spec.but(unverified=False), work=Queued(start=start, claimed=listed.state == "passing"))


def relisted(entry: Entry, listed: Feature, start: Kept | None = None) -> Entry:
    """The entry as the list now has it. The list says what is wanted, and the entry how far that has come.

    With other words under its id it is another feature, which owns nothing of the earlier one. `start` tells that
    one's agents what was done before.
    """
    known = entry.spec
    if listed.behavior != known.behavior:
        return first_listed(_without_left_overs(listed, entry), start)
    if entry.has_landed:
        listed = listed.asked().but(unverified=False)
    if known.parts and not listed.parts:  # the list is older than the plan
        listed = _with_parts(listed, known.parts, known.flow)
    fresh = first_listed(_without_left_overs(listed, entry), start)
    same = entry.but(spec=fresh.spec, listed=True)
    if entry.landed:
        same_proof = listed.verification in (None, entry.landed.command) and listed.holdout == known.holdout
        if same_proof or (entry.landed.lapsed and fresh.spec.definition() == known.definition()):
            return same
        return same.but(landed=entry.landed.but(lapsed=True), work=fresh.work)
    if isinstance(entry.work, Dropped):
        return same
    if fresh.spec.definition() != known.definition():
        return same.but(work=fresh.work)
    if isinstance(entry.work, Queued):
        return same.but(work=entry.work.but(claimed=listed.state == "passing"))
    return same


def _without_left_overs(listed: Feature, entry: Entry) -> Feature:
    """A list that the user has merged holds the record's marks, which say nothing of a feature as it is edited."""
    is_our_pass = listed.state == "passing" and listed.proof is not None and entry.has_landed
    return listed.asked() if is_our_pass or listed.state != "passing" else listed
