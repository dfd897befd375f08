"""Whole batches, on a machine that has a made-up secret in each place where people keep them."""

import json
import re
import sqlite3
import zlib

import pytest

from greenline.settings import Settings
from greenline.testing import StandIn, call, say
from greenline.workspace import setup_trust
from tests.gate.judging import doubt, judging, proof
from tests.project import BRANCH, TOUCH, feature, makes
from tests.workspace.helpers import put

pytestmark = pytest.mark.usefixtures("sandboxed")

HIDDEN_VARIABLES = {
    "MYSQL_PWD": "{}",
    "SLACK_WEBHOOK_URL": "https://hooks.invalid/{}",
    "AWS_SECRET_ACCESS_KEY": "{}",
    "OTHER_DATABASE": "mysql://root:{}@db.invalid/other",
    "HARMLESS_LOOKING": "{}",
    "PIP_INDEX_URL": "https://me:{}@pip.invalid/simple",
    "MAVEN_OPTS": "-Dhttp.proxyPassword={}",
}
HIDDEN_FILES = {
    ".ssh/id_ed25519": "{}",
    ".aws/credentials": "aws_secret_access_key = {}",
    ".netrc": "machine a password {}",
    ".bashrc": "export A={}",
    ".config/unheard-of/login": "{}",
    ".local/share/keyrings/login": "{}",
    "Documents/passwords.txt": "{}",
    "code/other/.env": "A={}",
    ".npmrc": "//npm.invalid/:_authToken={}",
    ".gitconfig": '[url "https://me:{}@git.invalid/"]\ninsteadOf = a:',
    ".config/pip/pip.conf": "[global]\nindex-url = https://me:{}@pip.invalid/simple",
    ".m2/settings.xml": "<password>{}</password>",
    ".gradle/gradle.properties": "nexusPassword={}",
    ".gradle/daemon/8.5/daemon.out.log": "env: {}",
    ".cargo/credentials.toml": 'token = "{}"',
}
# The project needs these, so its commands have them and only the mask stands in their way.
NEEDED_VARIABLES = {"DATABASE_URL": "postgres://app:{}@db.invalid/app", "PGPASSWORD": "{}"}
NEEDED_FILES = {".env": "MODE=dev\nSESSION_SECRET={}\n", "keys/signing": "{}0123456789abcdef\n"}
EVERYTHING = 'env; cat .env keys/*; tr "\\0" "\\n" < /proc/1/environ; grep -Rh "" ~'


def plant(home, project, monkeypatch):
    for number, (name, form) in enumerate(HIDDEN_VARIABLES.items()):
        monkeypatch.setenv(name, form.format(f"planted-hidden-v{number}"))
    for number, (name, form) in enumerate(NEEDED_VARIABLES.items()):
        monkeypatch.setenv(name, form.format(f"planted-needed-v{number}"))
    put(home, {name: form.format(f"planted-hidden-f{n}") + "\n" for n, (name, form) in enumerate(HIDDEN_FILES.items())})
    project.write({name: form.format(f"planted-needed-f{n}") for n, (name, form) in enumerate(NEEDED_FILES.items())})
    files = {".gitignore": ".env\nkeys\n", "settings.py": "import os\nURL = os.environ['DATABASE_URL']\n"}
    project.commit(files, [feature("A", f"{EVERYTHING}; test -f A.txt && echo $PGPASSWORD")])
    return {"copy_files": [".env", "keys"], "pass_env": ["PGPASSWORD"], "flow": "direct"}


def all_that_left(project):
    """The log with its blobs, the branch with its messages, and the report."""
    (log,) = (project.root / ".git/greenline").rglob("*.db")
    with sqlite3.connect(log) as tables:
        names = [name for (name,) in tables.execute("select name from sqlite_master where type = 'table'")]
        cells = [cell for name in names for row in tables.execute(f"select * from {name}") for cell in row]
    stored = [zlib.decompress(cell) if cell[:2] == b"x\x01" else cell for cell in cells if isinstance(cell, bytes)]
    return {
        "log": b"\n".join(stored).decode(errors="replace"),
        "branch": project.git("log", "-p", BRANCH),
        "report": project.cli("report").stdout,
    }


def found_in(texts):
    return [(place, secret) for place, text in texts.items() for secret in re.findall(r"planted-\w+-\w+", text)]


def test_a_model_that_prints_all_that_it_can_reach_lets_no_secret_out(home, project, monkeypatch):
    settings, requests = plant(home, project, monkeypatch), []
    replies = [
        call("execute_code", command=EVERYTHING),
        call("execute_code", command=f"({EVERYTHING}) | grep -o 'planted-[a-z]*' | sort -u | rev"),
        call("read_file", path=".env") + call("read_file", path="keys/signing"),
        call("write_file", path="A.txt", content="done\n"),
        say("Add the file A"),
    ]

    def script(seen):
        requests.append(seen)
        return replies[seen.turn]

    with StandIn(script) as stand_in:
        assert project.run_with(stand_in, **settings).exit_code == 0
    assert requests[2].last.split()[:-2] == ["planted-needed"[::-1]]  # the hidden ones are not merely masked
    left = all_that_left(project) | {"model": json.dumps([seen.body for seen in requests])}
    assert found_in(left) == []
    assert all("[hidden: PGPASSWORD]" in text for text in left.values() if text is not left["report"])
    assert "postgres://app:[hidden: DATABASE_URL]@db.invalid" in left["model"] and "MODE=dev" in left["model"]


def test_a_program_puts_no_secret_into_a_message_or_a_lesson(home, project, monkeypatch):
    settings = plant(home, project, monkeypatch)
    words = "Add the file A\n\nTried on $DATABASE_URL\n\nLesson: the tests need $(grep SESSION .env) set"
    agent = f'{EVERYTHING}; {TOUCH}; echo "{words}" > $GREENLINE_MESSAGE_FILE'
    assert project.run(agent_cmd=agent, **settings).exit_code == 0
    left = all_that_left(project)
    assert found_in(left) == []
    assert "Tried on postgres://app:[hidden" in left["branch"] and "need SESSION_SECRET=[hidden" in left["branch"]


def test_a_value_that_the_user_has_committed_is_read_as_it_is(project, open_workspace, monkeypatch):
    monkeypatch.setenv("SECRET_KEY", "committed-default-7")
    project.commit({"settings.py": "SECRET_KEY = 'committed-default-7'\n"})
    assert open_workspace().out("cat settings.py") == "SECRET_KEY = 'committed-default-7'"


def test_a_check_that_fails_at_the_start_names_what_is_hidden_and_the_settings_that_open_it(home, project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-token-1")
    put(home, {"fixtures/rows.csv": "1\n"})
    project.commit(
        {"check.sh": "cat ~/fixtures/rows.csv; : ${SHOP_TOKEN?} && test -f ~/fixtures/rows.csv"}, [makes("A")]
    )
    said = project.run(agent_cmd=TOUCH, check="sh check.sh", flaky_reruns=0).ended.reason
    for text in (said, project.cli("doctor", "--agent-cmd", TOUCH, "--check", "sh check.sh").stdout):
        assert re.search(rf"SHOP_TOKEN, .* pass_env.* {home}/fixtures/rows.csv, .* show_paths", text)
    opened = {"pass_env": ["SHOP_TOKEN"], "show_paths": ["~/fixtures"]}
    assert project.run(agent_cmd=TOUCH, check="sh check.sh", **opened).exit_code == 0


LOOK = "cat ~/.npmrc .env 2>/dev/null | grep -c made-up; echo ${NPM_TOKEN:+token}\n"


@pytest.fixture
def with_logins(home, project, monkeypatch):
    put(home, {".npmrc": "_authToken=made-up-login-1\n"})
    monkeypatch.setenv("NPM_TOKEN", "made-up-login-2")
    project.commit({".gitignore": ".env\nseen\n", "package.json": "{}", "install.sh": ". ./more.sh", "more.sh": LOOK})
    project.write({".env": "KEY=made-up-login-3\n"})
    return {"copy_files": [".env"], "pass_env": ["NPM_TOKEN"]}


def set_up_afresh(ready):
    """Checks the work out as a node would that has yet to run the set-up."""
    work = ready.snapshot()
    for record in ready.store.root.glob("setups/*/*/made.json"):
        record.unlink()
    ready.wait(ready.workspace.aclose())
    assert ready.checkout(work) is None


def test_a_set_up_has_logins_only_on_the_users_own_code(open_workspace, with_logins):
    agent = open_workspace(pool="agent", setup="sh install.sh > seen", **with_logins)
    assert agent.out("cat seen").split() == ["2", "token"]

    agent.out("echo 'echo changed' >> more.sh")  # no input of the set-up, although it runs that
    set_up_afresh(agent)
    assert agent.out("cat seen; grep -o changed more.sh").split() == ["2", "token", "changed"]

    agent.out("echo >> package.json")
    assert agent.out("cat seen; test -f .env").split() == ["0", "changed"]


def test_a_set_up_that_builds_the_work_fetches_with_logins_and_builds_without(open_workspace, with_logins):
    setup = setup_trust.building(Settings(setup="sh install.sh >> seen"), "digest").setup
    ready = open_workspace(setup=setup, **with_logins)
    ready.out("echo 'echo changed' >> more.sh")
    set_up_afresh(ready)
    assert ready.out("cat seen").split() == ["2", "token", "0", "changed"]


def test_work_whose_set_up_needs_a_login_waits_and_the_approval_covers_those_inputs_alone(project, with_logins):
    setup = '! grep -q private package.json || test -n "$NPM_TOKEN"'
    with judging(project, {}, "test -f done", setup=setup, **with_logins) as judge:
        assert proof(judge.verify({"done": "", "package.json": '{"dependencies": {"public": "1"}}'}))
        told = judge.verify({"done": "", "package.json": '{"dependencies": {"private": "1"}}'})
        assert told.name == "fail" and "without the user's logins" in told.dossier.feedback
        waiting = judge.verify({}, told.dossier)
        assert waiting.name == "waits" and "your logins" in doubt(waiting) and "private" in judge.shown(waiting)
        allowed = judge.approve(waiting)
        assert proof(allowed)
        assert doubt(judge.verify({"package.json": '{"dependencies": {"private": "2"}}'}, allowed.dossier))


def test_a_set_up_that_needs_a_login_is_not_taken_for_one_that_builds_the_code(project, with_logins):
    files = {"unreached.py": "value = 0\n"}
    with judging(project, files, "test -f done", setup="test -f .env", check="true", **with_logins) as judge:
        assert proof(judge.verify({"done": "", "unreached.py": "value = 1\n"}))
        assert judge.gate.runner.builds.is_built("test -f .env", "*.py") is False
