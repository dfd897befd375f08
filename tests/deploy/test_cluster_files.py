"""The files that deploy a cluster agree with the program that they start."""

import subprocess
import sys
import tomllib

import pytest
import typer
import yaml

from greenline import __version__
from greenline.cli.main import application
from greenline.models.providers import provider_variables
from greenline.settings import Settings
from tests.project import ROOT, need

COMPOSE = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())["services"]
CLUSTER = next(yaml.safe_load_all((ROOT / "deploy/kuberay.yaml").read_text()))
RAY = CLUSTER["spec"]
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


def test_compose_passes_on_every_providers_key_and_address():
    assert provider_variables() <= COMPOSE["head"]["environment"].keys()


def test_the_users_secret_is_not_the_one_that_kuberay_makes_and_the_manual_names_it():
    secret = HEAD["envFrom"][0]["secretRef"]["name"]
    assert secret != CLUSTER["metadata"]["name"]
    assert f"create secret generic {secret} " in (ROOT / "docs/cluster.md").read_text()


def test_a_worker_has_memory_for_a_command_on_each_of_its_processors():
    (worker,) = RAY["workerGroupSpecs"][0]["template"]["spec"]["containers"]
    limits, given = worker["resources"]["limits"], {each["name"]: each.get("value") for each in HEAD["env"]}
    assert int(limits["memory"].removesuffix("Gi")) * 1024 > int(limits["cpu"]) * int(given["GREENLINE_MEMORY_MB"])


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
