"""Every known runner, for real: it reports, runs chosen tests, stops early, and is split."""

import asyncio
import json
import os
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from greenline.gate.commands.inferred import command_for, command_for_tests
from greenline.gate.commands.splitting import split, split_in_shares
from greenline.gate.runners import junit
from greenline.git.tree import Tree
from tests.gate.judging import Link
from tests.gate.samples import GO, NODE, PYTEST, RUST, UNITTEST
from tests.project import need

MODULES = os.environ.get("NODE_TEST_MODULES", "")  # a node_modules with the runners of JavaScript


class Sample(NamedTuple):
    """One file has a test that passes and one that fails. Another has one that passes."""

    check: str
    files: dict
    green: str
    red: str
    other: str
    needs: str = ""  # a program, or `npm:` and a package


def javascript(check, header, needs, group="describe", **files):
    calc = f"{group}('calc', () => {{ test('adds (1)', () => {{}}); test('mul', () => {{ throw Error('no'); }}); }});"
    tests = {"t/a.test.js": f"{header}\n{calc}\n", "t/b.test.js": f"{header}\ntest('other', () => {{}});\n"}
    ids = ("t/a.test.js::calc > adds (1)", "t/a.test.js::calc > mul", "t/b.test.js::other")
    return Sample(check, tests | {"package.json": "{}"} | files, *ids, needs)


def php(name, methods):
    return f"<?php\nclass {name} extends PHPUnit\\Framework\\TestCase {{ {methods} }}\n"


CASE = "import unittest, helper\nclass B(unittest.TestCase):\n    def test_b(self): pass\n"
VITEST = "import {describe, test} from 'vitest'; document.title = 'needs a DOM';"
RUST_IDS = ("calc::tests::adds", "mul::multiplies", "more::other")
RUST_FILES = RUST | {"tests/more.rs": "#[test]\nfn other() {}\n"}
PHP_PASSES = "function testAdd() { $this->assertTrue(true); }"
SAMPLES = {
    "pytest": Sample(
        "python -m pytest -q tests",
        PYTEST | {"tests/test_b.py": "def test_b(): pass"},
        *("tests/test_calc.py::test_add", "tests/test_calc.py::test_mul", "tests/test_b.py::test_b"),
    ),
    "unittest": Sample(
        "python -m unittest discover -s tests",
        UNITTEST | {"tests/test_b.py": CASE, "tests/helper.py": ""},
        *("tests/test_calc.py::Calc::test_add", "tests/test_calc.py::Calc::test_mul", "tests/test_b.py::B::test_b"),
    ),
    "node": javascript("node --test t/", "const {describe, test} = require('node:test');", "node"),
    "vitest": javascript("node_modules/.bin/vitest run --environment happy-dom", VITEST, "npm:vitest"),
    "jest": javascript("npm test", "", "npm:jest", **{"package.json": '{"scripts": {"test": "jest -i"}}'}),
    "playwright": javascript(
        "node_modules/.bin/playwright test -j 1",
        "const {test} = require('@playwright/test');",
        "npm:@playwright/test",
        "test.describe",
    ),
    "bun": javascript("bun test", "import {describe, test} from 'bun:test';", "bun"),
    "deno": Sample(
        "deno test --no-check",
        {
            "a_test.ts": "Deno.test('adds', () => {}); Deno.test('mul', () => { throw Error('no'); });",
            "b_test.ts": "Deno.test('other', () => {});",
        },
        *("a_test.ts::adds", "a_test.ts::mul", "b_test.ts::other", "deno"),
    ),
    "go": Sample(
        "go test ./...",
        GO | {"b/b_test.go": 'package b\nimport "testing"\nfunc TestB(t *testing.T) {}\n'},
        *("example/calc::TestAdd", "example/calc::TestMul", "example/calc/b::TestB", "go"),
    ),
    "cargo": Sample("cargo test -- --test-threads 1", RUST_FILES, *RUST_IDS, "cargo"),
    "nextest": Sample("cargo nextest run", RUST_FILES, *RUST_IDS, "cargo-nextest"),
    "rspec": Sample(
        "rspec --fail-fast",
        {
            "spec/a_spec.rb": "describe('calc') { it('adds') {}; it('mul') { expect(1).to eq 2 } }",
            "spec/b_spec.rb": "describe('b') { it { expect(1).to eq 1 } }",
        },
        *("spec/a_spec.rb::calc adds", "spec/a_spec.rb::calc mul", "spec/b_spec.rb::b (example 1:1)", "rspec"),
    ),
    "phpunit": Sample(
        "phpunit tests",
        {
            "tests/ATest.php": php("ATest", PHP_PASSES + "function testMul() { $this->fail(); }"),
            "tests/BTest.php": php("BTest", PHP_PASSES),
        },
        *("tests/ATest.php::testAdd", "tests/ATest.php::testMul", "tests/BTest.php::testAdd", "phpunit"),
    ),
}
SLOW = {"jest", "bun", "deno", "go", "cargo", "nextest"}
NOT_IN_CI = {"npm:jest", "npm:turbo", "npm:nx", "bun", "deno", "cargo-nextest"}


@pytest.fixture
def judge_with(judge_of, request):
    """Opens a project that has the program or the package."""

    def opened(files, needs):
        package = needs.removeprefix("npm:") if needs.startswith("npm:") else None
        if not (Path(MODULES, package).is_dir() if package else shutil.which(needs or "sh")):
            required = os.environ.get("REQUIRE_PROGRAMS") and needs not in NOT_IN_CI
            (pytest.fail if required else pytest.skip)(f"{needs} is not installed")
        caches = request.getfixturevalue("go_cache") if needs == "go" else [MODULES] * bool(package)
        judge = judge_of(files, "true", caches=caches)
        judge.advance({"node_modules": Link(MODULES)} if package else {})
        return judge

    return opened


def derived(judge, function, *arguments, **options):
    async def ask():
        return await function(await Tree.at(judge.gate.store, judge.gate.head.commit), *arguments, **options)

    return asyncio.run(ask())


@pytest.mark.parametrize("name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in SAMPLES])
def test_a_runner_reports_and_runs_what_is_asked_of_it(judge_with, name):
    sample = SAMPLES[name]
    judge, check = judge_with(sample.files, sample.needs), f"{sample.check} && echo linted"
    whole = judge.run(check)
    assert whole.report.tests == {sample.green: "passed", sample.red: "failed", sample.other: "passed"}, whole.output
    assert (whole.other_failures, whole.report.broken, whole.steps[-1].output) == (set(), (), "linted")

    chosen = judge.run(derived(judge, command_for_tests, [sample.green], [check]))
    assert sample.green in chosen.passed and sample.other not in chosen.passed, chosen.output
    assert chosen.green or name == "rspec"  # it runs the test's whole file

    red_file, other_file = whole.report.file_of(sample.red), whole.report.file_of(sample.other)
    early = judge.run(derived(judge, command_for, [red_file, other_file], [check], stop_early=True))
    assert (early.failures, early.other_failures) == ({sample.red}, set()), early.output

    parts = derived(judge, split, check, [[red_file], [other_file]])
    if name in ("cargo", "nextest"):
        assert parts is None
        return
    assert {red_file, other_file} == whole.report.seconds.keys()
    first, second, rest = map(judge.run, (*parts.parts, parts.rest))
    assert (first.report.tests.keys(), second.passed) == ({sample.green, sample.red}, {sample.other})
    assert (rest.green, rest.report, rest.steps[-1].output) == (True, None, "linted"), rest.output

    shares = derived(judge, split_in_shares, check, 8)
    assert bool(shares) == (name in ("pytest", "jest", "vitest", "playwright"))
    if shares:
        ran = [test for part in shares.parts for test in judge.run(part).report.tests]
        assert (len(shares.parts), sorted(ran), shares.rest) == (2, sorted(whole.report.tests), parts.rest)


@pytest.mark.slow
def test_playwright_tells_a_missing_spec_from_one_that_does_not_load(judge_with):
    judge = judge_with(SAMPLES["playwright"].files, "npm:@playwright/test")
    assert judge.run("node_modules/.bin/playwright test t/new.test.js").report.missing
    assert judge.run("node_modules/.bin/playwright test", {"t/new.test.js": "require('./nothing');"}).report.broken


def test_tests_that_were_not_reached_after_an_early_stop_have_not_failed(judge_of):
    judge = judge_of(PYTEST | {"tests/test_z.py": "def test_z(): pass"}, "true")
    command = derived(judge, command_for, ["tests/test_calc.py", "tests/test_z.py"], stop_early=True)
    assert judge.run(command).report.tests.keys() == {"tests/test_calc.py::test_add", "tests/test_calc.py::test_mul"}


def test_a_runner_that_starts_more_often_than_it_seems_is_not_left_out(judge_of):
    hidden = {"more.py": "import os, sys; os.execlp('python', 'python', '-m', 'unit' + 'test')"}
    judge = judge_of(UNITTEST | hidden, "true")
    parts = derived(judge, split, "python -m unittest -k add && python more.py", [["tests/test_calc.py"]])
    assert judge.run(parts.rest).failures == {"tests/test_calc.py::Calc::test_mul"}


def test_a_should_panic_test_with_the_wrong_message_keeps_its_name(judge_of):
    need("cargo")
    test = '#[test]\n#[should_panic(expected = "a")]\nfn panics() { panic!("b string") }\n'
    result = judge_of(RUST | {"tests/mul.rs": test}, "true").run("cargo test --test mul")
    assert (result.report.tests, result.report.broken) == ({"mul::panics": "failed"}, ())


@pytest.mark.slow
def test_tox_hands_the_hooks_on_whatever_its_settings_say(judge_of):
    settings = """\
        no_package = true
        [env_run_base]
        set_env = {PYTHONPATH = "."}
        commands = [["python", "-m", "unittest"]]
        """
    result = judge_of(UNITTEST | {"tox.toml": settings}, "true").run("python -m tox")
    assert (result.failures, result.other_failures) == ({"tests/test_calc.py::Calc::test_mul"}, set()), result.output


@pytest.mark.slow
@pytest.mark.parametrize(("tool", "task"), [("turbo", "run test"), ("nx", "run-many -t test")])
def test_a_monorepos_tool_hands_the_hooks_on_and_replays_nothing(judge_with, tool, task):
    files = {f"packages/calc/{path}": text for path, text in NODE.items()} | {
        "package.json": json.dumps({"name": "all", "workspaces": ["packages/*"], "packageManager": "npm@10.0.0"}),
        "packages/calc/package.json": json.dumps({"name": "calc", "scripts": {"test": "node --test"}}),
        "turbo.json": '{"tasks": {"test": {}}}',
        "nx.json": '{"targetDefaults": {"test": {"cache": true}}}',
    }
    result = judge_with(files, f"npm:{tool}").run(f"npx {tool} {task} && npx {tool} {task}")
    assert result.failures == {"packages/calc/test/calc.test.js::calc > multiplies"}, result.output
    assert [step.exit_code for step in result.steps] == [1, 1]


def test_dotnets_report_is_read():
    trx = """<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"><Results>
        <UnitTestResult testId="1" testName="N.C.Adds(a: 1)" outcome="Passed"/>
        <UnitTestResult testId="2" testName="Mul" outcome="{}"/></Results><TestDefinitions>
        <UnitTest id="1"><TestMethod className="N.C"/></UnitTest>
        <UnitTest id="2"><TestMethod className="N.C, N"/></UnitTest>
        </TestDefinitions><ResultSummary outcome="Failed"/></TestRun>"""
    assert junit.read(trx.format("Failed").encode()).tests == {"N.C::Adds(a: 1)": "passed", "N.C::Mul": "failed"}
    assert junit.read(trx.format("NotExecuted").encode()).broken


def test_a_password_in_a_tests_id_is_masked(judge_of, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "pw42xyzzy9")
    xml = '<testsuite name="s"><testcase name="connects[postgres://app:%s@db]"/></testsuite>'
    result = judge_of({}, "true").run(f"printf '{xml}' \"pw$((6 * 7))xyzzy9\" > out.xml")
    assert len(result.passed) == 1 and "pw42xyzzy9" not in str(result.report)
