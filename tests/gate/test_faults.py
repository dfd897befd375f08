"""Runs that the machine spoils: they are no evidence, and no agent's fault."""

import errno
import random
from collections import Counter

import pytest

from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskDone
from greenline.gate import execution, jobs, runs
from greenline.gate.faults import Inconclusive, Room
from greenline.gate.judge.verdicts import Refuse
from greenline.git.command import GitError
from greenline.sandbox.process import Exit
from greenline.workspace.workspace import Workspace
from tests.project import TOUCH, feature, makes, shell_agent, states


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(runs, "RETRY_WAITS", (0,) * len(runs.RETRY_WAITS))


def rounds(project):
    return Counter(done.feature for done in project.events(TaskDone) if done.outcome in ("fail", "conflict"))


@pytest.mark.parametrize(
    ("command", "files", "tool"),
    [
        ("no-such-tool --check", {}, "no-such-tool"),
        ("make test", {"Makefile": "test:\n\tno-such-tool x\n"}, "no-such-tool"),
        ("sh test.sh", {"test.sh": "no-such-tool\n"}, "no-such-tool"),
        ("python -S -m pytest", {}, "pytest"),
    ],
)
def test_a_missing_tool_is_inconclusive(judge_of, command, files, tool):
    with pytest.raises(Inconclusive, match=f"needs `{tool}`"):
        judge_of(files, command).probe()


@pytest.mark.parametrize(
    "command",
    [
        "./bin/tool",
        "sh greet.sh | grep hi",
        "PATH=bin:$PATH tool",
        "timeout 0.01 sleep 5",
        "echo ENOSPC; false",
        "cat < new.txt",
        "echo error: key: not found; false",
    ],
)
def test_a_program_still_to_be_written_or_mended_is_red(judge_of, command):
    assert judge_of({"greet.sh": "ehco hi\n"}, command).probe().name == "red"


def test_a_program_that_the_set_up_will_install_for_the_feature_is_red(judge_of):
    listed = [feature("F", "splitter --help", behavior="Add the splitter command."), feature("G", "no-such-tool")]
    judge = judge_of({}, listed, setup="true")
    assert judge.probe("F").name == "red"
    with pytest.raises(Inconclusive):
        judge.probe("G")


def test_a_hang_inside_a_test_is_red_and_one_after_the_tests_is_not(judge_of):
    files = {"test_a.py": "import unittest, time\nclass T(unittest.TestCase):\n def test(self): time.sleep(99)\n"}
    judge = judge_of(files, "true", command_timeout=3)
    assert judge.run("python -m unittest test_a").caused == "suspected"
    judge.gate.override = judge.gate.settings.but(command_timeout=0.2)
    with pytest.raises(Inconclusive, match="never ends"):
        judge.run("echo Watching; sleep 99")


def test_a_fault_that_only_the_candidate_has_is_its_own(judge_of):
    judge = judge_of(
        {"go.sh": "echo no\n"}, "sh go.sh | grep yes", setup="! grep -q bad package.json", command_timeout=2
    )
    refusal = judge.verify({"go.sh": "sleep 99\n"})
    assert isinstance(refusal, Refuse) and "never ends" in refusal.feedback
    sent_back = judge.verify({"package.json": "bad"})
    assert sent_back.name == "fail" and "set-up fails" in sent_back.dossier.feedback


def test_a_tool_that_is_missed_only_once_the_work_is_done_is_not_the_works_fault(judge_of):
    with pytest.raises(Inconclusive, match="needs `no-such-tool`"):
        judge_of({}, "test -f done && no-such-tool").verify({"done": ""})


def test_a_testers_command_that_cannot_run_goes_back_to_the_tester(judge_of):
    refusal = judge_of({}, [feature("F")]).confirm({"tests/test_a.sh": "test -f a\n"}, "no-such-tool tests/test_a.sh")
    assert isinstance(refusal, Refuse) and "needs `no-such-tool`" in refusal.summary


def test_a_result_is_remembered_by_all_that_can_sway_it(judge_of):
    judge = judge_of({}, "true")
    first = judge.run("date +%N")
    judge.gate.override = judge.gate.settings.but(max_fixes=9)
    assert judge.run("date +%N") is first
    for change in ({"command_timeout": 5}, {"memory_mb": 999}, {"network": True}, {"pass_env": ("A",)}):
        judge.gate.override = judge.gate.view.settings.but(**change)
        assert judge.run("date +%N").output != first.output


def test_a_command_that_cannot_run_blocks_its_own_feature_before_any_agent(project):
    view = project.commit(features=[feature("A", "no-such-tool"), makes("B")]).run(agent_cmd=TOUCH)
    assert states(view) == {"A": "blocked", "B": "passing"}
    assert "needs `no-such-tool`" in view.features["A"].blocker
    assert view.progress["A"].attempt == 0


def test_a_test_that_fills_the_disk_pauses_the_batch_and_costs_no_round(project, monkeypatch):
    project.commit(features=[feature("A", "test -f A.txt && { test -z $FULL || echo x > /dev/full; }")])
    with monkeypatch.context() as patched:
        patched.setenv("FULL", "1")
        patched.setattr(execution, "Room", lambda before, least: Room(2**26, 2**22))
        view = project.run(agent_cmd=TOUCH)
    assert (view.exit_code, view.paused.cause) == (3, "disk")
    view = project.run(agent_cmd=TOUCH)
    assert (view.exit_code, view.progress["A"].attempt) == (0, 1)


@pytest.mark.parametrize("merged", [False, True])
def test_a_broken_environment_stops_the_run_and_takes_nothing_from_landed_work(project, monkeypatch, merged):
    project.commit(features=[feature("A", 'test -f A.txt && test -n "$SHOP_DB"')])
    monkeypatch.setenv("SHOP_DB", "x")
    project.run(agent_cmd=TOUCH)
    if merged:
        project.git("merge", "-q", "greenline/verified")
        project.commit({"other": ""})
    monkeypatch.delenv("SHOP_DB")
    view = project.run(agent_cmd="exit 1")
    assert (view.exit_code, view.paused.cause) == (3, "machine")
    assert "A's command" in view.paused.reason
    monkeypatch.setenv("SHOP_DB", "x")
    view = project.run(agent_cmd="exit 1")
    assert (view.exit_code, view.progress["A"].attempt) == (0, 0)


def test_work_that_the_user_has_broken_is_still_built_again(project):
    project.commit(features=[makes("A")]).run(agent_cmd=f"{TOUCH}; echo kept > more.txt")
    project.git("merge", "-q", "greenline/verified")
    project.git("rm", "-q", "A.txt")
    view = project.commit().run(agent_cmd=TOUCH)
    assert (view.exit_code, view.progress["A"].attempt) == (0, 1)


FAULTS = {
    "set-up": Exit(code=1, output="Could not resolve host", seconds=0),
    "killed": Exit(code=137, output="", seconds=0),
    "stalled": Exit(code=124, output="[stopped at the time limit]", seconds=900),
    "sandbox": Exit(code=1, output="bwrap: Creating new namespace failed", seconds=0),
    "no room": Exit(code=1, output="write error: No space left on device", seconds=0),
    "no memory": Exit(code=254, output="bash: fork: Cannot allocate memory", seconds=0),
    "no tool": Exit(code=127, output="bash: line 1: test: command not found", seconds=0),
    "no files": OSError(errno.EMFILE, "Too many open files"),
    "git": GitError("git read-tree failed: unable to write new index file"),
}


def inject(monkeypatch, chance):
    """The first tries of every run meet a fault. Returns the purposes of the runs that did."""
    execute, left, spoiled = runs.execute, {}, set()
    checkout, run, now = Workspace.checkout, Workspace.run, {}

    async def spoiling(bus, batch, store, request):
        key = request.model_dump_json()
        if key not in left:
            name = chance.choice(list(FAULTS))
            left[key] = [name] * (1 if name == "stalled" else chance.randint(1, 3))
        if request.purpose == "control" or not left[key]:
            del left[key]
            return await execute(bus, batch, store, request)
        spoiled.add(request.purpose)
        settings = request.settings.but()  # by this copy, the run's workspace is known
        now[id(settings)] = (left[key].pop(), settings)
        return await execute(bus, batch, store, request.but(settings=settings))

    def faulty(real, names):
        async def call(workspace, *given, **more):
            name, _ = now.get(id(workspace.settings), (None, None))
            if name not in names:
                return await real(workspace, *given, **more)
            if isinstance(FAULTS[name], Exception):
                raise FAULTS[name]
            return FAULTS[name]

        return call

    monkeypatch.setattr(runs, "execute", spoiling)
    monkeypatch.setattr(Workspace, "checkout", faulty(checkout, {"set-up", "git"}))
    monkeypatch.setattr(Workspace, "run", faulty(run, FAULTS.keys() - {"set-up", "git"}))
    return spoiled


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 12))])
def test_passing_faults_yield_no_pass_no_blocked_feature_and_no_fix_round(project, monkeypatch, tmp_path, seed):
    (tmp_path / "held").mkdir()
    (tmp_path / "held" / "held.sh").write_text("test -f B.txt\n")
    listed = [
        makes("Old", state="passing"),
        makes("A"),
        makes("B", depends_on=["A"], holdout="test -f held.sh && sh held.sh"),
        feature("Tested", "test -f tests/test_c.sh && sh tests/test_c.sh"),
        feature("Fake", "test -f Old.txt "),
    ]
    tested = "touch c; mkdir -p tests; echo 'test -f c || exit 1' > tests/test_c.sh"
    agent = shell_agent(A=TOUCH, B=TOUCH, Tested=tested, Fake="touch unrelated")
    spoiled = inject(monkeypatch, random.Random(seed))
    view = project.commit({"Old.txt": ""}, listed).run(
        agent_cmd=agent, check="test ! -f bad", holdout_dir=str(tmp_path / "held"), max_fixes=0, flaky_reruns=0
    )
    assert sorted(project.landed()) == ["A", "B", "Tested"]
    assert {name for name, state in states(view).items() if state != "passing"} == {"Fake"}
    assert set(rounds(project)) <= {"Fake"} and not (view.flaky or view.notices)
    assert spoiled >= {"check", "probe", "proof", "before", "earlier", "holdout"}
    assert spoiled == {ran.purpose for ran in project.events(Ran) if ran.fault}


@pytest.mark.parametrize(("crashes", "state"), [(2, "passing"), (99, "active")])
def test_a_crash_of_the_verifier_blocks_no_feature_and_costs_no_round(project, monkeypatch, crashes, state):
    left, real = iter(range(crashes)), jobs.JOBS["verify"]

    def crashing(asked):
        if asked.feature.id == "A" and next(left, None) is not None:
            raise ImportError("cannot import name")
        return real(asked)

    monkeypatch.setitem(jobs.JOBS, "verify", crashing)
    view = project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=TOUCH)
    assert (states(view), rounds(project)) == ({"A": state, "B": "passing"}, {})
    assert view.exit_code == 0 or "`greenline cancel A`" in view.paused.reason
