"""Reads reports in XML: JUnit's form, which nearly every runner can write, and .NET's TRX."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import fromstring

from greenline.gate.known_runners import RUNNERS
from greenline.gate.known_runners.dotnet import read_trx
from greenline.gate.results import Report, Status

_NOT_SEARCHED = {".git", "node_modules", ".venv", "venv", ".tox", "__pycache__"}
_MOST_BYTES = 64 * 2**20
_DEEPEST = 50

Naming = Callable[[Element, Sequence[Element]], str]  # gives the id of a case, inside these suites


class Written(NamedTuple):
    report: Report
    at_ns: int
    runner: str = ""  # whose hook asked for it


def asked_for(hooks: Path) -> Iterator[Written]:
    """The reports that hooks asked for.

    Such a hook makes a folder `xml.RUNNER.RANDOM`, with a file `folder` of two lines: the checkout's path and the
    runner's working folder, as the runner sees them. A runner that leaves no report there did not get to its end.
    """
    yield from _reports(hooks.glob("*.xml"), 0, _plain_id)
    for name in RUNNERS:
        for folder in hooks.glob(f"xml.{name}.*"):
            if not _is_plain_file(note := folder / "folder"):
                continue
            root, _, working = note.read_text(errors="replace").partition("\n")
            naming = partial(_runners_id, name, working, f"{root}/")
            unfinished = Written(Report(broken=("",)), note.stat().st_mtime_ns + 1)
            reports = list(_reports(folder.glob("*.xml"), 0, naming)) or [unfinished]
            yield from (each._replace(runner=name) for each in reports)


def answered(hooks: Path) -> set[str]:
    """The runners whose hooks asked for a report."""
    return {folder.name.split(".")[1] for folder in hooks.glob("xml.*.*")}


def written_since(folder: Path, start_ns: int) -> Iterator[Written]:
    """The reports under `folder` that this run wrote. One that was committed or left over says nothing."""
    for parent, folders, names in os.walk(folder):
        folders[:] = set(folders) - _NOT_SEARCHED
        paths = (Path(parent, name) for name in names if name.endswith((".xml", ".trx")))
        yield from _reports(paths, start_ns, _plain_id)


def read(document: bytes, naming: Naming | None = None) -> Report | None:
    """None for XML of another kind. A report that was cut short is broken."""
    try:
        root = fromstring(document)
    except (ParseError, ValueError, LookupError):
        return Report(broken=("",)) if b"<testsuite" in document[:2000] or b"<TestRun" in document[:2000] else None
    if root.tag.endswith("}TestRun"):
        return read_trx(root)
    if root.tag not in ("testsuite", "testsuites"):
        return None
    reports = list(_suite([root], naming or _plain_id))
    return Report.joined(reports) if reports else Report(missing=True)


def _reports(paths: Iterator[Path], start_ns: int, naming: Naming) -> Iterator[Written]:
    for path in paths:
        try:
            if _is_plain_file(path) and (at_ns := path.stat().st_mtime_ns) >= start_ns:
                report = read(path.read_bytes(), naming)
                yield from [Written(report, at_ns)] if report else []
        except OSError:
            continue


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink() and path.stat().st_size < _MOST_BYTES


def _suite(suites: Sequence[Element], naming: Naming) -> Iterator[Report]:
    """The reports of the last of these suites, each of which lies in the one before it."""
    suite = suites[-1]
    yield from (_case(case, naming(case, suites)) for case in suite.findall("testcase"))
    counted = any(suite.get(name, "0") not in ("0", "") for name in ("failures", "errors"))
    if len(suites) > _DEEPEST or (counted and not any(_status(case) == "failed" for case in suite.iter("testcase"))):
        yield Report(broken=("",))
    for inner in suite if len(suites) <= _DEEPEST else ():
        if inner.tag in ("testsuite", "testsuites"):
            yield from _suite([*suites, inner], naming)


def _plain_id(case: Element, suites: Sequence[Element]) -> str:
    return f"{case.get('classname') or suites[-1].get('name', '')}::{case.get('name', '')}"


def _runners_id(runner: str, folder: str, top: str, case: Element, suites: Sequence[Element]) -> str:
    return RUNNERS[runner].xml_id(case, suites, folder).removeprefix(top)


def _case(case: Element, test: str) -> Report:
    if case.find("error[@message='collection failure']") is not None:  # pytest's word for a file that did not load
        return Report(broken=(".".join(filter(None, [case.get("classname"), case.get("name")])),))
    if test.endswith("::") and _status(case) == "failed":
        return Report(broken=(test,))
    return Report(tests={test: _status(case)}, seconds={test: _seconds(case)})


def _seconds(case: Element) -> float:
    try:
        seconds = float(case.get("time", 0))
    except ValueError:
        return 0
    return max(0, seconds) if math.isfinite(seconds) else 0


def _status(case: Element) -> Status:
    if case.find("failure") is not None or case.find("error") is not None or case.get("status") in ("fail", "failed"):
        return "failed"
    skipped = case.find("skipped") is not None or case.get("status") in ("notrun", "skipped", "disabled")
    return "skipped" if skipped else "passed"
