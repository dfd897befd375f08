"""With a slow check, work goes on while it runs, and only it moves the branch."""

import asyncio

import pytest

from greenline.bus.events.gate import Boarded, Landed, Ran
from greenline.bus.events.task import TaskDone
from greenline.gate import observing, spreading
from greenline.gate.proof import early_warning
from greenline.gate.results import Report, RunResult
from greenline.git.repository import Repository
from greenline.git.store import Store
from tests.gate.judging import final
from tests.project import BRANCH, TOUCH, makes, shell_agent, states

CHAIN = [makes("A"), makes("B", depends_on=["A"]), makes("C", depends_on=["B"])]
UNITTEST = "python -m unittest"


@pytest.fixture(autouse=True)
def slow_check(monkeypatch):
    """Every check counts as slow, and a train waits for company however quick the check really is."""
    monkeypatch.setattr(observing, "SLOW_SECONDS", 0)
    monkeypatch.setattr("greenline.gate.landing.boarding.COMPANY_CHECKS", 10**6)


def checks(project):
    return [ran for ran in project.events(Ran) if ran.purpose == "check"]


def units(count):
    text = "import os, unittest\nclass T(unittest.TestCase):\n def test(self): assert not os.path.exists('no_{}')\n"
    return {f"test_{number}.py": text.format(number) for number in range(count)}


def test_a_chain_is_built_on_verified_work_and_one_check_lands_it_with_the_record(project):
    needs = {"B": "test -f A.txt", "C": "test -f B.txt"}
    agent = shell_agent(A=TOUCH, **{name: f"{need} && {TOUCH}" for name, need in needs.items()})
    assert project.commit(features=CHAIN).run(agent_cmd=agent, check="test ! -f bad").exit_code == 0
    _, landed = project.events(Landed)
    assert (list(landed.commits), landed.records, len(checks(project))) == (list("ABC"), True, 2)
    assert checks(project)[-1].commit == project.git("rev-parse", BRANCH)
    assert project.cli("audit").returncode == 0

    assert project.commit(features=CHAIN).run(agent_cmd="false", check="test ! -f bad").exit_code == 0
    assert checks(project) == []


@pytest.mark.parametrize("mends", [True, False])
def test_what_stood_on_a_culprit_keeps_its_work_and_lands_only_behind_it(project, mends):
    agent = shell_agent(A_1=f"{TOUCH}; touch bad", A="rm bad" if mends else "true", B=TOUCH, C=TOUCH)
    view = project.commit(features=CHAIN).run(agent_cmd=agent, check="test ! -f bad", max_fixes=1)
    assert {boarded.feature for boarded in project.events(Boarded)} == {"A", "B"}
    assert project.landed() == (list("ABC") if mends else []) and "bad" not in project.files()
    assert [done.feature for done in project.events(TaskDone) if ".developer." in done.task].count("B") == 1
    assert mends or (states(view)["B"], view.kept("B").node) == ("not_started", "land")


def test_on_the_second_day_tests_that_were_red_cost_no_further_check_and_a_new_break_is_refused(project):
    project.commit(units(3) | {"no_0": ""}, [makes("A")]).run(agent_cmd=TOUCH, check=UNITTEST)
    project.commit({"notes.txt": ""}).run(agent_cmd=TOUCH, check=UNITTEST)
    tip = project.git("rev-parse", BRANCH)
    assert {ran.commit for ran in checks(project) if ran.command == UNITTEST} == {tip}
    assert len({ran.commit for ran in checks(project)}) == 2, "the red test was tried alone on the branch"
    view = project.commit({"no_1": ""}).run(agent_cmd=TOUCH, check=UNITTEST)
    assert view.exit_code == 2 and "break the check (test_1" in str(view.ended)


def test_slow_proofs_also_let_the_last_train_carry_the_record(project):
    assert project.commit(features=[makes("A")]).run(agent_cmd=TOUCH).exit_code == 0
    assert [(list(each.commits), each.records) for each in project.events(Landed) if not each.opens] == [(["A"], True)]


def test_a_record_that_the_check_refuses_stays_behind_and_blames_nobody(project):
    check = "! grep -q evidence .agent/feature_list.json"
    view = project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, check=check)
    assert (project.landed(), view.progress["A"].attempt) == (["A"], 1)
    assert any("the record commit was left out" in notice for notice in view.notices)


def test_the_culprit_is_found_with_the_failing_tests_alone(project):
    agent = f"{TOUCH}; [ $GREENLINE_FEATURE != C ] || touch no_1"
    project.commit(units(2), [makes(name) for name in "ABCD"])
    view = project.run(agent_cmd=agent, check=UNITTEST, max_fixes=0, max_conflicts=0)
    assert sorted(project.landed()) == list("ABD") and "test_1.py" in view.features["C"].blocker
    assert [ran.command for ran in checks(project)].count(UNITTEST) <= 4


def test_a_break_of_a_likely_test_comes_back_before_the_check(judge_of, monkeypatch):
    monkeypatch.setattr(early_warning, "LIKELY_TESTS_SECONDS", 0)
    test = "import unittest, rate\nclass T(unittest.TestCase):\n def test(self): assert rate.VAT == 19\n"
    judge = judge_of(units(2) | {"rate.py": "VAT = 19\n", "test_rate.py": test}, "test -f done", check=UNITTEST)
    assert "test_rate.py::T::test" in final(judge.verify({"done": "", "rate.py": "VAT = 20\n"}))


def test_an_old_failure_does_not_hide_that_break_until_the_train(project, monkeypatch):
    monkeypatch.setattr(early_warning, "LIKELY_TESTS_SECONDS", 0)
    tests = "import rate\n\ndef test_red():\n    assert not rate.VAT\n\ndef test_vat():\n    assert rate.VAT == 19\n"
    project.commit({"rate.py": "VAT = 19\n", "test_rate.py": tests}, [makes("A")])
    view = project.run(agent_cmd=f"{TOUCH}; echo VAT = 20 > rate.py", check="python -m pytest -q", max_fixes=0)
    assert "test_rate.py::test_vat" in view.features["A"].blocker
    assert not project.events(Boarded)


def test_the_parts_of_a_split_check_add_up_to_the_whole_and_its_other_steps_run_once(project, monkeypatch):
    monkeypatch.setattr(spreading, "_SHORTEST_PART", 1e-6)
    new = "import unittest\nclass T(unittest.TestCase):\n def test(self): assert not __import__('os').path.exists('x')"
    agent = shell_agent(A=f'{TOUCH}; echo "{new}" > test_new.py', B=f"{TOUCH}; touch bad", C=f"{TOUCH}; touch no_2")
    project.commit(units(4), [makes(name) for name in "ABC"])
    settings = {"check": f"{UNITTEST} && test ! -f bad", "split_check": True, "verify_slots": 3}
    view = project.run(agent_cmd=agent, max_fixes=0, max_conflicts=0, **settings)
    assert project.landed() == ["A"]
    assert "`test ! -f bad`" in view.features["B"].blocker and "test_2.py" in view.features["C"].blocker
    assert [ran.command for ran in checks(project)].count(settings["check"]) == 1
    last = [ran.command for ran in checks(project) if ran.commit == project.git("rev-parse", BRANCH)]
    assert len(last) == 4 and [sum(f"test_{name}" in each for each in last) for name in (*range(4), "new")] == [1] * 5

    project.commit({"notes.txt": ""}, [makes("A")])
    project.run(agent_cmd=agent, **settings)
    assert checks(project) and settings["check"] not in [ran.command for ran in checks(project)]


@pytest.mark.parametrize("flags", ["", "-p xdist -n 2"])
def test_the_first_check_is_split_too_and_runs_just_what_the_runner_finds(project, monkeypatch, flags):
    monkeypatch.setattr(spreading, "_SHORTEST_PART", 1e-6)
    settings = "[pytest]\npython_files = test_?.py odd.py\n"
    files = units(3) | {"pytest.ini": settings, "odd.py": units(4)["test_3.py"], "test_ignored.py": "raise Exception"}
    agent = shell_agent(A=f"{TOUCH}; touch conftest.py no_3", B=TOUCH)
    project.commit(files, [makes("A", may_edit=["conftest.py"]), makes("B")])
    check = f"python -m pytest -q {flags}"
    view = project.run(agent_cmd=agent, check=check, split_check=True, verify_slots=2, max_fixes=0, max_conflicts=0)
    assert project.landed() == ["B"] and "odd.py::T::test" in view.features["A"].blocker
    assert check not in [ran.command for ran in checks(project)]


def test_fewer_files_than_shares_cost_no_whole_check(project):
    check = "python -m pytest -q --ignore=test_0.py"
    project.commit(units(2), [makes("A")]).run(agent_cmd=TOUCH, check=check, split_check=True)
    assert project.landed() == ["A"] and ["share" in ran.command for ran in checks(project)[:3]] == [True, True, False]


SILENT = "import unittest, client\nclient.fetch\nclass T(unittest.TestCase):\n def test_net(self): assert client\n"


@pytest.mark.parametrize(
    ("check", "files", "work"),
    [
        ("python -m pytest -q -k 'not net'", {"test_quiet.py": SILENT}, ": > client.py"),
        ("python -m pytest -q -p xdist -n 1 -k 'not net'", {"test_quiet.py": SILENT}, ": > client.py"),
        (UNITTEST, {"test_quiet.py": "from client import fetch\n"}, ": > client.py"),
        ("python -m pytest -q", {}, "echo import nothing > test_quiet.py"),
    ],
)
def test_a_split_check_loads_the_files_in_which_no_test_runs(project, monkeypatch, check, files, work):
    monkeypatch.setattr(spreading, "_SHORTEST_PART", 1e-6)
    project.commit(units(2) | {"client.py": "fetch = 1\n"} | files, [makes("A")])
    view = project.run(agent_cmd=f"{TOUCH}; {work}", check=check, split_check=True, verify_slots=2, max_fixes=0)
    assert project.landed() == [] and "test_quiet" in view.features["A"].blocker


def test_work_that_fails_a_quick_step_comes_back_before_any_whole_check(project, monkeypatch):
    monkeypatch.setattr(early_warning, "_SHARE_FOR_STEPS", 10**6)
    check = f"test ! -f bad && {UNITTEST}"
    project.commit(units(1), [makes("A"), makes("B")])
    view = project.run(agent_cmd=shell_agent(A=f"{TOUCH}; touch bad", B=TOUCH), check=check, max_fixes=0)
    assert project.landed() == ["B"] and "this step fails: `test ! -f bad`" in view.features["A"].blocker
    assert [ran.exit_code for ran in checks(project) if ran.command == check] == [0] * 2


def test_a_step_that_keeps_the_tests_from_running_is_named_and_not_those_tests(judge_of, monkeypatch):
    monkeypatch.setattr(observing, "SLOW_SECONDS", 3600)
    judge = judge_of(units(1), "test -f done", check=f"test ! -f bad && {UNITTEST}")
    assert "this step fails: `test ! -f bad`" in final(judge.verify({"done": "", "bad": ""}))


def test_a_step_that_needs_the_tests_to_have_run_refuses_nothing_early(project, monkeypatch):
    monkeypatch.setattr(early_warning, "_SHARE_FOR_STEPS", 10**6)
    project.commit({"test_x.py": "def test_a(): open('ran.log', 'w')\n"}, [makes("A")])
    assert project.run(agent_cmd=TOUCH, check="python -m pytest && test -f ran.log", max_fixes=0).exit_code == 0


def test_who_broke_another_step_is_found_without_the_tests(project, monkeypatch):
    monkeypatch.setattr(early_warning, "_SHARE_FOR_STEPS", -1)
    check = f"{UNITTEST} && test ! -f bad"
    project.commit(units(1), [makes(name) for name in "ABCDE"])
    agent = f"{TOUCH}; [ $GREENLINE_FEATURE != C ] || touch bad"
    view = project.run(agent_cmd=agent, check=check, max_fixes=0, max_conflicts=0)
    assert sorted(project.landed()) == list("ABDE") and "`test ! -f bad`" in view.features["C"].blocker
    assert len({ran.commit for ran in checks(project) if ran.command == check and ran.exit_code}) == 1


def test_a_slow_check_that_could_be_split_gets_that_advice(project, monkeypatch):
    project.commit(units(4))

    async def advice(seconds, slots):
        store = Store(await Repository(project.root).source(BRANCH), None)
        await store.fetch(store.source.head)
        tests = {f"test_{at}.py::T::test": f"test_{at}.py" for at in range(4)}
        report = Report(tests=dict.fromkeys(tests, "passed"), files=tests)
        known = RunResult(command=UNITTEST, exit_code=0, output="", report=report, seconds=seconds)
        return await spreading.advice_to_split(store, store.source.head.commit, known, slots)

    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(project.root.parent / "cache"))
    assert "takes 120 s, and would take about 30 s over 4 slots" in asyncio.run(advice(120, 4))
    assert asyncio.run(advice(120, 1)) is asyncio.run(advice(10, 4)) is None
