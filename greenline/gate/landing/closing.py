"""Writes the record commit, when a batch ends or pauses."""

from collections.abc import Sequence

from greenline.bus.events.gate import Landed
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.commits import RECORD
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.message import one_line_trailer, subject_from, trailer_name
from greenline.gate.landing.record import recorded_tree
from greenline.gate.landing.signing import delivered
from greenline.gate.landing.whole_check import require_whole_check
from greenline.git.code import Code

_SUBJECT_CHARACTERS = 50


async def close_batch(gate: GateContext, earlier: EarlierProofs) -> Landed | None:
    """None if the record is up to date, or could not be verified. The log and the trailers then stand for it."""
    view = gate.view
    if view.head is None or (view.paused and view.paused.cause in ("machine", "disk")):
        return None
    head = view.head
    try:
        if not (commit := await record_commit(gate, view, head, gate.landings.lessons)):
            return None
        check = await require_whole_check(gate, earlier, head.commit, commit, gate.passing)
    except Refuse as refusal:
        said = f" ({refusal.run.last_line})" if refusal.run and refusal.run.output.strip() else ""
        cure = "Have it pass over .agent/ and BACKLOG.md."
        await not_recorded(gate, f"with it, {refusal.summary}{said}. {cure}")
        return None
    except Inconclusive as why:
        await not_recorded(gate, str(why))
        return None
    shipped, _ = await delivered(gate, [commit], head)
    return Landed(batch=view.id, turn=view.landings, head=shipped, check=gate.stored(check), records=True)


async def record_commit(gate: GateContext, view: BatchView, head: Code, lessons: Sequence[str]) -> str | None:
    """Return a commit on `head` that brings the record up to the view, if it is behind. A hook may raise Refuse."""
    if view.spec.handed and view.features[view.spec.handed.feature].state != "passing":
        return None  # a person's try that did not land leaves no trace
    store, hooks = gate.store, await gate.hooks()
    tree = await recorded_tree(store, view, head.commit, lessons)
    if tree == await store.tree(head.commit):
        return None
    trial = await store.commit(tree, [head.commit], "Trial\n", dated=False)
    tree, objection = await hooks.formatted(head, trial)
    if objection:
        raise objection
    if tree == await store.tree(head.commit):
        return None
    subjects = _subjects(view, gate.settings.commit_pattern)
    subject = subjects[await hooks.choose(head, trial, subjects)]
    return await store.commit(tree, [head.commit], f"{subject}\n\n{_trailers(view)}")


def _trailers(view: BatchView) -> str:
    """The base tells a fresh clone which commits were the user's own, should they take one out."""
    values = {RECORD: "1", "Base": view.project.checkout}
    return "".join(f"{trailer_name(name)}: {value}\n" for name, value in values.items() if value)


def _subjects(view: BatchView, pattern: str | None) -> list[str]:
    """The first that the project's hook accepts is used."""
    passing = [f.id for f in view.features.values() if f.state == "passing" and view.progress[f.id].commit]
    plain = one_line_trailer(f"Record {named(passing)} as passing") if passing else "Record the batch's results"
    if len(plain) > _SUBJECT_CHARACTERS:
        plain = f"Record {len(passing)} feature{'s' * (len(passing) > 1)} as passing"
    own = [subject_from(pattern, subject=plain, id="record", kind="chore")] if pattern else []
    return [*own, plain, "chore: record the batch's results"]


async def not_recorded(gate: GateContext, why: str) -> None:
    text = (
        f"the record commit was left out, so {gate.settings.branch} stays at its last verified commit: {why} "
        "Until a later run writes it, `run` and `audit` read the commits' trailers."
    )
    await gate.tell(text)
