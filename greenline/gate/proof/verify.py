"""The gate's jobs for one feature, before the train: probe it, confirm its new test, verify its work."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind, kind_named
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import joined
from greenline.gate.context import GateContext, together
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.findings import decide
from greenline.gate.proof.given import hollowed, lacks_test, require_untouched, was_red
from greenline.gate.proof.kinds import Kind, is_test_work, kind_of
from greenline.gate.proof.old_tests import OldTests
from greenline.gate.proof.proving import at_base, is_shared
from greenline.gate.proof.quick import examine, protected_edits_of
from greenline.gate.proof.rules import Rejected, no_test_written, proof_of, require_trusted
from greenline.gate.proof.tests import asserts_nothing, require_sound
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.results import RunResult


async def probe(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Runs the command before any work. Outcomes: red (for the developer), needs_test, green (no agent is needed)."""
    head, kind = gate.head, kind_of(gate.view, feature, dossier)
    dossier = dossier.but(base=head, work=head)

    def needs_test(why: str) -> Outcome:
        return Outcome("needs_test", dossier.but(needs_test=True), why)

    if not kind.starts_red and (feature.follow_up or not feature.parts):
        return Outcome("red", dossier, f"its kind is `{kind.name}`, so it needs no red test")
    command = feature.verification or _command_of_parts(gate, feature)
    if not command:
        return needs_test("it has no command")
    now = await gate.run(head.commit, command, "probe", feature.id)
    if await lacks_test(gate, head.commit, now):
        return needs_test(f"`{command}` names no test that exists")
    if not now.green or await hollowed(gate, feature, feature, head.commit):
        return Outcome("red", dossier, f"`{command}` fails, as it should")
    if not is_shared(gate, feature) and (feature.parts or await was_red(gate, feature, now)):
        proof = proof_of(now, "other-work" if kind.starts_red else "refactor")
        return Outcome("green", dossier.but(proof=_of_kind(proof, kind)), "other work made it pass")
    return needs_test(f"`{command}` passes before any work")


def _command_of_parts(gate: GateContext, feature: Feature) -> str:
    proofs = (gate.view.features[part].proof for part in feature.parts if part in gate.view.features)
    return joined(proof.command for proof in proofs if proof)


def _of_kind(proof: Proof, kind: Kind) -> Proof:
    return proof.but(work=None if kind.name == "feature" else kind.name)


async def confirm(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Fixes the kind. Where that needs a test, the tester's is red for the right reason, and is locked from here on."""
    candidate = await Candidate.of(gate.store, gate.view, feature, dossier.but(locked=(), locked_at=None))
    arrived, dossier = dossier, candidate.dossier
    if not (given_kind(feature) or dossier.kind or dossier.attempt or dossier.saved_work):
        dossier = dossier.but(kind=kind_named(dossier.named_kind or "") or "feature")
    if not (kind := kind_of(gate.view, feature, dossier)).starts_red:
        work = candidate.work if kind.name == "tests" else candidate.base
        dossier = dossier.but(work=work, verification=None, needs_test=False)
        return Outcome("pass", dossier, f"its kind is `{kind.name}`, so it needs no red test")

    side = await candidate.test_side(joined([dossier.verification, feature.verification]))
    if not side:  # so no test needs what else was changed
        refusal = no_test_written()
        if candidate.paths:
            refusal.besides += f" A tester writes tests only, so {named(candidate.paths)} was put back."
        return refusal.outcome(arrived.but(work=candidate.base))
    derived = await candidate.command_for(candidate.new, candidate.tests) or gate.settings.check
    if dossier.verification:
        commands = [await _better_than_testers(gate, candidate, derived), dossier.verification]
    else:
        commands = [feature.verification, derived]  # the feature's own may not reach the test
    if not any(commands):
        raise Rejected("no-test", "no command is known that runs the new test, so give one")
    await _require_tests_only(gate, candidate, set(side))

    for command in filter(None, commands):
        result = await gate.run(candidate.work.commit, command, "before", feature.id)
        if _turned_red(await at_base(gate, candidate, command), result):
            break
    require_trusted(result)
    await require_sound(candidate, candidate.tests or list(side), result)
    for each in dict.fromkeys(filter(None, (command, feature.verification))):
        ran = await gate.run(candidate.work.commit, each, "before", feature.id)
        if await lacks_test(gate, candidate.work.commit, ran):
            raise Rejected("no-test", f"`{each}` must run the new test, and finds none to run", ran)
    if not _turned_red(await at_base(gate, candidate, command), result):
        why = "the new test must fail before the feature is built, and it does not"
        raise Rejected("not-red", f"{why}. If the feature removes something, test that it is gone", result)
    confirmed = dossier.but(
        verification=None if command == feature.verification else command,
        locked=tuple(path for path in side if not is_manifest(path)),
        locked_at=candidate.work,
        needs_test=False,
        seen_red=candidate.work.commit,
    )
    return Outcome("pass", confirmed, "the test is red")


async def _better_than_testers(gate: GateContext, candidate: Candidate, derived: str | None) -> str | None:
    """A tester may name a runner that cannot even load the project, which is red whatever a developer does."""
    if command := await candidate.projects_command():
        return command
    theirs = await at_base(gate, candidate, candidate.dossier.verification or "")
    cannot_load = derived and theirs.report and theirs.report.broken and not theirs.passed
    return derived if derived and cannot_load and (await at_base(gate, candidate, derived)).passed else None


async def _require_tests_only(gate: GateContext, candidate: Candidate, test_side: set[str]) -> None:
    faults = await protected_edits_of(candidate)
    if lines := [f"{path} {fault}" for path, fault in faults.items() if not candidate.free.match_file(path)]:
        raise Rejected("protected", f"a tester may not change what judges the tests, so put it back: {named(lines)}")
    paths = [path for path, _, _ in candidate.changes if path not in test_side or path.endswith(".rs")]
    if code := [path for path in paths if not await is_test_work(candidate, path)]:
        raise Rejected("protected", f"a tester writes tests only, so put these back: {named(code)}")
    if await asserts_nothing(candidate):
        raise Rejected("no-test", f"the new test asserts nothing about the code: {named(candidate.tests)}")
    await require_untouched(gate, candidate)


def _turned_red(base: RunResult, result: RunResult) -> bool:
    """Something fails with the new test that did not without it. A file that never loaded can show nothing new."""
    if not (base.report and result.report):
        return bool(result.exit_code) and not (result.report and not result.report.red)
    new = result.report.having("failed") - base.report.having("failed")
    return bool(new or result.report.broken)


async def verify(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The check and the feature's proof hold on the candidate, alone on its base. Outcomes: pass, fail, waits."""
    candidate, kind, findings = await examine(gate.store, gate.view, feature, dossier)
    suite = None
    if candidate.changes:
        old_tests = OldTests(gate, candidate, kind)
        try:
            proof, _ = await together([kind.prove(gate, candidate, findings), old_tests.run_check()])
            assert proof
            suite = await old_tests.judge(proof, findings)
        except Rejected as refusal:
            refusal.besides = findings.feedback
            raise
    else:
        proof = await _proof_by_others(gate, candidate, kind)
    if not kind.undoes:
        await gate.require_holdout(candidate.work.commit, feature)
    dossier = candidate.dossier.but(suite=suite, kind=dossier.kind or "feature")
    return await decide(gate.store, gate.settings, dossier, findings, _of_kind(proof, kind))


async def _proof_by_others(gate: GateContext, candidate: Candidate, kind: Kind) -> Proof:
    """Nothing is left of the work, as after a conflict with work that did the same."""
    feature = candidate.feature
    if feature.verification and kind.starts_red and not is_shared(gate, feature):
        now = await at_base(gate, candidate, feature.verification)
        now = now if not now.green else await hollowed(gate, feature, feature, candidate.base.commit) or now
        if now.green and await was_red(gate, feature, now):
            return proof_of(now, "other-work")
        if not now.green:
            raise Rejected("empty", f"nothing was changed, and `{now.command}` still fails", now)
    raise Rejected("empty", "nothing was changed")
