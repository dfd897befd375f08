"""Verifies work whose test was written after its code."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import FLAKY, GateContext
from greenline.gate.proof import verify
from greenline.gate.proof.rules import Rejected
from greenline.git.code import Code
from greenline.project_files import is_test_file

_TESTERS_FAULT = ("no-test", "not-red", "no-proof")


async def verify_tests(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: pass; weak, if the test is at fault; fail, if the code is. The test is locked unless it is weak."""
    fresh, locked = dossier.untested, dossier
    try:
        if fresh:
            locked = await _lock(gate, dossier, fresh)
        return await verify.verify(gate, feature, locked)
    except Rejected as refusal:
        if refusal.reason == FLAKY:
            raise
        weak = locked.locked or fresh
        name, kept = ("weak", dossier) if weak and refusal.reason in _TESTERS_FAULT else ("fail", locked)
        return Outcome(name, kept.but(feedback=refusal.feedback), refusal.summary, refusal.reason)


async def _lock(gate: GateContext, dossier: Dossier, untested: Code) -> Dossier:
    assert dossier.base and dossier.work
    await gate.store.fetch(dossier.base, dossier.work, untested)
    theirs, now = await gate.store.files(dossier.base.commit), await gate.store.files(dossier.work.commit)
    written = {change.path for change in await gate.store.changes(untested.commit, dossier.work.commit)}
    if others := [path for path in written if path in theirs or not is_test_file(path)]:
        raise Rejected("no-test", f"a tester writes new test files only, so put these back: {named(others)}")
    locked = tuple(sorted(path for path in {*written, *dossier.locked} if path in now and path not in theirs))
    if not locked:
        raise Rejected("no-test", "write a test file, and give the command that runs it")
    return dossier.but(locked=locked, locked_at=dossier.work, needs_test=False, untested=None)
