"""Reads JUnit XML, which nearly every runner can write."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from greenline.gate.results import Report, Status

_NOT_SEARCHED = {".git", "node_modules", ".venv", "venv", ".tox", "__pycache__"}
_MOST_BYTES = 64 * 2**20


class Written(NamedTuple):
    report: Report
    at_ns: int


def written_since(folder: Path, start_ns: int) -> Iterator[Written]:
    """The reports under `folder` that this run wrote. One that was committed or left over says nothing."""
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _NOT_SEARCHED
        for path in (Path(parent, name) for name in names if name.endswith(".xml")):
            try:
                facts = path.lstat()
                fresh = path.is_file() and not path.is_symlink() and facts.st_mtime_ns >= start_ns
                if fresh and facts.st_size < _MOST_BYTES and (report := read(path.read_bytes())):
                    yield Written(report, facts.st_mtime_ns)
            except OSError:
                continue


def read(document: bytes) -> Report | None:
    """None for XML of another kind. A report that was cut short is broken."""
    try:
        root = fromstring(document)
    except (ParseError, ValueError, LookupError):
        return Report(broken=("",)) if b"<testsuite" in document[:2000] else None
    if root.tag not in ("testsuite", "testsuites"):
        return None
    reports = []
    for suite in (*root.iter("testsuites"), *root.iter("testsuite")):
        cases = suite.findall("testcase")
        reports += [_case(case, suite.get("name", "")) for case in cases]
        counted = any(suite.get(name, "0") not in ("0", "") for name in ("failures", "errors"))
        if counted and not any(_status(case) == "failed" for case in suite.iter("testcase")):
            reports.append(Report(broken=("",)))
    return Report.joined(reports) if reports else Report(missing=True)


def _case(case: Element, suite: str) -> Report:
    if case.find("error[@message='collection failure']") is not None:  # pytest's word for a file that did not load
        return Report(broken=(".".join(filter(None, [case.get("classname"), case.get("name")])),))
    return Report(tests={f"{case.get('classname') or suite}::{case.get('name', '')}": _status(case)})


def _status(case: Element) -> Status:
    if case.find("failure") is not None or case.find("error") is not None or case.get("status") in ("fail", "failed"):
        return "failed"
    skipped = case.find("skipped") is not None or case.get("status") in ("notrun", "skipped", "disabled")
    return "skipped" if skipped else "passed"
