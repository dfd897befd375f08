"""The three things that a commit can be asked to hold: a command that passes, one that does no worse, and a proof.

The candidate, the train, the opening and the audit all ask through these. Each returns the run that holds, or raises
Refuse.
"""

from collections.abc import Sequence

from greenline.errors import named
from greenline.features.proof import Proof, SuiteChange
from greenline.gate.judge.case import Case
from greenline.gate.judge.comparing import (
    expected,
    not_green,
    proof_faults,
    red_tests,
    regressed,
    regressions,
    require_trusted,
)
from greenline.gate.judge.steadiness import Control, settle
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.results import Report, RunResult

_CONFIRMED = 3  # of the likely tests that fail; to run all of them again would take as long as the first run did


def hold_green(seen: Seen, trial: Trial, base: Trial | None = None) -> RunResult:
    """The command passes. With `base`, a test that passed there and is unsteady there can be excused."""
    control = Control(base, lambda name: name in seen.run(base).passed) if base else None
    run, faults = settle(seen, trial, lambda run: run.failures, control)
    require_trusted(run)
    if faults:
        raise not_green(run, faults)
    return run


def hold_no_worse(
    seen: Seen, trial: Trial, base: Trial, reason: str, changes: Sequence[SuiteChange] = (), may_vanish: bool = False
) -> RunResult:
    """Nothing fails that did not on the base, in any step. `changes` say which tests may go or turn red."""
    seen.want(trial, base)
    before = expected(seen.run(base), changes)
    may_fail = {test for change in changes for test in change.reddened}

    def faults_of(run: RunResult) -> set[str]:
        vanished = set() if may_vanish else before.passed - run.passed
        return regressions(before, run, seen.unsteady - may_fail) | vanished

    require_trusted(seen.run(trial), before)
    run, faults = settle(seen, trial, faults_of, control_of(seen, trial, base, before))
    if faults:
        raise regressed(reason, before, run, faults)
    return run


def control_of(seen: Seen, trial: Trial, base: Trial, before: RunResult) -> Control:
    """A step had passed on the base, or it would be no fault now. A test had if the base's run says so."""
    tests = red_tests(seen.run(trial))
    return Control(base, lambda name: name in before.passed or name not in tests)


def hold_proof(seen: Seen, trial: Trial, proof: Proof, base: str | None = None) -> RunResult:
    """A proof holds. A test of it that passes on `base`, and is unsteady there, can be excused."""
    before = trial._replace(code=base) if base else None
    return _hold_proof(seen, trial, proof, before and Control(before, lambda name: name in seen.run(before).passed))


def hold_landed_proof(
    seen: Seen, trial: Trial, proof: Proof, held_on: str, changes: Sequence[SuiteChange] = ()
) -> RunResult:
    """A proof that was seen to hold on the commit `held_on` still does, but for what the `changes` take away."""
    before = trial._replace(code=held_on)
    run = _hold_proof(seen, trial, proof, Control(before, lambda name: True))
    if not (proof.unnamed and trial.purpose == "earlier"):
        return run
    # The branch's own run names the rest of its tests.
    if lost := expected(seen.run(before), changes).passed - run.passed - seen.unsteady:
        raise Refuse("tests", f"these tests must run and pass: {named(lost)}", run, lost)
    return run


def _hold_proof(seen: Seen, trial: Trial, proof: Proof, control: Control | None) -> RunResult:
    run, faults = settle(seen, trial, lambda run: proof_faults(proof, run), control)
    require_trusted(run)
    if faults:
        raise not_green(run, faults)
    return run


def hold_likely_tests(seen: Seen, case: Case, files: tuple[str, ...], check: RunResult) -> None:
    """None of the tests in these files that passed in the check fails now. A pass here proves nothing."""
    report = check.report or Report()
    has_old_failure = any(report.file_of(test) in files for test in red_tests(check))  # it would end the run
    trial = case.on_work(check.command)._replace(only=files, stops_early=not has_old_failure)
    if not (failed := red_tests(seen.run(trial)) & check.passed):
        return
    # A test that cannot run without the others is red on the base too, and so is not held against the work.
    alone = trial._replace(only=tuple(sorted(failed))[:_CONFIRMED], stops_early=False)
    hold_no_worse(seen, alone, alone._replace(code=case.diff.base), "check", may_vanish=True)


def hold_other_steps(seen: Seen, trial: Trial, base: str) -> None:
    """The check without its tests does no worse than on `base`. A step that needs the tests fails there too."""
    if not seen.run(trial).green:
        hold_no_worse(seen, trial, trial._replace(code=base), "check", may_vanish=True)


def hold_holdout(seen: Seen, commit: str, feature: str, command: str | None) -> None:
    """Only pass or fail comes back from held-out tests, and they are run once."""
    if command and not seen.run(Trial(commit, command, "holdout", feature)).green:
        raise Refuse("holdout", "the held-out tests fail: build the whole behaviour, not just the cases that you see")


def baseline(seen: Seen, trial: Trial) -> RunResult:
    """Return the check's run on the code that a batch starts from, and note the tests that are unsteady there.

    What is red in that run is tolerated from then on, so it must not be red by chance.
    """
    runs = [seen.run(trial)]
    while len(runs) <= seen.reruns and not is_usable(runs[-1]):
        runs.append(seen.run(trial, len(runs)))
    best = runs[-1]
    failed = best.report.having("failed") if best.report else set()
    if failed and seen.reruns:
        alone = trial._replace(only=tuple(sorted(failed))) if best.seconds > seen.slow_seconds else None
        runs.append(seen.run(alone) if alone else seen.run(trial, len(runs)))
        if not alone and is_usable(runs[-1]) and len(runs[-1].failures) < len(best.failures):
            best = runs[-1]
    failing = {name for run in runs for name in run.failures}
    passing = {name for run in runs for name in run.passed} | ({trial.command} if best.green else set())
    if unsteady := failing & passing:
        seen.unsteady |= unsteady
        seen.flaky[trial] = unsteady
    return best


def is_usable(check: RunResult) -> bool:
    """True if the check is green, or red with a report that says which tests wait for work."""
    return check.green or bool(check.report and check.report.awaits_work)
