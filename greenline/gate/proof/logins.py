"""Asks a person before a set-up whose inputs an agent has changed gets the user's logins."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.gate.context import GateContext
from greenline.gate.judge.verdicts import Doubt
from greenline.gate.protection.leaks import without_keys
from greenline.sandbox.process import clip
from greenline.workspace import setup_trust
from greenline.workspace.workspace import borrow

_SHOWN_OUTPUT = 3000
_SHOWN_DIFF = 60_000
_LINE = "the set-up fails on the work's manifests without your logins and copy_files; approving gives it those"
_TOLD = "logins"


async def wait_for_logins(gate: GateContext, dossier: Dossier) -> Outcome | None:
    """Return None if the work's set-up can go ahead. The developer is told first, as the manifest may just be wrong."""
    if not (gate.settings.setup and dossier.base and dossier.work):
        return None
    store, commit = gate.store, dossier.work.commit
    await store.fetch(dossier.base, dossier.work)
    async with borrow(store, gate.settings, "gate") as workspace:
        failure = await workspace.unapproved_setup(commit)
    if not (failure and failure.unapproved):
        return None
    allowed = set((dossier.approved or "").split())
    keys = Doubt("secret", _LINE, covers=(failure.unapproved,)).keys
    if keys <= allowed:
        setup_trust.approve(store, failure.unapproved, commit)
        return None

    output = clip(failure.output.strip(), _SHOWN_OUTPUT)
    diff = clip(await store.diff(dossier.base.commit, commit), _SHOWN_DIFF)  # an install script may run any of it
    shown = store.blobs.put(without_keys(f"{_LINE}\n\n{output}\n\n{diff}").encode(errors="replace"))
    doubt = " ".join(sorted(allowed | keys))
    dossier = dossier.but(proof=None, suite=None, needs="approval", review=(_LINE,), shown=shown, doubt=doubt)
    if _TOLD in dossier.told or dossier.attempt > gate.settings.max_fixes:
        return Outcome("waits", dossier, _LINE, "secret")
    told = dossier.but(feedback=f"The set-up fails (exit {failure.code}):\n{output}", told=(*dossier.told, _TOLD))
    return Outcome("fail", told, _LINE, "secret")
