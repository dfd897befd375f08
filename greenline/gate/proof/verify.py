"""The gate's jobs for one feature, before the train: probe it, confirm its new test, verify its work."""

import re

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import command_for, joined
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext, together
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.holdout import require_holdout
from greenline.gate.proof.rules import (
    Rejected,
    proof_of,
    require_all_turned,
    require_green,
    require_no_loss,
    require_proof,
    require_trusted,
    require_unaided,
    turned_green,
)
from greenline.gate.proof.tests import require_assertions, require_sound
from greenline.gate.protection import statements
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.results import RunResult
from greenline.git.tree import Tree
from greenline.project_files import is_test_file

_MAY_SKIP = re.compile(r"skip|xfail|todo|expectedFailure|runIf|\bx(it|test|describe)\b|\.only\b", re.I)


def is_shared(gate: GateContext, feature: Feature) -> bool:
    others = [other for other in gate.view.features.values() if other.id != feature.id]
    words = (feature.verification or "").split()
    return bool(words) and any((other.verification or "").split() == words for other in others)


async def probe(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Runs the command before any work. Outcomes: red, needs_test, green (no agent is needed)."""
    head, refactor = gate.head, feature.kind == "refactor"
    dossier = dossier.but(base=head, work=head)

    def needs_test(why: str) -> Outcome:
        return Outcome("needs_test", dossier.but(needs_test=True), why)

    command = feature.verification or _command_of_parts(gate, feature) or (refactor and gate.settings.check)
    if not command:
        return needs_test("it has no command")
    now = await gate.run(head.commit, command, "probe", feature.id)
    for_others = is_shared(gate, feature) or not feature.verification
    if refactor and not feature.parts and (now.green or (for_others and now.passed)):
        proof = proof_of(now, "refactor", shared=not now.green)
        return Outcome("red", dossier.but(proof=proof), "the same tests must stay green")
    if await _lacks_test(gate, head.commit, now):
        return needs_test(f"`{command}` names no test that exists")
    if not now.green:
        return Outcome("red", dossier, f"`{command}` fails, as it should")
    if not is_shared(gate, feature) and (feature.parts or await _was_red(gate, feature, now)):
        return Outcome("green", dossier.but(proof=proof_of(now, "other-work")), "other work made it pass")
    return needs_test(f"`{command}` passes before any work")


def _command_of_parts(gate: GateContext, feature: Feature) -> str:
    proofs = (gate.view.features[part].proof for part in feature.parts if part in gate.view.features)
    return joined(proof.command for proof in proofs if proof)


async def _lacks_test(gate: GateContext, commit: str, result: RunResult) -> bool:
    if result.green:
        return False
    if report := result.report:
        return report.missing or (report.awaits_work and not report.red)
    return bool((await trace(await Tree.at(gate.store, commit), result.command)).absent)


async def _was_red(gate: GateContext, feature: Feature, now: RunResult) -> bool:
    """Whether the command, green now, failed at the batch's base through tests that were there and now pass."""
    for base in dict.fromkeys(filter(None, (gate.view.first_base, gate.view.base))):
        await gate.store.fetch(base)
        then = await gate.run(base.commit, now.command, "probe", feature.id)
        if not then.green and not await _lacks_test(gate, base.commit, then):
            try:
                require_all_turned(then, now)
            except Rejected:
                continue
            return True
    return False


async def confirm(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The tester's test is red for the right reason, and is locked from here on."""
    candidate = await Candidate.allowed(gate, feature, dossier.but(locked=(), locked_at=None))
    tests = await candidate.tests()
    given = dossier.verification or feature.verification
    command = given or await command_for(candidate.new, tests)
    side = await candidate.test_side(joined([dossier.verification, feature.verification]))
    if not (command and side):
        raise Rejected("no-test", "write a test file, and give the command that runs it")
    if code := [c.path for c in candidate.changes if not await _is_testers(candidate, c.path, c.path in side)]:
        raise Rejected("protected", f"a tester writes tests only, so put these back: {named(code)}")
    await require_assertions(candidate.new, tests)

    result = await gate.run(candidate.work.commit, command, "before", feature.id)
    if not dossier.verification and not _turned_red(await _at_base(candidate, command), result):
        command = await command_for(candidate.new, tests) or command  # the feature's own may not reach the test
        result = await gate.run(candidate.work.commit, command, "before", feature.id)
    require_trusted(result)
    await require_sound(candidate.new, tests or list(side), result)
    for each in dict.fromkeys(filter(None, (command, feature.verification))):
        ran = await gate.run(candidate.work.commit, each, "before", feature.id)
        if await _lacks_test(gate, candidate.work.commit, ran):
            raise Rejected("no-test", f"`{each}` must run the new test, and finds none to run", ran)
    if not _turned_red(await _at_base(candidate, command), result):
        raise Rejected("not-red", "the new test must fail before the feature is built, and it does not", result)
    confirmed = dossier.but(
        base=candidate.base,
        verification=dossier.verification if command == given else command,
        locked=tuple(path for path in side if not is_manifest(path)),
        locked_at=candidate.work,
        needs_test=False,
        seen_red=candidate.work.commit,
    )
    return Outcome("pass", confirmed, "the test is red")


async def _is_testers(candidate: Candidate, path: str, of_tests: bool) -> bool:
    if of_tests and path.endswith(".rs") and not is_test_file(path):  # only its inline tests may differ
        old, new = await candidate.old.text(path), await candidate.new.text(path)
        return statements.with_tests_of(old, "").split() == statements.with_tests_of(new, "").split()
    return of_tests or is_manifest(path)


def _turned_red(base: RunResult, result: RunResult) -> bool:
    """Something fails with the new test that did not without it. A file that never loaded can show nothing new."""
    if not (base.report and result.report):
        return bool(result.exit_code) and not (result.report and not result.report.red)
    new = result.report.having("failed") - base.report.having("failed")
    return bool(new or result.report.broken)


async def _at_base(candidate: Candidate, command: str) -> RunResult:
    return await candidate.gate.run(candidate.base.commit, command, "probe", candidate.feature.id)


async def verify(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The check and the feature's proof hold on the candidate, alone on its base."""
    candidate = await Candidate.allowed(gate, feature, dossier)
    if candidate.changes:
        proof, _ = await together([_prove(candidate, dossier), _require_check(candidate)])
    else:
        proof = await _proof_by_others(candidate, dossier)
    await require_holdout(gate.runner, gate.view, candidate.work.commit, feature)
    return Outcome("pass", dossier.but(work=candidate.work, proof=proof), "verified")


async def _proof_by_others(candidate: Candidate, dossier: Dossier) -> Proof:
    """Nothing is left of the work, as after a conflict with work that did the same."""
    gate, feature = candidate.gate, candidate.feature
    if feature.verification and feature.kind != "refactor" and not is_shared(gate, feature):
        now = await _at_base(candidate, feature.verification)
        if now.green and await _was_red(gate, feature, now):
            return proof_of(now, "other-work")
        if not now.green:
            raise Rejected("empty", f"nothing was changed, and `{now.command}` still fails", now)
    raise Rejected("empty", "nothing was changed")


async def _require_check(candidate: Candidate) -> None:
    gate = candidate.gate
    after = await gate.require_check(candidate.work.commit, lambda: gate.check_at(candidate.base.commit))
    if after and after.report:
        await _without_added_tests(candidate, after, "check")


async def _without_added_tests(candidate: Candidate, after: RunResult, purpose: str) -> RunResult:
    """Raises Rejected if old tests need the added ones."""
    gate, bare = candidate.gate, await candidate.bare()
    if bare == candidate.work.commit:
        return after

    async def judge(result: RunResult) -> None:
        require_unaided(result, after)

    return await gate.steady(bare, after.command, purpose, None if purpose == "check" else candidate.feature.id, judge)


async def _prove(candidate: Candidate, dossier: Dossier) -> Proof:
    gate, feature = candidate.gate, candidate.feature
    if dossier.proof and dossier.proof.origin == "refactor":
        after = await gate.run(candidate.work.commit, dossier.proof.command, "proof", feature.id)
        require_proof(dossier.proof, after)
        if after.report:
            await _without_added_tests(candidate, after, "proof")
        return dossier.proof
    inferred = await command_for(candidate.new, await candidate.tests())
    command = joined([dossier.verification, feature.verification]) or inferred
    if not command:
        raise Rejected("no-test", "the feature needs a new test that fails without the change, for a known runner")
    try:
        return await _prove_with(candidate, dossier, command)
    except Rejected as refusal:
        if refusal.reason not in ("not-red", "no-proof") or not inferred or inferred in command:
            raise
    return await _prove_with(candidate, dossier, joined([inferred, command]))  # the command may not reach the new tests


async def _prove_with(candidate: Candidate, dossier: Dossier, command: str) -> Proof:
    gate, feature = candidate.gate, candidate.feature
    after = await gate.run(candidate.work.commit, command, "proof", feature.id)
    shared = is_shared(gate, feature) and after.report is not None
    (require_trusted if shared else require_green)(after)
    before = await gate.run(await candidate.before(command), command, "before", feature.id)
    base = before if candidate.rewrites_tests else await _at_base(candidate, command)
    await _require_nothing_dodged(candidate, base, before, after, shared)
    bare = await _without_added_tests(candidate, after, "proof") if after.report else after

    turned = (turned_green(before, after) | await _inline_tests_of_new_files(candidate, before, after)) - base.passed
    given = turned_green(base, after) & bare.passed if base.report and not base.report.missing else set()
    is_given = not await _lacks_test(gate, candidate.base.commit, base) and not base.green
    origin = "tester" if dossier.locked else "given" if given or (is_given and not shared) else "self-tested"
    if origin == "self-tested":
        await require_assertions(candidate.new, await candidate.tests())
    if shared:
        if not turned:
            raise Rejected("no-proof", f"`{command}` is shared, so turn a test of your own green", after)
        return proof_of(after, origin, turned, shared=True)
    seen_red = bool(dossier.locked_at and dossier.seen_red == dossier.locked_at.commit)
    if turned or not before.green or seen_red or (origin == "given" and not dossier.needs_test):
        return proof_of(after, origin)
    if not dossier.locked and not is_shared(gate, feature) and await _was_red(gate, feature, after):
        return proof_of(after, "other-work")
    raise Rejected("not-red", f"`{command}` passes without the change too: add a test that does not", before)


async def _require_nothing_dodged(
    candidate: Candidate, base: RunResult, before: RunResult, after: RunResult, shared: bool
) -> None:
    if rewritten := set(after.rewritten) - {*before.rewritten, *base.rewritten}:
        raise Rejected("tampered", f"the run itself writes to test files: {named(rewritten)}", after)
    for earlier in (base, before):
        require_no_loss(earlier, after, "command" if shared else "tests")
        if not shared:
            require_all_turned(earlier, after)
    if not (before.report and after.report) or (await trace(candidate.new, after.command)).filtered:
        return
    # A test that could not load was never seen to run, so only its source can say whether it may be skipped.
    settings = [path for path in candidate.new.files if path.endswith("conftest.py")]
    for test in (test for test in sorted(after.report.having("skipped")) if before.report.is_red(test)):
        path = test.partition("::")[0]
        if path in candidate.new.files and not any(
            [_MAY_SKIP.search(await candidate.new.text(p)) for p in (path, *settings)]
        ):
            raise Rejected("tests", f"{test} is skipped, and nothing in its file asks for that", after)


async def _inline_tests_of_new_files(candidate: Candidate, before: RunResult, after: RunResult) -> set[str]:
    """Rust's tests in a new module cannot run without it, so they count as red before."""
    names = set()
    for path in (path for path in await candidate.tests() if path not in candidate.old.files and path.endswith(".rs")):
        for item in statements.inline_tests(await candidate.new.text(path)):
            names |= set(re.findall(r"\bfn (\w+)", item.bare))
    return {test for test in after.passed - before.passed if test.rpartition("::")[2] in names}
