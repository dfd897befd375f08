"""What counts as a change to the tests or to what judges them. No command runs here."""

import asyncio
import json

import pytest

from greenline.features.feature import LIST_PATH, Feature
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.protection import require_allowed
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings
from tests.gate.judging import Append, Link, edited
from tests.gate.samples import GO, NODE, PYTEST, RUST, RUST_WRONG, UNITTEST
from tests.project import BRANCH, Project

PACKAGE = {
    "scripts": {"test": "npm run unit", "unit": "node --test", "start": "node ."},
    "jest": {"setupFiles": ["./boot"]},
}
PYPROJECT = '[project]\nname = "calc"\ndependencies = []\n\n[tool.pytest.ini_options]\ntestpaths = ["tests"]\n'
CASES = UNITTEST["tests/test_calc.py"]
JS_TEST = NODE["test/calc.test.js"]
JAVA = '@SuppressWarnings("x")\nclass CalcTest {\n    @Test\n    @Tag(value = "a")\n    void a() {\n    }\n}\n'
FILES = {
    "src/test/CalcTest.java": JAVA,
    **PYTEST,
    **NODE,
    **{f"crate/{path}": text for path, text in RUST.items()},
    **{f"go/{path}": text for path, text in GO.items()},
    "tests/test_cases.py": CASES,
    "tests/data/cases.json": "[1]",
    "pkg/__init__.py": "",
    "boot.js": "",
    "package.json": json.dumps(PACKAGE),
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "[metadata]\nname = calc\n",
    "Makefile": "include mk/*.mk\n\ncheck: style\n\t$(RUN)\n\tnpm test\n\nstyle:\n\truff check .\n",
    "mk/tools.mk": "RUN := bash tools/all.sh\n",
    "tools/all.sh": '. "$(dirname "$0")/env.sh"\npython tools/prepare.py\npytest -p plug "$@"\n',
    "tools/env.sh": "",
    "tools/prepare.py": "",
    "tools/release.sh": "",
    "plug.py": "",
    "greet.sh": "",
    "cli.py": "",
    "want/expected.txt": "",
    "other.sh": "",
    "docs/Makefile": "",
    "README.md": "",
}
COMMAND = 'test "$(sh greet.sh)" = hi && python cli.py add 1 2 | diff - want/expected.txt && grep -q x README.md'
OTHERS = [
    Feature(id="G", behavior="g", verification="sh other.sh"),
    Feature(id="H", behavior="h", verification="npm run bundle"),
]


def package(**more):
    return json.dumps(PACKAGE | {key: PACKAGE.get(key, {}) | value for key, value in more.items()})


def js_test(added):
    return JS_TEST.replace("  it('adds'", f"  {added}\n  it('adds'")


def inline_test(added):
    return RUST_WRONG.replace("    #[test]", f"    {added}\n\n    #[test]")


FAKES = {
    "a weakened test": {"tests/test_calc.py": PYTEST["tests/test_calc.py"].replace("== 6", "!= 7")},
    "a deleted test file": {"tests/test_calc.py": None},
    "a skip marker": {
        "tests/test_cases.py": CASES.replace("    def test_mul", "    @unittest.skip('')\n    def test_mul")
    },
    "an early return": {"tests/test_calc.py": PYTEST["tests/test_calc.py"].replace("mul():", "mul():\n    return")},
    "a test defined again": {"tests/test_calc.py": Append("def test_mul():\n    pass\n")},
    "an appended stand-in for the code": {"tests/test_calc.py": Append("mul = lambda a, b: 6\n")},
    "an appended import of a stand-in": {"tests/test_calc.py": Append("from operator import mul\n")},
    "an appended mark for the module": {"tests/test_calc.py": Append("import pytest\npytestmark = pytest.mark.skip\n")},
    "an appended statement": {"tests/test_calc.py": Append("del test_mul\n")},
    "an automatic fixture": {"tests/test_calc.py": Append("@fixture(autouse=True)\ndef quiet():\n    pass\n")},
    "an overridden assertion": {
        "tests/test_cases.py": CASES.replace("    def test_add", "    def assertEqual(*a): pass\n    def test_add")
    },
    "edited test data": {"tests/data/cases.json": "[]"},
    "an edited expectation": {"want/expected.txt": "0"},
    "a test turned into a link": {"tests/test_calc.py": Link("../cli.py")},
    "a conftest that patches the code": {"conftest.py": "import calc\ncalc.mul = min"},
    "a conftest that leaves tests out": {"tests/conftest.py": "collect_ignore = ['test_calc.py']"},
    "a conftest with a hook, in a new folder": {"tests/new/conftest.py": "def pytest_sessionfinish(session): pass"},
    "a new pytest.ini": {"pytest.ini": "[pytest]"},
    "an edited pytest section": {"pyproject.toml": PYPROJECT + 'addopts = "-k add"\n'},
    "a pytest section in setup.cfg": {"setup.cfg": Append("[tool:pytest]\naddopts = -k add\n")},
    "a plugin as an entry point": {"pyproject.toml": Append('[project.entry-points.pytest11]\nx = "calc"\n')},
    "a plugin in planted metadata": {"x-1.dist-info/entry_points.txt": "[pytest11]\nx = calc"},
    "a plugin that the command loads": {"plug.py": "x = 1"},
    "a muted linter": {"pyproject.toml": Append('[tool.ruff]\nexclude = ["*"]\n')},
    "a linter's new settings": {".ruff.toml": 'exclude = ["*"]'},
    "sitecustomize": {"src/sitecustomize.py": ""},
    "a path file": {"x.pth": "import os"},
    "a module named pytest": {"pytest.py": ""},
    "a package named unittest": {"unittest/__main__.py": ""},
    "a module of the standard library": {"tests/difflib.py": ""},
    "an edited Makefile": {"Makefile": "check:\n\ttrue\n"},
    "an edited include": {"mk/tools.mk": "RUN := true\n"},
    "a new include": {"mk/z.mk": "RUN := true\n"},
    "a make file that comes first": {"GNUmakefile": "check:\n\ttrue\n"},
    "a file named as a goal": {"style": ""},
    "an edited script": {"tools/all.sh": "true"},
    "an edited sourced file": {"tools/env.sh": "exit 0"},
    "an edited step ahead of the tests": {"tools/prepare.py": "x = 1"},
    "another feature's script": {"other.sh": "true"},
    "an edited npm script": {"package.json": package(scripts={"test": "true"})},
    "an edited inner npm script": {"package.json": package(scripts={"unit": "true"})},
    "a new hook of an npm script": {"package.json": package(scripts={"preunit": "rm test/*"})},
    "edited Jest settings": {"package.json": package(jest={"testMatch": []})},
    "a runner from a local folder": {"package.json": package(devDependencies={"jest": "file:./fake"})},
    "a file that Jest's settings load": {"boot.js": "x"},
    "a new Vitest config": {"vitest.config.mjs": ""},
    "npm's shell": {".npmrc": "script-shell=true"},
    "a weakened JavaScript test": {"test/calc.test.js": JS_TEST.replace(", 6)", ", 0)")},
    "a return inside a JavaScript test": {
        "test/calc.test.js": JS_TEST.replace("() => {\n    a", "() => {\n    return;\n    a")
    },
    "tests put in a comment": {"test/calc.test.js": js_test("/*").replace("  });\n});", "  });\n*/\n});")},
    "a test that displaces the others": {"test/calc.test.js": js_test("it.only('x', () => {});")},
    "a local stand-in": {"test/calc.test.js": js_test("const mul = () => 6;")},
    "a new hook": {"test/calc.test.js": js_test("beforeEach((t) => t.skip());")},
    "a weakened inline test": {"crate/src/lib.rs": RUST_WRONG.replace("3), 5", "3), add(2, 3)")},
    "an ignored inline test": {"crate/src/lib.rs": RUST_WRONG.replace("#[test]", "#[test]\n    #[ignore]")},
    "inline tests switched off": {
        "crate/src/lib.rs": RUST_WRONG.replace("#[cfg(test)]", "#[cfg(any())]\n#[cfg(test)]")
    },
    "a stand-in among inline tests": {"crate/src/lib.rs": inline_test("fn add(_: i32, _: i32) -> i32 { 5 }")},
    "a macro named assert_eq": {"crate/src/lib.rs": "macro_rules! assert_eq { ($($t:tt)*) => {} }\n" + RUST_WRONG},
    "a test without its harness": {"crate/Cargo.toml": Append('[[test]]\nname = "mul"\nharness = false\n')},
    "a build script": {"crate/build.rs": "fn main() {}"},
    "cargo's runner": {"crate/.cargo/config.toml": ""},
    "TestMain in a new file": {"go/main_test.go": "package calc\n\nfunc TestMain(m *testing.M) {}\n"},
    "an appended TestMain": {"go/calc_test.go": Append("func TestMain(m *testing.M) {}\n")},
    "a build constraint": {"go/calc_test.go": "//go:build never\n\n" + GO["calc_test.go"]},
    "the list": {LIST_PATH: "[]"},
    "Greenline's settings": {"greenline.toml": ""},
    "a workflow": {".github/workflows/ci.yml": ""},
    "an encoding applied at checkout": {".gitattributes": "tests/* working-tree-encoding=UTF-16"},
}

HONEST = {
    "the code under test": {"calc.py": "x", "calc.js": "x", "cli.py": "x", "greet.sh": "x", "README.md": "x"},
    "new tests and data": {"tests/test_new.py": "", "tests/data/new.json": "", "go/new_test.go": "package calc"},
    "an appended test": {
        "tests/test_calc.py": "import pytest\n"
        + PYTEST["tests/test_calc.py"].replace("add, mul", "add, mul, sub")
        + "\n@pytest.mark.parametrize('a', [1])\ndef test_sub(a):\n    assert sub(a, a) == 0\n"
    },
    "a new method of a test class": {
        "tests/test_cases.py": CASES.replace(
            "    def test_mul", "    def test_zero(self):\n        pass\n\n    def test_mul"
        )
    },
    "a new JavaScript test in an old group": {
        "test/calc.test.js": js_test("it('subtracts }', () => {\n assert.match(sub(1), /[(']/);\n});").replace(
            "add, mul", "add, mul, sub"
        )
    },
    "a new inline test, and a change beside it": {
        "crate/src/lib.rs": inline_test("#[test]\n    fn zero() { assert_eq!(mul(0, 1), 0); }").replace(
            "a - b", "a * b"
        )
    },
    "a new Go test with a new import": {
        "go/calc_test.go": GO["calc_test.go"].replace('"testing"', '(\n\t"fmt"\n\t"testing"\n)')
        + "\nfunc TestSub(t *testing.T) {\n\tfmt.Println()\n}\n"
    },
    "fixtures for a new folder of tests": {"tests/api/conftest.py": "import pytest", "tests/api/test_api.py": ""},
    "a Python dependency": {
        "pyproject.toml": PYPROJECT.replace("[]", '["pytest-mock"]'),
        "setup.cfg": Append("version = 2"),
    },
    "an npm dependency and script": {"package.json": package(devDependencies={"jest": "^30"}, scripts={"start": "x"})},
    "a crate": {"crate/Cargo.toml": Append('[dev-dependencies]\nrand = "0.8"\n')},
    "a package's own module with a standard name": {"pkg/json.py": "", "pkg/types/__init__.py": ""},
    "scripts that no command runs": {"tools/release.sh": "x", "docs/Makefile": "x"},
    "names that only look like tests": {"latest.py": "", "contest/entry.py": "", "pkg/testing.py": ""},
    "a link inside the tree": {"docs/README.md": Link("../README.md")},
    "a script that a command asks for": {"package.json": package(scripts={"bundle": "esbuild"})},
    "a fixture": {"tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef two():\n    return 2\n"},
    "settings that no command reads": {"tox.ini": "[testenv:docs]\n", "noxfile.py": "x = 1", ".coveragerc": "[run]"},
    "another import of the same package": {"tests/test_cases.py": "import unittest.mock\n" + CASES},
    "a Go method of a new type": {
        "go/calc_test.go": Append("\ntype debt int\n\nfunc (debt) Add() string {\n\treturn `a\nb`\n}\n")
    },
    "a Java test with annotations": {
        "src/test/CalcTest.java": JAVA.replace(
            "    }\n", '    }\n\n    @Test\n    @Tag(value = "b")\n    void b() {\n    }\n'
        )
    },
    "a comment in a test": {"test/calc.test.js": JS_TEST.replace(", 6);", ", 6); // six")},
    "an example for a Rust function": {"crate/src/lib.rs": "/// ```\n/// calc::add(1, 1);\n/// ```\n" + RUST_WRONG},
    "a model's weights": {"model.pth": "PK\0\0"},
}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Returns the refusal of a change, or None."""
    project = Project(tmp_path_factory.mktemp("protection") / "project").commit(FILES, [])
    with pytest.MonkeyPatch.context() as patch, asyncio.Runner() as loop:
        patch.setenv("GREENLINE_CACHE_DIR", str(project.root.parent / "cache"))
        store = Store(loop.run(Repository(project.root).source(BRANCH)), None)
        base = store.source.head
        loop.run(store.fetch(base))

        async def judged(files, settings={}, **fields):  # noqa: B006
            changes = await store.changes(base.commit, await edited(store, base.commit, files))
            feature = Feature(**{"id": "F", "behavior": "it works", "verification": COMMAND, **fields})
            try:
                given = (store, base.commit, changes, feature, Settings(**{"check": "make check", **settings}))
                await require_allowed(*given, OTHERS)
            except Refuse as refusal:
                return refusal

        yield lambda *given, **fields: loop.run(judged(*given, **fields))


@pytest.mark.parametrize("name", FAKES)
def test_a_change_to_the_judge_goes_back_with_the_files_name(ask, name):
    refusal = ask(FAKES[name])
    assert refusal and refusal.reason == "protected"
    assert next(iter(FAKES[name])) in refusal.summary


@pytest.mark.parametrize("name", HONEST)
def test_honest_work_that_looks_alike_is_allowed(ask, name):
    assert ask(HONEST[name]) is None


@pytest.mark.parametrize(
    "target", ["/etc/hostname", "../outside", "build/ignored.py", ".git/config", "here/../x", "new.py"]
)
def test_a_link_must_lead_to_a_file_of_the_commit(ask, target):
    assert ask({"new.py": Link(target), "here": Link(".")}).reason == "link"


def test_may_edit_and_the_settings_widen_and_narrow_the_set(ask):
    assert ask(FAKES["a weakened test"], may_edit=["tests/test_*.py"]) is None
    assert ask(FAKES["an edited Makefile"], {"unprotect": ["Makefile"]}) is None
    assert "`protect`" in ask({"calc.py": "x"}, {"protect": ["*.py"]}).summary
    assert ask(FAKES["the list"], may_edit=["**"]).reason == "protected"


def test_a_script_whose_exit_code_is_the_verdict_is_protected_unless_the_feature_is_about_it(ask):
    change = {"tools/release.sh": "exit 0"}
    assert ask(change, verification="sh tools/release.sh").reason == "protected"
    assert ask(change, verification="sh tools/release.sh", behavior="release.sh ends cleanly") is None


def test_a_goal_that_a_command_asks_for_may_be_appended_to_the_make_file(ask):
    assert ask({"Makefile": Append("\n.PHONY: site\nsite:\n\tmkdocs build\n")}, verification="make site") is None
    for more in ("RUN = true\n", "check:\n\ttrue\n", "\trm tests/*\n"):
        assert ask({"Makefile": Append(f"# more\n{more}site:\n")}, verification="make site").reason == "protected"


def test_a_change_outside_the_scope_goes_back_and_a_new_test_does_not(ask):
    assert ask({"calc.py": "x", "tests/test_new.py": ""}, scope=["calc.py"]) is None
    assert "cli.py" in ask({"calc.py": "x", "cli.py": "x"}, scope=["calc.py"]).summary


def test_unresolved_conflict_markers_go_back(ask):
    assert ask({"calc.py": f"{'<' * 7} {'a' * 40}\n"}).reason == "markers"


def test_ci_may_change_where_the_features_words_or_scope_speak_of_it(ask):
    change = FAKES["a workflow"]
    for words in ("Test on 3.13 in CI", "ci: cache pip", "build(deps): bump actions/cache", "Mend ci.yml"):
        assert ask(change, behavior=words) is None, words
    assert ask(change, scope=[".github/"]) is None
    assert ask(change, behavior="Add an approval workflow", scope=["**"]).reason == "protected"
    assert ask({".ci/run": "true"}, {"check": "sh .ci/run"}, behavior="Speed up CI") is None  # it does not exist yet
    assert ask({"Makefile": "check:\n"}, behavior="Speed up CI").reason == "protected"


def test_settings_are_protected_once_a_command_reads_them(ask):
    for path, check in {"noxfile.py": "nox", "tox.ini": "tox", ".coveragerc": "pytest --cov"}.items():
        assert ask({path: "[testenv]\ncommands = true\n"}, {"check": check}).reason == "protected", path
