"""The one rule for running a trial again, and for telling chance from fault.

A pass is one whole run in which all that must pass did. One failure that does not return in several further runs is
noted, and a second is the work's fault. Only a test that also fails on the base can be excused, and even that test
must be seen to pass on the work.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from greenline.gate.judge.comparing import red_tests
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.judge.verdicts import EnvironmentChanged
from greenline.gate.results import RunResult

_PATIENCE = 4  # times as many runs, where only unsteady tests are in the way
_SLOW_PATIENCE = 1

FaultsOf = Callable[[RunResult], set[str]]


class Control(NamedTuple):
    """The same trial on the base, and the way to tell whether a test or a step had passed there."""

    trial: Trial
    had_passed: Callable[[str], bool]


class Settled(NamedTuple):
    run: RunResult  # the run that speaks for the trial
    faults: frozenset[str] = frozenset()  # what the work is to blame for; nothing if the trial holds


def settle(seen: Seen, trial: Trial, faults_of: FaultsOf, control: Control | None = None) -> Settled:
    """Run a trial until it is known whether it holds. Raises EnvironmentChanged if the base fails as it does."""
    first = seen.run(trial)
    faults = faults_of(first)
    is_certain = first.green or first.caused or (first.report and first.report.doubts)
    if not faults or is_certain or not seen.reruns:
        return Settled(first, frozenset(faults))
    return _Reruns(seen, trial, faults_of, control, slow=first.seconds > seen.slow_seconds).settle()


class _Reruns:
    """The runs of one trial after it has failed. Where it is slow, the failing tests are run alone."""

    def __init__(self, seen: Seen, trial: Trial, faults_of: FaultsOf, control: Control | None, slow: bool) -> None:
        self._seen, self._trial, self._faults_of, self._control, self._slow = seen, trial, faults_of, control, slow
        self._most = (seen.reruns + 1) * (_SLOW_PATIENCE if slow else _PATIENCE)
        self._failures = Counter[str]()
        self._tries = Counter[str]()  # the runs that each of those has had, from the first
        self._whole: list[tuple[RunResult, set[str]]] = []  # each whole run, with its faults
        self._failed_last: dict[str, RunResult] = {}  # by fault: the last whole run that showed it

    def settle(self) -> Settled:
        for number in range(self._most):
            run = self._seen.run(self._trial, number)
            faults = self._faults_of(run)
            self._whole.append((run, faults))
            self._failed_last |= dict.fromkeys(faults, run)
            self._count(faults, {*self._failures, *faults})
            if self._slow and faults and faults <= red_tests(run):
                self._rerun_alone(faults)
            if blamed := self._blamed():
                return Settled(self._failed_last[min(blamed)], frozenset(blamed))
            if self._holds():
                return self._passed()
        return self._given_up()

    def _count(self, faults: set[str], tried: set[str]) -> None:
        for name in tried:
            self._tries[name] = self._tries[name] + 1 if name in self._tries else len(self._whole)
        self._failures.update(faults)

    def _rerun_alone(self, faults: set[str]) -> None:
        alone = self._trial._replace(only=tuple(sorted(faults)))
        for number in range(self._seen.reruns):
            run = self._seen.run(alone, number)
            failed = faults & red_tests(run)
            self._count(failed, failed | (faults & run.passed))

    def _never_passed(self, name: str) -> bool:
        return self._failures[name] == self._tries[name]

    def _blamed(self) -> set[str]:
        """Return what has failed twice and is steady on the base."""
        seen = self._seen
        twice = {name for name, count in self._failures.items() if count + (name in seen.stumbled_before) > 1}
        suspects = twice - seen.unsteady
        old = {name for name in suspects if self._control and self._control.had_passed(name)}
        if not old or old != suspects:
            return suspects - old
        if len(self._whole) <= seen.reruns and not self._slow:
            return set()  # a further run on the work costs no more than one on the base, and says as much
        # A test that also passes on the work is surely unsteady, so the base gets more chances to show the same.
        runs = seen.reruns if any(map(self._never_passed, old)) else self._most
        for number in range(runs):
            run = seen.run(self._control_for(old), number)
            seen.unsteady |= {name for name in old if run.fails(name)}
            if old <= seen.unsteady:
                break
        return old - seen.unsteady

    def _control_for(self, names: set[str]) -> Trial:
        assert self._control
        alone = self._slow and all(name in red_tests(self._failed_last[name]) for name in names)
        control = self._control.trial._replace(beside=self._trial.code)
        return control._replace(only=tuple(sorted(names))) if alone else control

    def _holds(self) -> bool:
        unsteady = self._seen.unsteady
        if any(self._never_passed(name) for name in self._failures):
            return False
        stumbled = self._failures.keys() - unsteady
        if any(self._failures[name] > 1 for name in stumbled):
            return False
        needed = self._seen.reruns + 1 if stumbled and not self._slow else 1
        return len(self._whole) >= needed and all(faults <= unsteady for _, faults in self._whole[-needed:])

    def _passed(self) -> Settled:
        seen = self._seen
        seen.stumbled |= self._failures.keys() - seen.unsteady
        seen.flaky.setdefault(self._trial, set()).update(self._failures)
        clean = [(run, faults) for run, faults in self._whole if faults <= seen.unsteady]
        return Settled(min(clean, key=lambda each: len(each[1]))[0])

    def _given_up(self) -> Settled:
        """No run was clean, or an excused test has never passed on the work."""
        never = {name for name in self._failures if self._never_passed(name)}
        if never and self._control and never <= self._seen.unsteady:
            whole = self._control.trial._replace(beside=self._trial.code)
            runs = 1 if self._slow else self._seen.reruns + 1
            if all(self._seen.run(whole, number).fails(name) for number in range(runs) for name in never):
                raise EnvironmentChanged(self._trial.feature, self._seen.run(whole), never)
        blamed = never or self._failures.keys() - self._seen.unsteady or set(self._failures)
        return Settled(self._failed_last[min(blamed)], frozenset(blamed))
