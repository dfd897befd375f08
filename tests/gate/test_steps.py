"""Each step of a command has its own verdict, also behind a red test, and the command keeps its meaning."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenline.gate.commands import shell
from greenline.gate.runners import channel, steps
from tests.gate.samples import PY_RIGHT, UNITTEST
from tests.project import need

TESTS = "python -m unittest"
LINT = "! grep FORBIDDEN calc.py"
WRAPPERS = {"Makefile": f"check:\n\t{TESTS}\n\t{LINT}\n", "check.sh": f"set -e\n{TESTS}\n{LINT}\n"}
XML = '<testsuite name="s"><testcase name="a"><failure/></testcase></testsuite>'


def test_a_step_behind_a_red_test_has_its_own_verdict(judge_of):
    need("make")
    judge = judge_of(UNITTEST | WRAPPERS, "true")
    spoiled = {"calc.py": UNITTEST["calc.py"] + "# FORBIDDEN\n"}
    for command, step in [(f"{TESTS} && {LINT}", LINT), ("make check", "make check"), ("sh check.sh", "sh check.sh")]:
        clean = judge.run(command)
        assert (clean.other_failures, clean.exit_code, clean.green) == (set(), 1, False), clean.output
        assert judge.run(command, spoiled).other_failures == {step}
    tests, lint = judge.run(f"{TESTS} && {LINT}", spoiled).steps
    assert (tests.command, tests.exit_code, tests.runs_tests) == (TESTS, 1, True)
    assert (lint.exit_code, lint.runs_tests, lint.output) == (1, False, "# FORBIDDEN")


def test_a_failure_that_the_command_ignores_is_none(judge_of):
    judge = judge_of(UNITTEST, "true")
    assert judge.run(f"false; false || true && {TESTS}").other_failures == set()
    assert judge.run(f"false; {TESTS} -k nothing || true && {TESTS}", {"calc.py": PY_RIGHT}).green


def test_xml_explains_only_the_step_that_wrote_it(judge_of):
    judge = judge_of({"red.txt": XML, "write.sh": "sleep 0.02; cp red.txt red.xml; exit $1"}, "true")
    assert judge.run("true && sh write.sh 1").other_failures == set()
    assert judge.run("sh write.sh 0 && false").other_failures == {"false"}


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("a && b > x 2>&1 && ! c | d", ["a", "b > x 2>&1", "! c | d"]),
        ("a && b || c && d # why\ne & f", ["a && b || c", "d", "f"]),
        ("( cd x && a ) && ( b\n) && (c) | d", ["cd x", "a", "b", "(c) | d"]),
        ("echo 'é && ü' && for x in y; do a && b; done", ["echo 'é && ü'", "for x in y; do a && b; done"]),
        ("a && cat <<E\nb\nE", ["a && cat <<E\nb\nE"]),
        ("a && (", ["a && ("]),
    ],
)
def test_a_chain_is_split_where_the_shell_would(command, found):
    assert [link.text for link in shell.chain(command)] == found


ATOMS = ["true", "false", "! true", "exit 3", "exit", "set -e", "[ $? = 1 ]", "false | cat", "true 2>&1", "echo x"]
OPERATORS = st.sampled_from([" && ", " || ", "; ", "\n"])
COMMANDS = st.recursive(
    st.sampled_from([*ATOMS, "red"]),
    lambda inner: st.tuples(inner, OPERATORS, inner).map("".join) | inner.map("( {} )".format),
    max_leaves=7,
)


@settings(max_examples=80, deadline=None, derandomize=True)
@given(COMMANDS)
def test_a_marked_command_fails_exactly_if_the_written_one_does(tmp_path_factory, command):
    hooks = tmp_path_factory.mktemp("hooks")
    (hooks / "channel").touch()

    def run(text):
        script = f"GREENLINE_HOOKS={hooks}; red() {{ return 2; }}; {steps.FUNCTIONS}{text}"
        return subprocess.run(["bash", "-o", "pipefail", "-c", script], capture_output=True, text=True, check=False)

    chain = steps.Chain(command, [each.start for each in shell.commands(command) if each.words == ["red"]])
    done = run(chain.marked())
    outcome = chain.outcome(done.returncode, done.stdout, [], channel.read((hooks / "channel").read_bytes()).marks)
    assert bool(outcome.exit_code) == bool(run(command).returncode) == any(step.at_fault for step in outcome.steps)
