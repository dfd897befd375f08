"""Runs the work under the pinned forms of tests, and finds the tests that it has broken or hollowed out."""

from collections.abc import Callable

from greenline.gate.judge.case import Case, Pin
from greenline.gate.judge.comparing import failed_steps, is_red, red_tests, shown_names, skipped_tests
from greenline.gate.judge.holding import control_of
from greenline.gate.judge.steadiness import settle
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.results import RunResult

_PUT_BACK = "Put it back. If the test itself is wrong, say so: only `may_edit` or `unprotect` lets it change"


def lost_tests(before: RunResult, after: RunResult, with_steps: bool = False) -> set[str]:
    """Return what passed before and does not now. With no report, the command stands for its tests."""
    if before.report is None:
        return {before.command} if before.green and not after.green else set()
    steps = failed_steps(after) - failed_steps(before) if with_steps else set()
    return (before.passed - after.passed) | steps


def broken_tests(
    seen: Seen,
    trial: Trial,
    base: Trial,
    is_foreseen: Callable[[str], bool],
    has_permission: Callable[[str], bool] = lambda test: False,
    with_steps: bool = False,
) -> tuple[set[str], dict[str, RunResult]]:
    """Compare a pin's run on the work with its run on the base.

    Returns the tests that no longer pass and were released, and those that were not, each with the run that shows it.
    A test whose failure is foreseen is released after one run. Any other must first be shown not to fail by chance.
    """
    before, first = seen.run(base), seen.run(trial)
    released = set(filter(is_foreseen, lost_tests(before, first, with_steps)))

    def faults_of(run: RunResult) -> set[str]:
        return lost_tests(before, run, with_steps) - released

    while True:  # the rule stops at the first faults of which it is sure, and others may lie behind those
        run, faults = settle(seen, trial, faults_of, control_of(seen, trial, base, before))
        if not (permitted := set(filter(has_permission, faults))):
            return released, dict.fromkeys(faults, run)
        released |= permitted


def require_landed_pin(seen: Seen, pin: Pin, head: str, commit: str, released: set[str]) -> None:
    """Refuse a commit of the train on which an earlier form of a test no longer passes."""
    trial = Trial(commit, pin.command, "earlier", forms=pin.forms)
    if seen.run(trial).green:
        return
    _, broken = broken_tests(seen, trial, trial._replace(code=head), released.__contains__)
    if broken:
        why = "these tests must also pass as they were before they were edited or added to"
        raise Refuse("old-tests", f"{why}: {shown_names(broken)}", next(iter(broken.values())), broken)


def hollowed_tests(seen: Seen, pin: Pin, commit: str) -> tuple[RunResult, frozenset[str]] | None:
    """Find the tests that were red, are still red in their pinned form, and no longer show as red on the commit."""
    start = Trial(pin.red_at, pin.command, "probe" if pin.source == "given" else "before", pin.owner)
    then = seen.run(start)
    if then.green or seen.names_no_test(start):
        return None
    as_it_is = Trial(commit, pin.command, "proof", pin.owner)

    def faults_of(pinned: RunResult) -> set[str]:
        if pinned.green and not skipped_tests(pinned):
            return set()
        now = seen.run(as_it_is)
        if not (pinned.report and then.report and now.report):
            return {pin.command} if now.green and not pinned.green else set()
        unmet = red_tests(pinned) | (skipped_tests(pinned) & now.passed)
        return {test for test in unmet if is_red(then, test) and not is_red(now, test)}

    run, faults = settle(seen, as_it_is._replace(forms=pin.forms), faults_of)
    return (run, faults) if faults else None


def require_red_pin(case: Case, seen: Seen, pin: Pin) -> None:
    """Refuse work under which a given test, or the tester's, passes or is gone only for what was done to tests."""
    if not (found := hollowed_tests(seen, pin, case.diff.work)):
        return
    run, tests = found
    if pin.release == "never":
        why = "these tests pass only with the test code that you added, and must pass without it"
        raise Refuse("tests", f"{why}: {shown_names(tests)}", run, tests)
    why = f"{shown_names(tests)} was given as the proof of {pin.owner}, and fails in the form that it had"
    raise Refuse("protected", f"{why}, without the test code that was added or changed. {_PUT_BACK}", run, tests)
