"""Flakiness belongs to a test."""

import pytest

from greenline.bus.events.task import TaskDone
from tests.project import TOUCH, feature, makes, states

UNITTEST = "python -m unittest"


def suite(state, **bodies):
    """Each test sees `n`, the number of times that it has run."""
    tests = "".join(
        f" def test_{name}(self):\n  n = count('{name}')\n  assert {body}\n" for name, body in bodies.items()
    )
    count = f"def count(name):\n with open('{state}/' + name, 'ab', 0) as f:\n  f.write(b'.')\n  return f.tell()\n"
    return {"test_all.py": f"import unittest\nfrom os.path import exists\n{count}class T(unittest.TestCase):\n{tests}"}


@pytest.fixture
def state(tmp_path):
    (tmp_path / "state").mkdir()
    return tmp_path / "state"


def test_a_flaky_test_does_not_hide_the_real_failure_of_another(project, state):
    project.commit(suite(state, flaky="n == 1", real="not exists('A.txt')"), [makes("A")])
    view = project.run(agent_cmd=TOUCH, check=UNITTEST, caches=[str(state)], max_fixes=0)
    assert states(view) == {"A": "blocked"}
    assert "test_real" in view.features["A"].blocker and "test_flaky" not in view.features["A"].blocker


def test_tests_that_fail_in_turn_are_reported_by_name_and_blame_nobody(project, state):
    project.commit(suite(state, odd="n % 2", even="n == 1 or not n % 2"), [makes("A")])
    view = project.run(agent_cmd=TOUCH, check=UNITTEST, caches=[str(state)], max_fixes=0)
    assert view.exit_code == 0
    assert {test.rpartition("_")[2] for flaky in view.flaky for test in flaky.tests} == {"odd", "even"}


def test_a_chance_failure_on_the_base_does_not_excuse_the_step_behind_it(project, state):
    project.commit(suite(state, flaky="n % 2 == 0"), [makes("A")])
    view = project.run(agent_cmd=TOUCH, check=f"{UNITTEST} && test ! -f A.txt", caches=[str(state)], max_fixes=0)
    assert states(view) == {"A": "blocked"}


def test_a_chance_failure_of_the_features_own_test_costs_no_round(project, state):
    project.commit(suite(state, own="exists('A.txt') and count('on work') > 1"), [feature("A", UNITTEST)])
    view = project.run(agent_cmd=TOUCH, caches=[str(state)])
    assert (view.exit_code, len(view.flaky)) == (0, 1)
    assert "fail" not in {done.outcome for done in project.events(TaskDone)}
