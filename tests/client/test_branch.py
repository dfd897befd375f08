"""The user goes on using git while a batch runs."""

import json
import shutil

import pytest

from greenline.agent.job import Job
from greenline.bus.events.gate import Landed
from greenline.client.refs import blocked_ref, waiting_ref
from greenline.features.feature import LIST_PATH
from greenline.git.repository import IncompleteHistory
from greenline.git.store import cache_root
from tests.project import BRANCH, TOUCH, makes


def at_landing(**actions):
    """Calls each action when its feature lands, before the client has moved the branch."""

    def on(view, event):
        for name in event.commits if isinstance(event, Landed) else ():
            actions.pop(name, lambda: None)()

    return on


@pytest.fixture
def chain(project):
    return project.commit(features=[makes("A"), makes("B", depends_on=["A"]), makes("C", depends_on=["B"])])


def test_a_branch_that_is_checked_out_moves_once_it_is_free(chain):
    on = at_landing(B=lambda: chain.git("checkout", BRANCH), C=lambda: chain.git("checkout", "main"))
    assert chain.run(on, agent_cmd=TOUCH).exit_code == 0
    assert chain.landed() == ["A", "B", "C"]
    assert not chain.git("for-each-ref", "refs/greenline")


def test_a_branch_that_stays_checked_out_is_left_alone_and_the_result_can_be_taken(chain):
    assert chain.run(at_landing(B=lambda: chain.git("checkout", BRANCH)), agent_cmd=TOUCH).exit_code == 0
    assert (chain.landed(), chain.git("status", "--porcelain")) == (["A"], "")
    assert sum(f"git merge {waiting_ref(BRANCH)}" in getattr(e, "text", "") for e in chain.recorder.events) == 1
    chain.git("merge", waiting_ref(BRANCH))
    assert chain.landed() == ["A", "B", "C"]


def rewrite_and_prune(project):
    project.git("commit", "--amend", "-m", "Reworded")
    project.git("branch", "-D", BRANCH)
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "--prune=now")


def test_history_that_the_user_prunes_comes_back_from_the_store(chain):
    assert chain.run(at_landing(B=lambda: rewrite_and_prune(chain)), agent_cmd=TOUCH).exit_code == 0
    assert chain.landed() == ["A", "B", "C"]
    chain.git("fsck", "--connectivity-only")


def test_no_ref_is_moved_to_a_history_that_is_lost(chain):
    chain.run(agent_cmd=TOUCH)
    rewrite_and_prune(chain)
    shutil.rmtree(cache_root())
    next(chain.root.glob(".git/greenline/*/delivered")).unlink()
    with pytest.raises(IncompleteHistory, match="no longer has"):
        chain.run(agent_cmd=TOUCH)
    assert not chain.git("branch", "--list", BRANCH)


def test_a_list_that_grows_on_main_is_built_and_the_branch_still_merges(chain):
    def append():
        chain.commit(features=[*json.loads((chain.root / LIST_PATH).read_text()), makes("D")])

    assert chain.run(at_landing(A=append), agent_cmd=TOUCH).exit_code == 0
    chain.git("merge", BRANCH)
    assert sorted(chain.landed("main")) == ["A", "B", "C", "D"]
    assert [each["state"] for each in json.loads((chain.root / LIST_PATH).read_text())] == ["passing"] * 4


def test_the_files_of_a_role_that_crashed_get_their_ref(project, monkeypatch):
    step = Job.step

    async def crash_once_there_is_work(job, *arguments):
        result = await step(job, *arguments)
        assert job.work == job.base, "a fault in the role"
        return result

    monkeypatch.setattr(Job, "step", crash_once_there_is_work)
    view = project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    assert "a fault in the role" in view.features["A"].blocker
    assert "A.txt" in project.files(blocked_ref("A"))


def test_the_ref_of_blocked_work_holds_none_of_its_secrets(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", secret := "made-up-7Hq2Lw9xPz41")
    agent = 'echo "token = $SHOP_TOKEN" > A.txt'
    view = project.commit(features=[makes("A")]).run(agent_cmd=agent, pass_env=["SHOP_TOKEN"], max_fixes=0)
    assert "SHOP_TOKEN" in view.features["A"].blocker
    assert project.show("A.txt", blocked_ref("A")).startswith("token = [hidden: ")
    assert secret not in project.git("log", "--all", "--patch")
