"""`new` and `add`, from free text."""

import asyncio
import json

import pytest

from greenline.client.config import load_settings
from greenline.client.new_project import folder_for, request_list
from greenline.client.run import run_batch
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository
from greenline.testing import StandIn
from tests.flows.cast import Cast, answer, builds, shell_test, steer
from tests.project import Recorder, fleet_in_process, makes


def test_the_demo_goes_from_a_sentence_to_a_project_whose_fresh_clone_passes_the_audit(project, tmp_path):
    folder, clone = tmp_path / "made", tmp_path / "clone"
    done = project.cli("demo", folder, "--new", "--json")
    assert done.returncode == 0, done.stderr
    features = json.loads(done.stdout)["features"]
    assert [each["state"] for each in features] == ["passing"] * 5
    assert [each["proof"]["origin"] for each in features[1:]] == ["tester"] * 4
    project.git("clone", "-q", str(folder), str(clone))
    for path in ("spec.md", "README.md", "assets/sun.svg", "assets/manifest.json", "forecast/page.py"):
        assert (clone / path).is_file()
    audit = project.cli("audit", "--repo", clone)
    assert audit.returncode == 0, audit.stdout + audit.stderr


@pytest.mark.parametrize(
    ("words", "fault"),
    [((" ",), "the request is empty"), (("a game",), "no model is set"), (("a game", "--flow", "x"), "no flow x")],
)
def test_a_refused_request_makes_no_folder(project, tmp_path, words, fault):
    done = project.cli("new", *words, "--repo", tmp_path / "made")
    assert (done.returncode, fault in done.stderr, (tmp_path / "made").exists()) == (2, True, False)


def test_new_leaves_a_project_that_exists_alone(project, monkeypatch):
    project.commit({"app.py": ""})
    done = project.cli("new", "a game", "--repo", ".", "--model", "ollama:x")
    assert (done.returncode, "greenline add" in done.stderr) == (2, True)
    monkeypatch.chdir(project.root)
    assert folder_for("Make a game of ../snake, please", None) == project.root / "game-snake"


def test_add_plans_features_beside_the_lists_own_and_a_plain_run_goes_on_with_them(project):
    project.commit({"app.txt": ""}, [makes("A")])
    plan = answer(features=[{"id": "x", "behavior": "x.txt says done"}])
    cast = Cast({"planner": [plan], "tester": shell_test("x"), "developer A": builds("A"), "developer": builds("x")})

    async def add(url):
        settings = load_settings(project.root, {"model": "openai:scripted", "base_url": url, "approve": "plan"})
        listed = await request_list(Repository(project.root), "Say done.", settings, None)
        return await run_batch(Repository(project.root), listed, settings, fleet_in_process, Recorder())

    with StandIn(cast) as stand_in:
        view = asyncio.run(add(stand_in.base_url()))
    assert "the list's unfinished features are built too: A" in view.notices
    request = view.approvals[0].feature.id
    steer(project, request, "approve")
    assert cast.run(project).exit_code == 0
    recorded = {entry["id"]: entry["state"] for entry in json.loads(project.show(LIST_PATH))}
    assert recorded == dict.fromkeys(["A", request, f"{request}.x"], "passing")
    assert project.git("status", "--porcelain") == ""
