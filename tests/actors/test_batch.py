"""Whole batches, from a list to the branch."""

import json

from greenline.bus.events.batch import FeatureMoved
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import TaskDone
from greenline.features.feature import LIST_PATH
from greenline.testing import StandIn, by_feature, call, say
from tests.project import BRANCH, TOUCH, feature, makes, shell_agent, states


def test_each_feature_lands_as_one_commit_after_its_dependencies(project):
    project.commit(features=[makes("C", depends_on=["B"]), makes("B", depends_on=["A"]), makes("A")])
    view = project.run(agent_cmd=TOUCH)
    assert view.exit_code == 0
    assert project.landed() == ["A", "B", "C"]
    for entry in json.loads(project.show(LIST_PATH)):
        commit = entry["evidence"].partition(":")[0]
        assert entry["state"] == "passing"
        assert project.git("show", "--format=", "--name-only", commit) == f"{entry['id']}.txt"


def test_the_users_checkout_is_never_touched(project):
    project.commit({"kept.txt": "one\n"}, [makes("A")])
    project.write({"kept.txt": "stashed\n"})
    project.git("stash")
    project.write({"kept.txt": "staged\n", "new.txt": "untracked\n"})
    project.git("add", "kept.txt")

    def checkout():
        inside = {name: (project.root / ".git" / name).read_bytes() for name in ("index", "config", "HEAD")}
        return (
            inside,
            project.git("stash", "list"),
            {p.name: p.read_text() for p in project.root.glob("*.txt")},
        )

    before = checkout()
    view = project.run(agent_cmd=f"{TOUCH}; git add -A; git stash; git stash pop; git config user.name X")
    assert view.exit_code == 0
    assert checkout() == before
    assert project.show("kept.txt") == "one"
    assert any("uncommitted changes are left out" in text and "new.txt" in text for text in view.notices)


def test_a_blocked_feature_holds_its_dependents_and_keeps_its_work(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"]), makes("C")])
    view = project.run(agent_cmd=shell_agent(A="echo $GREENLINE_ATTEMPT > wrong.txt", C=TOUCH), max_fixes=2)
    assert states(view) == {"A": "blocked", "B": "not_started", "C": "passing"}
    assert view.exit_code == 1
    assert "test -f A.txt" in view.features["A"].blocker
    assert project.show("wrong.txt", "refs/greenline/blocked/A") == "3"
    assert "wrong.txt" not in project.files()
    assert [entry["state"] for entry in json.loads(project.show(LIST_PATH))] == [
        "blocked",
        "not_started",
        "passing",
    ]


def test_one_worker_means_one_feature_at_a_time(project):
    project.commit(features=[makes("A", priority=2), makes("B", priority=1), makes("C", estimate=9)])
    project.run(agent_cmd=TOUCH, workers=1)
    moves = [
        event.feature.id if isinstance(event, FeatureMoved) else "landed"
        for event in project.events(FeatureMoved | Landed)
        if isinstance(event, FeatureMoved) or event.commits
    ]
    assert moves == ["C", "landed", "B", "landed", "A", "landed"]


def test_a_fix_round_continues_the_conversation_with_the_failing_output(project):
    tests = "from calc import add\n\ndef test_add():\n    assert add(2, 3) == 5\n"
    project.commit({"tests/test_calc.py": tests}, [feature("A", "python -m pytest -q tests/test_calc.py")])
    replies = [
        call("write_file", path="calc.py", content="def add(a, b):\n    return a - b\n"),
        say("Done."),
        call("edit_file", path="calc.py", old="a - b", new="a + b") + call("note_backlog", text="Add subtraction"),
    ]
    with StandIn(by_feature({"A": replies})) as stand_in:
        view = project.run_with(stand_in, flow="direct")
    assert view.features["A"].proof.tests == ("tests/test_calc.py::test_add",)
    assert "assert -1 == 5" in stand_in.requests[2].last
    assert stand_in.requests[2].messages[:3] == stand_in.requests[1].messages
    assert view.usage.tokens == stand_in.ledger.tokens
    assert "- Add subtraction (A)" in project.show("BACKLOG.md")


def test_edits_of_one_line_are_resolved_in_turn_and_use_no_fix_round(project):
    names = ["A", "B", "C", "D"]
    project.commit({"names": "start\n"}, [feature(name, f"grep -q {name} names") for name in names])
    agent = 'grep -v "^[<=>]" names | sort -u > n; echo $GREENLINE_FEATURE >> n; sort -u n > names; rm n'
    view = project.run(agent_cmd=agent, max_fixes=0)
    assert view.exit_code == 0
    assert sorted(project.show("names").split()) == [*names, "start"]
    assert sum(done.outcome == "conflict" for done in project.events(TaskDone)) <= len(names)


def test_five_blocked_in_a_row_pause_the_batch_and_running_again_goes_on(project):
    project.commit(features=[makes(f"F{number}") for number in range(7)])
    view = project.run(agent_cmd="true", workers=1, max_fixes=0)
    assert (view.exit_code, view.paused.cause) == (3, "blocked")
    again = project.run(agent_cmd=TOUCH, workers=1)
    assert again.id == view.id
    assert list(states(again).values()) == ["blocked"] * 5 + ["passing"] * 2


def test_a_second_batch_joins_new_commits_and_redoes_nothing(project):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    project.commit({"mine.txt": "mine"}, [makes("A"), makes("B")])
    view = project.run(agent_cmd=shell_agent(B=TOUCH))
    assert view.exit_code == 0
    assert project.landed() == ["A", "B"]
    assert {"A.txt", "B.txt", "mine.txt"} <= project.files()


def test_after_a_squash_and_later_edits_the_branch_starts_again_from_head(project):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    project.git("merge", "--squash", BRANCH)
    project.commit()
    project.commit({"A.txt": "edited"}, [*json.loads(project.show(LIST_PATH)), makes("B")])
    view = project.run(agent_cmd=shell_agent(B=TOUCH))
    assert view.exit_code == 0
    assert project.landed() == ["B"]
    assert project.git("merge-base", "main", BRANCH) == project.git("rev-parse", "main")


def test_new_commits_that_break_a_passing_feature_are_refused(project):
    project.commit({"base.txt": ""}, [feature("A", "test -f A.txt -a -f base.txt")]).run(agent_cmd=TOUCH)
    tip = project.git("rev-parse", BRANCH)
    project.git("rm", "-q", "base.txt")
    view = project.commit().run(agent_cmd=TOUCH)
    assert view.exit_code == 2
    assert "break A" in view.ended.reason
    assert project.git("rev-parse", BRANCH) == tip


def test_running_a_finished_batch_again_changes_nothing(project):
    project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=shell_agent(A=TOUCH), max_fixes=0)
    tip = project.git("rev-parse", BRANCH)
    view = project.run(agent_cmd=TOUCH)
    assert states(view) == {"A": "passing", "B": "blocked"}
    assert project.git("rev-parse", BRANCH) == tip
