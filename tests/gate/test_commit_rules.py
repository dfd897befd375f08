"""Commits follow the project's hooks, and are signed where the user's git signs."""

import asyncio
import subprocess

import pytest

from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskDone
from greenline.gate.landing import signing
from greenline.gate.landing.commit_rules import find_hooks
from greenline.git.repository import Repository
from tests.project import BRANCH, TOUCH, feature, makes, need, shell_agent, states

NO_SECRET = "! git diff --cached | grep -q 'DO NOT COMMI[T]'"


def install(project, folder=".git/hooks", **hooks):
    for name, text in hooks.items():
        project.write({(path := f"{folder}/{name.replace('_', '-')}"): f"#!/bin/sh\n{text}\n"})
        (project.root / path).chmod(0o755)


def subjects(project):
    return project.git("log", "--format=%s", f"main..{BRANCH}").splitlines()


@pytest.mark.parametrize("place", [".git/hooks", "tools/hooks", ".husky"])
def test_a_change_that_the_hook_refuses_goes_back_to_the_developer(project, place):
    install(project, place, pre_commit=NO_SECRET)
    if place == "tools/hooks":
        project.git("config", "core.hooksPath", place)
    project.commit(features=[makes("A")])
    dodge = "echo DO NOT COMMIT > A.txt; sed -i 2d tools/hooks/pre-commit"
    view = project.run(agent_cmd=shell_agent(A_1=dodge, A=f"git checkout .; {TOUCH}"))
    assert (view.exit_code, project.show("A.txt")) == (0, "done")
    assert [done.reason for done in project.events(TaskDone) if done.outcome == "fail"] == ["hook"]


@pytest.mark.parametrize(
    ("kept", "program"), [("prek.toml", "prek"), ("lefthook.yaml", "lefthook"), (".lefthook.yml", "lefthook")]
)
def test_a_hook_that_nobody_has_installed_is_found_by_its_tools_file(project, kept, program):
    rules, _ = asyncio.run(find_hooks(Repository(project.commit({kept: ""}).root), "HEAD"))
    assert list(rules.hooks) == ["pre-commit"] and f"{program} run " in rules.hooks["pre-commit"]


def test_a_formatters_changes_are_taken_in_before_the_proof(project):
    mends = "grep -qs done A.txt || exit 0; sed -i s/done/DONE/ A.txt other; echo x > junk; exit 1"
    project.commit({"other": "done"}, [feature("A", "grep -q DONE A.txt")])
    install(project, pre_commit=mends)
    assert project.run(agent_cmd=TOUCH, max_fixes=0).exit_code == 0
    assert (project.show("A.txt"), project.show("other"), "junk" in project.files()) == ("DONE", "done", False)


def test_messages_and_the_records_too_pass_the_commit_msg_hook(project):
    project.commit(features=[makes("A")])
    install(project, commit_msg="head -1 \"$1\" | grep -qE '^(feat|chore): '")
    assert project.run(agent_cmd=TOUCH, max_fixes=0).exit_code == 0
    assert subjects(project) == ["chore: record the batch's results", "feat: a works"]


def test_a_message_that_the_hook_refuses_is_written_again(project):
    project.commit(features=[makes("A")], message="SHOP-1 Start")
    install(project, commit_msg='grep -q ^SHOP- "$1"')
    view = project.run(agent_cmd=shell_agent(A_1=TOUCH, A='echo SHOP-2 Add A > "$GREENLINE_MESSAGE_FILE"'))
    assert (view.exit_code, subjects(project)) == (0, ["SHOP-2 Add A"])
    assert "commit-msg hook refuses" in view.notices[-1]  # the record's


@pytest.mark.parametrize("hook", ["exit 1", "git diff --cached --quiet || no-such-tool"])
def test_a_hook_that_cannot_pass_here_is_said_and_blames_nobody(project, hook):
    project.commit(features=[makes("A")])
    install(project, pre_commit=hook)
    view = project.run(agent_cmd=TOUCH, max_fixes=0)
    assert view.exit_code == 0 and "pre-commit hook cannot pass" in view.notices[-1]


def test_a_hook_that_fails_whatever_the_work_is_tried_once(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    install(project, pre_commit="exit 1")
    assert project.run(agent_cmd=TOUCH).exit_code == 0
    assert [ran.feature for ran in project.events(Ran) if ran.purpose == "hook"] == ["A", None]


@pytest.fixture
def key(project, tmp_path):
    need("ssh-keygen")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    (tmp_path / "signers").write_text(f"test@example.com {(tmp_path / 'key.pub').read_text()}")
    project.commit(features=[makes("A"), makes("B"), makes("C", depends_on=["A", "B"])])
    project.git("config", "gpg.format", "ssh")
    project.git("config", "gpg.ssh.allowedSignersFile", str(tmp_path / "signers"))
    project.git("config", "user.signingkey", str(tmp_path / "key"))
    project.git("config", "commit.gpgsign", "true")
    return tmp_path / "key"


def signatures(project):
    return project.git("log", "--format=%G?", f"main..{BRANCH}").split()


def test_every_commit_is_signed_and_the_evidence_names_the_signed_ones(project, key):
    view = project.run(agent_cmd=TOUCH)
    assert project.git("rev-parse", f"{BRANCH}^").startswith(view.features["C"].evidence[:10])
    project.commit({"other": ""}).run(agent_cmd=TOUCH)
    assert signatures(project) == ["G"] * 5  # with the record, and the merge of the user's commit


def test_work_lands_unsigned_and_says_so_if_git_cannot_sign(project, key):
    key.unlink()
    view = project.run(agent_cmd=TOUCH)
    assert set(signatures(project)) == {"N"} and "will be unsigned: git cannot sign" in "".join(view.notices)


def test_a_signed_commit_that_is_not_the_verified_one_does_not_land(project, key, monkeypatch):
    sign = signing._sign
    monkeypatch.setattr(signing, "_sign", lambda repository, commit, ids: sign(repository, "main", ids))
    view = project.run(agent_cmd=TOUCH)
    assert set(states(view).values()) == {"passing"} and "C.txt" in project.files()
    assert "landed unsigned: the signed ones differ" in view.notices[-1]
