"""Verifies work whose test was written after its code."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import FLAKY, GateContext
from greenline.gate.proof import verify
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.rules import Rejected, no_test_written
from greenline.git.code import Code
from greenline.project_files import is_test_file


async def verify_tests(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: those of `verify`, and weak, if the test is at fault. The test is locked unless it is weak."""
    fresh, locked = dossier.untested, dossier
    try:
        if fresh:
            locked = await _lock(gate, dossier, fresh)
            if await (await Candidate.of(gate.store, gate.view, feature, locked)).projects_command():
                locked = locked.but(verification=None)
        outcome = await verify.verify(gate, feature, locked)
    except Rejected as refusal:
        if refusal.reason == FLAKY:
            raise
        return refusal.outcome(dossier, "weak") if refusal.reason == "no-test" else refusal.outcome(locked)
    if (outcome.name, outcome.reason) == ("fail", "not-red") and (locked.locked or fresh):
        unlocked = {name: getattr(dossier, name) for name in ("locked", "locked_at", "needs_test", "untested")}
        return outcome._replace(name="weak", dossier=outcome.dossier.but(**unlocked))
    return outcome


async def _lock(gate: GateContext, dossier: Dossier, untested: Code) -> Dossier:
    assert dossier.base and dossier.work
    await gate.store.fetch(dossier.base, dossier.work, untested)
    theirs, now = await gate.store.files(dossier.base.commit), await gate.store.files(dossier.work.commit)
    changes = await gate.store.changes(untested.commit, dossier.work.commit)
    if others := [change.path for change in changes if not is_test_file(change.path)]:
        raise Rejected("no-test", f"a tester writes tests only, so put these back: {named(others)}")
    written = {path for path in (*(change.path for change in changes), *dossier.locked) if path in now}
    # A lock gives leave, and a tester who has seen the code gets none for the tests that existed.
    locked = tuple(sorted(written - theirs.keys()))
    if not written:
        raise no_test_written()
    return dossier.but(locked=locked, locked_at=dossier.work, needs_test=False, untested=None)
