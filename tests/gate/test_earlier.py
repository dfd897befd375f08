"""Few runs show that earlier features hold, and never that one does which does not."""

import random
import subprocess
from collections import Counter

import pytest

from greenline.bus.events.gate import Landed, Ran
from greenline.gate import observing
from greenline.gate.landing import earlier
from tests.project import TOUCH, feature, makes, shell_agent, states

UNITTEST = "python -m unittest"


def unit(name, body):
    text = f"import os, unittest\nclass T(unittest.TestCase):\n def test(self): self.assertTrue({body})\n"
    return {f"test_{name}.py": text}


def landed_units(count):
    names = [f"old{number}" for number in range(count)]
    files = {path: text for name in names for path, text in unit(name, f"not os.path.exists('no-{name}')").items()}
    return files, [feature(name, f"{UNITTEST} test_{name}.py", state="passing") for name in names]


def runs(project):
    return Counter(ran.purpose for ran in project.events(Ran))


@pytest.fixture(autouse=True)
def quick_commands(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(earlier, "_SMALL_SECONDS", 3600)
    monkeypatch.setattr(earlier, "_PART_SECONDS", 3600)


@pytest.fixture
def slow_check(monkeypatch):
    monkeypatch.setattr(observing, "SLOW_SECONDS", 0)


@pytest.mark.parametrize("check", [UNITTEST, None])
def test_one_run_answers_for_all_commands_that_select_tests(project, check):
    files, listed = landed_units(12)
    project.commit(files, listed).run(agent_cmd=TOUCH, check=check)
    view = project.run(agent_cmd=TOUCH, check=check)
    assert view.exit_code == 0 and runs(project).total() == 1
    assert view.features["old3"].proof.tests == ("test_old3.py::T::test",)


def test_a_shared_run_finds_whose_test_was_broken(project):
    files, listed = landed_units(12)
    view = project.commit(files, [*listed, makes("A")]).run(agent_cmd=f"{TOUCH}; touch no-old7", max_fixes=0)
    assert "it breaks old7" in view.features["A"].blocker
    assert runs(project).total() < 12


def test_a_shared_run_that_proves_long_is_split_over_the_slots(project, monkeypatch):
    monkeypatch.setattr(earlier, "_PART_SECONDS", 1e-6)
    assert project.commit(*landed_units(6)).run(agent_cmd=TOUCH, verify_slots=3).exit_code == 0
    assert [ran.command.count(".py") for ran in project.events(Ran)] == [6, 2, 2, 2]


def test_small_commands_share_a_sandbox(project):
    names = [f"F{number}" for number in range(30)]
    project.commit({f"{name}.txt": "" for name in names}, [makes(name, state="passing") for name in names])
    assert project.run(agent_cmd=TOUCH).exit_code == 0
    assert runs(project) == {"earlier": 2}  # on the base, and on the record


def test_a_write_to_greenlines_cache_does_not_break_a_shared_run_up(project):
    """Here a command stands in for the other features, which store their work there while the run lasts."""
    writing = 'touch "$GREENLINE_HOOKS/../{}"'
    project.commit({}, [feature(name, writing.format(name), state="passing") for name in "ABCD"])
    assert project.run(agent_cmd=TOUCH).exit_code == 0
    assert runs(project) == {"earlier": 2}


@pytest.mark.parametrize("place", ["made", "$TMPDIR/made"])
def test_no_small_command_passes_by_what_another_left_behind(project, place):
    listed = [feature("Makes", f": > {place}"), feature("Needs", f"test -f ready || rm {place}")]
    project.commit({"ready": ""}, [*(each | {"state": "passing"} for each in listed), makes("A")])
    view = project.run(agent_cmd=f"{TOUCH}; rm ready", max_fixes=0)
    assert "it breaks Needs" in view.features["A"].blocker


@pytest.mark.parametrize("every", [False, True])
def test_a_slow_check_runs_on_a_trains_tip_unless_it_is_wanted_on_every_commit(project, slow_check, every):
    project.commit(features=[makes(name) for name in "ABCD"])
    assert project.run(agent_cmd=TOUCH, check="test ! -f bad", check_every_commit=every).exit_code == 0
    trains = [landed for landed in project.events(Landed) if landed.commits]
    assert runs(project)["check"] >= 2 + 7 if every else runs(project)["check"] == 1 + len(trains)


def test_bisection_finds_who_broke_a_slow_check_and_its_next_try_is_checked_at_once(project, slow_check):
    project.commit(features=[makes(name) for name in "ABCDE"])
    agent = f"{TOUCH}; [ $GREENLINE_FEATURE != C ] || touch bad"
    view = project.run(agent_cmd=agent, check="test ! -f bad", workers=5, max_fixes=0)
    assert sorted(project.landed()) == list("ABDE")
    assert "`test ! -f bad` fails" in view.features["C"].blocker and view.progress["C"].attempt <= 2


def generated(chance):
    """Earlier features with commands of every sort, each of which a file `no-NAME` breaks in its own way."""
    files, listed = {}, []
    for name in (f"old{number}" for number in range(7)):
        gone, command = f"not os.path.exists('no-{name}')", f"{UNITTEST} test_{name}.py"
        match chance.choice(["selects", "variable", "flag", "step", "small", "unreached"]):
            case "selects":
                files |= unit(name, gone)
            case "variable":
                files, command = files | unit(name, f"{gone} or 'STRICT' not in os.environ"), f"STRICT=1 {command}"
            case "flag":
                files, command = files | unit(name, f"{gone} or __debug__"), command.replace("-m", "-O -m")
            case "step":
                files, command = files | unit(name, "os"), f"{command} && test ! -f no-{name}"
            case "small":
                command = f"test ! -f no-{name}"
            case "unreached":
                files |= {f"far/{path}": text for path, text in unit(name, gone).items()}
                command = f"{UNITTEST} far/test_{name}.py"
        listed.append(feature(name, command, state="passing"))
    return files | unit("smoke", "not os.path.exists('no-smoke')"), listed


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 20))])
def test_the_branch_never_reaches_a_commit_that_running_every_command_would_refuse(project, monkeypatch, seed):
    chance = random.Random(seed)
    files, listed = generated(chance)
    monkeypatch.setattr(observing, "SLOW_SECONDS", 0 if seed % 2 else 999)
    check = chance.choice([UNITTEST, UNITTEST, None])
    targets = [each["id"] for each in listed] + ["smoke"] * bool(check)
    planted = {name: chance.choice(targets) for name in chance.sample("ABCD", 2)}
    agent = shell_agent(**{name: TOUCH + f"; touch no-{planted.get(name)}" * (name in planted) for name in "ABCD"})
    project.commit(files, [*listed, *map(makes, "ABCD")])
    view = project.run(agent_cmd=agent, check=check, max_fixes=0, max_conflicts=0, flaky_reruns=0)
    assert {name for name, state in states(view).items() if state != "passing"} == set(planted)
    commands = [each["verification"] for each in listed] + [check or "true"]
    for landed in project.events(Landed)[1:]:
        commands += [each.verification for each in landed.passing]
        project.git("checkout", "-q", "--detach", landed.head.commit)
        subprocess.run(["bash", "-c", " && ".join(commands)], cwd=project.root, check=True, capture_output=True)
