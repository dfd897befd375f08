"""What a project's files are, by convention: tests, a README's commands, and those that Greenline keeps for itself."""

import re
from functools import lru_cache

_REMEMBERED_PATHS = 200_000
_TEST_FOLDER = re.compile(
    r"(^|/)(tests?|__tests__|__mocks__|__snapshots__|__fixtures__|spec|e2e|testdata|test[_-]data|\w+[_-]tests)/", re.I
)
_TEST_NAME = re.compile(
    r"""(^|/)( test(s|_[^/]*)?\.(py|rs|sh|c|cc|cpp|rb|lua|R) | test([-_][^/]*)?\.[cm]?[jt]s | conftest\.py
             | [^/]*_(test|spec)s?\.\w+ | [^/]*[.-](test|spec)\.[cm]?[jt]sx?(\.snap)?
             | [^/]*\.(bats|golden) )$""",
    re.X,
)
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|rs|go|java|kt|cs|c|cc|cpp|swift|php|rb|sh|bats)$")
_PROSE = re.compile(r"(^|/)(README[^/]*|spec/.*\.(md|rst|ya?ml))$")


@lru_cache(maxsize=_REMEMBERED_PATHS)  # every run of a command asks it of every file
def is_test_file(path: str) -> bool:
    """A test, or a file that only tests use."""
    return bool(_TEST_NAME.search(path) or (_TEST_FOLDER.search(path) and not _PROSE.search(path)))


def is_test_source(path: str) -> bool:
    return bool(_SOURCE.search(path)) and is_test_file(path)
