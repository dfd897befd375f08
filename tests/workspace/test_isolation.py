"""What a user is told about the sandbox before a batch starts."""

import asyncio
import os
import shutil
from pathlib import Path

import pytest

from greenline.client.submission import prepare
from greenline.errors import Refusal
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from greenline.settings import Settings
from tests.project import TOUCH, makes
from tests.workspace.helpers import MemoryBlobs, put, script, with_and_without_sandbox


@pytest.fixture
def without(tmp_path, monkeypatch):
    """Call it to take a program off the PATH."""

    def hide(program):
        (links := tmp_path / "links").mkdir()
        folders = [Path(folder) for folder in os.get_exec_path()]
        for folder in (folder for folder in folders if (folder / program).exists()):
            for file in folder.iterdir():
                if file.name != program and not os.path.lexists(links / file.name):
                    (links / file.name).symlink_to(file)
        monkeypatch.setenv("PATH", ":".join(str(links if (f / program).exists() else f) for f in folders))
        assert not shutil.which(program)

    return hide


@pytest.fixture(params=["is not installed", "cannot start (No permissions to create a new namespace)"])
def why(request, without, on_path, monkeypatch):
    monkeypatch.delenv("GREENLINE_SANDBOX", raising=False)
    if "installed" in request.param:
        without("bwrap")
    else:
        on_path("bwrap", "echo 'bwrap: No permissions to create a new namespace' >&2; exit 1")
    return f"bubblewrap {request.param}"


def test_without_bubblewrap_a_batch_runs_and_says_so_once(why, project):
    view = project.commit(features=[makes("A"), makes("B")]).run(agent_cmd=TOUCH)
    assert view.exit_code == 0
    assert [notice.startswith(why) for notice in view.notices if "sandbox" in notice] == [True]


def test_without_bubblewrap_require_and_holdout_are_refused(why, project, tmp_path):
    with pytest.raises(Refusal, match="`require`") as refusal:
        project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, sandbox="require")
    assert why in str(refusal.value)
    put(tmp_path, {"held/test.sh": "true"})
    with pytest.raises(Refusal, match="holdout"):
        project.commit(features=[makes("A", holdout="sh test.sh")]).run(
            agent_cmd=TOUCH, holdout_dir=str(tmp_path / "held")
        )


def test_every_bad_setting_is_named_at_once(project, monkeypatch):
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(project.root / "cache"))
    settings = {"copy_files": [".env", "../project"], "forward_ports": [80], "caches": ["."]}
    with pytest.raises(Refusal) as refusal:
        project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, **settings)
    starts = [
        "copy_files names .env,",
        "copy_files names ../project,",
        "forward_ports names 80",
        "caches",
        "workspaces",
    ]
    assert all(fault.startswith(start) for fault, start in zip(refusal.value.faults, starts, strict=True))


def test_lfs_without_its_program_is_refused_by_name(project, without):
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"}, [makes("A")])
    without("git-lfs")
    with pytest.raises(Refusal, match="Git LFS, and git-lfs is not on the PATH"):
        project.run(agent_cmd=TOUCH)


@with_and_without_sandbox
@pytest.mark.parametrize("command", ["./agent.sh", "env A=1 sh '{root}/agent.sh'", "../agent.sh"])
def test_an_agent_script_in_or_beside_the_checkout_needs_no_commit(mode, project, tmp_path, command):
    project.commit(features=[makes("A")])
    for folder in (project.root, tmp_path):
        script(folder / "agent.sh", f"{TOUCH}; echo ran >> {tmp_path}/log")
    assert project.run(agent_cmd=command.format(root=project.root)).exit_code == 0
    assert (tmp_path / "log").read_text() == "ran\n"
    assert "agent.sh" not in project.files()


def test_submodules_and_lfs_are_refused_by_name_for_other_machines(project):
    project.commit({".gitattributes": "*.bin filter=lfs -text\n"}, [makes("A")])
    project.git("update-index", "--add", "--cacheinfo", f"160000,{project.git('rev-parse', 'HEAD')},vendor/library")
    project.git("commit", "-qm", "Add a submodule")
    listed, settings = read_list(None, project.root), Settings(agent_cmd=TOUCH)
    with pytest.raises(Refusal, match=r"Git LFS.*other machines.*\nthe submodule vendor/library cannot be sent"):
        asyncio.run(prepare(Repository(project.root), listed, settings, None, MemoryBlobs(), travels=True))
