"""A client of the first release, run from this repository's history, against today's service."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from greenline.native import engine
from tests.project import ROOT, TOUCH, makes, shell_agent
from tests.web.served import TOKEN

RELEASE = "8b69654"


@pytest.fixture
def older(tmp_path, project, service):
    archive = subprocess.run(["git", "archive", RELEASE, "greenline", "actors", "bus"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone lacks the release's commit")
    (folder := tmp_path / "release").mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    for module in Path(engine.__file__).parent.glob("*.so"):
        shutil.copy(module, folder / "greenline/native")
    path = os.pathsep.join([str(folder), sysconfig.get_path("purelib")])

    def run(*args):
        # Without `site`, so that the installed Greenline is not found.
        argv = [sys.executable, "-S", "-m", "greenline", *args]
        env = os.environ | {"PYTHONPATH": path, "GREENLINE_TOKEN": TOKEN, "GREENLINE_SERVER": service.url}
        return subprocess.run(argv, cwd=project.root, env=env, capture_output=True, text=True)

    return run


def test_it_submits_follows_and_steers_and_reads_a_batch_with_orders_that_it_does_not_know(service, project, older):
    service.start()
    assert older("--version").stdout == "greenline 0.1.0\n"
    project.commit(features=[makes("A"), makes("B", depends_on=["A"]), makes("C")])
    done = older("submit", "--agent-cmd", shell_agent(A=TOUCH, B=TOUCH, C="touch other"), "--max-fixes", "0", "--json")
    assert done.returncode == 1, done.stderr
    assert [entry["state"] for entry in json.loads(done.stdout)["features"]] == ["passing", "passing", "blocked"]
    assert project.landed() == ["A", "B"]
    assert "has started" in older("retry", "C").stdout
    batch = service.client.batches()[0].id
    service.client.wait(batch, project.root)
    service.client.wait(service.client.drop(batch, "C"), project.root)
    for command in ("status", "log", "report"):
        assert (shown := older(command)).returncode == 0, shown.stderr
