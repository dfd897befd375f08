"""What the test runners said about one run, in one form for all of them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Literal

from greenline.features.shots import Shot
from greenline.record import Record

Status = Literal["passed", "skipped", "failed"]
RunVerdict = Literal["green", "red", "inconclusive"]
FaultKind = Literal["setup", "service", "disk", "machine", "tool", "limit", "suspected"]
WHOLE_RUN = ""  # in `broken`: the prefix of all ids
_WORSE: dict[Status, int] = {"passed": 0, "skipped": 1, "failed": 2}
_AFTER_LOGS = "\n[the command's output:]\n"


class Report(Record):
    tests: dict[str, Status] = {}  # by id, which is `file::name` where the runner knows the file
    broken: tuple[str, ...] = ()  # what failed to load or to finish, each as a prefix of its tests' ids
    missing: bool = False  # the command names a test that does not exist
    doubts: tuple[str, ...] = ()  # signs that the runner or its assertions were tampered with
    files: dict[str, str] = {}  # the repository's file for each test and each broken part, where the runner can tell
    seconds: dict[str, float] = {}  # how long the tests of each file took, where the runner can tell

    @classmethod
    def joined(cls, reports: Sequence["Report"]) -> "Report":
        """A test that ran more than once keeps its worst outcome."""
        outcomes = sorted((item for report in reports for item in report.tests.items()), key=lambda i: _WORSE[i[1]])
        seconds: dict[str, float] = defaultdict(float)
        for report in reports:
            for file, spent in report.seconds.items():
                seconds[file] += spent
        return cls(
            tests=dict(outcomes),
            broken=tuple(sorted({prefix for report in reports for prefix in report.broken})),
            missing=any(report.missing for report in reports),
            doubts=tuple(sorted({doubt for report in reports for doubt in report.doubts})),
            files={test: file for report in reports for test, file in report.files.items()},
            seconds=dict(seconds),
        )

    def file_of(self, test: str) -> str | None:
        """The repository's file from which a test, or an entry of `broken`, was reported."""
        return self.files.get(test)

    def having(self, status: Status) -> set[str]:
        return {test for test, outcome in self.tests.items() if outcome == status}

    @property
    def red(self) -> bool:
        return bool(self.broken or self.having("failed"))

    @property
    def awaits_work(self) -> bool:
        """Its tests are red, all skipped or yet to be written, as they may be before features are built."""
        return self.red or self.missing or set(self.tests.values()) == {"skipped"}

    def is_red(self, test: str) -> bool:
        """It failed, or never got to run because something around it is broken."""
        return self.tests[test] == "failed" if test in self.tests else test.startswith(self.broken)


class Fault(Record):
    """Why a run says nothing about the code. A `suspected` one may as well be an ordinary failure."""

    kind: FaultKind
    text: str  # it completes a sentence that begins with the command
    tool: str = ""  # the program that is missing


class Step(Record):
    """One step of a command's chain of `&&`, `;` and new lines."""

    command: str  # as it is written, so it names the same step on every commit
    exit_code: int
    runs_tests: bool
    output: str = ""  # the end of what it printed
    at_fault: bool = False  # it made the command fail, and no red test explains that


class RunResult(Record):
    """One command on one tree."""

    command: str
    exit_code: int
    output: str
    report: Report | None = None  # none if the command has no known runner
    rewritten: tuple[str, ...] = ()  # test files that the run itself wrote to
    wrote: dict[str, str] = {}  # for the purpose `leftovers`: each file that the run wrote, with the id of its content
    summary: str | None = None  # the line in which a runner summed up
    left: str | None = None  # the files as a commit hook left them, if it changed any: a Code, as JSON
    seconds: float = 0
    fault: Fault | None = None
    caused: FaultKind | None = None  # a fault that lasted and proved to be the code's own doing, so the run is red
    steps: tuple[Step, ...] = ()  # those that started, which includes the ones behind a red test
    shots: tuple[Shot, ...] = ()  # if it drove a browser

    def with_logs(self, logs: str) -> "RunResult":
        """The services' logs stand first, since a run's last line sums it up."""
        return self.but(output=f"{logs}{_AFTER_LOGS}{self.output}")

    @property
    def own_output(self) -> str:
        """The output without the services' logs."""
        return self.output.split(_AFTER_LOGS, 1)[-1]

    @property
    def verdict(self) -> RunVerdict:
        """A runner that reports must report a pass, and no failure."""
        if self.fault:
            return "inconclusive"
        clean = self.report is None or (bool(self.passed) and not self.report.red)
        return "green" if self.exit_code == 0 and clean else "red"

    @property
    def passed(self) -> set[str]:
        """A runner that was tampered with passes nothing."""
        return self.report.having("passed") if self.report and not self.report.doubts else set()

    @property
    def green(self) -> bool:
        return self.verdict == "green"

    @property
    def failures(self) -> set[str]:
        """All that keeps the run from being green: tests that failed or did not load, and other steps."""
        tests = {*self.report.having("failed"), *self.report.broken} if self.report else set()
        return set() if self.green else tests | self.other_failures

    @property
    def seconds_by_file(self) -> dict[str, float]:
        """How long each file of tests takes. Where the runner times nothing, each test is taken to cost the same."""
        if self.report is None:
            return {}
        counts = Counter(self.report.files.values())
        return self.report.seconds or {path: self.seconds * count / counts.total() for path, count in counts.items()}

    def fails(self, name: str) -> bool:
        """Tell whether a test, a part of the suite or a step of the command fails in this run."""
        return name in self.other_failures or (self.report is not None and self.report.is_red(name))

    @property
    def other_failures(self) -> set[str]:
        """The steps that failed for a reason other than a red test. It is the command where nothing finer is known."""
        if self.green:
            return set()
        at_fault = {step.command for step in self.steps if step.at_fault}
        explained = self.report is not None and self.report.red and not self.report.doubts and not self.fault
        return at_fault or (set() if explained else {self.command})

    @property
    def last_line(self) -> str:
        """Of a green run, it is the runner's summary where there is one."""
        if self.summary and self.green:
            return self.summary
        return self.output.strip().rpartition("\n")[2].strip()[:200] or "exit 0"
