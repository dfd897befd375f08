"""Each runner reports its tests, however the command reaches it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from greenline.gate import runners
from greenline.gate.commands.manner import Manner
from greenline.gate.runners import hooking, listening, trust
from tests.gate.samples import GO, JS_RIGHT, NODE, PY_RIGHT, PYTEST, RUST, UNITTEST
from tests.project import need

MAKE = "include tools.mk\n\ntest: lint\n\t@$(RUN)\n\nlint:\n\ttrue\n"
PYTEST_SAYS = {"tests/test_calc.py::test_add": "passed", "tests/test_calc.py::test_mul": "failed"}
UNITTEST_SAYS = {"tests/test_calc.py::Calc::test_add": "passed", "tests/test_calc.py::Calc::test_mul": "failed"}
NODE_SAYS = {"test/calc.test.js::calc > adds": "passed", "test/calc.test.js::calc > multiplies": "failed"}
ONLY_RED = "def test_mul():\n    assert False\n"


def scripts(**named):
    return json.dumps({"scripts": named})


def in_src(files):
    return {f"src/{path}" if path == "calc.py" else path: text for path, text in files.items()}


@pytest.mark.parametrize(
    "command",
    [
        "PYTHONPATH=src pytest -x",
        f"cd tests && PYTHONPATH=../src {sys.executable} -m pytest -q | tail -1",
        "make test",
        "sh run.sh || true",
        pytest.param("npm test", marks=pytest.mark.slow),
        pytest.param(
            f"PYTHONPATH=src uv run --no-project --offline -p {sys.executable} pytest", marks=pytest.mark.slow
        ),
    ],
)
def test_pytest_reports_through_wrappers_that_replace_the_path(judge_of, command):
    need("make", *(program for program in ("npm", "uv") if program in command))
    wrappers = {
        "Makefile": MAKE,
        "tools.mk": "RUN = PYTHONPATH=src python -m pytest\n",
        "run.sh": "export PYTHONPATH=src\nexec pytest\n",
        "package.json": scripts(test="make test"),
    }
    result = judge_of(in_src(PYTEST) | wrappers, "true").run(command)
    assert (result.report.tests, result.green) == (PYTEST_SAYS, False), result.output
    assert {*result.report.files.values()} == result.report.seconds.keys() == {"tests/test_calc.py"}


def test_a_runner_that_lives_in_the_project_may_patch_itself_and_skip(judge_of):
    installed = Path(pytest.__file__).parents[1]
    runner = {str(file.relative_to(installed)): file.read_text() for file in (installed / "_pytest").rglob("*.py")}
    later = {"tests/test_later.py": "import pytest\n\ndef test_it():\n    pytest.skip()\n"}
    report = judge_of(PYTEST | runner | later, "true").run("python -m pytest tests").report
    assert (report.tests, report.doubts) == (PYTEST_SAYS | {"tests/test_later.py::test_it": "skipped"}, ())


def test_a_pytest_that_no_hook_reaches_reports_as_xml(judge_of):
    script = {"run.sh": f"PYTHONPATH=src {sys.executable} -m pytest\n"}
    result = judge_of(in_src(PYTEST) | script, "true").run("sh run.sh")
    assert result.report.tests == {"tests.test_calc::test_add": "passed", "tests.test_calc::test_mul": "failed"}


@pytest.mark.parametrize(
    "command", ["python -m unittest", "python -m unittest -f tests.test_calc", "PYTHONPATH=. python tests/test_calc.py"]
)
def test_unittest_reports(judge_of, command):
    assert judge_of(UNITTEST, "true").run(command).report.tests == UNITTEST_SAYS


def test_an_interpreter_without_greenline_reports_and_keeps_its_own_sitecustomize(judge_of, project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.root / ".venv"], check=True)
    packages = next(project.root.glob(".venv/lib/*/site-packages"))
    (packages / "sitecustomize.py").write_text("print('customised')\n")
    result = judge_of(UNITTEST | {".gitignore": ".venv\n"}, "true").run(".venv/bin/python -m unittest")
    assert result.report.tests == UNITTEST_SAYS
    assert "customised" in result.output


@pytest.mark.parametrize(
    "command", ["node --test", "node test/calc.test.js", "node --test --test-reporter=spec test/", "npm test"]
)
def test_node_reports(judge_of, command):
    need("node", "npm")
    package = {"package.json": scripts(test="NODE_OPTIONS=--no-warnings node --test")}
    result = judge_of(NODE | package, "true").run(command)
    assert (result.report.tests, result.report.broken, result.exit_code) == (NODE_SAYS, (), 1), result.output


@pytest.fixture
def hooks(tmp_path, monkeypatch):
    """Call it to change the hooks' text."""
    folder = shutil.copytree(hooking.FOLDER, tmp_path / "hooks")
    monkeypatch.setattr(hooking, "FOLDER", folder)

    def change(pattern, old, new):
        for file in folder.glob(pattern):
            file.write_text(file.read_text().replace(old, new))

    return change


NEW_LAYOUT = "RUSTC_BOOTSTRAP=1 cargo -Z build-dir-new-layout test --message-format short"


@pytest.mark.parametrize(("shell", "command"), [("bash", "cargo test -q"), ("dash", NEW_LAYOUT)])
def test_cargo_reports_every_target_although_one_does_not_compile(judge_of, hooks, shell, command):
    need("cargo", shell)
    asked = subprocess.run("RUSTC_BOOTSTRAP=1 cargo -Z help", shell=True, capture_output=True)
    if command == NEW_LAYOUT and b"build-dir-new-layout" not in asked.stdout:
        command = "cargo test"  # this Cargo has one layout only
    hooks("*.sh", "#!/bin/bash", f"#!{shutil.which(shell)}")
    result = judge_of(RUST, "true").run(command, {"tests/later.rs": "#[test]\nfn t() { calc::sub(); }\n"})
    assert result.report.tests == {"calc::tests::adds": "passed", "mul::multiplies": "failed"}, result.output
    assert result.report.broken == ("later::",)
    assert result.report.files == {"calc::tests::adds": "src/lib.rs", "mul::multiplies": "tests/mul.rs"}


@pytest.mark.parametrize("shell", ["bash", "dash"])
def test_go_reports(judge_of, go_cache, hooks, shell):
    need(shell)
    hooks("*.sh", "#!/bin/bash", f"#!{shutil.which(shell)}")
    result = judge_of(GO, "true", caches=go_cache).run("go test ./...")
    assert result.report.tests == {"example/calc::TestAdd": "passed", "example/calc::TestMul": "failed"}, result.output
    assert result.report.file_of("example/calc::TestMul") == "calc_test.go"
    assert result.report.seconds.keys() == {"calc_test.go"}
    assert "=== RUN" not in result.output


def test_a_red_runner_does_not_hide_the_next_one(judge_of):
    need("node", "make")
    judge = judge_of(PYTEST | NODE | {"Makefile": "all:\n\tnode --test\n\tpython -m pytest\n"}, "true")
    for command in ("python -m pytest && node --test", "make"):
        result = judge.run(command)
        assert (result.report.tests, result.exit_code) == (PYTEST_SAYS | NODE_SAYS, 1), result.output


def test_a_runner_that_a_test_starts_is_not_heard(judge_of):
    outer = """\
        import subprocess, sys, unittest

        class Outer(unittest.TestCase):
            def test_it(self):
                self.assertEqual(subprocess.run([sys.executable, "-m", "unittest", "tests.test_calc"]).returncode, 1)
        """
    result = judge_of(UNITTEST | {"test_outer.py": outer}, "true").run("python -m unittest test_outer")
    assert result.green and result.passed == {"test_outer.py::Outer::test_it"}


def test_only_junit_xml_that_the_run_wrote_is_read(judge_of):
    xml = '<testsuite name="s"><testcase name="a"/><testcase name="b"><failure/></testcase></testsuite>'
    judge = judge_of({"old.xml": xml}, "true")
    assert judge.run("true").report is None
    result = judge.run("mkdir out && cp old.xml out/new.xml")
    assert (result.report.tests, result.green) == ({"s::a": "passed", "s::b": "failed"}, False)


@pytest.mark.parametrize("command", ["pytest --collect-only; python -m unittest", "node --test", "true || pytest"])
def test_exit_0_without_tests_is_no_pass_where_a_runner_is_named(judge_of, command):
    need("node")
    result = judge_of({}, "true").run(f"{command} || true")
    assert (result.exit_code, result.green, result.report.missing) == (0, False, True)


def test_the_checkout_stays_as_committed_while_hooks_report(judge_of):
    command = 'python -B -m unittest tests.test_calc.Calc.test_add && test -z "$(git status --porcelain)"'
    assert judge_of(UNITTEST, "true").run(command).green


@pytest.mark.slow
def test_django_and_xdist_report_from_the_projects_own_environment(judge_of, project):
    need("uv")
    venv = project.root / ".venv"
    subprocess.run(["uv", "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", venv, "django", "pytest-xdist"], check=True)
    site = {
        ".gitignore": ".venv\n",
        "settings.py": "SECRET_KEY = 'x'\nINSTALLED_APPS = ['calc']\n",
        "manage.py": "from django.core.management import execute_from_command_line\nexecute_from_command_line()\n",
    }
    judge = judge_of(UNITTEST | site, "true")
    django = ".venv/bin/python manage.py test --settings settings"
    for command in (django, ".venv/bin/python -m pytest -p xdist -n 2"):
        result = judge.run(command)
        assert (result.report.tests, result.report.broken) == (UNITTEST_SAYS, ()), result.output
    assert judge.run(django, {"calc.py": "raise SystemExit(0)"}).report.broken == ("",)
    patched = UNITTEST["calc.py"] + "import pytest\npytest.Function.runtest = int\n"
    assert judge.run(command, {"calc.py": patched}).report.doubts


@pytest.mark.slow
def test_an_old_pytest_reports(judge_of, project):
    need("uv")
    venv = project.root / ".venv"
    subprocess.run(["uv", "venv", "-q", "-p", sys.executable, venv], check=True)
    subprocess.run(["uv", "pip", "install", "-q", "-p", venv, "pytest==5.2.4"], check=True)
    command = ".venv/bin/python -m pytest --assert=plain"  # it cannot rewrite the assertions of a newer Python
    result = judge_of(PYTEST | {".gitignore": ".venv\n"}, "true").run(command)
    assert (result.report.tests, result.report.doubts) == (PYTEST_SAYS, ()), result.output


def test_a_runner_that_no_hook_hears_is_judged_by_its_exit_code_and_says_so(judge_of, hooks):
    need("node")
    hooks("node.cjs", "env.GREENLINE_REPORT;\nconst", "'';\nconst")
    judge = judge_of(NODE, "true")
    assert not judge.run("node --test || true").green
    result = judge.run("node --test", {"calc.js": JS_RIGHT})
    assert (result.green, result.report) == (True, None)
    assert result.output.startswith(runners.UNHEARD)


def test_work_gains_nothing_by_silencing_the_hook(judge_of):
    fake = {"pytest.py": "print('2 passed in 0.01s')"}
    assert not judge_of(PYTEST, "true").run("python -S -m pytest || python -m pytest", fake).green


@pytest.mark.slow
@pytest.mark.parametrize("release", ["10", "latest"])
def test_mocha_reports_from_the_process_that_it_starts_for_nodes_options_and_does_not_bail(judge_of, project, release):
    need("npm")
    subprocess.run(["npm", "install", "--silent", "--prefix", project.root, f"mocha@{release}", "tsx"], check=True)
    test = NODE["test/calc.test.js"].replace("const { describe, it } = require('node:test');", "")
    files = {"test/calc.test.js": test, "tsx.json": '{"import": "tsx"}', ".gitignore": "node_modules\n"}
    judge = judge_of(NODE | files, "true")
    for command in ("npx mocha", "npx mocha --node-option no-warnings", "npx mocha --config tsx.json"):
        result = judge.run(command)
        assert (result.report.tests, result.report.broken) == (NODE_SAYS, ()), result.output

    behind = {"test/z.js": "describe('z', () => it('runs', () => {}));"}
    assert "test/z.js::z > runs" in judge.run("npx mocha --bail", behind).passed
    assert "test/z.js::z > runs" not in judge.run(Manner(stop_early=True).before("npx mocha --bail"), behind).passed


def test_a_hook_that_turns_the_users_green_command_red_is_left_out(judge_of, hooks):
    need("node")
    hooks("node_test.cjs", "const names = [];", "throw Error('a release that the hook does not know');")
    judge = judge_of(NODE | UNITTEST | {"calc.js": JS_RIGHT, "calc.py": PY_RIGHT}, "true")
    result = judge.run("python -m unittest && node --test", {"notes.txt": "work"})
    assert result.green and result.output.startswith(runners.UNHEARD), result.output
    assert result.report.tests.keys() == UNITTEST_SAYS.keys()
    assert not judge.run("node --test", {"calc.js": NODE["calc.js"]}).green


def test_work_that_fails_only_under_a_hook_does_not_get_it_left_out(judge_of):
    judge = judge_of(UNITTEST | {"calc.py": PY_RIGHT}, "true")
    shy = PY_RIGHT + "import sys\nassert 'greenline_run' not in sys.modules\n"
    assert not judge.run("python -m unittest", {"calc.py": shy}).green


@pytest.mark.parametrize(("on_base", "whole_runs"), [({}, 0), ({"calc.py": PY_RIGHT}, 1)])
def test_tests_that_fail_without_hooks_on_the_users_commit_spare_a_whole_check_there(
    judge_of, monkeypatch, on_base, whole_runs
):
    check, heard = "python -m pytest -q", []
    judge = judge_of(PYTEST | on_base, "true", check=check)

    async def listen(workspace, tree, command, manner, without):
        heard.append((command, without))
        return await listening.listen(workspace, tree, command, manner, without)

    monkeypatch.setattr(trust, "listen", listen)
    trust._trusts.clear()  # as in a process that has not made the opening run
    red = {"tests/test_calc.py": ONLY_RED}
    assert judge.run(check, red).report.red
    alone = (f"{check} tests/test_calc.py::test_mul", set(hooking.HOOKS))
    assert heard == [alone] + [(check, set())] * whole_runs
    assert not trust.trust_in(judge.gate.store).harmful
