"""A command that the gate derives starts the runner as the project's check does."""

import asyncio
import json

import pytest

from greenline.gate.commands.inferred import command_for
from tests.gate.samples import tree_of

SCRIPTS = {"test": "npm run lint && TZ=UTC mocha --require test/env --exit test/ test/more/", "lint": "eslint ."}
FILES = {
    "tests/test_a.py": "def test_a(): pass",
    "pytest.ini": "",
    "api/tests/test_b.py": "import unittest\nclass B(unittest.TestCase):\n    def test_b(self): pass",
    "Makefile": "check:\n\truff check .\n\t.venv/bin/pytest -x tests\n",
    "package.json": json.dumps({"scripts": SCRIPTS, "devDependencies": {"mocha": "*"}}),
    "test/env.js": "",
    "test/more/a.js": "it('works', () => {})",
    "go.mod": "",
    "pkg/a_test.go": "func TestA(t *testing.T) {}",
    "Cargo.toml": "",
    "tests/more.rs": "#[test]",
}


@pytest.mark.parametrize(
    ("check", "path", "derived"),
    [
        ("uv run --no-sync pytest -q tests", "tests/test_a.py", "uv run --no-sync pytest -q"),
        (
            "ruff check . && A='b c' pytest -c pytest.ini -k slow --cov=x .",
            "tests/test_a.py",
            "A='b c' pytest -c pytest.ini",
        ),
        (
            ". .venv/bin/activate && pytest -m 'not slow'",
            "tests/test_a.py",
            ". .venv/bin/activate && pytest -m 'not slow'",
        ),
        ("go test && $GREENLINE_APP/restart db && pytest", "tests/test_a.py", '"$GREENLINE_APP/restart" db && pytest'),
        ("make check", "tests/test_a.py", ".venv/bin/pytest -x"),
        ("cd api && python3 -m unittest discover", "api/tests/test_b.py", "cd api && python3 -m unittest"),
        ("npm test", "test/more/a.js", "TZ=UTC npx mocha --require test/env --exit"),
        (None, "test/more/a.js", "TZ=UTC npx mocha --require test/env --exit"),
        ("go test -race -tags e2e ./...", "pkg/a_test.go", "go test -race -tags e2e -run '^(TestA)$'"),
        ("cargo test --offline --all-features --lib", "tests/more.rs", "cargo test --offline --all-features"),
    ],
)
def test_it_keeps_the_launcher_and_the_flags_and_names_only_the_file(check, path, derived):
    operand = {"pkg/a_test.go": "./pkg", "tests/more.rs": "--test=more"}.get(path, path.removeprefix("api/"))
    assert asyncio.run(command_for(tree_of(FILES), [path], [check])) == f"{derived} {operand}"


def derived_in_web(check, **scripts):
    files = {
        "generate.sh": "",
        "env.sh": "B=sourced",
        "sets.sh": "B=inner",
        "api/tests/test_b.py": "def test_b(): pass",
        "web/package.json": json.dumps({"scripts": scripts}),
        "web/a.spec.ts": "import {test} from '@playwright/test'; test('x', () => {})",
    }
    return asyncio.run(command_for(tree_of(files), ["web/a.spec.ts"], [check])).removesuffix(" a.spec.ts")


WEB = "cd web && bunx playwright test"


@pytest.mark.parametrize(
    ("check", "derived"),
    [
        (f"( ./generate.sh && cd api && pytest ) && ( ./generate.sh && {WEB} )", f"./generate.sh && {WEB}"),
        (f"(export A=1; cd api; pytest); ({WEB})", WEB),
        (f"( (cd api && pytest) ) && ( ({WEB}) )", WEB),
        (f"(cd api && make build) && {WEB}", "cd api && make build && cd ../web && bunx playwright test"),
        (f"(export A=1 && make build) && {WEB}", WEB),
        (f"A=$(cd api && pwd); ({WEB})", WEB),
        (f"export A=1 && cd api && pytest &\n{WEB}", WEB),
        (f"{{ export A=1; cd api; pytest; }} | tee log; {WEB}", WEB),
        (f"export A=1 && pytest | tee log && {WEB}", f"export A=1 && {WEB}"),
        ("cd web && bunx playwright test | tee log", WEB),
        ("pytest 2>&1 | tee log && cd web && ls | cat && bunx playwright test", WEB),
    ],
)
def test_of_a_subshell_only_its_builds_reach_the_steps_behind_it(check, derived):
    assert derived_in_web(check) == derived


@pytest.mark.parametrize(
    ("before", "value"),
    [
        ("(B=inner; pytest)", "outer"),
        ("sh sets.sh", "outer"),
        ("sh -c 'B=inner'", "outer"),
        ("B=inner pytest", "outer"),
        ("B=later", "later"),
        ("export B=later", "later"),
        (". ./env.sh", "sourced"),
        ("(. ./env.sh; pytest); . ./env.sh", "sourced"),
    ],
)
def test_a_variable_lasts_as_long_as_the_shell_that_set_it(before, value):
    assert derived_in_web(f"B=outer; {before}; ({WEB} --project=$B)").endswith(f"--project={value}")


@pytest.mark.parametrize(
    ("script", "derived"),
    [
        ("playwright test", "npx playwright test"),
        ("bunx playwright test", "bunx playwright test"),
        ("bun x playwright test", "bun x playwright test"),
        ("timeout 9 pnpm exec playwright test", "timeout 9 pnpm exec playwright test"),
        ("cross-env A=1 npx playwright test", "npx cross-env A=1 npx playwright test"),
        ("bunx tsc && npx vite build && playwright test", "bunx tsc && npx vite build && npx playwright test"),
        ("cross-env A=1 tsc && playwright test", "npx cross-env A=1 tsc && npx playwright test"),
        ("cross-env A=1 npm run inner", "npx cross-env A=1 env TZ=UTC npx playwright test"),
        ("timeout 9 npm run inner", "timeout 9 env TZ=UTC npx playwright test"),
        ("A=1 bunx run-s inner", "A=1 TZ=UTC npx playwright test"),
    ],
)
def test_a_program_of_a_packages_script_gets_the_one_launcher_that_it_needs(script, derived):
    found = derived_in_web("cd web && bun run test", test=script, inner="TZ=UTC playwright test")
    assert found == f"cd web && {derived}"
