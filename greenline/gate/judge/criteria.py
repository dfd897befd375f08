"""Marks which of the tester's criteria are proved: those whose tests were all seen to pass on the work."""

import re
from collections.abc import Collection, Sequence

from greenline.errors import named
from greenline.features.review import Criterion
from greenline.gate.judge.comparing import stem
from greenline.gate.judge.verdicts import Findings
from greenline.gate.results import RunResult

_BETWEEN_PARTS = re.compile(r"::| > |[./](?=\w)")


def marked(criteria: Sequence[Criterion], runs: Sequence[RunResult], findings: Findings) -> tuple[Criterion, ...]:
    """Return the criteria with `proved` set, and note each one that has no proof."""
    passed = {test for run in runs for test in run.passed}
    reported = {test for run in runs if run.report for test in run.report.tests}
    results = []
    for criterion in criteria:
        lack = _lack(criterion, passed, reported)
        results.append(criterion.but(proved=not lack))
        if lack and (reported or not criterion.tests):
            findings.note("unproved", f"“{criterion.text}” is not proved: {lack}")
    if not reported and any(criterion.tests for criterion in criteria):
        findings.note("remark", "its runner names no tests, so no single requirement is marked as proved")
    return tuple(results)


def _lack(criterion: Criterion, passed: Collection[str], reported: Collection[str]) -> str:
    """Return why a criterion is not proved, or nothing if it is."""
    if not criterion.tests:
        return "it has no test"
    found = {name: [test for test in reported if _is_named(test, name)] for name in criterion.tests}
    if idle := [test for tests in found.values() for test in tests if test not in passed]:
        return f"{named(set(idle))} was skipped or failed"
    if absent := [name for name, tests in found.items() if not tests]:
        return f"{named(absent)} was not seen to run"
    return ""


def _is_named(test: str, name: str) -> bool:
    """A tester may leave out a test's file, its groups and its parameters. Some runners leave out the file."""
    parts = _BETWEEN_PARTS.split(stem(test) if stem(name) == name else test)
    file, _, inner = name.partition("::")
    if inner and not re.search(r"\.\w+$", test.partition("::")[0]) and re.search(r"\.\w+$", file):
        name = inner
    *outer, own = _BETWEEN_PARTS.split(name)
    remaining = iter(parts)
    return all(part in remaining for part in outer) and any(
        part == own or part.endswith(f" {own}") for part in remaining
    )
