"""The train, driven by whole batches."""

from collections import Counter

from greenline.bus.events.batch import FeatureMoved
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import TaskDone
from tests.project import TOUCH, feature, makes, shell_agent, states


def sent_back(project):
    return [(done.feature, done.reason) for done in project.events(TaskDone) if done.outcome in ("fail", "conflict")]


def test_a_clean_merge_that_breaks_goes_back_on_the_merged_tree(project):
    project.commit(
        {"lib.sh": "test $1 = old && echo 1\n"},
        [feature("Rename", "sh lib.sh new | grep 1"), feature("Use", "sh use.sh | grep 1")],
    )
    rename, use = "sed -i s/old/new/ *.sh", "echo sh lib.sh $(cut -d' ' -f4 lib.sh) > use.sh"
    view = project.run(agent_cmd=shell_agent(Rename=rename, Use=use), max_fixes=0)
    assert view.exit_code == 0
    assert (project.show("use.sh"), project.show("lib.sh")) == ("sh lib.sh new", "test $1 = new && echo 1")
    assert len(sent_back(project)) == 1


def test_a_resolution_that_drops_the_work_of_another_does_not_land(project):
    project.commit({"names": "start\n"}, [feature(name, f"grep -q {name} names") for name in "AB"])
    view = project.run(agent_cmd="echo $GREENLINE_FEATURE > names", max_fixes=1)
    (winner,) = project.landed()
    (loser,) = set("AB") - {winner}
    assert project.show("names") == winner
    assert f"it breaks {winner}" in view.features[loser].blocker


def test_features_whose_scopes_overlap_do_not_start_together(project):
    features = [
        makes("A", scope=["A.txt", "B.txt"]),
        makes("B", scope=["B.txt"]),
        feature("C", "test -f c/c", scope=["c/c"]),
    ]
    view = project.commit(features=features).run(agent_cmd=shell_agent(A=TOUCH, B=TOUCH, C="mkdir c; touch c/c"))
    assert view.exit_code == 0
    order = []
    for event in project.events(FeatureMoved | Landed):
        order += [f"start {event.feature.id}"] if isinstance(event, FeatureMoved) else list(event.commits)
    assert order[:2] == ["start A", "start C"]
    assert order.index("A") < order.index("start B")


def test_nothing_runs_twice_on_the_same_tree(project):
    project.commit(features=[makes(name) for name in "ABCDEF"]).run(agent_cmd=TOUCH, check="test ! -f bad", workers=6)
    trees = {}
    for event in project.events(Landed):
        trees |= {commit: project.git("rev-parse", f"{commit}^{{tree}}") for commit in event.commits.values()}
    runs = Counter((trees.get(ran.commit, ran.commit), ran.command) for ran in project.events(Ran))
    assert max(runs.values()) == 1
    assert len(trees) == 6


def test_the_proofs_of_a_trains_cars_run_side_by_side(project, tmp_path):
    """On a merge, each command waits until another has begun on one too."""
    (met := tmp_path / "met").mkdir()
    meets = f"touch {met}/$(ls ?.txt | wc -l); until test -f {met}/2 -a -f {met}/3; do sleep 0.05; done"
    listed = [
        feature(name, f"test -f {name}.txt && {{ (( $(ls ?.txt | wc -l) < 2 )) || {{ {meets}; }}; }}") for name in "ABC"
    ]
    view = project.commit(features=listed).run(agent_cmd=TOUCH, caches=[str(met)], verify_slots=3, command_timeout=60)
    assert view.exit_code == 0 and not any(ran.fault for ran in project.events(Ran))


def test_the_user_learns_which_tests_guard_nothing_from_the_start(project):
    tests = "import pytest\ndef test_a(): ...\ndef test_login(): assert 0\n@pytest.mark.skip\ndef test_b(): ...\n"
    view = project.commit({"test_x.py": tests}, [makes("A")]).run(agent_cmd=TOUCH, check="python -m pytest")
    assert view.exit_code == 0
    assert "red from the start in test_x.py::test_login, and skips 1 more" in view.notices[-1]


def test_a_suite_that_cannot_start_stops_the_run_unless_given_tests_may_explain_it(project):
    files = {"conftest.py": "import os\nassert os.path.exists('A.txt')\n", "test_x.py": "def test_a(): ...\n"}
    view = project.commit(files, [feature("A", None)]).run(agent_cmd=TOUCH, check="python -m pytest")
    assert view.exit_code == 2 and "already fails" in view.ended.reason
    view = project.commit({}, [makes("A")]).run(agent_cmd=TOUCH, check="python -m pytest")
    assert view.exit_code == 0 and any("red from the start in the whole run" in notice for notice in view.notices)


def test_a_red_test_that_a_feature_is_to_mend_is_no_such_gap(project):
    files = {"api/test_x.py": "import os\ndef test_a(): assert os.path.exists('../A.txt')\n"}
    project.commit(files, [feature("A", "cd api && python -m pytest test_x.py")])
    view = project.run(agent_cmd=TOUCH, check="cd api && python -m pytest")
    assert view.exit_code == 0 and not any("red from the start" in notice for notice in view.notices)


def counted(tmp_path, fails_when):
    """A command that counts its runs outside the workspace, and fails on the runs that `fails_when` picks."""
    (tmp_path / "count").mkdir()
    return f"echo >> {tmp_path}/count/runs; n=$(wc -l < {tmp_path}/count/runs); ! (( {fails_when} ))"


def test_one_failure_that_does_not_return_is_reported_and_costs_no_round(project, tmp_path):
    flaky = feature("A", f"test -f A.txt && {{ ! test -f B.txt || {{ {counted(tmp_path, 'n < 2')}; }}; }}")
    view = project.commit(features=[flaky, makes("B", depends_on=["A"])]).run(
        agent_cmd=TOUCH, caches=[str(tmp_path / "count")]
    )
    assert view.exit_code == 0
    assert [each.feature for each in view.flaky] == ["A"]
    assert "failed once with this work" in view.features["B"].review[0]
    assert sent_back(project) == []


def test_a_command_that_also_fails_on_the_branch_gets_more_runs(project, tmp_path):
    flaky = feature("A", f"test -f A.txt && {{ {counted(tmp_path, 'n > 1 && n < 8')}; }}")
    view = project.commit(features=[flaky, makes("B", depends_on=["A"])]).run(
        agent_cmd=TOUCH, caches=[str(tmp_path / "count")]
    )
    assert view.exit_code == 0
    assert [each.feature for each in view.flaky] == ["A"]
    assert sent_back(project) == []


def test_a_command_that_never_holds_again_pauses_the_batch_without_a_fix_round(project, tmp_path):
    flaky = feature("A", f"test -f A.txt && {{ {counted(tmp_path, 'n > 1')}; }}")
    view = project.commit(features=[flaky, makes("B", depends_on=["A"])]).run(
        agent_cmd=TOUCH, caches=[str(tmp_path / "count")]
    )
    assert states(view) == {"A": "passing", "B": "active"}
    assert (view.exit_code, view.paused.cause) == (3, "machine")
    assert "A's command" in view.paused.reason and "the environment has changed" in view.paused.reason
    assert view.progress["B"].attempt == 1


def test_a_branch_that_something_else_moved_is_put_back_and_the_commit_kept(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    stray = project.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "Stray")

    def meddle(view, event):
        if isinstance(event, Landed) and "B" in event.commits:
            project.git("update-ref", "refs/heads/greenline/verified", stray)

    project.run(on=meddle, agent_cmd=TOUCH)
    assert project.landed() == ["A", "B"]
    assert project.git("rev-parse", f"refs/greenline/displaced/{stray[:10]}") == stray
