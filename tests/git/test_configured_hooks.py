"""Hooks that git's configuration sets. They need git 2.54 or later, which comes with Gitea's package."""

import asyncio
import os
import subprocess

from greenline.bus.events.task import TaskDone
from greenline.gate.landing.commit_rules import find_hooks
from greenline.git.repository import Repository
from tests.forge.conftest import named_by
from tests.project import TOUCH, makes, shell_agent


def test_they_are_found_for_the_gate_and_never_run_by_our_own_git(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{named_by('GITEA').parent}:{os.environ['PATH']}")
    project.commit({"README.md": "A project\n"})
    for name, event in (("lint", "pre-commit"), ("off", "pre-commit"), ("watch", "reference-transaction")):
        project.git("config", f"hook.{name}.event", event)
        project.git("config", f"hook.{name}.command", f"touch {project.root}/{name}.ran")
    project.git("config", "hook.off.enabled", "false")
    repository = Repository(project.root)
    asyncio.run(repository.git("update-ref", "refs/greenline/any", "HEAD"))
    rules, _ = asyncio.run(find_hooks(repository, "HEAD"))
    subprocess.run(["sh", "-c", rules.hooks["pre-commit"]], check=True)
    assert [path.name for path in project.root.glob("*.ran")] == ["lint.ran"]


def test_a_change_that_one_refuses_goes_back_to_the_developer(project, monkeypatch):
    monkeypatch.setenv("PATH", f"{named_by('GITEA').parent}:{os.environ['PATH']}")
    project.commit(features=[makes("A")])
    project.git("config", "hook.secrets.event", "pre-commit")
    project.git("config", "hook.secrets.command", "! git grep --cached -q 'DO NOT COMMIT'")
    view = project.run(agent_cmd=shell_agent(A_1="echo DO NOT COMMIT > A.txt", A=TOUCH))
    assert (view.exit_code, project.show("A.txt")) == (0, "done")
    assert [done.reason for done in project.events(TaskDone) if done.outcome == "fail"] == ["hook"]
