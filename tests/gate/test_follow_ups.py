"""A feature that is being revised or dropped keeps its first commit on the branch, and its proof with it."""

from greenline.bus.events.gate import Landed
from tests.flows.cast import steer
from tests.project import BRANCH, TOUCH, makes, shell_agent


def revising(project):
    """A has landed, and its revision has failed."""
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    steer(project, "A", "revise", comment="Say more")
    failed = project.run(agent_cmd="true", max_fixes=0).features["A"]
    assert failed.state == "passing" and failed.blocker.startswith("its revision failed")


def test_its_proof_holds_for_others_in_later_batches(project):
    revising(project)
    view = project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=f"{TOUCH}; rm A.txt", max_fixes=0)
    assert "it breaks A" in view.features["B"].blocker


def test_a_proof_that_the_user_has_broken_holds_nobody_up(project):
    revising(project)
    project.git("merge", "-q", BRANCH)
    project.git("mv", "A.txt", "moved.txt")
    view = project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=shell_agent(B=TOUCH), max_fixes=0)
    assert view.features["B"].state == "passing"
    assert project.events(Landed)[0].lapsed == ("A",)


def test_a_drop_lands_as_a_commit_of_its_own_and_frees_the_others(project):
    project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=TOUCH)
    steer(project, "A", "drop")
    dropped = project.run(agent_cmd="exit 1").features["A"]
    assert (dropped.state, dropped.dropped, dropped.proof, dropped.follow_up) == ("not_started", True, None, None)
    assert "A.txt" not in project.files() and sorted(project.landed()) == ["A", "B"]
    assert project.git("log", "--format=%(trailers:key=Greenline-Dropped,valueonly)", BRANCH).split() == ["A"]
