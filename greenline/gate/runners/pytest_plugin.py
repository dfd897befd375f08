"""Loaded by the project's own pytest, to write each test's outcome. It imports nothing of Greenline."""

from __future__ import annotations

import json
import os
from typing import Any

_folder = os.environ.pop("GREENLINE_REPORTS", None)  # so that a pytest started by a test stays silent
_tests: dict[str, str] = {}
_broken: list[str] = []


def pytest_configure(config: Any) -> None:
    if _folder:  # one red test must not hide the others
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0


def pytest_collectreport(report: Any) -> None:
    if report.failed:
        _broken.append(report.nodeid)


def pytest_runtest_logreport(report: Any) -> None:
    if (report.when == "call" or not report.passed) and _tests.get(report.nodeid) != "failed":
        _tests[report.nodeid] = report.outcome


def pytest_sessionfinish(exitstatus: int) -> None:
    if _folder:
        missing = exitstatus in (4, 5) and not _broken
        with open(os.path.join(_folder, f"pytest-{os.urandom(6).hex()}.json"), "w") as file:
            json.dump({"tests": _tests, "broken": _broken, "missing": missing}, file)
