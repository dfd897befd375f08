"""`plan`, in a folder that is no repository."""

import json
import re
import shutil

import pytest

from greenline.features.feature import LIST_PATH
from tests.project import feature

FEATURES = [
    feature("A", "touch ran.txt", state="passing", owner="x"),
    feature("B", "make b || true", depends_on=["A"], estimate=30),
    feature("C", estimate=5, flow="fast"),
    feature("D", "make d", depends_on=["B", "C"], estimate=10),
]


@pytest.fixture
def folder(project):
    shutil.rmtree(project.root / ".git")
    project.write({LIST_PATH: json.dumps(FEATURES)})
    return project


def test_plan_shows_the_graph_and_runs_nothing(folder):
    done = folder.cli("plan", "--workers", "1", env={"PATH": "", "PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert done.stdout.startswith(f"4 features from {LIST_PATH} (native)\n\nWave 1\n* B  B works\n")
    for line in (
        "flow fast: the feature names it",
        "3 to build, 1 done.",
        "Critical path (*): B → D (2 features, 40m00s)",
        "Workers: it can use 2 at once, and --workers is 1.",
        "By the estimates it takes 45m00s.",
    ):
        assert line in done.stdout
    assert "warning: B: its command cannot fail" in done.stderr
    assert [path.name for path in folder.root.iterdir()] == [".agent"]
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "pydantic" in imported and not imported & {"ray", "openai", "anthropic", "google", "asyncio", "yaml", "rich"}


def test_what_most_features_share_is_said_once(folder):
    folder.write({LIST_PATH: json.dumps([*map(feature, "ABC"), feature("D", kind="docs", flow="fast")])})
    out = folder.cli("plan").stdout
    own, _, usual = out.partition("Where nothing else is said")
    assert "kind docs" in own and "flow fast" in own
    assert all(out.count(words) == usual.count(words) == 1 for words in ("left to the tester", "it has no command"))


def test_json_gives_every_feature_in_the_native_form(folder):
    done = folder.cli("plan", "--json")
    plan = json.loads(done.stdout)
    assert [(each["id"], each["state"], each["verification"]) for each in plan["features"]] == [
        (each["id"], each.get("state", "not_started"), each["verification"]) for each in FEATURES
    ]
    assert plan["features"][0]["owner"] == "x"
    assert (plan["critical_path"], plan["useful_workers"], plan["flows"]["C"]["flow"]) == (["B", "D"], 2, "fast")
    assert f"{LIST_PATH} (native)" in done.stderr


def test_text_stays_text_in_mermaid(folder):
    hostile = {"id": 'end"]', "behavior": '<b>%%{init}%% `x` #1; \x1b[2J"]\nclick n1 call f()', "depends_on": ["A"]}
    folder.write({LIST_PATH: json.dumps([feature("A"), hostile])})
    lines = folder.cli("plan", "--mermaid").stdout.splitlines()
    assert lines[0] == "flowchart LR" and lines[3] == "  n1 ==> n2"
    assert re.fullmatch(r'  n2\["(?:[\w :]|#\d+;)+"\]', lines[2])


def test_a_list_may_come_through_a_pipe(folder, tmp_path):
    (tmp_path / "issues").write_text('[{"number": 3, "title": "One"}]')
    with open(tmp_path / "issues") as issues:
        assert folder.cli("plan", "-", stdin=issues).stdout.startswith("1 feature from standard input (GitHub issues)")


def test_faults_give_exit_2_and_print_no_plan(folder):
    folder.write({"greenline.toml": "wokers = 1", LIST_PATH: json.dumps([feature("A", depends_on=["Z"])])})
    done = folder.cli("plan", "--json")
    assert (done.returncode, done.stdout) == (2, "")
    assert re.findall(r"(?m)^error: (\S+)", done.stderr) == ["greenline.toml:1:", f"{LIST_PATH}:1:"]


def test_a_misspelt_flow_is_refused_but_no_plugin_is_run_to_find_out(folder):
    assert "did you mean direct" in folder.cli("plan", "--flow", "dirct").stderr
    folder.write({"greenline.toml": 'plugins = ["mine.py"]', "mine.py": "open('ran.txt', 'w')"})
    assert folder.cli("plan", "--flow", "mine").returncode == 0
    assert not (folder.root / "ran.txt").exists()


def test_plan_warns_of_a_step_whose_failure_is_hidden(folder):
    folder.write({LIST_PATH: json.dumps([feature("A", "mypy; pytest")])})
    assert "A: the command passes even if `mypy` fails" in folder.cli("plan").stderr
