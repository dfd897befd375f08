"""What a test runner said about one run, in one form for all runners."""

from collections.abc import Sequence
from typing import Literal

from greenline.record import Record

Status = Literal["passed", "skipped", "failed"]
_WORSE: dict[Status, int] = {"passed": 0, "skipped": 1, "failed": 2}


class Report(Record):
    tests: dict[str, Status] = {}
    broken: tuple[str, ...] = ()  # files that failed to load; each is a prefix of its tests' ids
    missing: bool = False  # the command names a test that does not exist

    @classmethod
    def joined(cls, reports: Sequence["Report"]) -> "Report":
        """A test that ran more than once keeps its worst outcome."""
        outcomes = sorted((item for report in reports for item in report.tests.items()), key=lambda i: _WORSE[i[1]])
        broken = tuple(sorted({path for report in reports for path in report.broken}))
        return cls(tests=dict(outcomes), broken=broken, missing=any(report.missing for report in reports))

    def having(self, status: Status) -> set[str]:
        return {test for test, outcome in self.tests.items() if outcome == status}

    @property
    def red(self) -> bool:
        return bool(self.broken or self.having("failed"))

    def is_red(self, test: str) -> bool:
        return self.tests.get(test) == "failed" or test.startswith(self.broken)


class Result(Record):
    """One command on one tree."""

    command: str
    exit_code: int
    output: str
    report: Report | None = None

    @property
    def passed(self) -> set[str]:
        return self.report.having("passed") if self.report else set()

    @property
    def green(self) -> bool:
        """A runner that reports must report a pass, and no failure."""
        return self.exit_code == 0 and (self.report is None or (bool(self.passed) and not self.report.red))

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip()[:200] or "exit 0"
