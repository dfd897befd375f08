"""Writes the record commit, when a batch ends or pauses."""

from greenline.bus.events.batch import Notice
from greenline.bus.events.gate import Landed
from greenline.errors import named
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.record import record
from greenline.gate.proof.rules import Rejected


async def close_batch(gate: GateContext, earlier: EarlierProofs) -> Landed | None:
    """None if the record is up to date, or could not be verified. The log and the trailers then stand for it."""
    view = gate.view
    if view.head is None or (view.paused and view.paused.cause in ("machine", "disk")):
        return None
    head = view.head
    landed = [name for name, each in view.progress.items() if each.commit and name in view.features]
    passing = [name for name in landed if view.features[name].state == "passing"]
    subject = f"Record {named(passing)} as passing" if passing else "Record the batch's results"
    commit = await record(gate.store, view, head.commit, gate.landings.lessons, subject)
    if commit == head.commit:
        return None
    try:
        check = await gate.require_whole_check(commit, lambda: gate.check_at(head.commit))
        await earlier.require(gate, commit, gate.passing, check)
    except Rejected as refusal:
        said = f" ({refusal.result.last_line})" if refusal.result and refusal.result.output.strip() else ""
        cure = "Let the command pass over .agent/ and BACKLOG.md."
        await not_recorded(gate, f"with it, {refusal.summary}{said}. {cure}")
        return None
    except Inconclusive as why:
        await not_recorded(gate, str(why))
        return None
    shipped = await gate.store.ship(commit, head)
    return Landed(batch=view.id, turn=view.landings, head=shipped, check=gate.stored(check), records=True)


async def not_recorded(gate: GateContext, why: str) -> None:
    text = (
        f"the record commit was left out, so {gate.settings.branch} stays at its last verified commit: {why} "
        "Until a later run writes it, `run` and `audit` read the commits' trailers."
    )
    await gate.bus.publish(Notice(batch=gate.view.id, text=text))
