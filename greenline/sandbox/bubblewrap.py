"""Whether bubblewrap can confine commands here, and what a command may ask of it."""

import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from greenline.sandbox.folders import remove
from greenline.settings import Settings

ISOLATE = ("--unshare-all", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL")
DEVICES = ("--dev", "/dev", "--proc", "/proc")


@dataclass(frozen=True)
class Access:
    """What a command may have beyond its workspace."""

    network: bool = False
    setup: bool = False  # it may install dependencies
    logins: bool = False  # with `setup`: no agent has changed its inputs, so it has the user's logins to registries
    program: bool = False  # an outside coding program, which keeps its credentials
    env: tuple[str, ...] = ()  # with `program`: globs of the variables that it needs; empty for `agent_cmd`
    folders: tuple[str, ...] = ()  # with `program`: its own folders and files, which it may write to


def executable() -> str | None:
    return shutil.which("bwrap")


def why_unavailable() -> str | None:
    """None if bubblewrap works here."""
    if not (program := executable()):
        return "bubblewrap is not installed"
    return (fault := _trial(program)) and f"bubblewrap cannot start ({fault})"


def why_unconfined(settings: Settings) -> str | None:
    """None if commands run in bubblewrap."""
    return "the setting sandbox is `off`" if settings.sandbox == "off" else why_unavailable()


def confines(settings: Settings) -> bool:
    return why_unconfined(settings) is None


def can_layer(folder: Path) -> bool:
    """Whether `folder` can be shown with a layer that takes its changes.

    That needs bubblewrap 0.11 and Linux 5.11, and no mount point below the folder.
    """
    program = executable()
    return program is not None and not _trial(program, "--overlay-src", str(folder), "--tmp-overlay", str(folder))


@cache
def can_keep_layer(folder: Path, place: Path) -> bool:
    """Whether such a layer can also be kept on the disk of `place`."""
    program, trial = executable(), Path(tempfile.mkdtemp(dir=place))
    try:
        halves = [tempfile.mkdtemp(dir=trial) for _ in ("upper", "work")]
        return program is not None and not _trial(program, "--overlay-src", str(folder), "--overlay", *halves, "/tmp")
    finally:
        remove(trial)


@cache
def _trial(program: str, *mounts: str) -> str | None:
    """Bubblewrap's complaint, if it has one."""
    argv = [program, *ISOLATE, "--ro-bind", "/", "/", *DEVICES, *mounts, "/bin/sh", "-c", ""]
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, cwd="/", env={})
    except OSError as error:
        return error.strerror
    said = done.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("bwrap: ")
    return (said or f"exit {done.returncode}") if done.returncode else None
