"""The three proofs: a test turned green, new tests pass, or nothing broke. The old tests are judged elsewhere."""

import re

from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import joined
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.given import lacks_test, was_red
from greenline.gate.proof.rules import (
    Rejected,
    proof_of,
    require_all_turned,
    require_green,
    require_no_loss,
    require_trusted,
    turned_green,
)
from greenline.gate.proof.standing import NOTHING
from greenline.gate.proof.tests import asserts_nothing
from greenline.gate.protection.edits import is_about
from greenline.gate.protection.rust import is_rust_code
from greenline.gate.results import RunResult

_MAY_SKIP = re.compile(r"skip|xfail|todo|expectedFailure|runIf|\bx(it|test|describe)\b|\.only\b", re.I)
_ADD_A_TEST = "Add a test that fails without your change, and passes with it."


class NoRedTest(Exception):
    """Every command holds, and no test shows the work. `command` is the one that was tried."""

    def __init__(self, why: str, command: str | None, cure: str = _ADD_A_TEST) -> None:
        super().__init__(why)
        self.command, self.cure = command, cure


def is_shared(gate: GateContext, feature: Feature) -> bool:
    others = [other for other in gate.view.features.values() if other.id != feature.id]
    words = (feature.verification or "").split()
    return bool(words) and any((other.verification or "").split() == words for other in others)


async def at_base(gate: GateContext, candidate: Candidate, command: str) -> RunResult:
    if command == gate.settings.check:
        return await gate.check_at(candidate.base.commit)
    return await gate.run(candidate.base.commit, command, "probe", candidate.feature.id)


async def _holds(gate: GateContext, candidate: Candidate, command: str, landed: Proof | None = None) -> RunResult:
    """A run on the work. The feature's own command must be green. Any other may stay red for others' sake."""
    feature = candidate.feature
    own = None if is_shared(gate, feature) or (landed and landed.shared) else feature.verification

    async def judge(after: RunResult) -> None:
        if after.green or command == own or after.report is None:
            return require_green(after)
        require_trusted(after)
        base = await at_base(gate, candidate, command)
        if not await _is_red_for_others(gate, candidate, base, after):
            return require_green(after)
        require_no_loss(base, after, "command", may_vanish=True)
        if own:
            require_green(await gate.run(candidate.work.commit, own, "proof", feature.id))

    return await gate.steady(candidate.work.commit, command, "proof", feature.id, judge)


async def _is_red_for_others(gate: GateContext, candidate: Candidate, base: RunResult, after: RunResult) -> bool:
    """False where the fault is the command's own: it fails what the check passes, or cannot load what it runs."""
    assert after.report
    if any(test.startswith(after.report.broken) for test in after.passed) and "" not in after.report.broken:
        return False
    if is_shared(gate, candidate.feature):
        return True
    check = await at_base(gate, candidate, gate.settings.check) if gate.settings.check else None
    if check and not check.passed.isdisjoint(after.failures):
        return False
    unloadable = check.report.broken if check and check.report else ()
    return bool(base.report and base.report.red) and set(after.report.broken).issubset(unloadable)


async def prove_nothing_broke(
    gate: GateContext, candidate: Candidate, command: str | None, landed: Proof | None = None
) -> Proof:
    """The command holds. With none, the check stands for it, which every commit must hold anyway."""
    feature, check = candidate.feature, gate.settings.check
    if not command or (command == check and command != feature.verification):
        reports = check and (await at_base(gate, candidate, check)).report
        kind = "tests" if reports else "exit-code"
        return Proof.model_validate(
            {"kind": kind, "origin": "refactor", "command": check or NOTHING, "shared": bool(reports)}
        )
    after = await _holds(gate, candidate, command, landed)
    if landed:
        return proof_of(after, "refactor", after.passed.intersection(landed.tests), shared=not after.green)
    if is_shared(gate, feature) or not after.green:
        return proof_of(after, "refactor", set(), shared=after.report is not None)
    base = await at_base(gate, candidate, command)
    turned = (
        command == feature.verification and not base.green and not await lacks_test(gate, candidate.base.commit, base)
    )
    return proof_of(after, "given" if turned else "refactor")


async def prove_new_tests(gate: GateContext, candidate: Candidate) -> Proof:
    """The tests that the work adds run and pass."""
    own, check = candidate.feature.verification, gate.settings.check
    if not candidate.test_files:
        raise NoRedTest("it changes no test", own, "Write the tests that the feature asks for.")
    files = [(path, candidate.test_files[path]) for path in candidate.tests]
    new = {
        path
        for path, file in files
        for key, unit in file.written.items()
        if unit.sort == "test" and key not in file.old
    }
    if not new or candidate.edits:
        return await prove_nothing_broke(gate, candidate, own)
    if await asserts_nothing(candidate):
        raise NoRedTest(f"its new test asserts nothing: {named(new)}", own, "Assert what the code must do.")
    derived = await candidate.command_for(candidate.new, new)
    first = own or (None if derived and await gate.check_is_slow() else check)
    for command in filter(None, dict.fromkeys([first, joined([own, derived]), joined([own, check])])):
        after, base = await _holds(gate, candidate, command), await at_base(gate, candidate, command)
        if (added := after.passed - base.passed) or after.report is None:
            return proof_of(after, "refactor", added, shared=not after.green)
    cure = "Put it where the project's tests are found, and do not skip it."
    raise NoRedTest(f"no new test runs and passes in {named(new)}", own, cure)


async def prove_change(gate: GateContext, candidate: Candidate, given: str = "", landed: Proof | None = None) -> Proof:
    """A test of the feature's own is red on the old code, and green on the new. Raises NoRedTest if none is.

    `landed` is an earlier proof of the same feature, which the new one takes in.
    """
    given = given or joined([candidate.dossier.verification, candidate.feature.verification])
    derived, check = await candidate.command_for(candidate.new, candidate.tests), gate.settings.check
    further = derived or (check if candidate.tests else None)
    if not (given or further):
        if candidate.tests:
            raise NoRedTest("there is no check, and no known runner takes its tests; give it a command", None, "")
        raise NoRedTest("it has no new test", None)
    try:
        return await _prove_with(gate, candidate, given or further or "", landed)
    except NoRedTest:
        if not (given and further) or further in given:
            raise
    return await _prove_with(gate, candidate, joined([further, given]), landed)  # the first may not reach the new tests


async def _prove_with(gate: GateContext, candidate: Candidate, command: str, landed: Proof | None) -> Proof:
    feature, dossier = candidate.feature, candidate.dossier
    after = await _holds(gate, candidate, command, landed)
    shared = after.report is not None and (is_shared(gate, feature) or not after.green)
    before = await gate.run(await candidate.before(command), command, "before", feature.id)
    base = await at_base(gate, candidate, command)
    await _require_nothing_dodged(candidate, base, before, after, shared)

    turned = _turned(candidate, base, before, after) - gate.flaky
    given = turned_green(base, after) if base.report and not base.report.missing else set()
    is_given = not base.green and not shared and not await lacks_test(gate, candidate.base.commit, base)
    origin = "tester" if dossier.locked else "given" if feature.verification and (given or is_given) else "self-tested"
    if origin == "self-tested" and await asserts_nothing(candidate):
        raise NoRedTest(f"the new test asserts nothing about the code: {named(candidate.tests)}", command)
    kept = after.passed.intersection(landed.tests) if landed else set()
    if shared and not turned:
        raise NoRedTest(f"no test of `{command}` turned green", command)
    if shared or (turned and (landed or not feature.verification)):
        return proof_of(after, origin, turned | kept, shared)
    seen_red = bool(dossier.locked_at and dossier.seen_red == dossier.locked_at.commit)
    was_failing = not before.green and not before.failures <= gate.flaky
    if turned or was_failing or seen_red or (origin == "given" and not dossier.needs_test):
        return proof_of(after, origin)
    if not (dossier.locked or landed or is_shared(gate, feature)) and await was_red(gate, feature, after):
        return proof_of(after, "other-work")
    raise NoRedTest(f"`{command}` passes without it too", command)


def _turned(candidate: Candidate, base: RunResult, before: RunResult, after: RunResult) -> set[str]:
    """The feature's own tests. A new import keeps a whole file from loading, which makes no old test its own."""
    turned = turned_green(before, after)
    for path, file in candidate.test_files.items():
        for key, unit in file.written.items():
            if unit.sort != "test":
                continue
            # In Rust, the tests of a new module and the example of a new item cannot run without it.
            is_new = path not in candidate.old.files or (unit.name.startswith("doc ") and key not in file.old)
            if is_rust_code(path) and is_new:
                unseen = after.passed - before.passed - base.passed
                turned |= {test for test in unseen if is_about(test, path, unit.name)}
    own = (turned - base.passed) | (turned & before.failures)
    return own or {test for test in turned if any(edit.is_about(test) for edit in candidate.edits)}


async def _require_nothing_dodged(
    candidate: Candidate, base: RunResult, before: RunResult, after: RunResult, shared: bool
) -> None:
    if rewritten := set(after.rewritten) - {*before.rewritten, *base.rewritten}:
        raise Rejected("tampered", f"the run itself writes to test files: {named(rewritten)}", after)
    require_no_loss(before, after, "command" if shared else "tests", may_vanish=True)
    for earlier in [] if shared else [before] if candidate.edits else [base, before]:
        require_all_turned(earlier, after)
    if not (before.report and after.report) or (await trace(candidate.new, after.command)).filtered:
        return
    # A test that could not load was never seen to run, so only its source can say whether it may be skipped.
    settings = [path for path in candidate.new.files if path.endswith("conftest.py")]
    skipped = after.report.having("skipped") - (base.report.having("skipped") if base.report else set())
    for test in (test for test in sorted(skipped) if before.report.is_red(test)):
        path = test.partition("::")[0]
        if path in candidate.new.files and not any(
            [_MAY_SKIP.search(await candidate.new.text(p)) for p in (path, *settings)]
        ):
            raise Rejected("tests", f"{test} is skipped, and nothing in its file asks for that", after)
