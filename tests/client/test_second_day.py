"""What a user does between two runs, to their list and to their branch, stands."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from greenline.client.outlook import as_it_stands
from greenline.client.remote import SharedKeeper
from greenline.client.session import mark_delivered
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository
from tests.project import BRANCH, TOUCH, feature, makes, shell_agent, states

TODO = "# Plans\r\n\r\n- [ ] F1: Make it (verify: `test -f F1.txt`)\r\n"


def test_the_list_is_remembered_and_ticked_and_an_item_with_no_id_gets_a_short_one(project):
    project.commit({"docs/plan.md": TODO.encode()}).run(list_file=project.root / "docs/plan.md", agent_cmd=TOUCH)
    project.git("merge", "-q", BRANCH)
    ticked = (project.root / "docs/plan.md").read_bytes()
    assert ticked == TODO.replace("[ ]", "[x]").encode()
    item = "- [ ] Let people export their orders as a file (verify: `ls let-*`)\r\n"
    view = project.commit({"docs/plan.md": ticked + item.encode()}).run(agent_cmd=TOUCH)
    name = list(view.features)[1]
    assert states(view) == {"F1": "passing", name: "passing"}
    assert name.startswith("let-people-") and len(name) < 20
    assert project.order("drop", "let").features == (name,)


def test_a_commit_that_the_user_took_out_comes_back_neither_under_landed_work_nor_under_kept_work(project):
    project.commit(features=[makes("A"), makes("B"), feature("C", "grep -q more dump.csv")])
    project.commit({"dump.csv": "by mistake\n"})
    agent = shell_agent(A=TOUCH, B=f"touch draft; ! grep -q 'Now finish' || {TOUCH}", C="echo more >> dump.csv")
    project.run(agent_cmd=agent, max_fixes=0)
    project.git("reset", "-q", "--hard", "HEAD~")
    project.order("retry", "B", comment="Now finish")
    view = project.run(agent_cmd=agent, max_fixes=0)
    assert set(states(view).values()) == {"passing"} and "stacked again" in "".join(view.notices)
    assert (project.show("dump.csv"), "draft" in project.files()) == ("more", True)
    assert project.git("rev-list", "--count", BRANCH, "--", "dump.csv") == "1"
    assert view.features["A"].commits == (project.git("rev-list", BRANCH, "--", "A.txt"),)


def test_a_squash_with_a_line_tidied_is_taken_and_its_revert_drops_the_features(project):
    project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    project.git("merge", "-q", "--squash", BRANCH)
    view = project.commit({"A.txt": "Done.\n"}).run(agent_cmd="false")
    assert (view.exit_code, view.project.ahead, view.head.commit) == (0, False, project.git("rev-parse", "main"))
    project.git("revert", "--no-edit", "HEAD")
    view = project.run(agent_cmd=TOUCH)
    assert view.features["A"].dropped and "A.txt" not in project.files()


@pytest.mark.parametrize(("edit", "is_dropped"), [("rm A.txt", True), ("mv A.txt moved.txt", False)])
def test_a_feature_removed_by_hand_is_dropped_though_later_work_has_a_file_like_its_own(project, edit, is_dropped):
    project.commit(features=[feature("A", "grep -qs 'of A' *.txt"), feature("B", "test -f B.txt", depends_on=["A"])])
    project.run(agent_cmd='(seq 30; echo "of $GREENLINE_FEATURE") > $GREENLINE_FEATURE.txt')
    project.git("merge", "-q", BRANCH)
    project.git(*edit.split())
    project.git("commit", "-qm", "Tidy")
    view = project.run(agent_cmd="false")
    assert (view.features["A"].dropped, view.features["B"].state, view.exit_code) == (is_dropped, "passing", 0)


def test_a_drop_names_its_commits_and_its_reason_and_goes_on_once_its_dependent_is_dropped(project):
    project.commit(features=[makes("A"), feature("B", "test -f A.txt -a -f B.txt", depends_on=["A"])])
    (commit,) = project.run(agent_cmd=TOUCH).features["A"].commits
    assert commit[:10] in project.order("drop", "A", comment="Nobody wants it").notes[-1]
    view = project.run(agent_cmd="true", max_fixes=0)
    assert (view.exit_code, view.features["A"].state) == (1, "passing")
    assert view.features["A"].blocker.startswith("its drop failed")
    project.order("drop", "B")
    assert project.run(agent_cmd="false").exit_code == 0
    assert project.files() == {LIST_PATH}
    message = project.git("log", "-1", "--grep=Greenline-Dropped: A", BRANCH)
    assert "Nobody wants it" in message and f"This reverts commit {commit}" in message
    assert json.loads(project.show(LIST_PATH))[0]["dropped_because"] == "Nobody wants it"


def test_a_record_has_a_short_subject_and_no_trailer_is_long_or_empty(project):
    names = [f"a-feature-with-a-long-id-{number}" for number in range(2)]
    project.commit(features=[feature(name, f"test -f {name}.txt # {'long ' * 90}") for name in names])
    project.run(agent_cmd=TOUCH)
    assert project.git("log", "-1", "--format=%s", BRANCH) == "Record 2 features as passing"
    values = project.git("log", "--format=%(trailers:only,valueonly,separator=%x00)", f"main..{BRANCH}").splitlines()
    assert all(0 < len(value) <= 200 for line in values for value in line.split("\0"))
    assert project.cli("audit").returncode == 0


def test_a_blocker_is_shown_although_the_branch_moves_while_it_is_read(project, monkeypatch):
    view = project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=shell_agent(A=TOUCH, B="true"), max_fixes=0)
    repository = Repository(project.root)
    folder, resolve = repository.state_dir(BRANCH), repository.git.resolve
    project.git("branch", "--force", BRANCH, f"{BRANCH}~")
    mark_delivered(folder, "an earlier batch")

    async def resolve_and_deliver(name):
        commit = await resolve(name)
        if name.endswith(BRANCH):
            project.git("branch", "--force", BRANCH, view.head.commit)
            mark_delivered(folder, view.id)
        return commit

    monkeypatch.setattr(repository.git, "resolve", resolve_and_deliver)
    entries = asyncio.run(as_it_stands(repository, None, view, BRANCH)).entries
    assert [entry.work.state for entry in entries] == ["idle", "blocked"]


def test_a_batch_that_ends_while_its_branch_is_moved_still_brings_its_last_commit(project, monkeypatch):
    view = project.commit(features=[makes("A")]).run(agent_cmd=TOUCH)
    repository = Repository(project.root)
    mark_delivered(repository.state_dir(BRANCH), "an earlier batch")
    project.git("branch", "--force", BRANCH, "main")
    earlier = view.head.but(commit=project.git("rev-parse", f"{view.head.commit}~").strip())
    live = SimpleNamespace(id=view.id, spec=view.spec, settings=view.settings, features={}, head=earlier, ended=None)

    async def end_meanwhile(*_):
        live.head, live.ended = view.head, view.ended

    monkeypatch.setattr(repository, "receive", end_meanwhile)
    keeper = SharedKeeper(repository, None)
    for _ in range(2):
        asyncio.run(keeper.catch_up(live))
    assert project.git("rev-parse", BRANCH).strip() == view.head.commit
