"""What a project's files are, by convention: tests, a README's commands, and those that Greenline keeps for itself."""

import re
from collections.abc import Iterable
from functools import lru_cache
from textwrap import dedent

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
_PAGE = re.compile(r"\.(html?|jinja2?|j2|erb|ejs|hbs|vue|svelte|tmpl|twig|s?css)$")
_SHARED_BY_TESTS = re.compile(
    r"(^|/)(conftest|__init__|__mocks__|support|helpers?|utils?|common|setup|fixtures?|__fixtures__|test_?data|data)[./]"
    r"|(^|/)(?!test)[^/]*(?<!_test)(?<!_tests)\.py$"
)
_PROSE = re.compile(r"(^|/)(README[^/]*|spec/.*\.(md|rst|ya?ml))$")


@lru_cache(maxsize=_REMEMBERED_PATHS)  # every run of a command asks it of every file
def is_test_file(path: str) -> bool:
    """A test, or a file that only tests use."""
    return bool(_TEST_NAME.search(path) or (_TEST_FOLDER.search(path) and not _PROSE.search(path)))


def is_source(path: str) -> bool:
    return bool(_SOURCE.search(path))


def is_page(path: str) -> bool:
    """A page, its template or its style sheet."""
    return bool(_PAGE.search(path))


def is_test_source(path: str) -> bool:
    return is_source(path) and is_test_file(path)


def holds_cases(path: str) -> bool:
    """By its name, a file of tests, and not a helper or data that tests share."""
    return is_test_source(path) and not _SHARED_BY_TESTS.search(path)


_CI = re.compile(
    r"(\.(github|forgejo|gitea)/(workflows|actions)|\.ci|\.circleci|\.buildkite|\.gitlab/ci|\.husky|\.woodpecker[^/]*"
    r"|(\.gitlab-ci|\.travis|\.drone|\.?appveyor|azure-pipelines|bitbucket-pipelines|\.pre-commit-config)\.ya?ml"
    r"|(.*/)?jenkinsfile)(/|$)",
    re.I,
)


def is_ci_file(path: str) -> bool:
    return bool(_CI.match(path))


CONFIG = "greenline.toml"
_BOILERPLATE = re.compile(r"\.git\w+|\.editorconfig|(README|LICEN[CS]E|BACKLOG|AGENTS|CLAUDE)(\.\w+)?", re.I)


def is_reserved(path: str) -> bool:
    return path.lower().partition("/")[0] in (".agent", CONFIG)


def is_empty(paths: Iterable[str]) -> bool:
    """Whether a repository with these files has no project in it yet."""
    return all(is_reserved(path) or _BOILERPLATE.fullmatch(path) for path in paths)


README = "README.md"
_FENCED = re.compile(r"^[ \t]*(`{3,}|~{3,})[ \t]*(\w*)[^\n]*\n(.*?)^[ \t]*\1[ \t]*$", re.M | re.S)
_SHELLS = ("sh", "bash", "shell", "zsh", "console")


def command_blocks(text: str) -> list[str]:
    """The shell blocks. Where lines begin with `$ `, the others are output."""
    blocks = []
    for _, language, body in _FENCED.findall(text.replace("\r\n", "\n")):
        code = dedent(body).strip()
        prompted = re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.M)
        if language.lower() in _SHELLS and re.search(r"^\s*[^#\s]", code, re.M):
            blocks.append("\n".join(prompted) or code)
    return blocks
