"""The files that deploy a cluster agree with the program that they start."""

import subprocess
import sys
import tomllib

import pytest
import typer
import yaml

from greenline import __version__
from greenline.cli.main import application
from greenline.settings import Settings
from tests.project import ROOT, need

COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
RAY = next(yaml.safe_load_all((ROOT / "deploy/kuberay.yaml").read_text()))["spec"]
(HEAD,) = RAY["headGroupSpec"]["template"]["spec"]["containers"]


@pytest.mark.parametrize("command", [COMPOSE["head"]["command"], HEAD["command"]])
def test_the_heads_flags_are_ones_that_serve_takes(command):
    serve = typer.main.get_command(application("serve")).commands["serve"]
    given = serve.make_context("serve", command[command.index("head") + 1 :]).params
    assert given["sandbox"] == "require"
    assert HEAD["ports"][-1]["containerPort"] == given["port"]


def test_the_heads_variables_name_real_settings():
    names = {*COMPOSE["head"]["environment"], *(variable["name"] for variable in HEAD["env"])}
    ours = {name.removeprefix("GREENLINE_").lower() for name in names if name.startswith("GREENLINE_")}
    assert ours - Settings.model_fields.keys() == {"token"}


def test_the_manifest_names_the_versions_that_the_image_holds():
    locked = {each["name"]: each["version"] for each in tomllib.loads((ROOT / "uv.lock").read_text())["package"]}
    assert RAY["rayVersion"] == locked["ray"]
    assert HEAD["image"] == f"greenline:{__version__}"


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_a_batch_outlives_the_nodes_of_a_real_cluster():
    need("unshare", "ip", "redis-server")
    done = subprocess.run([sys.executable, "-m", "benchmarks.cluster"], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
