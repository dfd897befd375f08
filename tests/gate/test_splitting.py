"""Commands that are derived from a check: for chosen tests, and for its parts."""

import asyncio
import json

import pytest

from greenline.gate.commands.inferred import command_for, command_for_tests
from greenline.gate.commands.splitting import split, split_in_shares
from tests.gate.samples import tree_of

CASE = "import unittest\nclass T(unittest.TestCase):\n    def test_x(self): pass"
SCRIPTS = {"pretest": "tsc", "test": "eslint . && cross-env TZ=UTC vitest run"}
FILES = {
    "tests/test_a.py": CASE,
    "tests/test_b.py": CASE,
    "api/tests/test_c.py": "def test_c(): pass",
    "web/package.json": json.dumps({"scripts": SCRIPTS}),
    "web/a.test.ts": "import {test} from 'vitest'; test('x', () => {})",
    "Makefile": "check: lint\n\tpytest -q tests\nlint:\n\truff check .\n",
    "run.sh": 'set -e\nexport MODE=test\npytest -W error "$@"\n',
}
A, B = "tests/test_a.py", "tests/test_b.py"


@pytest.mark.parametrize(
    ("check", "path", "command"),
    [
        ("python -m unittest discover -v -s tests", A, "python -m unittest discover -s tests -p test_a.py -v"),
        ("python -m unittest discover tests", A, "python -m unittest discover -s tests -p test_a.py"),
        ("python -m unittest discover -s tests -t .", A, f"python -m unittest {A}"),
        ("pytest --quick tests --db one", A, f"pytest --quick --db one {A}"),
        ("sh run.sh", A, f"export MODE=test && pytest -W error {A}"),
        (". env.sh && cd api && pytest", "api/tests/test_c.py", ". env.sh && cd api && pytest tests/test_c.py"),
        ("cd web && npm test", "web/a.test.ts", "cd web && npx tsc && npx cross-env TZ=UTC vitest run a.test.ts"),
        ("cd web && yarn vitest", "web/a.test.ts", "cd web && yarn vitest --run a.test.ts"),
    ],
)
def test_a_derived_command_starts_the_runner_as_the_check_does(check, path, command):
    assert asyncio.run(command_for(tree_of(FILES), [path], [check])) == command


@pytest.mark.parametrize(
    ("tests", "command"),
    [
        ([f"{A}::T::test_x[1]", f"{A}::T::test_x[2]"], f"pytest {A}::T::test_x"),
        ([f"{A}::T::test_x", f"{A}::", f"{B}::T::test_x"], f"( pytest -k fast {A} ) && ( pytest {B}::T::test_x )"),
        ([f"{A}::T::test_x", "com.example.Test::x"], ""),
        ([""], ""),
    ],
)
def test_chosen_tests_are_run_all_or_not_at_all(tests, command):
    assert asyncio.run(command_for_tests(tree_of(FILES), tests, ["pytest -k fast tests"])) == command


def test_a_whole_file_of_known_tests_is_run_with_the_checks_filter():
    tree, check = tree_of(FILES), ["pytest -k 'not live'"]
    assert asyncio.run(command_for_tests(tree, [A], check)) == f"pytest -k 'not live' {A}"
    assert asyncio.run(command_for_tests(tree, [A], check, are_new=True)) == f"pytest {A}"


def test_the_parts_keep_the_checks_flags_and_the_rest_keeps_its_other_steps():
    assert asyncio.run(split(tree_of(FILES), "pytest -k fast --cov", [[A], [B], []])) == (
        (f"pytest -k fast {A}", f"pytest -k fast {B}", ""),
        "",
    )
    assert asyncio.run(split(tree_of(FILES), "make check", [[A, B]])) == (
        (f"pytest -q {A} {B}",),
        "export GREENLINE_WITHOUT=pytest; make check",
    )


@pytest.mark.parametrize(
    "check",
    [
        "tox",
        "pytest --cov --cov-fail-under=90",
        "coverage run -m pytest && coverage report",
        "./start-database && pytest",
        "pytest -m fast && pytest -m slow",
        "pytest --doctest-modules",
        f"pytest {A}::T",
        "for each in a b; do pytest -m $each; done",
        "pytest || true",
    ],
)
def test_a_check_whose_parts_would_not_add_up_is_not_split(check):
    assert asyncio.run(split(tree_of(FILES), check, [[A], [B]])) is None
    assert asyncio.run(split_in_shares(tree_of(FILES), check, 2)) is None


def test_shares_keep_the_checks_operands_and_are_no_more_than_its_files():
    parts = tuple(f"pytest --greenline-share={number}/2 -q tests" for number in (1, 2))
    assert asyncio.run(split_in_shares(tree_of(FILES), "make check", 8)).parts == parts


@pytest.mark.parametrize("check", ["sh run.sh", "pytest tests/*.py", f"pytest {A}", "python -m unittest"])
def test_no_shares_are_made_of_unclear_operands_of_one_file_or_by_a_runner_that_cannot(check):
    assert asyncio.run(split_in_shares(tree_of(FILES), check, 2)) is None


def test_a_few_tests_need_not_reach_the_coverage_that_the_settings_ask_of_all():
    tree = tree_of(FILES | {"pytest.ini": "[pytest]\naddopts =\n    --cov --cov-fail-under=90\n"})
    assert asyncio.run(command_for(tree, [A], ["pytest"])) == f"pytest --cov-fail-under=0 {A}"
