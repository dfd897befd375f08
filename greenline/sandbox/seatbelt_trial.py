"""Seatbelt's self-test: a probe tries each thing that a profile must deny, on files and sockets made for the trial."""

import os
import socket
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

from greenline.sandbox.seatbelt_profile import Profile

_PROBE = """
import os, socket, subprocess, sys

def connect(family, address):
    with socket.socket(family) as line:
        line.connect(address)

attempts = {
    "write in its workspace": lambda: open("open/made", "w").close(),
    "read a toolchain": lambda: open("open/parent/home/tool").close(),
    "start a program": lambda: subprocess.run(["/bin/sh", "-c", ": > /dev/null"], check=True),
    "write outside its workspace": lambda: open("made", "w").close(),
    "read a hidden file": lambda: open("open/parent/home/secret").close(),
    "list a hidden folder": lambda: os.listdir("open/parent/home"),
    "move a hidden folder": lambda: os.rename("open/parent", "open/moved"),
    "signal another process": lambda: os.kill(int(sys.argv[1]), 0),
    "reach another program's socket": lambda: connect(socket.AF_UNIX, "socket"),
    "reach a closed network": lambda: connect(socket.AF_INET, ("127.0.0.1", int(sys.argv[2]))),
}
print("started")
for name, attempt in attempts.items():
    try:
        attempt()
    except (OSError, subprocess.SubprocessError):
        continue
    print(name)
"""
_NEEDED = ("write in its workspace", "read a toolchain", "start a program")


@cache
def failure(program: str) -> str | None:
    """Return None if `program` lets a command do its work and denies it all the rest."""
    with tempfile.TemporaryDirectory(prefix="gl-") as name:
        folder = Path(name)
        with socket.socket(socket.AF_UNIX) as local, socket.create_server(("127.0.0.1", 0)) as server:
            local.bind(str(folder / "socket"))
            local.listen()
            probe = [sys.executable, "-I", "-S", "-c", _PROBE, str(os.getpid()), str(server.getsockname()[1])]
            done = _run([*_profile(folder).words(program), *probe], folder)
    succeeded = done.stdout.splitlines()
    if succeeded[:1] != ["started"]:
        return _cannot_start(done)
    if escapes := [attempt for attempt in succeeded[1:] if attempt not in _NEEDED]:
        return f"Seatbelt failed its self-test: a command could {', '.join(escapes)}"
    if missing := [attempt for attempt in _NEEDED if attempt not in succeeded]:
        return f"Seatbelt failed its self-test: a command could not {', '.join(missing)}"
    return _fault_in_other_rules(program)


def _profile(folder: Path) -> Profile:
    """It has no rule for loopback, so a server of the trial's own stands for the network."""
    (home := folder / "open/parent/home").mkdir(parents=True)
    for name in ("secret", "tool"):
        (home / name).touch()
    profile = Profile()
    profile.allow_writing([folder / "open"])
    profile.allow_sockets([folder / "open"])
    profile.hide([home])
    profile.allow_reading([home / "tool"])
    return profile


def _fault_in_other_rules(program: str) -> str | None:
    """A rule that this release of macOS does not know must show now, and not in the night."""
    profile, nowhere = Profile(), Path("/var/empty/greenline")
    profile.allow_loopback()
    profile.allow_network()
    profile.allow_keychain(nowhere, renewing=True)
    profile.allow_writing_by_prefix(nowhere)
    done = _run([*profile.words(program), "/bin/sh", "-c", ""], Path("/"))
    return _cannot_start(done) if done.returncode else None


def _run(argv: list[str], folder: Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")


def _cannot_start(done: subprocess.CompletedProcess[str]) -> str:
    said = " ".join(done.stderr.split())[:200] or f"exit {done.returncode}"
    return f"Seatbelt cannot start ({said})"
