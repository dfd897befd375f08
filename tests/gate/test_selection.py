"""Which commands another run may answer for."""

import asyncio

import pytest

from greenline.gate.commands.selection import selection, selections_in, union
from greenline.gate.landing.earlier import Coverage
from greenline.gate.results import Report, RunResult
from greenline.git.store import Blob
from greenline.git.tree import Tree

FILES = {
    "tests/test_a.py": "",
    "tests/test_b.py": "",
    "tests/slow/test_c.py": "",
    "setup.cfg": "",
    "pkg/a_test.go": "",
    "a.test.js": "",
    "package.json": '{"scripts": {"test": "jest"}}',
    "Makefile": "test:\n\truff check .\n\tpytest -q\nlax:\n\tLAX=1 make test\n",
}
PASSED = ("tests/test_a.py::T::test_x[1]", "tests/test_b.py::test_y", "a.test.js::adds")


def tree():
    made = Tree(None, dict.fromkeys(FILES, Blob("100644", "")))
    made._texts = FILES
    return made


def covered(check, command, **report):
    async def ask():
        result = RunResult(
            command=check, exit_code=0, output="", report=Report(tests=dict.fromkeys(PASSED, "passed")).but(**report)
        )
        asked = await selection(tree(), command)
        found = asked and Coverage(tree(), await selections_in(tree(), check), result).result_of(command, asked)
        return bool(found and found.green)

    return asyncio.run(ask())


@pytest.mark.parametrize(
    ("check", "command"),
    [
        ("pytest", "pytest -q -x tests/test_a.py"),
        (
            "python3 -m pytest --cov src -n auto -p no:cacheprovider tests",
            "python -m pytest 'tests/test_a.py::T::test_x'",
        ),
        ("pytest --quick", "pytest --quick tests/test_a.py"),
        ("python -m unittest discover -s tests", "python -m unittest discover -s tests -p test_a.py"),
        ("make test", "pytest tests/test_a.py tests/test_b.py -k 'x or y'"),
        ("mypy . && A=1 uv run pytest -W error", "A=1 uv run pytest -W error ./tests/test_b.py"),
        ("python -m unittest discover", "python -m unittest tests.test_a.T"),
        ("cd tests && pytest", "cd tests && pytest test_a.py"),
        ("npm test", "jest a.test.js"),
        ("npm test", "npm test -- a.test.js"),
        ("go test ./...", "go test -run '^(TestA)$' ./pkg"),
        ("cargo test", "cargo test --test cli adds"),
    ],
)
def test_a_command_that_only_selects_some_of_the_checks_tests_is_covered(check, command):
    assert covered(check, command)


@pytest.mark.parametrize(
    ("check", "command"),
    [
        *(("pytest", f"pytest tests/test_a.py {more}") for more in ("&& test -f x", "| grep 1", "; x", "\nx", "> x")),
        *(("pytest", f"pytest {flag} tests/test_a.py") for flag in ("-W error", "--cov-fail-under=9", "-c setup.cfg")),
        *(("pytest", f"{start} pytest tests/test_a.py") for start in ("A=1", "timeout 1", "python -O -m", "x &&")),
        *((f"pytest {flag}", "pytest tests/test_a.py") for flag in ("-k x", "-m fast", "tests/test_a.py::T", "--lf")),
        *((check, "pytest tests/test_a.py") for check in ("A=1 pytest", "export A=1; pytest", "make lax", "tox")),
        ("pytest", "pytest $(cat list)"),
        ("pytest", "pytest tests/test_*.py"),
        ("pytest", "pytest tests"),  # the check has left out tests/slow
        ("pytest", "pytest tests/test_gone.py"),
        ("pytest", "pytest tests/test_a.py::T::test_gone"),
        ("pytest --db one", "pytest --db two tests/test_a.py"),
        ("pytest --ignore tests/slow", "pytest --ignore tests/test_b.py tests/test_a.py"),
        ("go test", "go test ./pkg"),
        ("go test ./...", "go test -race ./pkg"),
        ("cargo test", "cargo test --release"),
    ],
)
def test_a_command_that_could_give_another_result_is_not(check, command):
    assert not covered(check, command)


def test_only_what_is_red_within_its_reach_counts_against_it():
    tests = dict.fromkeys(PASSED, "passed") | {"tests/test_b.py::test_new": "failed"}
    assert covered("pytest", "pytest tests/test_a.py", tests=tests)
    assert not covered("pytest", "pytest tests/test_b.py", tests=tests)
    assert not covered("pytest", "pytest tests/test_a.py", broken=("",))
    assert not covered("pytest", "pytest tests/test_a.py", doubts=("patched",))


def test_a_shared_run_names_each_place_once():
    commands = ["A=1 pytest -q tests/test_a.py::T", "A=1 pytest tests/test_a.py", "A=1 pytest -k c tests/slow"]
    selections = [asyncio.run(selection(tree(), command)) for command in commands]
    assert union(selections)[0] == "A=1 pytest tests/slow tests/test_a.py"
