"""The audit, on clones of a branch that the gate really wrote."""

import asyncio
import json

import pytest

from greenline.client.audit import audit
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository
from greenline.settings import Settings
from tests.project import BRANCH, TOUCH, feature, makes, shell_agent


@pytest.fixture
def built(project):
    """A and B landed, C is blocked, and D was done before."""
    features = [makes("A"), makes("B", depends_on=["A"]), makes("C"), makes("D", state="passing")]
    project.commit({"D.txt": ""}, features).run(agent_cmd=shell_agent(A=TOUCH, B=TOUCH), max_fixes=0)
    return project


def verdicts(project, ref=None, rerun=False):
    found = asyncio.run(audit(Repository(project.root), Settings(), ref, rerun))
    return {verdict.feature: verdict.verdict for verdict in found}


def edit_list(project, name, files=None, **fields):
    entries = json.loads((project.root / LIST_PATH).read_text())
    project.commit(files, [entry | fields if entry["id"] == name else entry for entry in entries])


def entry(project, name):
    return next(each for each in json.loads(project.show(LIST_PATH)) if each["id"] == name)


def test_a_fresh_clone_of_honest_work_is_accepted(built, tmp_path):
    built.git("clone", "-q", ".", str(tmp_path / "clone"))
    done = built.cli("audit", "--repo", tmp_path / "clone", "--json")
    assert done.returncode == 0
    found = {each["feature"]: each["verdict"] for each in json.loads(done.stdout)["features"]}
    assert found == {"A": "verified", "B": "verified", "D": "rerun"}


def test_a_forged_entry_makes_the_command_exit_1(built):
    built.git("checkout", "-q", BRANCH)
    edit_list(built, "C", state="passing", blocker=None)
    done = built.cli("audit")
    assert done.returncode == 1
    assert "forged     C" in done.stdout


def proof(command, **more):
    return {"kind": "exit-code", "command": command, **more}


FORGERIES = {
    "another feature's evidence": lambda p: {"evidence": entry(p, "A")["evidence"], "proof": proof("test -f C.txt")},
    "a commit that does not exist": lambda p: {"evidence": "abcdef0123: ok", "proof": proof("test -f C.txt")},
    "an easier command": lambda p: {"evidence": "abcdef0123: ok", "verification": "true", "proof": proof("true")},
    "an easier proof": lambda p: {"evidence": "abcdef0123: ok", "proof": proof("true", origin="tester")},
    "a claim to be inherited": lambda p: {
        "evidence": entry(p, "D")["evidence"],
        "verification": "true",
        "proof": proof("true", origin="inherited"),
    },
    "a claim to share": lambda p: {"evidence": "abcdef0123: ok", "proof": proof("test -f C.txt", shared=True)},
    "no command any more": lambda p: {"verification": None},
}


def test_no_forgery_is_accepted_alone_or_among_other_changes(built):
    for name, forgery in FORGERIES.items():
        for files in ({}, {"other.txt": "as in a squash"}):
            built.git("checkout", "-q", "--detach", BRANCH)
            edit_list(built, "C", files, state="passing", blocker=None, **forgery(built))
            assert verdicts(built, "HEAD")["C"] in ("forged", "failing"), name


def test_a_passing_entry_cannot_be_given_another_meaning(built):
    for change in ({"verification": "true"}, {"verification": "true", "proof": proof("true")}, {"behavior": "More"}):
        built.git("checkout", "-q", "--detach", BRANCH)
        edit_list(built, "A", **change)
        assert verdicts(built, "HEAD") == {"A": "forged", "B": "verified", "D": "rerun"}


def test_rerun_finds_work_that_was_undone_later(built):
    built.git("merge", "-q", BRANCH)
    built.git("rm", "-q", "A.txt")
    built.commit()
    assert verdicts(built, "HEAD") == {"A": "dropped", "B": "verified", "D": "rerun"}
    assert verdicts(built, "HEAD", rerun=True) == {"A": "failing", "B": "verified", "D": "rerun"}


@pytest.mark.parametrize("how", ["squash", "rebase", "shallow"])
def test_where_history_is_gone_the_commands_decide(built, tmp_path, how):
    built.commit({"mine.txt": "mine"})
    if how == "rebase":
        built.git("cherry-pick", f"main..{BRANCH}")
    else:
        built.git("merge", *(["--squash"] if how == "squash" else ["--no-commit"]), BRANCH)
        built.commit()
    depth = ["--depth=1"] if how == "shallow" else []
    built.git("clone", "-q", "--single-branch", *depth, built.root.as_uri(), str(tmp_path / "clone"))
    built.root = tmp_path / "clone"
    assert set(verdicts(built).values()) == {"rerun"}
    built.git("rm", "-q", "B.txt")
    built.git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "Undo")
    assert verdicts(built, rerun=True) == {"A": "rerun", "B": "failing", "D": "rerun"}


def test_done_with_no_command_is_shown_as_unverified(project):
    assert verdicts(project.commit(features=[feature("A", state="passing")])) == {"A": "unverified"}


def test_a_broken_or_absent_list_is_refused(project):
    with pytest.raises(Refusal, match="nothing to audit"):
        verdicts(project.commit())
    with pytest.raises(Refusal, match="cannot be read"):
        verdicts(project.commit({LIST_PATH: '[{"id": "A", "state": "passing"'}))
