"""What several runs of one command on one tree say together. Flakiness belongs to a test, not to its command."""

from collections.abc import Collection, Sequence

from greenline.gate.results import Report, RunResult


def always_failing(runs: Sequence[RunResult]) -> set[str]:
    """What failed or was never reached in every run."""

    def fails(run: RunResult, test: str) -> bool:
        if test == run.command:
            return not run.green
        return bool(run.report and (test in run.report.broken or run.report.is_red(test)))

    return {test for test in _ever_failing(runs) if all(fails(run, test) for run in runs)}


def sometimes_failing(runs: Sequence[RunResult]) -> set[str]:
    return _ever_failing(runs) - always_failing(runs)


def _ever_failing(runs: Sequence[RunResult]) -> set[str]:
    return {test for run in runs for test in run.failures}


def at_best(runs: Sequence[RunResult], excused: Collection[str] = ()) -> RunResult:
    """The last run as it would have been, had each test done its best and had the `excused` passed."""
    last, failing = runs[-1], always_failing(runs) - set(excused)
    result = last.but(exit_code=last.exit_code if failing else 0)
    if not (reports := [run.report for run in runs if run.report]):
        return result
    joined = Report.joined(reports)
    passed = {test for report in reports for test in report.having("passed")} | (joined.having("failed") - failing)
    tests = joined.tests | dict.fromkeys(passed, "passed")
    return result.but(report=joined.but(tests=tests, broken=tuple(failing.intersection(joined.broken))))
