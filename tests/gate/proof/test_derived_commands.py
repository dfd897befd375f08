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
