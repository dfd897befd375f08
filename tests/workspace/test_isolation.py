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
from tests.workspace.helpers import MemoryBlobs, script, with_and_without_sandbox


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


def test_without_a_sandbox_a_run_is_refused_until_the_user_switches_it_off(why, project, tmp_path):
    project.commit(features=[makes("A"), makes("B")])
    agent = f"touch {tmp_path}/spent; {TOUCH}"
    with pytest.raises(Refusal, match=r"(?s)sudo .*--sandbox off") as refusal:
        project.run(agent_cmd=agent)
    assert why in str(refusal.value)
    assert not (tmp_path / "spent").exists()
    view = project.run(agent_cmd=agent, sandbox="off")
    assert view.exit_code == 0
    assert sum("without a sandbox" in notice for notice in view.notices) == 1


def test_every_bad_setting_is_named_at_once(project, monkeypatch):
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(project.root / "cache"))
    settings = {
        "copy_files": [".env", "../project"],
        "forward_ports": [80],
        "caches": ["."],
        "show_paths": ["~/no such"],
    }
    with pytest.raises(Refusal) as refusal:
        project.commit(features=[makes("A")]).run(agent_cmd=TOUCH, **settings)
    starts = [
        "copy_files names .env,",
        "copy_files names ../project,",
        "forward_ports names 80",
        "caches",
        "show_paths",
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
