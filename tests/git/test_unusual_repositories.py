"""Repositories as people have them: own ignore rules, tags, filters, partial clones and monorepos."""

import asyncio
import json
import subprocess

import pytest

from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository
from tests.project import BRANCH, TOUCH, feature, makes
from tests.workspace.helpers import put


@pytest.mark.parametrize("travels", [False, True])
def test_what_the_user_ignores_by_any_rule_is_no_part_of_the_work(home, open_workspace, project, travels):
    project.commit({"app [1]/main": "", "tracked.swp": ""})
    put(home, {".config/git/ignore": "\ufeff*.swp\r\n!wanted.swp\r\n"})
    project.write({".git/info/exclude": "/notes\n", "app [1]/.gitignore": "*.tmp\n/top\n", ".idea/.gitignore": "*\n"})
    ready = open_workspace(travels=travels)
    ready.out("""
        mkdir -p .idea 'app [1]/deep'; echo edited > tracked.swp
        touch a.swp wanted.swp notes a.tmp .idea/x 'app [1]'/{top,deep/top,deep/a.tmp}""")
    assert set(ready.changes()) == {"wanted.swp", "tracked.swp", "a.tmp", "app [1]/deep/top"}


@pytest.mark.parametrize("travels", [False, True])
def test_a_workspace_has_the_tags_and_the_users_branch(open_workspace, project, travels):
    project.git("tag", "-a", "v1.0", "-m", "One")
    project.commit({"kept.txt": "later\n"})
    ready = open_workspace(travels=travels)
    assert ready.out("git describe") == project.git("describe")
    assert ready.out("touch new; git add new; git diff --name-only main") == "new"


def test_with_holdouts_the_refs_lead_to_no_history(open_workspace, project, tmp_path):
    project.commit(features=[makes("A", holdout="secret-command")]).git("tag", "v1.0")
    (tmp_path / "held").mkdir()
    ready = open_workspace(holdout_dir=str(tmp_path / "held"))
    assert ready.out("git describe --tags; git diff main") == "v1.0"
    assert "secret-command" not in ready.out("git cat-file --batch-all-objects --batch")


def test_git_diff_shows_an_agent_all_its_work(open_workspace):
    agent = open_workspace(pool="agent")
    agent.out("echo edited > kept.txt; echo earlier > one")
    agent.checkout(agent.snapshot())
    agent.out("echo now > two")
    assert {"+edited", "+earlier", "+now"} <= set(agent.out("git diff").splitlines())
    assert agent.out("git stash -q; ls; git stash pop -q; cat two").split() == ["kept.txt", "now"]


def test_no_plain_text_lands_under_an_encrypting_filter(project):
    project.commit({".gitattributes": "keys/** filter=seal\n*.ipynb filter=strip\n"}, [makes("A")])
    project.git("config", "filter.seal.required", "true")
    view = project.run(agent_cmd=f"{TOUCH}; mkdir keys; echo plain | tee keys/new a.ipynb")
    assert project.files() - project.files("main") == {"A.txt", "a.ipynb"}
    assert all(f"git filter {name}" in " ".join(view.notices) for name in ("seal", "strip"))


def test_a_sparse_blobless_clone_is_refused_with_a_cure_that_works(project, tmp_path):
    project.commit({"top": "top", "far/file": "far"}).git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--sparse", "--filter=blob:none", project.root.as_uri(), str(clone := tmp_path / "c"))
    with pytest.raises(Refusal, match="partial clone lacks 1 of") as refused:
        asyncio.run(Repository(clone).source(BRANCH))
    subprocess.run(str(refused.value).split("`")[1], shell=True, cwd=clone, check=True)
    project.root = clone
    project.write({LIST_PATH: json.dumps([feature("A", "grep far far/file && test -f A.txt")])})
    assert project.run(agent_cmd=TOUCH).exit_code == 0


@pytest.fixture
def api(project):
    """The project becomes the folder services/api of its repository."""
    listed = json.dumps([feature("A", "grep shared ../../lib/code && python -m unittest tests/test_a.py")])
    test = "import os, unittest\nclass T(unittest.TestCase):\n    def test_a(self): assert os.path.exists('A.txt')\n"
    files = {LIST_PATH: listed, "tests/test_a.py": test, "../../lib/code": "shared\n", "../web/greenline.toml": ""}
    project.root = project.root / "services/api"
    project.root.mkdir(parents=True)
    return project.commit(files)


@pytest.mark.parametrize("mode", ["bubblewrap", "no sandbox"], indirect=True)
def test_a_project_in_a_sub_folder_lands_there_and_changes_nothing_else(mode, api):
    assert Repository(api.root / "tests").root == api.root
    view = api.run(agent_cmd=f"{TOUCH}; echo edited > ../../lib/code", setup="touch made")
    assert view.exit_code == 0
    changed = api.git("diff", "--name-only", "main", BRANCH).split()
    assert changed == [f"services/api/{LIST_PATH}", "services/api/A.txt"]
    assert api.cli("audit", BRANCH).returncode == 0
    with pytest.raises(Refusal, match=r"is the branch of the project in .*api"):
        asyncio.run(Repository(api.root.parent / "web").source(BRANCH))


def test_an_agent_is_told_of_changes_outside_its_folder_and_cannot_turn_it_into_a_link(api, open_workspace, tmp_path):
    agent = open_workspace(pool="agent")
    assert "../../lib/code will not be kept" in agent.out("echo edited > ../../lib/code")
    agent.out(f"cd ../..; mv services moved; ln -s {tmp_path} services")
    assert agent.workspace.path.resolve() == agent.workspace.path
