"""What the test runners said about one run, in one form for all of them."""

from collections.abc import Sequence
from typing import Literal

from greenline.git.code import Code
from greenline.record import Record

Status = Literal["passed", "skipped", "failed"]
RunVerdict = Literal["green", "red", "inconclusive"]
FaultKind = Literal["setup", "disk", "machine", "tool", "limit", "suspected"]
_WORSE: dict[Status, int] = {"passed": 0, "skipped": 1, "failed": 2}


class Report(Record):
    tests: dict[str, Status] = {}  # by id, which is `file::name` where the runner knows the file
    broken: tuple[str, ...] = ()  # what failed to load or to finish, each as a prefix of its tests' ids
    missing: bool = False  # the command names a test that does not exist
    doubts: tuple[str, ...] = ()  # signs that the runner or its assertions were tampered with

    @classmethod
    def joined(cls, reports: Sequence["Report"]) -> "Report":
        """A test that ran more than once keeps its worst outcome."""
        outcomes = sorted((item for report in reports for item in report.tests.items()), key=lambda i: _WORSE[i[1]])
        return cls(
            tests=dict(outcomes),
            broken=tuple(sorted({prefix for report in reports for prefix in report.broken})),
            missing=any(report.missing for report in reports),
            doubts=tuple(sorted({doubt for report in reports for doubt in report.doubts})),
        )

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


class RunResult(Record):
    """One command on one tree."""

    command: str
    exit_code: int
    output: str
    report: Report | None = None  # none if the command has no known runner
    rewritten: tuple[str, ...] = ()  # test files that the run itself wrote to
    summary: str | None = None  # the line in which a runner summed up
    left: Code | None = None  # the files as a commit hook left them, if it changed any
    seconds: float = 0
    fault: Fault | None = None
    caused: FaultKind | None = None  # a fault that lasted and proved to be the code's own doing, so the run is red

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
        """The tests that failed or did not load. Where no test explains a failure, the command stands for one."""
        tests = {*self.report.having("failed"), *self.report.broken} if self.report else set()
        return tests or (set() if self.green else {self.command})

    @property
    def last_line(self) -> str:
        """Of a green run, it is the runner's summary where there is one."""
        if self.summary and self.green:
            return self.summary
        return self.output.strip().rpartition("\n")[2].strip()[:200] or "exit 0"
