import os
from pathlib import Path

import pytest

from greenline.forge.github import GitHub as Client
from tests.forge import gitea as real
from tests.forge.github import PAGE, GitHub


def named_by(variable):
    """`.ci/run` installs these outside the PATH, as Gitea brings a git of its own."""
    if not (path := os.environ.get(variable)):
        (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(f"{variable} is not set")
    return Path(path)


@pytest.fixture(scope="session")
def gitea_server(tmp_path_factory):
    with real.running(named_by("GITEA"), tmp_path_factory.mktemp("gitea")) as server:
        yield server


@pytest.fixture
def gitea(gitea_server):
    return real.Gitea(*gitea_server, f"project-{os.urandom(4).hex()}")


@pytest.fixture
def github(tmp_path, monkeypatch):
    monkeypatch.setattr(Client, "write_gap", 0)
    monkeypatch.setattr(Client, "page_size", {"per_page": PAGE})
    hub = GitHub(named_by("GITHUB_OPENAPI"), tmp_path)
    yield hub
    hub.server.shutdown()
    hub.server.server_close()
    assert hub.faults == []


@pytest.fixture(params=["gitea", "github"])
def host(request):
    return request.getfixturevalue(request.param)
