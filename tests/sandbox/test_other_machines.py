"""macOS and Ubuntu, as far as they can be tried elsewhere: with stand-ins for their programs."""

import pytest

from greenline.sandbox import bubblewrap, seatbelt, status
from greenline.settings import Settings
from tests.workspace.helpers import put

UNCONFINED = 'while [ "$1" != -p ]; do shift; done; shift 2; exec "$@"'


@pytest.mark.parametrize(
    ("program", "why"),
    [(UNCONFINED, "failed its self-test"), ("echo unbound variable >&2; exit 65", "cannot start (unbound variable)")],
)
def test_a_seatbelt_that_does_not_hold_is_not_trusted(on_path, program, why):
    on_path("sandbox-exec", program)
    assert why in seatbelt.why_unavailable()
    assert not seatbelt.confines(Settings())


def test_without_bubblewrap_commands_start_under_a_profile_that_hides_credentials(
    home, on_path, open_workspace, monkeypatch, tmp_path
):
    put(home, {".ssh/key": ""})
    on_path("sandbox-exec", f"""printf '%s\\n' "$@" > {tmp_path}/words; {UNCONFINED}""")
    monkeypatch.setattr(bubblewrap, "executable", lambda: None)
    monkeypatch.setattr(seatbelt, "why_unavailable", lambda: None)
    ready = open_workspace(sandbox="auto")
    assert ready.out("cat kept.txt") == "kept"
    lines = (tmp_path / "words").read_text().splitlines()
    names = {path: name for name, _, path in (line[2:].partition("=") for line in lines if line.startswith("-D"))}
    assert f'(deny file-read* file-write* (subpath (param "{names[f"{home}/.ssh"]}")))' in lines
    assert f'(allow file-read* file-write* (subpath (param "{names[str(ready.workspace.path)]}")))' in lines
    assert '(deny network-outbound (remote ip "*:*"))' in lines


@pytest.mark.parametrize(("restricted", "cure"), [("1\n", "apparmor_parser -r"), ("0\n", "Allow user namespaces")])
def test_a_bubblewrap_that_may_not_start_gets_its_own_cure(on_path, monkeypatch, tmp_path, restricted, cure):
    on_path("bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    put(tmp_path, {"restriction": restricted})
    monkeypatch.setattr(status, "_RESTRICTION", tmp_path / "restriction")
    monkeypatch.setattr(seatbelt, "why_unavailable", lambda: "there is no Seatbelt")
    monkeypatch.setattr("sys.platform", "linux")
    said = status.warning(Settings())
    assert cure in said and "Install the package" not in said
