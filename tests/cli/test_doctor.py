import re

import pytest
import typer

from greenline.cli.commands.doctor import command
from greenline.testing import StandIn, fail, say
from tests.models.test_live import obedient
from tests.project import feature, makes

PYTEST = "python -m pytest -q"


@pytest.fixture
def doctor(project, capsys):
    """Returns the exit code, and each line with single spaces."""

    def doctor(**options):
        typed = dict.fromkeys(name for name in command.__annotations__ if name not in ("list_file", "repo", "live"))
        try:
            command(**typed | {"repo": project.root} | options)
            code = 0
        except typer.Exit as exit:
            code = exit.exit_code
        return code, re.sub(" +", " ", capsys.readouterr().out)

    return doctor


def test_a_sound_project_is_ready_and_nothing_in_it_changes(project):
    project.commit({"test_a.py": "def test_a(): pass", "greenline.toml": f'check = "{PYTEST}"'}, [makes("A")])
    before = sorted(project.root.rglob("*"))
    done = project.cli("doctor", env={"ANTHROPIC_API_KEY": "never-shown"})
    assert done.returncode == 0 and "fail" not in done.stdout and "never-shown" not in done.stdout
    for words in ("1 feature from", "key in ANTHROPIC_API_KEY", "passes in a clean checkout (1 test", "Ready for"):
        assert words in done.stdout
    assert sorted(project.root.rglob("*")) == before


def test_every_fault_is_named_at_once_with_its_cure(project, doctor):
    with StandIn(obedient) as gone:
        address = gone.base_url("anthropic").removeprefix("http://")
    project.commit(features=[makes("A", depends_on=["B"])])
    code, out = doctor(check="echo no database; exit 3", bus=f"redis://{address}")
    assert code == 2 and "4 faults" in out
    assert re.findall(r"^fail (\w+)", out, re.M) == ["list", "model", "cluster", "check"]
    assert "Export GEMINI_API_KEY" in out and "no database" in out


@pytest.mark.parametrize(
    ("options", "line"),
    [
        ({"workers": "many"}, "fail settings --workers"),
        ({"agent": "codx"}, "fail agent there is no agent codx (did you mean codex?)"),
        ({"model": "anthropic"}, "fail model anthropic:claude-sonnet-5-5 needs an API key"),
        ({"agent_cmd": "true", "setup": "exit 7"}, "fail check the set-up `exit 7` fails"),
        ({"agent_cmd": "true", "flow": "dircet"}, "fail batch"),
        ({"agent_cmd": "true", "address": "nonsense"}, "fail cluster"),
    ],
)
def test_what_would_stop_a_run_fails(project, doctor, options, line):
    project.commit(features=[makes("A")])
    code, out = doctor(**options)
    assert code == 2 and line in out


def test_what_a_run_tolerates_only_warns(project, doctor, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    project.commit({"test_a.py": "def test_a(): pass\ndef test_b(): assert 0"})
    code, out = doctor(model="openai:unheard-of", sandbox="off", check=PYTEST)
    assert code == 0 and re.findall(r"^warn (\w+)", out, re.M) == ["list", "sandbox", "model", "check"]
    assert "test_a.py::test_b" in out


def test_a_folder_that_is_no_repository_still_has_its_model_checked(doctor, tmp_path):
    with StandIn(obedient) as gone:
        url = gone.base_url("ollama")
    code, out = doctor(repo=tmp_path, model="ollama:small", base_url=url)
    assert code == 2 and "git init" in out and "Start the server" in out


@pytest.mark.parametrize(
    ("model", "script", "line"),
    [
        ("anthropic", obedient, r"ok model .* used its result, and read \d+ tokens from its cache \(.*cost \$0.00"),
        ("ollama:small", obedient, "warn model .* does not report its cache"),
        ("ollama:small", lambda seen: say("No."), "fail model .* did not call the tool .* --flow fast"),
        ("anthropic", lambda seen: fail("key"), "fail model .* Check the API key in ANTHROPIC_API_KEY"),
        ("anthropic", lambda seen: fail("quota"), "fail model .* Add credit"),
    ],
    ids=range(5),
)
def test_a_model_is_called_only_with_live(project, doctor, model, script, line):
    project.commit(features=[makes("A")])
    with StandIn(script) as stand_in:
        options = {"model": model, "base_url": stand_in.base_url(model.split(":")[0])}
        assert doctor(**options)[0] == 0 and not stand_in.requests
        code, out = doctor(live=True, **options)
    assert re.search(line, out) and code == 2 * line.startswith("fail")


@pytest.mark.parametrize("check", [PYTEST, None])
def test_it_is_not_ready_while_tests_do_not_load_and_names_the_ignored_file_that_they_need(project, doctor, check):
    files = {"test_a.py": "import shop._version", "shop/__init__.py": "", ".gitignore": "_version.py\nnotes.txt\n"}
    project.commit(files, [feature("A", PYTEST)]).write({"shop/_version.py": "", "notes.txt": ""})
    code, out = doctor(agent_cmd="true", check=check)
    assert code == 0 and "Ready" not in out
    assert "cannot load test_a.py" in out and "need shop/_version.py, which git ignores" in out
