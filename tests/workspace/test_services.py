"""Real PostgreSQL, Redis and small servers, in real workspaces."""

import asyncio
import shutil
import socket

import pytest

from greenline.client.config import load_settings
from greenline.errors import Refusal
from greenline.workspace.readiness import require_ready
from greenline.workspace.services import ServiceFailed
from tests.project import feature, need, shell_agent, states
from tests.workspace.helpers import PROGRAM, with_and_without_sandbox

DB = {"use": "postgres"}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return trial.getsockname()[1]


def says(port, first=""):
    """A service that answers with what kept.txt held when it started."""
    run = f"{first}mkdir -p $TMPDIR/site && cp kept.txt $TMPDIR/site && cd $TMPDIR/site && python -m http.server {port}"
    return {"run": f"{run} --bind 127.0.0.1", "ready": f"http://127.0.0.1:{port}"}


def get(port):
    return f"exec 3<>/dev/tcp/127.0.0.1/{port}; printf 'GET /kept.txt HTTP/1.0\\r\\n\\r\\n' >&3; tail -n1 <&3"


@with_and_without_sandbox
def test_each_run_has_fresh_servers_whatever_the_user_has_set(mode, open_workspace, project, monkeypatch):
    need("psql", "redis-cli")
    theirs = "postgresql://me@127.0.0.1:9/development"
    monkeypatch.setenv("DATABASE_URL", theirs)
    project.commit({".gitignore": ".env\n"}).write({".env": f"export DATABASE_URL={theirs}\nCOLOUR=red\n"})
    ready = open_workspace(
        services={"db": DB | {"run": "psql -c 'create table t (n int)'"}, "cache": {"use": "redis"}},
        env={"DATABASE_URL": theirs, "ALIAS": "$DATABASE_URL", "DEBUG": True},
        pass_env=["DATABASE_URL"],
        copy_files=[".env"],
    )
    script = """
        . ./.env; echo $COLOUR $DEBUG; test "$ALIAS" = "$DATABASE_URL" || exit
        psql "$DATABASE_URL" -qAtc "insert into t values (1); select count(*), lower('É') from t"
        python -c 'import os, redis; print(redis.from_url(os.environ["REDIS_URL"]).incr("n"))'
    """
    assert [ready.out(script, beside="services") for _ in range(2)] == ["red true\n1|é\n1"] * 2
    assert ready.out("echo $DATABASE_URL").endswith("127.0.0.1:1/postgres")  # as for a set-up, which has the network
    assert theirs in (project.root / ".env").read_text()


@with_and_without_sandbox
def test_an_entry_of_env_is_built_only_from_what_the_command_may_see(mode, open_workspace, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-7Hq2Lw9x")
    ready = open_workspace(env={"PATH": "/tools/bin:$PATH", "COPY": "${SHOP_TOKEN}"})
    path, copy = ready.out('echo "$PATH"; echo "$COPY"').splitlines()
    assert (path.startswith("/tools/bin:/"), copy) == (True, "${SHOP_TOKEN}")


def test_a_database_on_a_shared_loopback_has_another_port_and_a_password(sandboxed, open_workspace):
    need("psql")
    ready = open_workspace(pool="agent", services={"db": DB})
    script = "test $PGPORT != 5432 && psql -Atc 'select 1' && ! PGPASSWORD=wrong psql -c '' 2>/dev/null"
    assert ready.out(script, beside="services", access=PROGRAM) == "1"


@pytest.mark.parametrize(
    ("service", "said"),
    [
        ({"run": "echo no table; exit 3", "ready": "false"}, "ends with exit 3 before it is ready.*\nno table"),
        ({"run": "echo stuck; sleep 600", "ready": "tcp://127.0.0.1:9"}, "does not answer at .* within 1 s.*\nstuck"),
        ({"use": "redis"}, "needs redis-server"),
    ],
)
def test_a_service_that_does_not_start_is_refused_with_its_log(sandboxed, open_workspace, monkeypatch, service, said):
    ready = open_workspace(services={"web": service}, service_timeout=1 if "tcp" in str(service) else 60)
    which = shutil.which
    monkeypatch.setattr(shutil, "which", lambda name: None if name.endswith("-server") else which(name))
    with pytest.raises(Refusal, match=f"the service web {said}"):
        ready.wait(require_ready(ready.store, ready.settings, ready.base.commit))


def test_the_users_own_server_is_never_taken_for_the_service(open_workspace):
    with socket.create_server(("127.0.0.1", 0)) as theirs:
        ready = open_workspace(services={"web": says(theirs.getsockname()[1])}, network=True)
        with pytest.raises(ServiceFailed, match="another program listens"):
            ready.run("true", beside="services")


def test_without_a_loopback_of_their_own_workspaces_take_turns(open_workspace):
    port = free_port()
    spaces = [open_workspace(services={"web": says(port)}, sandbox="off") for _ in range(3)]
    for number, each in enumerate(spaces):
        (each.workspace.path / "kept.txt").write_text(str(number))

    async def all_at_once():
        return await asyncio.gather(*(each.workspace.run(get(port), beside="services") for each in spaces))

    assert [done.output for done in spaces[0].wait(all_at_once())] == ["0", "1", "2"]


@with_and_without_sandbox
def test_an_agents_services_last_for_its_turn_and_follow_its_edits(mode, open_workspace):
    port = free_port()
    ready = open_workspace(pool="agent", services={"web": says(port, first="! grep -q broken kept.txt && ")})

    def out(command, **options):
        return ready.run(command, beside="turn", **options).output.strip()

    job = out("sleep 600 & echo $!")
    assert out(get(port)) == "kept"
    assert "GET /kept.txt" in out("cat $GREENLINE_APP/web.log")
    assert out("$GREENLINE_APP/restart web; grep -c kept $GREENLINE_APP/web.log") == "ready: web\n0"
    assert "no such service" in out("$GREENLINE_APP/restart db")
    assert out("echo begun; sleep 600", timeout=0.5).endswith("[stopped at the time limit of 0.5 s]")
    out("echo broken > kept.txt")
    assert out("echo new > kept.txt").endswith("before this call, the service web ends with exit 1 before it is ready]")
    assert out(get(port)) == "[restarted on your changes: web]\nnew"
    assert out(f"kill -0 {job} && echo alive") == "alive"


def test_a_failure_comes_with_what_the_app_said_once_it_was_ready(sandboxed, open_workspace):
    ready = open_workspace(services={"web": says(8000, first="echo migrating; ")})
    ready.run(get(8000), beside="services")
    assert "GET /kept.txt" in ready.workspace.service_logs and "migrating" not in ready.workspace.service_logs


def test_an_agent_whose_sandbox_met_a_limit_gets_a_new_one(sandboxed, open_workspace):
    ready = open_workspace(pool="agent", max_processes=10)
    done = ready.run("for n in $(seq 12); do sleep 600 & done; wait", beside="turn")
    assert (done.code, done.output.strip()) == (137, "[stopped at the limit of 10 processes]")
    assert ready.out("echo again", beside="turn").endswith("is gone]\nagain")


def test_work_that_breaks_a_service_is_red_and_goes_back_with_the_log(project):
    port = free_port()  # an outside program shares the machine's loopback
    project.commit({"kept.txt": "kept\n"}, [feature("F1", f"{{ {get(port)}; }} | grep new")])
    agent = shell_agent(F1_1="echo broken > kept.txt", F1_2="grep -q 'read 42' && echo new > kept.txt")
    first = "if grep -q broken kept.txt; then echo cannot read $((6 * 7)); exit 1; fi; "
    assert states(project.run(agent_cmd=agent, services={"web": says(port, first)})) == {"F1": "passing"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("[services.db]\nuse = 'postgress'", "did you mean postgres"),
        ("[services.web]\nready = 'true'", "`services.web` needs use"),
        ("[services.web]\nrun = 'x'\nafter = ['db']", "has no db, after which web should start"),
        ("[services.a]\nrun = 'x'\nafter = 'b'\n[services.b]\nrun = 'x'\nafter = 'a'", "a -> b -> a"),
        ("[services.web]\nrun = 'x'\nready = 'http://example.com'", "on this machine"),
        ("[services.web]\nrun = 'x'\nready = 'http://localhost:99999'", "out of range"),
        ("[services.'../x']\nrun = 'x'", "cannot have one named"),
        ("[env]\n'A B' = 'x'", "cannot set 'A B'"),
        ("[env.A]\nb = 'x'", "must be text"),
    ],
)
def test_a_wrong_service_is_named_with_its_line(tmp_path, text, said):
    (tmp_path / "greenline.toml").write_text(text)
    with pytest.raises(Refusal, match=rf"greenline.toml:\d.*{said}"):
        load_settings(tmp_path, {})
