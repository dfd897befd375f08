"""What a command can see, write and reach."""

import asyncio
import os
import socket
import socketserver
import threading
from pathlib import Path

import pytest

from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.home import program_logins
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
def test_a_command_sees_only_the_variables_that_something_names(mode, open_workspace, project, monkeypatch):
    ours = ["RAY_AUTH_TOKEN", "GREENLINE_TOKEN", "GREENLINE_BUS"]
    providers = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY"]
    others = ["GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "NPM_CONFIG__AUTH", "SHOP_SECRET", "UNHEARD_OF", "AGENT_KEY"]
    plain = ["CARGO_PROFILE", "GIT_AUTHOR_NAME", "SHOP_PORT", "SHOP_MODE", "PGPASSWORD"]
    for name in (*ours, *providers, *others, *plain):
        monkeypatch.setenv(name, f"dummy-value-of-{name}")
    monkeypatch.setenv("SHOP_HEADER", "Bearer dummy-value-of-GEMINI_API_KEY")
    project.commit({"settings.py": "SHOP_PORT SHOP_SECRET SHOP_HEADER\nshop_mode: str\n"})
    ready = open_workspace(pass_env=["PGPASS*", "GREENLINE_TOKEN"], agent_cmd="agent --key $AGENT_KEY")
    ready.out("echo UNHEARD_OF > asks.txt")
    ready.checkout(ready.snapshot())

    def seen(**options):
        return set(ready.out("env | grep dummy-value | cut -d= -f1", **options).split())

    assert seen() == set(plain)
    assert seen(access=PROGRAM) == {*plain, *providers, "AGENT_KEY", "SHOP_HEADER"}
    assert seen(access=Access(program=True, env=("ANTHROPIC_*",))) == {*plain, "ANTHROPIC_API_KEY"}


def test_no_process_in_the_sandbox_holds_a_key(sandboxed, open_workspace, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "dummy-key")
    everything = open_workspace().out("cat /proc/[0-9]*/environ /proc/1/cmdline")
    assert "GREENLINE_SLOT" in everything
    assert "OPENAI_API_KEY" not in everything


@in_any_sandbox
@pytest.mark.parametrize("access", [Access(), PROGRAM], ids=["command", "program"])
def test_credentials_state_other_workspaces_and_holdout_are_out_of_reach(
    mode, home, open_workspace, monkeypatch, access
):
    project = Project(home / "code/project").commit({"a": ""})
    project.git("worktree", "add", "-q", str(home / "code/linked"))
    project.root = home / "code/linked"
    secret = (*SECRET_FILES, *LOGINS, "held/test_hidden.py", "service/log.db", "cloud.json")
    put(
        home,
        dict.fromkeys((*secret, "code/project/.git/greenline/log.db", "notes.txt", ".nvm/tool"), "token=dummy-secret"),
    )
    monkeypatch.setenv("GREENLINE_CACHE_DIR", str(home / ".cache/greenline"))
    monkeypatch.setenv("GREENLINE_STATE_DIR", str(home / "service"))
    monkeypatch.setenv("RAY_AUTH_TOKEN_PATH", str(home / "cloud.json"))
    open_workspace(project).out("echo dummy-secret > candidate.txt")
    found = open_workspace(project, holdout_dir=str(home / "held")).out("grep -rl dummy-secret ~", access=access)
    assert found.split() == [str(home / ".nvm/tool")]


def test_no_link_variable_or_command_opens_the_home_folder(
    sandboxed, home, open_workspace, project, not_in_tmp, monkeypatch
):
    names = ("notes", ".docker/config.json", "keys.sh", "work/run.sh", ".local/share/keyrings/login", ".fly/config.yml")
    put(home, dict.fromkeys(names, "closed") | {".local/lib/tool": "open", "data/rows": "open", "asked/file": "open"})
    put(not_in_tmp, {"aws/credentials": "closed"})
    (home / ".aws").symlink_to(not_in_tmp / "aws")
    (not_in_tmp / "alias").symlink_to(home)
    for folder in (".local/bin", ".fly/bin"):
        script(home / folder / "tool", "")
    monkeypatch.setenv("PATH", f"{home}/.local/bin:{home}/.fly/bin:{os.environ['PATH']}")
    for name, path in {
        "SHOP_TOP": not_in_tmp / "alias",
        "DOCKER_CONFIG": home / ".docker",
        "ROWS": home / "data",
    }.items():
        monkeypatch.setenv(name, str(path))
    project.commit({"README": "SHOP_TOP DOCKER_CONFIG ROWS"})
    look = f": ~/keys.sh ~/work/run.sh; grep -Rhx -e open -e closed ~ {not_in_tmp}/aws"
    assert open_workspace(show_paths=["~/asked"]).out(look).split() == ["open"] * 3


@in_any_sandbox
def test_tools_keep_their_registries_and_only_the_set_up_has_the_logins(mode, home, open_workspace, monkeypatch):
    files = {
        ".npmrc": "registry=https://npm.invalid/\n//npm.invalid/:_authToken=made-up-npm-1\n",
        ".m2/settings.xml": "<url>https://maven.invalid</url><password>made-up-maven-1</password>",
        ".cargo/credentials.toml": 'token = "made-up-cargo-1"\n',
    }
    put(home, files)
    monkeypatch.setenv("PIP_INDEX_URL", "https://me:made-up-pip-1@pip.invalid/simple")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    everything = f"(cd; cat {' '.join(files)}; echo $PIP_INDEX_URL)"
    look = f"{everything} | grep -o -e made-up -e '[a-z]*.invalid' | sort -u | xargs"
    ready = open_workspace(setup=f"{look} > seen; git config --global shop.mode test")
    registries = "maven.invalid npm.invalid pip.invalid"
    assert ready.out(f"cat seen; {look}").splitlines() == [f"made-up {registries}", registries]
    assert "mode = test" in ready.out("cat ~/.gitconfig")
    assert b"made-up" not in b"".join(contents(ready.store.root / "setups").values()).replace(b"made-up maven", b"")


@in_any_sandbox
def test_a_program_keeps_its_own_login_and_no_other(mode, home, open_workspace):
    put(home, dict.fromkeys(LOGINS, "dummy-login"))
    ready, look = open_workspace(agent_cmd="codex exec"), "grep -rl dummy-login ~"
    assert ready.out(f"{look}; echo new > ~/.codex/auth.json", access=PROGRAM) == f"{home}/.codex/auth.json"
    assert (home / ".codex/auth.json").read_text() == "new\n"
    assert ready.out(look, access=Access(program=True, folders=("~/.claude",))) == f"{home}/{LOGINS[0]}"
    assert ready.run(look).output == ""


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("qwen -y", ".qwen"),
        ("cursor-agent -p", ".cursor"),
        ("goose run -i -", ".config/goose"),
        ("cline -y", ".cline"),
        ("amp -x", ".config/amp"),
        ("pi -p", ".pi"),
        ("agy -p", ".gemini"),
    ],
)
def test_a_program_with_no_preset_is_known_by_its_command(home, command, folder):
    assert home / folder in program_logins(command) and program_logins("pip install example") == []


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
