"""What runners only print: how they sum up a run, and that the tests asked for do not exist."""

import re
from collections.abc import Iterable

from greenline.gate.known_runners import summaries
from greenline.gate.known_runners.runner import Runner

_TASK = r"^(?:[\w@/.-]+:[\w:-]+: )?"  # Turborepo puts the package and the task before each line
_SUMMARIES = [re.compile(f"{_TASK}(?:{pattern})", re.M) for pattern in summaries()]
_FAILURE = re.compile(r"[1-9]\d* fail|fail [1-9]|FAILED|(Failures|Errors|Failed): +[1-9]")
_LAST_WORDS = 50_000


def summary(output: str) -> str | None:
    """The last line in which a runner says that it ran tests."""
    said = _summaries(output[-_LAST_WORDS:])
    return " ".join(said[-1].split())[:200] if said else None


def tells_of_failure(output: str) -> bool:
    return any(map(_FAILURE.search, _summaries(output))) or bool(re.search(r"^FAILED \(", output, re.M))


def finds_no_tests(runners: Iterable[Runner], output: str) -> bool:
    return any(re.search(f"{_TASK}(?:{runner.no_tests})", output, re.M) for runner in set(runners) if runner.no_tests)


def _summaries(output: str) -> list[str]:
    found = [match for pattern in _SUMMARIES for match in pattern.finditer(output)]
    return [match["said"] for match in sorted(found, key=re.Match.start)]
