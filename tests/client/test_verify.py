"""`greenline verify`: a person's work goes through the same gate."""

import json

from tests.project import BRANCH, TOUCH, feature, makes, shell_agent, states

TEST = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
ADD = feature("A", "python -m pytest -q tests/test_calc.py")


def test_uncommitted_work_lands_and_the_checkout_stays_as_it_is(project):
    project.commit({"tests/test_calc.py": TEST}, [ADD, makes("B")])
    project.write({"calc.py": "def add(a, b):\n    return a + b\n"})
    done = project.cli("verify", "A", "--json")
    assert done.returncode == 0, done.stderr
    assert [each["state"] for each in json.loads(done.stdout)["features"]] == ["passing", "not_started"]
    assert project.landed() == ["A"]
    assert project.git("status", "--porcelain") == "?? calc.py"
    assert project.cli("audit").returncode == 0


def test_a_weakened_test_is_refused_even_when_committed(project):
    project.commit({"tests/test_calc.py": TEST}, [ADD])
    project.commit({"tests/test_calc.py": "def test_add():\n    pass\n"})
    done = project.cli("verify", "A")
    assert done.returncode == 1
    assert "tests/test_calc.py" in done.stdout
    assert project.landed() == []


def test_a_blocked_feature_can_be_finished_by_hand_and_the_next_run_goes_on(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"]), makes("C")])
    project.run(agent_cmd=shell_agent(C=TOUCH), max_fixes=0)
    assert "depends on A" in project.cli("verify", "B").stderr
    assert project.cli("verify", "A").returncode == 1
    project.commit({"unrelated.txt": ""}).commit({"A.txt": "by hand"})
    assert project.cli("verify", "A").returncode == 0
    assert project.git("show", "--format=", "--name-only", f"{BRANCH}~") == "A.txt"
    assert set(states(project.run(agent_cmd=shell_agent(B=TOUCH))).values()) == {"passing"}
    assert project.landed() == ["C", "A", "B"]


def test_what_cannot_be_verified_is_refused_with_the_cure(project):
    project.commit({"F01.txt": ""}, [makes("F01")])
    assert "did you mean F01" in project.cli("verify", "F1").stderr
    done = project.cli("verify", "F01")
    assert (done.returncode, "--base" in done.stderr) == (2, True)
