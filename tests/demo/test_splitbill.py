"""The demo."""

import json
import subprocess
import sys

import pytest

from greenline.bus.events.task import TaskDone
from greenline.demo import splitbill
from greenline.testing import StandIn
from tests.project import BRANCH


def test_the_demo_command_builds_every_feature_and_says_that_the_model_is_scripted(project, tmp_path):
    done = project.cli("demo", tmp_path / "demo", "--json")
    assert done.returncode == 0, done.stderr
    assert "the model is scripted" in done.stderr
    result = json.loads(done.stdout)
    assert [each["state"] for each in result["features"]] == ["passing"] * 7
    assert result["usage"]["cached_tokens"] > 0
    project.git("clone", "-q", "-b", BRANCH, str(tmp_path / "demo"), str(tmp_path / "clone"))
    assert subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path / "clone").returncode == 0
    assert project.cli("audit", "--repo", tmp_path / "clone").returncode == 0


@pytest.mark.parametrize(
    ("provider", "api"),
    [("openai", "responses"), *(pytest.param(name, None, marks=pytest.mark.slow) for name in ("gemini", "openai"))],
)
def test_the_demos_batch_passes_through_the_other_sdks(project, provider, api):
    """The command itself takes Claude's."""
    model = "gpt-6-astra" if api else "scripted"
    with StandIn(splitbill.script) as stand_in:
        view = project.commit(splitbill.FILES).run_with(stand_in, provider, model, openai_api=api)
    assert view.exit_code == 0 and not stand_in.invalid
    assert [done.feature for done in project.events(TaskDone) if done.outcome in ("fail", "conflict")] == ["F03"]
    assert view.usage.tokens == stand_in.ledger.tokens


def test_the_demo_never_writes_into_a_folder_that_holds_something_else(project):
    done = project.commit({"README.md": "Mine"}).cli("demo", ".")
    assert (done.returncode, "not an empty folder" in done.stderr) == (2, True)
    assert project.git("status", "--porcelain") == ""
