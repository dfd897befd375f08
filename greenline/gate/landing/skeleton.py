"""Checks an architect's spec and skeleton, and lands them so that features can stand on them."""

import json
import re
from dataclasses import replace

from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome
from greenline.bus.log import Lease
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.generating import written_lock_files
from greenline.gate.landing.landing import Landing
from greenline.gate.landing.signing import delivered
from greenline.gate.landing.whole_check import require_whole_check
from greenline.gate.protection import require_allowed
from greenline.gate.results import RunResult
from greenline.project_files import CONFIG, is_empty, is_reserved
from greenline.settings import may_adopt_setup


async def skeleton(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The check passes on the skeleton. One whose set-up awaits a person's approval is run when it lands."""
    adopts = await _require_allowed(gate, feature, dossier)
    assert dossier.base and dossier.work
    if adopts and ("setup" not in adopts or gate.settings.network):
        await _require_check(gate, EarlierProofs(), adopts, dossier.base.commit, dossier.work.commit)
    return Outcome("pass", dossier, "the skeleton stands")


async def found(gate: GateContext, landing: Landing, feature: Feature, dossier: Dossier, lease: Lease) -> Outcome:
    """Lands what others must build on. Otherwise the spec and the assets go on in the feature's own work."""
    adopts, store = await _require_allowed(gate, feature, dossier), gate.store
    assert dossier.base and dossier.work
    if not (dossier.parts or is_empty(await store.files(dossier.base.commit))):
        return Outcome("pass", dossier, "the spec goes with the feature")
    async with landing.branch:
        head = gate.head
        await store.fetch(head)
        tree, conflicts = await store.merge(head.commit, dossier.work.commit)
        if conflicts:
            why = f"other work has landed at {named(conflicts)}, so start again from the project as it is now"
            return Outcome("fail", dossier.but(base=head, work=head, feedback=why), why, "conflict")
        if adopts:
            config = _config(adopts, await store.git.read(head.commit, CONFIG))
            locks = await written_lock_files(_adopting(gate, adopts), tree, head.commit)
            tree = await store.edit(tree, {CONFIG: config, **locks})
        if tree != await store.tree(head.commit):
            name = " ".join(feature.id.split())
            message = f"{name}: Add the spec and the groundwork\n\nGreenline-Skeleton: {name}\n"
            commit = await store.commit(tree, [head.commit], message)
            check = await _require_check(gate, landing.earlier, adopts, head.commit, commit)
            landed = Landed(
                batch=gate.view.id,
                turn=gate.view.landings,
                head=(await delivered(gate, [commit], head))[0],
                check=gate.stored(check),
                adopts=adopts,
            )
            await landing.announce(landed, lease)
        return Outcome("pass", dossier.but(base=gate.head, work=gate.head), "the groundwork has landed")


async def _require_allowed(gate: GateContext, feature: Feature, dossier: Dossier) -> dict[str, str]:
    """Returns the commands to adopt. Only a new project may bring them, and the files that will judge it."""
    if not (dossier.base and dossier.work):
        raise Refuse("empty", "no architect has been before this step")
    await gate.store.fetch(dossier.base, dossier.work)
    changes = await gate.store.changes(dossier.base.commit, dossier.work.commit)
    if not is_empty(await gate.store.files(dossier.base.commit)):
        await require_allowed(gate.store, dossier.base.commit, changes, feature, gate.settings)
        return {}
    if reserved := [change.path for change in changes if is_reserved(change.path)]:
        raise Refuse("protected", f"these files are not the architect's to write: {named(reserved)}")
    open_to = ("setup", "check") if may_adopt_setup(gate.settings) else ("check",)
    chosen = dossier.adopts
    return {name: chosen[name] for name in open_to if name in chosen and getattr(gate.settings, name) is None}


def _config(adopts: dict[str, str], earlier: bytes | None) -> bytes:
    """The project's config with the commands that it lacks, so that later batches use them too."""
    text = (earlier or b"").decode("utf-8-sig", errors="replace")
    new = {name: command for name, command in adopts.items() if not re.search(rf"^\s*{name}\s*=", text, re.M)}
    return "".join([*(f"{name} = {json.dumps(new[name], ensure_ascii=False)}\n" for name in new), text]).encode()


def _adopting(gate: GateContext, adopts: dict[str, str]) -> GateContext:
    return replace(gate, override=gate.settings.but(**adopts))


async def _require_check(
    gate: GateContext, earlier: EarlierProofs, adopts: dict[str, str], before: str, commit: str
) -> RunResult | None:
    """A check that comes with the skeleton has no earlier run to be compared with, so it must pass."""
    adopting = _adopting(gate, adopts)
    if "check" in adopts:
        result = await adopting.run(Trial(commit, adopts["check"], "check"))
        if not result.green:
            raise Refuse("check", f"the check `{result.command}` must pass on the skeleton, with a smoke test", result)
        gate.learned.accept_check(commit, result)
    return await require_whole_check(adopting, earlier, before, commit, gate.passing)
