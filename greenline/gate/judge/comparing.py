"""Finds what is wrong with one run, alone or against the same command's run on the base.

A fault is a name: a test, a part that did not load, or a step of the command.
"""

import re
from collections.abc import Collection, Iterable

from greenline.errors import named
from greenline.features.proof import Proof, SuiteChange
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.results import RunResult


def stem(test: str) -> str:
    """Return a test's id without its parameters."""
    return re.sub(r"\[.*\]$|(?<=::)(Test\w*)/.*", r"\1", test, flags=re.S)


def is_red(run: RunResult, test: str) -> bool:
    return run.report is not None and run.report.is_red(test)


def red_tests(run: RunResult) -> set[str]:
    """Return the tests that failed, and the parts that did not load or finish."""
    return {*run.report.having("failed"), *run.report.broken} if run.report else set()


def skipped_tests(run: RunResult) -> set[str]:
    return run.report.having("skipped") if run.report else set()


def failed_steps(run: RunResult) -> set[str]:
    """Return the steps that failed on their own. A runner that has no test to run yet is not one of them."""
    if run.report and run.report.awaits_work and not run.report.red:
        return {step.command for step in run.steps if step.at_fault and not step.runs_tests}
    return run.other_failures


def require_trusted(run: RunResult, before: RunResult | None = None) -> None:
    """Refuse a run whose runner was tampered with, unless the project does the same on the base."""
    if run.report and run.report.doubts and not (before and before.report and before.report.doubts):
        why = f"under `{run.command}`, the test runner or its assertions were tampered with"
        raise Refuse("tampered", f"{why}: {named(run.report.doubts)}", run)


def regressions(before: RunResult, after: RunResult, unsteady: Collection[str] = ()) -> set[str]:
    """Return what fails in `after` and did not in `before`. A test that is unsteady there counts as passing."""
    tests = {test for test in before.passed if is_red(after, test)}
    for name in red_tests(after):
        explained = name in (after.report.broken if after.report else ()) and any(t.startswith(name) for t in tests)
        if not explained and (name in unsteady or not is_red(before, name)):
            tests.add(name)
    found = tests | (failed_steps(after) - failed_steps(before))
    stopped_testing = _ran_tests(before) and not (after.report and (after.report.tests or after.report.broken))
    if not found and (stopped_testing or (before.green and not after.green)):
        return {after.command}
    return found


def _ran_tests(run: RunResult) -> bool:
    return run.report is not None and bool(run.report.tests or (run.report.broken and not run.report.missing))


def notices(plain: RunResult, spoiled: RunResult) -> bool:
    """True if the tests fare otherwise once some code is spoiled. A linter behind them does not count."""
    if plain.report is None:
        return plain.exit_code != spoiled.exit_code
    return bool(plain.passed - spoiled.passed) or red_tests(plain) != red_tests(spoiled)


def proof_faults(proof: Proof, run: RunResult) -> set[str]:
    """Return what keeps a proof from holding in this run of its command."""
    absent = set(proof.tests) - run.passed
    return absent if proof.shared else absent | run.failures


def turned_green(before: RunResult, after: RunResult) -> set[str]:
    """Return the tests that pass now, and before failed, were skipped or could not be reached."""
    if not (before.report and (before.report.tests or before.report.broken)):
        return after.passed if before.exit_code else set()
    return {test for test in after.passed if is_red(before, test)} | (after.passed & skipped_tests(before))


def still_red(before: RunResult, after: RunResult) -> set[str]:
    """Return the red tests of `before` that do not pass now, and the parts that still have no passing test."""
    if before.report is None:
        return set()
    unloaded = {part for part in before.report.broken if not any(test.startswith(part) for test in after.passed)}
    return (before.report.having("failed") - after.passed) | unloaded


def expected(before: RunResult, changes: Iterable[SuiteChange]) -> RunResult:
    """Return a result from before the changes, without the passes that they were allowed to take away."""
    for change in changes:
        if not (report := before.report) or not (change.retired or change.reddened):
            continue
        gone = {*change.retired, *change.reddened}
        tests = {test: status for test, status in report.tests.items() if test not in gone}
        report = report.but(tests=tests, broken=(*report.broken, *change.reddened), missing=report.missing or not tests)
        before = before.but(report=report, exit_code=before.exit_code or int(bool(change.reddened)))
    return before


def shown_names(names: Iterable[str]) -> str:
    return named({name.removesuffix("::") or "the whole run" for name in names})


def not_green(run: RunResult, faults: Collection[str]) -> Refuse:
    """Word the refusal for a command that had to pass."""
    if run.failures and run.exit_code:
        tests = set(faults) & red_tests(run)
        which = f": {shown_names(tests)}" if tests else ""
        return Refuse("command", f"`{run.command}` fails (exit {run.exit_code}){which}", run, faults)
    if run.green or not run.report:
        return Refuse("tests", f"these tests must run and pass: {shown_names(faults)}", run, faults)
    what = "the run ended before its tests did" if run.report.broken else "no test ran and passed"
    if failed := run.report.having("failed"):
        what = f"these tests did not pass: {named(failed)}"
    return Refuse("tests", f"`{run.command}` exits 0, but {what}", run, faults)


def regressed(reason: str, before: RunResult, after: RunResult, faults: Collection[str]) -> Refuse:
    """Word the refusal for a command that had to do no worse than on the base."""
    command, lost = f"`{after.command}`", before.passed.intersection(faults)
    broken = {test for test in lost if is_red(after, test)}
    steps = set(faults) - lost - {after.command}
    if failed := broken & red_tests(after):
        summary = f"tests that passed now fail: {named(failed)}, in {command}"
    elif broken:
        summary = f"tests that passed now cannot load or finish: {named(broken)}, in {command}"
    elif lost and not (steps and not _ran_tests(after)):  # a step that fails first keeps the tests from running
        summary = f"tests that passed are gone or skipped: {named(lost)}, in {command}"
    elif new := red_tests(after).intersection(faults):
        summary = f"new failures appear: {shown_names(new)}, in {command}"
    elif steps:
        summary = f"this step fails: {named([f'`{step}`' for step in steps])}, in {command}"
    elif _ran_tests(before) and not _ran_tests(after):
        summary = f"{command} no longer runs any test"
    elif after.exit_code:
        summary = f"{command} fails (exit {after.exit_code})"
    else:
        summary = f"{command} exits 0, but its report shows no clean pass"
    return Refuse(reason, summary, after, faults)
