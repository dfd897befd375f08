"""What the judge may ask to have run, and what it has been shown."""

from collections.abc import Callable, Collection, Mapping
from typing import Literal, NamedTuple

from greenline.gate.results import RunResult

SPOILED = "spoiled"  # in place of a form's commit: the files hold text that no language accepts
Purpose = Literal[
    "probe",
    "check",
    "proof",
    "before",
    "earlier",
    "opening",
    "holdout",
    "sight",
    "readme",
    "lint",
    "challenge",
    "leftovers",
]


class Form(NamedTuple):
    """Some files as they are in one commit. It is laid over other code, to run that code under these tests."""

    commit: str
    files: tuple[str, ...] = ()
    inline: tuple[str, ...] = ()  # code that holds its own tests, of which only the tests are taken

    @property
    def paths(self) -> tuple[str, ...]:
        return (*self.files, *self.inline)


class Trial(NamedTuple):
    """One command on the code of one commit, under that commit's tests or under other forms of them."""

    code: str
    command: str
    purpose: Purpose
    feature: str | None = None
    forms: tuple[Form, ...] = ()
    only: tuple[str, ...] = ()  # just these tests or files, started as the command starts its runner
    stops_early: bool = False  # with `only`: the first failure ends the run
    beside: str = ""  # for a control: the commit that it is compared with, so that no older run answers for it


class Observation(NamedTuple):
    """The runs of one trial, in order. A run is never rewritten, and runs are never merged."""

    attempts: tuple[RunResult, ...]
    names_no_test: bool = False  # the command is red only because the test that it asks for is still to be written

    def status(self, name: str) -> Literal["passed", "failed", "unsteady"]:
        """Tell how a test, or a step of the command, fared over all attempts."""
        failed = [run.fails(name) for run in self.attempts]
        return "failed" if all(failed) else "unsteady" if any(failed) else "passed"


class Need(Exception):
    """The judge cannot decide until these trials have been run, each as many times as is given."""

    def __init__(self, wanted: Mapping[Trial, int]) -> None:
        super().__init__()
        self.wanted = dict(wanted)


class Seen:
    """All that one judgement may look at. Asking for a run that has not been made raises `Need`.

    The judge is called again from the top once that run is there, so its rules read as if they ran the tests.
    """

    def __init__(
        self,
        observations: Mapping[Trial, Observation],
        reruns: int,
        slow_seconds: float,
        unsteady: Collection[str] = (),
        stumbled_before: Collection[str] = (),
    ) -> None:
        self._observations = observations
        self.reruns, self.slow_seconds = reruns, slow_seconds
        self.unsteady = set(unsteady)  # tests that have both passed and failed on the branch's own code
        self.stumbled_before = frozenset(stumbled_before)  # tests that this work has failed once, on another tree
        self.stumbled: set[str] = set()  # tests that failed once in this judgement, and did not fail again
        self.flaky: dict[Trial, set[str]] = {}  # all that gave two results, for the batch's report

    def observation(self, trial: Trial, runs: int = 1) -> Observation:
        found = self._observations.get(trial)
        if found is None or len(found.attempts) < runs:
            raise Need({trial: runs})
        return found._replace(attempts=found.attempts[:runs])

    def run(self, trial: Trial, number: int = 0) -> RunResult:
        return self.observation(trial, number + 1).attempts[number]

    def names_no_test(self, trial: Trial) -> bool:
        return self.observation(trial).names_no_test

    def want(self, *trials: Trial) -> None:
        """Ask for the first run of several trials at once, so that they are made side by side."""
        if missing := [trial for trial in trials if trial not in self._observations]:
            raise Need(dict.fromkeys(missing, 1))


def side_by_side(*rules: Callable[[], object]) -> None:
    """Apply independent rules, and ask for all that they need at once.

    A rule's refusal counts only when every rule before it is satisfied, so the verdict never depends on which run
    ends first.
    """
    wanted: dict[Trial, int] = {}
    for rule in rules:
        try:
            rule()
        except Need as need:
            wanted |= need.wanted
        except Exception:
            if not wanted:
                raise
            break
    if wanted:
        raise Need(wanted)
