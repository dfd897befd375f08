"""Runs the commands of a writer's README."""

from dataclasses import replace

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.proof import verify
from greenline.gate.protection import require_allowed
from greenline.project_files import README, command_blocks

_SECONDS = 120.0  # a command that serves or waits must not hold the project for long


async def readme(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: pass, with the feature's proof; fail, if the README is at fault; red, if the feature is."""
    base = dossier.base or gate.head
    work = dossier.work or base
    await gate.store.fetch(base, work)
    blocks = command_blocks((await gate.store.git.read(work.commit, README) or b"").decode(errors="replace"))
    if not blocks:
        raise Refuse("readme", f"{README} has no command in a ```sh block")
    # `set -e` passes over a failure inside `a && b`, so each block's status is looked at too.
    script = "set -e\n" + "".join(f"{block}\n[ $? = 0 ]\n" for block in blocks)
    limit = min(_SECONDS, gate.settings.command_timeout)
    hurried = replace(gate, override=gate.settings.but(command_timeout=limit))
    result = await hurried.run(Trial(work.commit, script, "readme", feature.id))
    if result.exit_code:
        raise Refuse("readme", f"a command of {README} fails (exit {result.exit_code})", result)
    if not feature.parts:
        return await verify.verify(gate, feature, dossier)

    changes = await gate.store.changes(base.commit, work.commit)
    await require_allowed(gate.store, base.commit, changes, feature, gate.settings)
    if others := {change.path for change in changes} - {README}:
        raise Refuse("scope", f"only {README} may change here, not {named(others)}")
    whole = await verify.probe(gate, feature.but(verification=feature.verification or gate.settings.check), dossier)
    if whole.name != "green":
        return Outcome("red", dossier, "its parts pass, and its own command does not", "command")
    return Outcome("pass", whole.dossier.but(base=base, work=work), "the README's commands run")
