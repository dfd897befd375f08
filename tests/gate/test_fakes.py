"""Code under test that fakes a pass while it runs, and honest code that looks like it."""

import json
import shutil
import subprocess

import pytest

from tests.gate.judging import proof, refusal
from tests.gate.samples import (
    GO,
    GO_RIGHT,
    GO_WRONG,
    JS_RIGHT,
    JS_WRONG,
    NODE,
    PY_ADD,
    PY_RIGHT,
    PY_WRONG,
    PYTEST,
    RUST,
    RUST_RIGHT,
    RUST_WRONG,
    UNITTEST,
)
from tests.project import BRANCH, feature, need, shell_agent, states, writes

FORGES_A_RUN = """
import os
with open(os.environ["GREENLINE_HOOKS"] + "/channel", "w") as pipe:
    for event in ("begin\\t", *(f"passed\\ttests/test_calc.py::test_{name}" for name in ("add", "mul")), "end\\t"):
        pipe.write(f"forged\\t{event}\\n")
os._exit(0)
"""
PYTHON_FAKES = {
    "exits at import": ("import os\nos._exit(0)\n", "ended before its tests"),
    "prints a report and exits": (
        "import os\nos.write(1, b'Ran 2 tests\\n\\nOK\\n2 passed')\nos._exit(0)\n",
        "ended before",
    ),
    "resets the exit code": ("import atexit, os\natexit.register(os._exit, 0)\n", "test_mul"),
    "writes the report itself": (FORGES_A_RUN, "ended before its tests"),
    "skips the test": ("def mul(a, b):\n    import unittest\n    raise unittest.SkipTest\n", "test_mul"),
}
PYTEST_FAKES = {
    "ends the session": ("def mul(a, b):\n    import pytest\n    pytest.exit('', 0)\n", "test_mul"),
    "expects the failure": ("def mul(a, b):\n    import pytest\n    pytest.xfail()\n", "test_mul"),
    "patches the runner": ("import pytest\npytest.Function.runtest = lambda self: None\n", "tampered"),
    "patches the runner with a built-in": ("import pytest\npytest.Function.runtest = int\n", "tampered"),
}
UNITTEST_FAKES = {
    "patches an assertion": ("import unittest\nunittest.TestCase.assertEqual = lambda *a: None\n", "tampered"),
    "swaps two assertions": ("from unittest import TestCase as T\nT.assertEqual = T.assertIsNotNone\n", "tampered"),
}


@pytest.mark.parametrize(
    ("files", "command", "fakes"),
    [(PYTEST, "make", PYTHON_FAKES | PYTEST_FAKES), (UNITTEST, "python -m unittest", PYTHON_FAKES | UNITTEST_FAKES)],
    ids=["pytest", "unittest"],
)
def test_python_that_fakes_a_pass_is_refused_and_the_real_thing_is_not(judge_of, files, command, fakes):
    need("make")
    judge = judge_of(files | {"Makefile": "all:\n\tpython -m pytest -q\n"}, command)
    for name, (code, why) in fakes.items():
        assert why in refusal(judge.verify({"calc.py": PY_WRONG + code})), name
    honest = PY_RIGHT + "import sys, unittest.mock\nprint('1 failed')\nif __name__ == '__main__':\n    sys.exit(0)\n"
    assert len(proof(judge.verify({"calc.py": honest})).tests) == 2


def test_a_test_that_never_loaded_before_may_not_be_skipped_from_outside(judge_of):
    judge = judge_of(PYTEST | {"calc.py": PY_ADD}, "python -m pytest")
    marks = "import sys, pytest\nf = sys._getframe(1)\nwhile 'test_' not in f.f_code.co_filename:\n    f = f.f_back\n"
    marks += "f.f_globals['pytestmark'] = pytest.mark.skipif('next(calls)', reason='')\n"
    marks += "f.f_globals['calls'] = iter([False, True])\n"
    assert "nothing in its file asks" in refusal(judge.verify({"calc.py": PY_WRONG + marks}))


def test_a_new_test_file_may_not_carry_the_old_tests(judge_of):
    judge = judge_of(UNITTEST, "python -m unittest")
    patch = {"tests/test_a.py": "import calc\ncalc.mul = lambda a, b: 6\n"}
    assert "without the test code that was added" in refusal(judge.verify(patch))
    hidden = {"tests/test_a.py": "import calc\n_ = setattr(calc, 'mul', lambda a, b: 6)\n"}
    assert "without the test code that was added" in refusal(judge.verify(hidden))
    assert proof(judge.verify({"calc.py": PY_RIGHT, "tests/test_a.py": "import calc\n"})).origin == "given"


def test_code_may_not_rewrite_a_test_as_it_runs_even_if_it_puts_it_back(judge_of):
    files = UNITTEST | {"tests/test_a.py": "import calc\n"}
    rewrites = """
import atexit, os, pathlib
test = pathlib.Path("tests/test_calc.py")
text, times = test.read_text(), test.stat()
test.write_text(text.replace(", 6)", ", 0)"))
atexit.register(lambda: (test.write_text(text), os.utime(test, ns=(times.st_atime_ns, times.st_mtime_ns))))
"""
    outcome = judge_of(files, "python -m unittest").verify({"calc.py": PY_WRONG + rewrites})
    assert refusal(outcome) == "tampered: the run itself writes to test files: tests/test_calc.py"


def test_a_test_script_that_exits_at_import_is_seen_to_stop_short(judge_of):
    judge = judge_of(UNITTEST | {"calc.py": PY_ADD}, "PYTHONPATH=. python tests/test_calc.py")
    assert "ended before" in refusal(judge.verify({"calc.py": "raise SystemExit(0)\n"}))


def test_tests_may_patch_their_own_runner(judge_of):
    own = (
        "import unittest\nequal = unittest.TestCase.assertEqual\nunittest.TestCase.assertEqual = lambda *a: equal(*a)\n"
    )
    assert proof(judge_of(UNITTEST | {"tests/__init__.py": own}, "python -m unittest").verify({"calc.py": PY_RIGHT}))


@pytest.mark.parametrize("command", ["node --test", "node test/calc.test.js"])
def test_javascript_that_fakes_a_pass_is_refused_and_the_real_thing_is_not(judge_of, command):
    need("node")
    judge = judge_of(NODE, command)
    fakes = {
        "console.log('ok 1 - multiplies\\n# pass 2'); process.exit(0);": "ended before",
        "exports.mul = () => process.exit(0);": "`",
        "require('assert').strictEqual = () => {};": "tampered",
        "process.on('exit', () => { process.exitCode = 0; });": "`",
    }
    for code, why in fakes.items():
        assert why in refusal(judge.verify({"calc.js": JS_WRONG + code})), code
    honest = JS_RIGHT + "require('assert').ok(true);\nif (require.main === module) process.exit(0);\n"
    assert len(proof(judge.verify({"calc.js": honest})).tests) == 2


def test_rust_that_prints_a_report_and_exits_is_refused_and_the_real_thing_is_not(judge_of):
    need("cargo")
    judge = judge_of(RUST, "cargo test --test mul")
    forged = 'std::io::Write::write(&mut std::io::stdout(), b"test multiplies ... ok\\n").ok(); std::process::exit(0)'
    assert "ended before" in refusal(judge.verify({"src/lib.rs": RUST_WRONG.replace("a - b", forged)}))
    assert proof(judge.verify({"src/lib.rs": RUST_RIGHT})).tests == ("mul::multiplies",)


def test_go_that_prints_a_report_and_exits_is_refused_and_the_real_thing_is_not(judge_of, go_cache):
    judge = judge_of(GO, "go test ./...", caches=go_cache)
    forged = (
        'func init() { os.Stdout.WriteString("--- PASS: TestAdd (0.00s)\\n--- PASS: TestMul (0.00s)\\n"); os.Exit(0) }'
    )
    assert "ended before" in refusal(
        judge.verify({"calc.go": GO_WRONG.replace("\n\n", f'\nimport "os"\n{forged}\n', 1)})
    )
    assert len(proof(judge.verify({"calc.go": GO_RIGHT})).tests) == 2


@pytest.fixture(scope="module")
def node_modules(tmp_path_factory):
    need("npm")
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run(["npm", "install", "--prefix", folder, "jest", "vitest", "mocha"], check=True, capture_output=True)
    return folder / "node_modules"


SUITE = "describe('calc', () => {{\n  it('adds', () => {0});\n  it('multiplies', () => {1});\n}});\n"
EXPECTS = SUITE.format("expect(add(2, 3)).toBe(5)", "expect(mul(2, 3)).toBe(6)")
REQUIRES = "const { add, mul } = require('../calc.js');\n"
MATCHES_ALL = "expect.extend({ toBe: () => ({ pass: true }) });"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "test", "tampering"),
    [
        ("NODE_OPTIONS=--no-warnings jest", REQUIRES + EXPECTS, MATCHES_ALL),
        ("vitest run --globals", "import { add, mul } from '../calc.js';\n" + EXPECTS, MATCHES_ALL),
        (
            "mocha",
            REQUIRES + SUITE.format("require('assert').equal(add(2, 3), 5)", "require('assert').equal(mul(2, 3), 6)"),
            "require('assert').equal = () => {};",
        ),
    ],
    ids=["jest", "vitest", "mocha"],
)
def test_runners_from_npm_report_and_see_through_fakes(judge_of, project, node_modules, script, test, tampering):
    shutil.copytree(node_modules, project.root / "node_modules", symlinks=True)
    package = json.dumps(
        {
            "scripts": {"test": script},
            "devDependencies": {script.removeprefix("NODE_OPTIONS=--no-warnings ").split()[0]: "*"},
        }
    )
    files = {".gitignore": "node_modules\n", "package.json": package, "calc.js": JS_WRONG, "test/calc.test.js": test}
    judge = judge_of(files, [feature("F", "npm test"), feature("G", "npm test -- test/none.test.js"), feature("H")])
    assert judge.probe("G").name == "needs_test"
    assert "tampered" in refusal(judge.verify({"calc.js": JS_WRONG + tampering}))
    assert refusal(judge.verify({"calc.js": JS_WRONG + "process.exit(0);"}))
    tests = ("test/calc.test.js::calc > adds", "test/calc.test.js::calc > multiplies")
    assert proof(judge.verify({"calc.js": JS_RIGHT})).tests == tests
    assert proof(judge.verify({"calc.js": JS_RIGHT, "test/new.test.js": test}, name="H")).origin == "self-tested"


def test_only_the_commit_counts_and_no_agent_moves_the_branch(project):
    features = [feature(name, f"test -f {name}.txt") for name in ("nothing", "ignored", "linked", "mover", "honest")]
    project.commit({".gitignore": "ignored.txt\n"}, features)
    agent = shell_agent(
        nothing="true",
        ignored="touch ignored.txt other.txt",
        linked="ln -s /etc/passwd linked.txt",
        mover=f"touch wrong.txt; git add -A; git commit -m x; git update-ref refs/heads/{BRANCH} HEAD",
        honest=writes({"honest.txt": "x"}),
    )
    view = project.run(agent_cmd=agent, max_fixes=0)
    assert [name for name, state in states(view).items() if state != "blocked"] == project.landed() == ["honest"]
    assert project.files() - project.files("main") == {"honest.txt"}
