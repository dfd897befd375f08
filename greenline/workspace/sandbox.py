"""Confines a command with bubblewrap, where that works."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from greenline.settings import Settings

_SECRET = re.compile(r"API_?KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL|^RAY_|^GREENLINE_|^SSH_AUTH_SOCK$", re.I)
_BASE = ("--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--ro-bind", "/", "/")
_OWN = ("--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp")


@dataclass(frozen=True)
class Access:
    """What a command may have beyond its workspace."""

    network: bool = False
    setup: bool = False  # it may install dependencies
    program: bool = False  # an outside coding program, which keeps its credentials
    env: tuple[str, ...] = ()  # with `program`: the secret variables that it needs; empty for all
    folders: tuple[str, ...] = ()  # with `program`: its own folders and files, which it may write to


@cache
def why_unavailable() -> str | None:
    """None if bubblewrap works here."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    trial = subprocess.run(["bwrap", *_BASE, *_OWN, "true"], capture_output=True, text=True)
    return f"bubblewrap cannot start ({trial.stderr.strip()})" if trial.returncode else None


def confines(settings: Settings) -> bool:
    return settings.sandbox != "off" and why_unavailable() is None


def environment(settings: Settings, access: Access) -> dict[str, str]:
    """The user's environment without its secrets."""
    return {
        name: value
        for name, value in os.environ.items()
        if access.program or name in settings.pass_env or not _SECRET.search(name)
    }


def wrap(
    workspace: Path,
    at: str,
    readable: Sequence[Path],
    writable: Sequence[Path],
    settings: Settings,
    access: Access,
) -> list[str]:
    """The words that go before a command, so that it sees `workspace` at the path `at`."""
    words = ["bwrap", *_BASE, *_OWN]
    if access.network or settings.network:
        words.append("--share-net")
    tools = [Path(entry).parent for entry in os.environ.get("PATH", "").split(":") if entry.startswith("/tmp/")]
    for folder in [*(tool for tool in tools if tool != Path("/tmp")), *readable]:
        words += ["--ro-bind-try", str(folder), str(folder)]
    for folder in [*writable, *(Path(name).expanduser() for name in (*settings.caches, *access.folders))]:
        words += ["--bind-try", str(folder), str(folder)]
    return [*words, "--bind", str(workspace), at, "--chdir", at]
