"""The three proofs: a test turned green, new tests pass, or nothing broke. The old tests are judged elsewhere."""

from collections.abc import Iterator

from greenline.errors import named
from greenline.features.proof import Origin, Proof
from greenline.gate.judge.case import NOTHING, Case
from greenline.gate.judge.comparing import (
    is_red,
    red_tests,
    regressed,
    shown_names,
    skipped_tests,
    stem,
    still_red,
    turned_green,
)
from greenline.gate.judge.edits import is_about
from greenline.gate.judge.holding import hold_green, hold_no_worse
from greenline.gate.judge.trials import Form, Seen, Trial
from greenline.gate.judge.verdicts import Doubt, Findings, Refuse
from greenline.gate.results import RunResult

_ADD_A_TEST = "Add a test that fails without your change, and passes with it."


class _NotShown(Exception):
    """The command holds, but no test of it shows the work."""

    def __init__(self, why: str, command: str | None, cure: str = _ADD_A_TEST) -> None:
        super().__init__(why)
        self.command, self.cure = command, cure


def prove(case: Case, seen: Seen, findings: Findings) -> Proof:
    """Return the proof that the work's kind needs. Where it has none, return a weaker one and add a doubt."""
    kind = case.kind
    if kind.shown_by == "old tests":
        return _nothing_broke(case, seen, None if kind.undoes else case.commands.own)
    try:
        return _new_tests_pass(case, seen) if kind.shown_by == "new tests" else _a_test_turned_green(case, seen)
    except _NotShown as lack:
        proof = _nothing_broke(case, seen, lack.command)
        if case.landed:
            line = f"no test shows its revision of {named(case.diff.paths)}, only that nothing broke"
            findings.note("unreached", line)
        elif kind.shown_by == "new tests":
            findings.doubts.append(Doubt("kind", f"its kind is `tests`, but {lack}", lack.cure))
        else:
            line = f"no test shows the change to {named(case.diff.paths)}: {lack}"
            findings.doubts.append(Doubt("not-red", line, lack.cure, f"{line}\n{case.diff.text}"))
        return proof


def proof_of(run: RunResult, origin: Origin, tests: set[str] | None = None, shared: bool = False) -> Proof:
    names = tuple(sorted(run.passed if tests is None else tests))
    return Proof(
        kind="tests" if run.report else "exit-code", origin=origin, command=run.command, tests=names, shared=shared
    )


def was_red(seen: Seen, feature: str, starts: tuple[str, ...], now: RunResult) -> bool:
    """True if a command that is green now failed when the batch began, through tests that were there and now pass."""
    for start in starts:
        trial = Trial(start, now.command, "probe", feature)
        then = seen.run(trial)
        if not (then.green or seen.names_no_test(trial) or still_red(then, now)):
            return True
    return False


def _holds(case: Case, seen: Seen, command: str) -> RunResult:
    """Return a run on the work. The feature's own command must pass. Any other may stay red for others' sake."""
    commands, trial = case.commands, case.on_work(command)
    own = None if commands.shared or (case.landed and case.landed.shared) else commands.own
    first = seen.run(trial)
    if first.green or command == own or not (first.report and first.report.red):
        return hold_green(seen, trial, case.on_base(command))
    run = hold_no_worse(seen, trial, case.on_base(command), "command", may_vanish=True)
    if own:
        hold_green(seen, case.on_work(own), case.on_base(own))
    return run


def _is_own_fault(case: Case, seen: Seen, command: str) -> bool:
    """True if a command that the gate derived cannot run tests which the check can. That says nothing of the work."""
    check = case.commands.check
    if command not in case.commands.derived or not check or command == check:
        return False
    run = seen.run(case.on_work(command))
    if run.green or (run.report and run.report.having("failed") and case.commands.check_waits):
        return False
    whole = seen.run(case.on_work(check))
    unloaded = run.report.broken if run.report and run.report.broken else ()
    if not (red_tests(run) or run.passed):
        return bool(whole.passed) or whole.green
    failed_alone = red_tests(run) & whole.passed
    return bool(failed_alone) or any(test.startswith(unloaded) for test in whole.passed)


def _usable_ways(case: Case, seen: Seen) -> Iterator[str]:
    return (command for command in case.commands.ways if not _is_own_fault(case, seen, command))


def _nothing_broke(case: Case, seen: Seen, command: str | None) -> Proof:
    """The command holds. With none, the check stands for it, which every commit must hold anyway."""
    check, own = case.commands.check, case.commands.own
    landed = None if case.kind.undoes else case.landed
    if not command or (command == check and command != own and not (landed and landed.tests)):
        reports = case.commands.check_reports
        return Proof(
            kind="tests" if reports else "exit-code", origin="refactor", command=check or NOTHING, shared=reports
        )
    after = _holds(case, seen, command)
    if landed:
        return proof_of(after, landed.origin, _kept_tests(landed, after), shared=not after.green)
    if case.commands.shared or not after.green:
        return proof_of(after, "refactor", set(), shared=after.report is not None)
    turned = command == own and _is_given_red(seen, case.on_base(command))
    return proof_of(after, "given" if turned else "refactor")


def _is_given_red(seen: Seen, base: Trial) -> bool:
    return not seen.run(base).green and not seen.names_no_test(base)


def _kept_tests(landed: Proof | None, after: RunResult) -> set[str]:
    """Return the tests of an earlier proof that pass now, with all their rows, which a runner may renumber."""
    stems = set(map(stem, landed.tests)) if landed else set()
    return {test for test in after.passed if stem(test) in stems}


def _new_tests_pass(case: Case, seen: Seen) -> Proof:
    diff, own = case.diff, case.commands.own
    if not diff.new_form:
        raise _NotShown("it changes no test", own, "Write the tests that the feature asks for.")
    if not diff.fresh_tests or diff.edits:
        return _nothing_broke(case, seen, own)
    files = named({path for path, _ in diff.fresh_tests})
    if diff.asserts_nothing:
        raise _NotShown(f"its new test asserts nothing: {files}", own, "Assert what the code must do.")
    for command in _usable_ways(case, seen):
        after = _holds(case, seen, command)
        added = after.passed - seen.run(case.on_base(command)).passed
        if added or after.report is None:
            return proof_of(after, "refactor", added, shared=not after.green)
    cure = "Put it where the project's tests are found, and do not skip it."
    raise _NotShown(f"no new test runs and passes in {files}", own, cure)


def _a_test_turned_green(case: Case, seen: Seen) -> Proof:
    """Try each command in turn, since the feature's own may not reach the new tests."""
    lack = _NotShown("it has no new test", None)
    if case.diff.written and not case.commands.ways:
        lack = _NotShown("there is no check, and no known runner takes its tests; give it a command", None, "")
    for command in _usable_ways(case, seen):
        try:
            return _turned_green_under(case, seen, command)
        except _NotShown as latest:
            lack = latest
            if seen.run(case.on_work(command)).passed and command in case.commands.derived and not case.diff.data:
                break  # the new tests have run, and the check would only run them again
    raise lack


def _turned_green_under(case: Case, seen: Seen, command: str) -> Proof:
    commands, diff = case.commands, case.diff
    after = _holds(case, seen, command)
    shared = after.report is not None and (commands.shared or not after.green)
    before = _on_old_code(case, seen, command, after)
    _require_nothing_dodged(case, seen, before, after, shared)

    turned = _own_tests(case, seen, before, after) - seen.unsteady
    origin = _origin(case, seen, after, shared)
    if origin == "self-tested" and diff.asserts_nothing:
        raise _NotShown(f"the new test asserts nothing about the code: {named(diff.written)}", command)
    if shared and not turned:
        raise _NotShown(f"no test of `{command}` turned green", command)
    if shared or (turned and (case.landed or not commands.own)):
        return proof_of(after, origin, turned | _kept_tests(case.landed, after), shared)
    was_failing = bool(before.failures - seen.unsteady)
    if turned or was_failing or case.seen_red or (origin == "given" and not case.needs_test):
        return proof_of(after, origin)
    by_others = not (case.by_tester or case.landed or commands.shared)
    if by_others and was_red(seen, case.feature, case.starts, after):
        return proof_of(after, "other-work")
    raise _NotShown(f"`{command}` passes without it too", command)


def _on_old_code(case: Case, seen: Seen, command: str, after: RunResult) -> RunResult:
    """Run the work's tests on the old code. Data that only tests read goes along if the tests alone show nothing."""
    diff = case.diff
    forms = (diff.new_form,) if diff.new_form else ()
    trial = case.trial(diff.base, command, "before", forms) if forms else case.on_base(command)
    run = seen.run(trial)
    if diff.data and not (turned_green(run, after) or (after.green and not run.green)):
        return seen.run(case.trial(diff.base, command, "before", (*forms, Form(diff.work, diff.data))))
    return run


def _origin(case: Case, seen: Seen, after: RunResult, shared: bool) -> Origin:
    if case.by_tester:
        return "tester"
    if not case.commands.own:
        return "self-tested"
    base = seen.run(case.on_base(after.command))
    given_tests = base.report and not base.report.missing and turned_green(base, after)
    # The rest of `after.command` names the work's new tests, and is red on the base just for lacking them.
    own = case.on_base(case.commands.own)
    return "given" if given_tests or (not shared and _is_given_red(seen, own)) else "self-tested"


def _own_tests(case: Case, seen: Seen, before: RunResult, after: RunResult) -> set[str]:
    """Return the tests that the work turned green. A file that cannot load for a new import lends it no old test."""
    turned = turned_green(before, after)
    unseen = after.passed - before.passed
    turned |= {test for test in unseen for path, name in case.diff.not_on_old_code if is_about(test, path, name)}
    broken = tuple(filter(None, after.report.broken)) if after.report else ()
    turned = {test for test in turned if not test.startswith(broken)}  # another step of the command cannot load it
    failed = turned & red_tests(before)
    if failed == turned:
        return turned
    own = failed | (turned - _passing_on_base(case, seen, after.command))
    return own or {test for test in turned if any(edit.is_about(test) for edit in case.diff.edits)}


def _passing_on_base(case: Case, seen: Seen, command: str) -> set[str]:
    """The check's report spares a run where it covers the files that a derived command names."""
    if command in case.commands.derived and not case.commands.own:
        passed = case.checked.passed if case.checked else set()
        if all(any(test.startswith(f"{path}::") for test in passed) for path in case.diff.extended):
            return passed
    return seen.run(case.on_base(command)).passed


def _require_nothing_dodged(case: Case, seen: Seen, before: RunResult, after: RunResult, shared: bool) -> None:
    """Refuse work under which a red test was rewritten, skipped or lost, instead of made to pass."""
    rewritten = set(after.rewritten) - set(before.rewritten)
    if rewritten and (rewritten := rewritten - set(seen.run(case.on_base(after.command)).rewritten)):
        raise Refuse("tampered", f"the run itself writes to test files: {named(rewritten)}", after)
    if broken := {test for test in before.passed if is_red(after, test)} - seen.unsteady:
        raise regressed("command" if shared else "tests", before, after, broken)
    earlier = [] if shared else [before]
    if not shared and case.commands.own and not case.diff.edits:
        earlier.insert(0, seen.run(case.on_base(after.command)))
    for run in earlier:
        if red := still_red(run, after) - seen.unsteady:
            raise Refuse("tests", f"these tests were red, and must run and pass: {shown_names(red)}", after, red)
    may_skip = case.diff.may_skip
    if may_skip is None or after.command in case.commands.filtered:
        return
    # A test that could not load was never seen to run, so only its source can say whether it may be skipped.
    for test in sorted(skipped_tests(after)):
        path = after.report.file_of(test) if after.report else None
        is_unasked = path and path not in may_skip and is_red(before, test)
        if is_unasked and test not in skipped_tests(seen.run(case.on_base(after.command))):
            raise Refuse("tests", f"{test} is skipped, and nothing in its file asks for that", after)
