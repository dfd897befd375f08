"""Takes a person's own work into a feature's flow, at the step where a developer would have written it."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import GateContext


async def hand_in(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The person stands by what only a person can judge. Any other objection is theirs to mend, so the flow stops."""
    handed, store, head = gate.view.spec.handed, gate.store, gate.head
    assert handed, "only a batch with a person's work has this step"
    if dossier.needs:
        return Outcome("pass", dossier.but(needs=None, feedback="", attempt=dossier.attempt + 1))
    if dossier.feedback:
        return Outcome("stopped", dossier, dossier.feedback, "stopped")
    await store.fetch(handed.work)
    merge = await store.pick(handed.work.commit, head.commit)
    if merge.conflicts:
        why = f"it conflicts with {gate.settings.branch} in {named(merge.conflicts)}; merge that branch first"
        return Outcome("stopped", dossier, why, "stopped")
    return Outcome("pass", dossier.but(base=head, work=await store.work(merge.tree, head), attempt=1))
