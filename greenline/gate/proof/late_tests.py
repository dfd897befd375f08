"""Verifies work whose test was written after its code."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.commands.inferred import starts_as_usual
from greenline.gate.context import GateContext
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.outcomes import no_test_written, refused
from greenline.gate.proof import verify
from greenline.gate.proof.candidate import sides_of
from greenline.gate.proof.cases import candidate_of
from greenline.gate.proof.new_tests import command_for_new_tests
from greenline.git.code import Code


async def verify_tests(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: those of `verify`, and weak, if the test is at fault. The test is locked unless it is weak."""
    fresh, locked = dossier.untested, dossier
    try:
        if fresh:
            locked = await _lock(gate, dossier, fresh)
            candidate = await candidate_of(gate, feature, locked)
            if await starts_as_usual(candidate.new, await command_for_new_tests(candidate), [gate.settings.check]):
                locked = locked.but(verification=None)
        outcome = await verify.verify(gate, feature, locked)
    except Refuse as refusal:
        return refused(refusal, dossier, "weak") if refusal.reason == "no-test" else refused(refusal, locked)
    if (outcome.name, outcome.reason) == ("fail", "not-red") and (locked.locked or fresh):
        unlocked = {name: getattr(dossier, name) for name in ("locked", "locked_at", "needs_test", "untested")}
        return outcome._replace(name="weak", dossier=outcome.dossier.but(**unlocked))
    return outcome


async def _lock(gate: GateContext, dossier: Dossier, untested: Code) -> Dossier:
    assert dossier.base and dossier.work
    await gate.store.fetch(dossier.base, dossier.work, untested)
    theirs, now = await gate.store.files(dossier.base.commit), await gate.store.files(dossier.work.commit)
    changes = await gate.store.changes(untested.commit, dossier.work.commit)
    sides = await sides_of(gate.store, gate.view, untested.commit, dossier.work.commit, await gate.latest_check())
    if others := [change.path for change in changes if await sides.of(change.path) == "product"]:
        raise Refuse("no-test", f"a tester writes tests only, so put these back: {named(others)}")
    written = {path for path in (*(change.path for change in changes), *dossier.locked) if path in now}
    # A lock gives permission, and a tester who has seen the code gets none for the tests that existed.
    locked = tuple(sorted(written - theirs.keys()))
    if not written:
        raise no_test_written()
    return dossier.but(locked=locked, locked_at=dossier.work, needs_test=False, untested=None)
