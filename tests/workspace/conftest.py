import os
import shutil
import tempfile
from pathlib import Path

import pytest

from greenline.sandbox import bubblewrap
from greenline.sandbox.folders import remove
from tests.workspace.helpers import need_sandbox, open_workspaces, script

REAL_HOME = Path.home()


@pytest.fixture
def open_workspace(project):
    """Call it with settings."""
    project.commit({"kept.txt": "kept\n"})
    with open_workspaces(project) as make:
        yield make


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def not_in_tmp():
    """A folder that the sandbox does not empty of its own accord."""
    if not os.access(REAL_HOME, os.W_OK) or REAL_HOME.is_relative_to("/tmp"):
        pytest.skip("there is no home folder outside /tmp")
    folder = Path(tempfile.mkdtemp(prefix="greenline-test-", dir=REAL_HOME))
    yield folder
    remove(folder)


@pytest.fixture
def on_path(tmp_path_factory, monkeypatch):
    """Call it to put a shell script first on the PATH."""
    folder = tmp_path_factory.mktemp("programs")
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    return lambda name, text: script(folder / name, text)


@pytest.fixture
def sandboxed():
    need_sandbox()


@pytest.fixture
def layers(sandboxed, tmp_path):
    if not bubblewrap.can_keep_layer(tmp_path, tmp_path.parent):
        pytest.skip("this bubblewrap or file system has no overlays")


@pytest.fixture(params=["bubblewrap", "old bubblewrap", "no sandbox"])
def mode(request, on_path, monkeypatch):
    """Each way in which commands can run. Before 0.11, bubblewrap had no overlays."""
    if request.param == "no sandbox":
        monkeypatch.setenv("GREENLINE_SANDBOX", "off")
        return request.param
    need_sandbox()
    if request.param == "old bubblewrap":
        refuse = 'case " $* " in *" --overlay-src "*) echo "bwrap: Unknown option" >&2; exit 1;; esac'
        on_path("bwrap", f'{refuse}\nexec {shutil.which("bwrap")} "$@"')
    return request.param
