"""macOS and Ubuntu, as far as they can be tried elsewhere: with stand-ins for their programs."""

import re

import pytest

from greenline.errors import Refusal
from greenline.sandbox import bubblewrap, seatbelt, status
from greenline.sandbox.bubblewrap import Access
from greenline.settings import Settings
from tests.workspace.helpers import put

UNCONFINED = 'while [ "$1" != -p ]; do shift; done; shift 2; exec "$@"'
ESCAPES = (
    "could write outside its workspace, read a hidden file, list a hidden folder, move a hidden folder, "
    "signal another process, reach another program's socket, reach a closed network"
)


@pytest.mark.parametrize(
    ("program", "why"),
    [
        (UNCONFINED, ESCAPES),
        ("echo started", "could not write in its workspace"),
        ("echo unbound variable >&2; exit 65", "cannot start (unbound variable)"),
    ],
    ids=["denies nothing", "denies everything", "does not start"],
)
def test_a_seatbelt_that_does_not_hold_is_not_trusted(on_path, monkeypatch, program, why):
    on_path("sandbox-exec", program)
    monkeypatch.setattr(bubblewrap, "executable", lambda: None)
    monkeypatch.setattr("sys.platform", "darwin")
    with pytest.raises(Refusal, match=re.escape(why)):
        status.require_sandbox(Settings())


@pytest.fixture
def on_a_mac(on_path, monkeypatch, tmp_path):
    """Returns the rules of the last command's profile, with their parameters filled in."""
    on_path("sandbox-exec", f"""printf '%s\\n' "$@" > {tmp_path}/words; {UNCONFINED}""")
    monkeypatch.setattr(bubblewrap, "executable", lambda: None)
    monkeypatch.setattr(seatbelt, "why_unavailable", lambda: None)

    def rules():
        lines = (tmp_path / "words").read_text().splitlines()
        paths = dict(line[2:].split("=", 1) for line in lines if line.startswith("-D"))
        return [re.sub(r'\(param "(\w+)"\)', lambda name: paths[name[1]], line) for line in lines if line[:1] == "("]

    return rules


def may(rules, operation, path):
    """What the last rule for a folder around the path says."""
    found = (re.fullmatch(r"\((allow|deny) ([^(]*) \((subpath|prefix) (/.*)\)\)", rule) for rule in rules)
    verdicts = [
        rule[1] == "allow"
        for rule in found
        if rule and operation in rule[2] and f"{path}/".startswith(rule[4] + "/" * (rule[3] == "subpath"))
    ]
    return verdicts[-1] if verdicts else operation == "file-read"


def test_under_seatbelt_all_is_denied_but_what_a_command_needs(on_a_mac, home, open_workspace, project):
    put(home, {".cargo/bin/cargo": "", ".cargo/credentials.toml": "", ".npmrc": "fund=false\n_authToken=made-up-1\n"})
    ready = open_workspace(sandbox="auto")
    said = ready.out("cat kept.txt $NPM_CONFIG_USERCONFIG; echo $JAVA_TOOL_OPTIONS")
    assert said.split() == ["kept", "fund=false", "-Djava.net.preferIPv4Stack=true"]
    rules, tree = on_a_mac(), ready.workspace.path
    assert rules[1] == "(deny default)"
    closed = [home / name for name in (".ssh/key", "Library/Cookies", ".cargo/credentials.toml", ".npmrc")]
    closed += [project.root / ".env", tree.parent.parent / "7/tree"]
    assert [path for path in closed if may(rules, "file-read", path)] == []
    assert may(rules, "file-read", home / ".cargo/bin/cargo")
    assert not may(rules, "file-write", home / ".cargo/bin/cargo")
    assert may(rules, "file-write", tree / "new") and may(rules, "file-write", home / ".cargo/registry/new")
    assert not [rule for rule in rules if '"*:*"' in rule or "SecurityServer" in rule]
    sockets = re.findall(r"remote unix-socket \(subpath (.*?)\)", "\n".join(rules))
    assert str(tree) in sockets and all(re.search("/gl-|/workspaces/|/caches/", path) for path in sockets)


def test_under_seatbelt_a_program_can_renew_its_login(on_a_mac, home, open_workspace):
    access = Access(network=True, program=True, folders=("~/.claude", "~/.claude.json"))
    open_workspace(sandbox="auto").out("true", access=access)
    names = ("Library/Keychains/login.keychain-db.sb-1", ".claude.json.lock", ".claude/projects")
    assert all(may(on_a_mac(), "file-write", home / name) for name in names)
    assert not may(on_a_mac(), "file-read", home / ".codex/auth.json")


def test_on_a_mac_require_does_not_say_to_install_bubblewrap(on_a_mac):
    assert status.require_sandbox(Settings()) == "seatbelt"
    with pytest.raises(Refusal, match=r"macOS has only Seatbelt.*set sandbox to `auto`"):
        status.require_sandbox(Settings(sandbox="require"))


@pytest.mark.parametrize(("restricted", "cure"), [("1\n", "apparmor_parser -r"), ("0\n", "sudo sysctl -w")])
def test_a_bubblewrap_that_may_not_start_gets_its_own_cure(on_path, monkeypatch, tmp_path, restricted, cure):
    on_path("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    put(tmp_path, {"restriction": restricted})
    monkeypatch.setattr(status, "_RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(seatbelt, "why_unavailable", lambda: "there is no Seatbelt")
    monkeypatch.setattr("sys.platform", "linux")
    with pytest.raises(Refusal, match=cure) as refusal:
        status.require_sandbox(Settings())
    assert "apt install bubblewrap" not in str(refusal.value)
