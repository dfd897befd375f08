import gc
import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from greenline.sandbox import status
from tests.project import ROOT, Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

OPT_IN = ("slow", "live")


def pytest_addoption(parser):
    for name in OPT_IN:
        parser.addoption(f"--{name}", action="store_true", help=f"also run the tests marked {name}")


def pytest_configure():
    # A script's background job ignores Ctrl-C, and so would the commands that the tests stop with it.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not status.any_works() and not os.environ.get("REQUIRE_PROGRAMS"):  # no test runs a real model's commands
        os.environ.setdefault("GREENLINE_SANDBOX", "off")


def pytest_collection_modifyitems(config, items):
    off = [name for name in OPT_IN if not config.getoption(name)]
    left_out = [item for item in items if any(item.get_closest_marker(name) for name in off)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    gc.freeze()  # or every full collection walks all the SDKs' classes again


@pytest.fixture(autouse=True)
def own_environment(request, tmp_path_factory, monkeypatch):
    """No test sees the user's keys, settings or caches, and `python` is the one that runs the tests."""
    for name in list(os.environ):
        setting = name.startswith("GREENLINE_") and name not in ("GREENLINE_SANDBOX", "GREENLINE_TEST_DATA")
        secret = (
            name.endswith(("_API_KEY", "_AUTH_TOKEN", "_BASE_URL", "GH_TOKEN", "GITHUB_TOKEN", "GITEA_TOKEN"))
            and "live" not in request.keywords
        )
        if setting or secret or name.startswith("PYTEST_XDIST"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    # Not /dev/null: as root, any program that runs `git config --global` would rename a file over it.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path_factory.mktemp("git") / "config"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GREENLINE_CHALLENGE", "false")  # most scripts count their calls, and have no such role
    # The projects under test start pytest hundreds of times, and need none of this one's plugins.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


@pytest.fixture
def outside_data():
    """A folder of recorded replies and public lists, which are not ours to include."""
    if not (folder := os.environ.get("GREENLINE_TEST_DATA")):
        pytest.skip("GREENLINE_TEST_DATA is not set")
    return ROOT / folder
