"""The gate's jobs for one feature, before the train: probe it, confirm its new test, verify its work."""

from greenline.bus.task_events import Dossier, Outcome
from greenline.features.feature import Feature, Proof
from greenline.gate.bench import Bench, together
from greenline.gate.proof import (
    Refused,
    named,
    require_all_turned,
    require_no_loss,
    require_proof,
    turned_green,
)
from greenline.gate.protection import require_allowed
from greenline.gate.report import Result
from greenline.gate.runners import command_for, is_test_file
from greenline.workspace.code import Code
from greenline.workspace.store import Change


def proof_of(result: Result, origin: str, tests: set[str] | None = None, shared: bool = False) -> Proof:
    names = tuple(sorted(result.passed if tests is None else tests))
    kind = "tests" if result.report else "exit-code"
    fields = {"kind": kind, "origin": origin, "command": result.command, "tests": names, "shared": shared}
    return Proof.model_validate(fields)


def is_shared(bench: Bench, feature: Feature) -> bool:
    others = [other for other in bench.view.features.values() if other.id != feature.id]
    words = (feature.verification or "").split()
    return bool(words) and any((other.verification or "").split() == words for other in others)


async def probe(bench: Bench, feature: Feature, dossier: Dossier) -> Outcome:
    """Runs the command before any work. Outcomes: red, needs_test, green (no agent is needed), fail."""
    head = bench.head
    dossier = dossier.but(base=head, work=head)
    command = feature.verification or _command_of_parts(bench, feature)
    if not command:
        return Outcome("needs_test", dossier.but(needs_test=True), "it has no command")
    now = await bench.run(head.commit, command, "probe", feature.id)
    if not now.green:
        if now.report and (now.report.missing or not now.report.red):
            return Outcome("needs_test", dossier.but(needs_test=True), f"`{command}` names no test that exists")
        return Outcome("red", dossier, f"`{command}` fails, as it should")
    if feature.kind == "refactor":
        return Outcome("red", dossier.but(proof=proof_of(now, "refactor")), "the same tests must stay green")
    assert bench.view.base
    if not is_shared(bench, feature):
        await bench.store.fetch(bench.view.base)
        if feature.parts or not (await bench.run(bench.view.base.commit, command, "probe", feature.id)).green:
            return Outcome("green", dossier.but(proof=proof_of(now, "other-work")), "other work made it pass")
    return Outcome("needs_test", dossier.but(needs_test=True), f"`{command}` passes before any work")


def _command_of_parts(bench: Bench, feature: Feature) -> str:
    proofs = (bench.view.features[part].proof for part in feature.parts if part in bench.view.features)
    return " && ".join(dict.fromkeys(f"( {proof.command} )" for proof in proofs if proof))


async def confirm(bench: Bench, feature: Feature, dossier: Dossier) -> Outcome:
    """The tester's test is red for the right reason, and is locked from here on."""
    base, work, changes = await _allowed_changes(bench, feature, dossier.but(locked=()))
    command = dossier.verification or feature.verification
    if not command or not changes:
        raise Refused("no-test", "write a test file, and give the command that runs it")
    result = await bench.run(work.commit, command, "before", feature.id)
    if result.exit_code == 0 or (result.report and not result.report.red):
        raise Refused("not-red", "the test must fail before the feature is built, and it does not", result)
    locked = tuple(change.path for change in changes if is_test_file(change.path))
    return Outcome("pass", dossier.but(base=base, locked=locked, locked_at=work, needs_test=False), "the test is red")


async def verify(bench: Bench, feature: Feature, dossier: Dossier) -> Outcome:
    """The check and the feature's proof hold on the candidate, alone on its base."""
    base, work, changes = await _allowed_changes(bench, feature, dossier)
    if not changes:
        raise Refused("empty", "nothing was changed")
    proof, _ = await together(
        [
            _prove(bench, feature, dossier, base, work, changes),
            bench.require_check(work.commit, lambda: bench.check_at(base.commit)),
        ]
    )
    return Outcome("pass", dossier.but(proof=proof), "verified")


async def _allowed_changes(bench: Bench, feature: Feature, dossier: Dossier) -> tuple[Code, Code, list[Change]]:
    base = dossier.base or bench.head
    work = dossier.work or base
    await bench.store.fetch(base, work, dossier.locked_at)
    changes = await bench.store.changes(base.commit, work.commit)
    if dossier.locked and dossier.locked_at:
        since = await bench.store.changes(dossier.locked_at.commit, work.commit)
        if touched := {change.path for change in since} & set(dossier.locked):
            raise Refused("protected", f"the feature's test is locked, so put it back: {named(touched)}")
    free = [change for change in changes if change.path not in dossier.locked]
    await require_allowed(bench.store, base.commit, free, feature, bench.settings)
    return base, work, changes


async def _prove(
    bench: Bench, feature: Feature, dossier: Dossier, base: Code, work: Code, changes: list[Change]
) -> Proof:
    tests = {change.path: change.new for change in changes if is_test_file(change.path)}
    command = dossier.verification or feature.verification or command_for([p for p in tests if tests[p]])
    if not command:
        raise Refused("no-test", "the feature needs a new test that fails without the change")
    after = await bench.run(work.commit, command, "proof", feature.id)
    if dossier.proof and dossier.proof.origin == "refactor":
        require_proof(dossier.proof, after)
        return dossier.proof
    shared = not dossier.verification and is_shared(bench, feature)
    if not shared:
        require_proof(proof_of(after, "given"), after)

    old = base.commit
    if tests:  # the code from before the change, under the tests from after it
        tree = await bench.store.edit(await bench.store.tree(old), tests)
        old = await bench.store.commit(tree, [old], "Before\n", dated=False)
    before = await bench.run(old, command, "before", feature.id)
    origin = "tester" if dossier.locked else "self-tested" if dossier.needs_test else "given"
    if shared:
        require_no_loss(before, after, "command")
        if not (own := turned_green(before, after)):
            raise Refused("no-proof", f"`{command}` is shared, so turn a test of your own green", after)
        return proof_of(after, origin, own, shared=True)
    if before.green and (dossier.needs_test or dossier.locked):
        raise Refused("not-red", f"`{command}` passes without the change too, so it proves nothing", before)
    require_all_turned(before, after)
    require_no_loss(before, after, "tests")
    return proof_of(after, origin)
