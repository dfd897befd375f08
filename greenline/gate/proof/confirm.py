"""Confirms a tester's test: it is red for the right reason, and is locked from then on."""

from functools import partial

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind, kind_named
from greenline.gate.commands.inferred import joined, starts_as_usual
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.judge.comparing import red_tests, require_trusted
from greenline.gate.judge.edits import is_about
from greenline.gate.judge.probing import turns_red
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.outcomes import no_test_written, refused
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.cases import candidate_of, new_tests_form
from greenline.gate.proof.examining import protected_edits_of, require_distinct_names
from greenline.gate.proof.kinds import is_test_work, kind_of
from greenline.gate.proof.new_tests import command_for_new_tests
from greenline.gate.proof.pinning import givers
from greenline.gate.proof.tests import asserts_nothing, require_sound
from greenline.gate.protection.manifests import is_manifest

_PUT_BACK = "Put it back. If the test itself is wrong, say so: only `may_edit` or `unprotect` lets it change"


async def confirm(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Fix the feature's kind and, where that needs a test, confirm the tester's. Outcomes: pass, fail."""
    candidate = await candidate_of(gate, feature, dossier.but(locked=(), locked_at=None))
    arrived, dossier = dossier, candidate.dossier
    if not (given_kind(feature) or dossier.kind or dossier.attempt or dossier.saved_work):
        dossier = dossier.but(kind=kind_named(dossier.named_kind or "") or "feature")
    if not (kind := kind_of(gate.view, feature, dossier)).starts_red:
        work = candidate.work if kind.name == "tests" else candidate.base
        dossier = dossier.but(work=work, verification=None, needs_test=False)
        return Outcome("pass", dossier, f"its kind is `{kind.name}`, so it needs no red test")

    forms = await new_tests_form(candidate, joined([dossier.verification, feature.verification]))
    written = [*(path for form in forms for path in form.paths), *candidate.tests.data]
    if not written:  # so no test needs what else was changed
        refusal = no_test_written()
        if candidate.paths:
            refusal.besides += f" A tester writes tests only, so {named(candidate.paths)} was put back."
        return refused(refusal, arrived.but(work=candidate.base))
    await _require_tests_only(gate, candidate, set(written))
    command = await _command_that_is_red(gate, candidate, written)
    confirmed = dossier.but(
        verification=None if command == feature.verification else command,
        locked=tuple(path for path in written if not is_manifest(path)),
        locked_at=candidate.work,
        needs_test=False,
        seen_red=candidate.work.commit,
    )
    if dossier.verification in (None, command):
        return Outcome("pass", confirmed, "the test is red")
    instead = f"in place of the tester's `{dossier.verification}`, since that is how this project runs its tests"
    return Outcome("pass", confirmed, f"the test is red under `{command}`, {instead}")


async def _command_that_is_red(gate: GateContext, candidate: Candidate, written: list[str]) -> str:
    """Return the first command under which the new test fails. Raises Refuse if there is none."""
    feature, commands = candidate.feature, await _commands_to_try(gate, candidate)
    if not commands:
        raise Refuse("no-test", "no command is known that runs the new test, so give one")
    files = candidate.tests.files
    fresh = [(path, unit.name) for path, file in files.items() for key, unit in file.new.items() if key not in file.old]

    def is_new(test: str) -> bool:
        return any(is_about(test, path, name) for path, name in fresh)

    for command in commands:
        trial = Trial(candidate.work.commit, command, "before", feature.id)
        is_red = await gate.decide(partial(turns_red, trial=trial, base=candidate.base.commit, is_new=is_new))
        if is_red and not (await gate.observer.observe(trial)).names_no_test:
            break
    run = await gate.run(trial)
    require_trusted(run)
    await require_sound(candidate, candidate.written or written, run)
    for each in dict.fromkeys(filter(None, (command, feature.verification))):
        observed = await gate.observer.observe(trial._replace(command=each))
        if observed.names_no_test:
            raise Refuse("no-test", f"`{each}` must run the new test, and finds none to run", observed.attempts[0])
    if not is_red:
        why = "the new test must fail before the feature is built, and it does not"
        raise Refuse("not-red", f"{why}. If the feature removes something, test that it is gone", run)
    return command


async def _commands_to_try(gate: GateContext, candidate: Candidate) -> list[str]:
    """The project's own way to start its runner is surer than a tester's, which may not even load the project."""
    testers, check = candidate.dossier.verification, gate.settings.check
    derived = await command_for_new_tests(candidate)
    if not testers:  # the feature's own command may not reach the test
        commands = [candidate.feature.verification, derived or check]
    elif await starts_as_usual(candidate.new, derived, [check]) or await _loads_better(
        gate, candidate, derived, testers
    ):
        commands = [derived, testers]
    else:
        commands = [testers]
    return list(dict.fromkeys(filter(None, commands)))


async def _loads_better(gate: GateContext, candidate: Candidate, derived: str, testers: str) -> bool:
    if not derived or derived == testers or not candidate.old.files.keys() & set(candidate.written):
        return False
    trial = Trial(candidate.base.commit, testers, "probe", candidate.feature.id)
    theirs = await gate.run(trial)
    cannot_load = theirs.report is not None and theirs.report.broken and not theirs.passed
    return bool(cannot_load and (await gate.run(trial._replace(command=derived))).passed)


async def _require_tests_only(gate: GateContext, candidate: Candidate, written: set[str]) -> None:
    faults = await protected_edits_of(candidate)
    if lines := [f"{path} {fault}" for path, fault in faults.items() if not candidate.free.match_file(path)]:
        raise Refuse("protected", f"a tester may not change what judges the tests, so put it back: {named(lines)}")
    paths = [path for path in candidate.paths if path not in written or path in candidate.tests.inline]
    if code := [path for path in paths if not await is_test_work(candidate, path)]:
        raise Refuse("protected", f"a tester writes tests only, so put these back: {named(code)}")
    if await asserts_nothing(candidate):
        raise Refuse("no-test", f"the new test asserts nothing about the code: {named(candidate.written)}")
    require_distinct_names(candidate)
    await _require_given_tests_untouched(gate, candidate)


async def _require_given_tests_untouched(gate: GateContext, candidate: Candidate) -> None:
    """No developer could mend a locked edit of a test that the user gave."""
    edits = [edit for edit in candidate.tests.edits if not candidate.free.match_file(edit.path)]
    assert gate.view.base
    for whose in await givers(candidate) if edits else ():
        observed = await gate.observer.observe(
            Trial(gate.view.base.commit, whose.verification or "", "probe", whose.id)
        )
        then = observed.attempts[0]
        if then.green or observed.names_no_test:
            continue
        judges = (await trace(candidate.old, then.command)).judges
        for edit in edits:
            in_report = any(edit.is_about(test) or test == f"{edit.path}::" for test in red_tests(then))
            if in_report if then.report else edit.path in judges:
                raise Refuse("protected", f"{edit.line}, and it was given as the proof of {whose.id}. {_PUT_BACK}")
