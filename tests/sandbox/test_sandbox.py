"""What a command can see, write and reach."""

import asyncio
import os
import socket
import socketserver
import threading
from pathlib import Path

import pytest

from greenline.sandbox.bubblewrap import Access
from tests.project import Project, need
from tests.workspace.helpers import PROGRAM, contents, in_any_sandbox, put, script, with_and_without_sandbox

SECRET_FILES = (".ssh/id_ed25519", ".aws/credentials", ".ray/auth_token", ".netrc", ".config/gh/hosts.yml", ".npmrc")
LOGINS = (".claude/.credentials.json", ".codex/auth.json")


@pytest.fixture
def echo_port():
    """A server on the host's loopback. It answers when the caller has finished."""

    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(self.rfile.read())

    with socketserver.TCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_address[1]
        server.shutdown()


def call(port):
    return f"""python -c '
import socket
with socket.create_connection(("localhost", {port})) as line:
    line.sendall(b"x" * 1_000_000)
    line.shutdown(socket.SHUT_WR)
    print(len(line.makefile("rb").read()))'"""


def test_the_workspace_appears_at_the_repositorys_own_path(sandboxed, open_workspace, project):
    project.write({"kept.txt": "uncommitted\n"})
    assert open_workspace().out(f"pwd -P; cat {project.root}/kept.txt").split() == [str(project.root), "kept"]


def test_a_command_sees_only_its_own_processes_and_has_no_privileges(sandboxed, open_workspace):
    ready = open_workspace()
    assert ready.out("echo /proc/[0-9]*") == "/proc/1 /proc/2"
    assert int(ready.out("grep CapEff /proc/self/status").split()[1], 16) == 0


def test_each_workspace_has_its_own_tmp_until_the_next_checkout(sandboxed, open_workspace, tmp_path):
    (tmp_path / "on-the-host").touch()
    one, other, name = open_workspace(), open_workspace(), f"/tmp/note-{os.urandom(4).hex()}"
    one.out(f"touch {name} /var/tmp/note; test ! -e {tmp_path}/on-the-host")
    assert [each.run(f"test -e {name}").code for each in (one, other)] == [0, 1]
    assert not os.path.exists(name)
    one.checkout()
    assert one.run(f"test -e {name}").code == 1


def test_commands_side_by_side_may_listen_on_one_port(sandboxed, open_workspace, tmp_path, echo_port):
    os.mkfifo(meet := tmp_path / "meet")
    one, other = open_workspace(caches=[str(meet)]), open_workspace(caches=[str(meet)])
    listen = f'python -c \'import socket; s = socket.create_server(("127.0.0.1", {echo_port})); open("{meet}", "%s")\''

    async def both():
        return await asyncio.gather(one.workspace.run(listen % "r"), other.workspace.run(listen % "w"))

    assert [done.code for done in one.wait(both())] == [0, 0]


def test_there_is_no_network_unless_it_is_allowed(sandboxed, open_workspace, echo_port):
    closed = open_workspace()
    assert "ConnectionRefusedError" in closed.run(call(echo_port)).output
    assert closed.out(call(echo_port), access=PROGRAM) == "1000000"
    assert open_workspace(network=True).out(call(echo_port)) == "1000000"
    assert open_workspace(setup=f"{call(echo_port)} > fetched").out("cat fetched") == "1000000"


def test_only_forwarded_ports_are_reached(sandboxed, open_workspace, echo_port):
    with socket.create_server(("127.0.0.1", 0)) as other:
        ready = open_workspace(forward_ports=[echo_port])
        assert ready.out(f"{call(echo_port)}; {call(echo_port)}").split() == ["1000000"] * 2
        assert "ConnectionRefusedError" in ready.run(call(other.getsockname()[1])).output


@in_any_sandbox
def test_writes_last_only_in_the_workspace_and_named_caches(mode, open_workspace, project, home, not_in_tmp, tmp_path):
    put(home, {"notes": "mine"})
    before = contents(project.root)
    ready = open_workspace(caches=[str(not_in_tmp / "cache"), "~/.tool"])
    places = f"{home}/notes {home}/new {not_in_tmp}/new {tmp_path}/new {project.root}/new .git/new"
    ready.run(f"for file in {places} {not_in_tmp}/cache/new ~/.tool/new; do echo written > $file; done")
    assert contents(home) == {home / "notes": b"mine", home / ".tool/new": b"written\n"}
    assert contents(not_in_tmp) == {not_in_tmp / "cache/new": b"written\n"}
    assert contents(project.root) == before
    assert not (tmp_path / "new").exists()
    assert ready.changes() == {"new": "100644"}


@with_and_without_sandbox
def test_secrets_are_taken_out_of_the_environment_and_the_rest_stays(mode, open_workspace, monkeypatch):
    ours = ["RAY_AUTH_TOKEN", "GREENLINE_TOKEN", "GREENLINE_BUS"]
    keys = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "OPENROUTER_KEY"]
    plain = ["TOKENIZERS_PARALLELISM", "DATABASE_URL", "KEYBOARD", "GIT_AUTHOR_NAME", "PGPASSWORD"]
    for name in (*ours, *keys, *plain):
        monkeypatch.setenv(name, f"dummy-value-of-{name}")
    monkeypatch.setenv("ALIAS", "Bearer dummy-value-of-GEMINI_API_KEY")
    ready = open_workspace(pass_env=["PGPASSWORD", "GREENLINE_TOKEN"])

    def seen(**options):
        return {row.partition("=")[0] for row in ready.out("env", **options).splitlines() if "dummy-value" in row}

    assert seen() == set(plain)
    assert seen(access=PROGRAM) == {*plain, *keys, "ALIAS"}
    assert seen(access=Access(program=True, env=("ANTHROPIC_*",))) == {*plain, "ANTHROPIC_API_KEY"}


def test_no_process_in_the_sandbox_holds_a_key(sandboxed, open_workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    everything = open_workspace().out("cat /proc/[0-9]*/environ /proc/1/cmdline")
    assert "GREENLINE_SLOT" in everything
    assert "dummy-key" not in everything


@in_any_sandbox
@pytest.mark.parametrize("access", [Access(), PROGRAM], ids=["command", "program"])
def test_credentials_state_other_workspaces_and_holdout_are_out_of_reach(
    mode, home, open_workspace, monkeypatch, access
):
    project = Project(home / "code/project").commit({"a": ""})
    project.git("worktree", "add", "-q", str(home / "code/linked"))
    project.root = home / "code/linked"
    secret = (*SECRET_FILES, *LOGINS, "held/test_hidden.py", "service/log.db", "cloud.json")
    put(home, dict.fromkeys((*secret, "code/project/.git/greenline/log.db", "notes.txt"), "dummy-secret"))
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(home / ".cache/greenline"))
    monkeypatch.setenv("GREENLINE_STATE_DIR", str(home / "service"))
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(home / "cloud.json"))
    open_workspace(project).out("echo dummy-secret > candidate.txt")
    found = open_workspace(project, holdout_dir=str(home / "held")).out("grep -rl dummy-secret ~", access=access)
    assert found.split() == [str(home / "notes.txt")]


def test_a_link_to_a_secret_folder_leads_nowhere(sandboxed, home, open_workspace, tmp_path, monkeypatch):
    put(home, {".ssh/key": "dummy-secret", "notes.txt": "plain"})
    (tmp_path / "alias").symlink_to(home)
    monkeypatch.setenv("SOME_FOLDER", str(tmp_path / "alias"))
    assert open_workspace().run("cat $SOME_FOLDER/notes.txt $SOME_FOLDER/.ssh/key 2>/dev/null").output == "plain"


def test_only_the_set_up_has_the_registry_login(sandboxed, home, open_workspace):
    put(home, {".npmrc": "dummy-login"})
    assert open_workspace(setup="wc -c < ~/.npmrc > size").out("cat size; wc -c < ~/.npmrc").split() == ["11", "0"]


@in_any_sandbox
def test_a_program_keeps_its_own_login_and_no_other(mode, home, open_workspace):
    put(home, dict.fromkeys(LOGINS, "dummy-login"))
    ready, look = open_workspace(agent_cmd="codex exec"), "grep -rl dummy-login ~"
    assert ready.out(f"{look}; echo new > ~/.codex/auth.json", access=PROGRAM) == f"{home}/.codex/auth.json"
    assert (home / ".codex/auth.json").read_text() == "new\n"
    assert ready.out(look, access=Access(program=True, folders=("~/.claude",))) == f"{home}/{LOGINS[0]}"
    assert ready.run(look).output == ""


@in_any_sandbox
def test_toolchains_work_under_home_and_under_tmp_and_through_links(
    mode, home, open_workspace, tmp_path_factory, monkeypatch
):
    prefix, linked, links = (tmp_path_factory.mktemp("tools") for _ in range(3))
    for folder, name in ((home / ".tools", "one"), (prefix, "two"), (linked, "three")):
        put(folder, {"lib/data": f"{name}\n"})
        script(folder / "bin" / name, f"cat {folder}/lib/data")
    (links / "three").symlink_to(linked / "bin/three")
    monkeypatch.setenv("PATH", f"{home}/.tools/bin:{prefix}/bin:{links}:{os.environ['PATH']}")
    ready = open_workspace()
    for access in (Access(), PROGRAM):
        assert ready.out("one; two; three", access=access).split() == ["one", "two", "three"]
        ready.run(f"for tools in ~/.tools {prefix} {linked}; do echo changed > $tools/lib/data; done", access=access)
    assert ready.out("one; two; three").split() == ["one", "two", "three"]


def test_a_script_under_tmp_can_be_a_check(sandboxed, open_workspace, tmp_path, tmp_path_factory):
    apart = tmp_path_factory.mktemp("checks")
    put(apart, {"data": "apart\n"})
    checks = script(tmp_path / "check.sh", "echo beside"), script(apart / "check.sh", f"cat {apart}/data")
    assert open_workspace().out(f"sh {checks[0]} && '{checks[1]}'").split() == ["beside", "apart"]


@pytest.mark.parametrize("where", ["tmp_path", "not_in_tmp"])
def test_a_program_logs_beside_the_repository_where_no_other_command_looks(
    sandboxed, home, open_workspace, request, where
):
    parent = request.getfixturevalue(where)
    project, sibling = (Project(parent / name).commit({"file": f"{name}\n"}) for name in ("repo", "sibling"))
    put(parent, {"plan": "the plan\n"})
    agent = script(parent / "agent.sh", 'cd "$(dirname "$0")"; cat plan >> log; touch conftest.py; : > sibling/file')
    ready = open_workspace(project, agent_cmd=str(agent))
    ready.run(str(agent), access=PROGRAM)
    assert (parent / "log").read_text() == "the plan\n"
    assert (parent / "conftest.py").exists()
    assert sibling.git("status", "--porcelain") == ""
    assert ready.out("cat ../sibling/file") == "sibling"
    assert not {"conftest.py", "log"} & set(ready.out("ls ..").split())


def test_a_program_that_names_nothing_beside_the_repository_cannot_write_there(
    sandboxed, home, open_workspace, not_in_tmp
):
    ready = open_workspace(Project(not_in_tmp / "repo").commit(), agent_cmd="some-program --yes")
    assert "Read-only" in ready.run("touch ../new", access=PROGRAM).output


def test_beside_a_repository_in_home_a_program_writes_only_what_it_names(
    sandboxed, open_workspace, not_in_tmp, monkeypatch
):
    monkeypatch.setenv("HOME", str(not_in_tmp))
    script(not_in_tmp / "agents/run.sh", 'echo own > "$(dirname "$0")/state"; echo logged; echo bad > ~/.bashrc')
    command = "~/agents/run.sh >> ~/agent.log 2>/dev/null"
    open_workspace(Project(not_in_tmp / "repo").commit(), agent_cmd=command).run(command, access=PROGRAM)
    assert [(not_in_tmp / name).read_text() for name in ("agents/state", "agent.log")] == ["own\n", "logged\n"]
    assert not (not_in_tmp / ".bashrc").exists()


def test_a_program_cannot_move_a_hidden_folder_out_of_its_cover(sandboxed, open_workspace, tmp_path_factory):
    outer = tmp_path_factory.mktemp("outer")
    put(outer, {"held/test.py": "dummy-secret"})
    assert open_workspace(holdout_dir=str(outer / "held")).run(f"mv {outer} {outer}-moved", access=PROGRAM).code == 1
    assert (outer / "held/test.py").exists()


def test_a_link_left_in_tmp_does_not_lead_the_next_mount_astray(sandboxed, open_workspace, project, not_in_tmp):
    ready, top = open_workspace(), Path(*project.root.parts[:3])
    if top.parent != Path("/tmp"):
        pytest.skip("the repository is not under /tmp")
    ready.out(f"mv {top} /tmp/moved && ln -s {not_in_tmp} {top}")
    assert ready.out("cat kept.txt") == "kept"
    assert not list(not_in_tmp.iterdir())


@in_any_sandbox
@pytest.mark.parametrize("path", ["/no-such-folder/project", "/usr/no such/project"])
def test_a_batch_from_another_machine_appears_at_a_path_that_this_one_lacks(mode, open_workspace, path):
    ready = open_workspace(travels=True, source={"path": path, "git_dir": os.devnull})
    assert ready.out("pwd; git show HEAD:kept.txt").splitlines() == [path, "kept"]
    assert not os.path.exists(Path(path).parent)


def test_a_batch_from_another_machine_gets_nothing_that_lies_at_its_path(sandboxed, open_workspace, project):
    project.write({".env": "dummy-secret", "node_modules/a/index.js": ""})
    assert open_workspace(travels=True, copy_files=[".env"]).out("ls -A").split() == [".git", "kept.txt"]


@in_any_sandbox
def test_cargo_builds_with_no_setting(mode, open_workspace, project):
    need("cargo")
    manifest = '[package]\nname = "a"\nversion = "0.1.0"\nedition = "2021"\n'
    project.commit({"Cargo.toml": manifest, "src/main.rs": 'fn main() { println!("built"); }'})
    assert open_workspace().out("cargo run -q") == "built"


@in_any_sandbox
def test_go_can_write_to_its_build_cache(mode, open_workspace, project):
    need("go")
    project.commit({"go.mod": "module a\n", "a.go": "package a\n"})
    assert open_workspace().out("go build ./... && ls $(go env GOCACHE) | wc -l") != "0"
