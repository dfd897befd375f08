"""Hooks unittest's text runner, which Django's uses too, to report each test's outcome."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from time import monotonic
from typing import Any

_runs: Any = sys.modules["greenline_run"]
_OUTCOMES = {
    "addSuccess": "passed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addError": "failed",
    "addFailure": "failed",
    "addUnexpectedSuccess": "failed",
}


def install(unittest: Any) -> None:
    start, run_suite = unittest.TestProgram.__init__, unittest.TextTestRunner.run

    def start_reporting(program: Any, *arguments: Any, **options: Any) -> None:
        if not {"-h", "--help"} & set(sys.argv):
            _runs.begin_early("unittest")
        start(program, *arguments, **options)

    def run_reporting(runner: Any, suite: Any) -> Any:
        run = _runs.begin("unittest")
        if run is None:
            return run_suite(runner, suite)
        reporter = _Reporter(run, suite)
        make_result = runner._makeResult
        runner._makeResult, runner.failfast = lambda: reporter.listen(make_result()), run.stops_early
        result = run_suite(runner, suite)
        reporter.finish(result, watch.doubts())
        return result

    unittest.TestProgram.__init__, unittest.TextTestRunner.run = start_reporting, run_reporting
    watch = _runs.Watch()


def _cases(suite: Any) -> Iterator[Any]:
    if hasattr(suite, "__iter__"):
        for member in suite:
            yield from _cases(member)
    else:
        yield suite


def _id(test: Any) -> str:
    module = type(test).__module__
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    if not _runs.in_project(file) or not test.id().startswith(module + "."):
        return str(test.id())
    return f"{_runs.relative(file)}::{test.id()[len(module) + 1 :].replace('.', '::', 1)}"


class _Reporter:
    def __init__(self, run: Any, suite: Any) -> None:
        self._run, self._clock = run, monotonic()
        self._unfinished = set()
        cases = list(_cases(suite))
        for test in cases:
            if type(test).__name__ == "_FailedTest":
                files = [f for f in re.findall(r'File "(.*)", line', str(test._exception)) if _runs.in_project(f)]
                if files:
                    name = _runs.relative(files[0])
                    run.send("broken", name[: -len("__init__.py")] if name.endswith("__init__.py") else name + "::")
                else:
                    run.send("missing")
            else:
                self._unfinished.add(_id(test))
        self._known = set(self._unfinished)
        if not cases:
            run.send("missing")

    def listen(self, result: Any) -> Any:
        for method, outcome in _OUTCOMES.items():
            setattr(result, method, self._telling(getattr(result, method), outcome))
        return result

    def _telling(self, method: Any, outcome: str) -> Any:
        def tell(test: Any, *details: Any) -> Any:
            dodged = method.__name__ == "addSkip" and _runs.raised_under_test(sys.exc_info()[2])
            self._tell(test, "failed" if dodged else outcome)
            return method(test, *details)

        return tell

    def _tell(self, test: Any, outcome: str) -> None:
        name = _id(getattr(test, "test_case", test))  # a subtest counts for its test
        if name in self._known:
            self._unfinished.discard(name)
            self._run.send(outcome, name)
            before, self._clock = self._clock, monotonic()
            self._run.took(name, self._clock - before)

    def finish(self, result: Any, doubts: list[str]) -> None:
        for test, _ in (*result.failures, *result.errors):
            self._tell(test, "failed")
        # The set-up of a test's class or module failed or skipped it, unless the run was stopped before it.
        for name in () if self._run.was_stopped else self._unfinished:
            self._run.send("failed" if result.errors or result.shouldStop else "skipped", name)
        for doubt in (*doubts, *_canary_doubts()):
            self._run.send("doubt", doubt)
        self._run.exit_code = int(not result.wasSuccessful())
        self._run.end()


def _canary_doubts() -> list[str]:
    import unittest

    class Canary(unittest.TestCase):
        def runTest(self) -> None:
            raise AssertionError("this test must fail")

    result = unittest.TestResult()
    Canary().run(result)
    return [] if result.failures else ["a test that must fail passes"]
