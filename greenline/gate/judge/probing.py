"""Judges a feature's command before any work, and a tester's new test before the code that it asks for."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from greenline.gate.judge.case import Pin
from greenline.gate.judge.pins import hollowed_tests
from greenline.gate.judge.proving import was_red
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.results import RunResult


class Probe(NamedTuple):
    state: Literal["no test", "red", "green", "turned green"]  # the last by other work, since the batch began
    run: RunResult


def probe_command(
    seen: Seen, feature: str, command: str, commit: str, starts: tuple[str, ...], given: Pin | None = None
) -> Probe:
    """A command that passes only because its given tests were hollowed out is still red."""
    trial = Trial(commit, command, "probe", feature)
    run = seen.run(trial)
    if seen.names_no_test(trial):
        return Probe("no test", run)
    if not run.green:
        return Probe("red", run)
    if given and (hollowed := hollowed_tests(seen, given, commit)):
        return Probe("red", hollowed[0])
    return Probe("turned green" if was_red(seen, feature, starts, run) else "green", run)


def turns_red(seen: Seen, trial: Trial, base: str, is_new: Callable[[str], bool]) -> bool:
    """True if something fails with the tester's test that did not without it.

    The base is run only where its own red tests could be the cause.
    """
    run = seen.run(trial)
    if run.report is None or run.report.broken:
        return not run.green
    if not (failed := run.report.having("failed")):
        return False
    if any(map(is_new, failed)):
        return True
    before = seen.run(trial._replace(code=base, purpose="probe"))
    return bool(failed - (before.report.having("failed") if before.report else set()))
