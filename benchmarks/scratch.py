"""A throw-away repository, and the real command run on it."""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from greenline.bus.bus import Entry
from greenline.client.run import opened
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository

BRANCH = "greenline/verified"
TOUCH = 'echo done > "$GREENLINE_FEATURE.txt"'


def makes(name: str, **more: object) -> dict[str, Any]:
    """A feature with a trivial command, which the agent `TOUCH` builds."""
    return {"id": name, "behavior": f"{name} works", "verification": f"test -f {name}.txt", **more}


class Scratch:
    def __init__(self, folder: Path, release: Path | None = None) -> None:
        """`release` is the `greenline` command of another installation, to run in place of this one."""
        self._program = [str(release)] if release else [sys.executable, "-m", "greenline"]
        self.root = folder / "project"
        self.env = os.environ | {
            "GREENLINE_CACHE_DIR": str(folder / "cache"),
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # the plugins of Greenline's own tests
        }

    def git(self, *words: str) -> str:
        return subprocess.check_output(["git", "-C", self.root, *words], text=True).strip()

    def commit(self, files: Mapping[str, str], features: Sequence[dict[str, Any]]) -> None:
        for path, text in {**files, LIST_PATH: json.dumps(features, indent=2) + "\n"}.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main")
        self.git("add", "-A")
        self.git("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com", "commit", "-qm", "Start")

    def listed(self) -> list[dict[str, Any]]:
        return list(json.loads((self.root / LIST_PATH).read_text()))

    def command(self, *flags: object) -> list[str]:
        return [*self._program, "run", "--repo", str(self.root), "--json", *map(str, flags)]

    def run(self, *flags: object, quiet: bool = False) -> dict[str, Any]:
        """What `greenline run --json` prints."""
        errors = subprocess.PIPE if quiet else None
        done = subprocess.run(self.command(*flags), env=self.env, stdout=subprocess.PIPE, stderr=errors, text=True)
        if done.returncode not in (0, 1, 3) or not done.stdout:
            raise SystemExit(f"greenline run ended with exit {done.returncode}\n{done.stderr or ''}")
        return dict(json.loads(done.stdout))

    def land_all(self, *flags: object) -> None:
        """A run whose time means nothing unless every feature lands."""
        if left := [each for each in self.run(*flags, quiet=True)["features"] if each["state"] != "passing"]:
            raise SystemExit(f"{left[0]['id']} did not land: {left[0]['blocker']}")

    def entries(self) -> list[Entry]:
        async def read() -> list[Entry]:
            async with opened(Repository(self.root), BRANCH) as (bus, view):
                return [entry async for entry in bus.replay(batch=view.id)]

        return asyncio.run(read())

    def passes_outside(self, command: str) -> subprocess.CompletedProcess[str]:
        """Runs a command on a plain clone of the branch."""
        clone = self.root.with_name("clone")
        if not clone.exists():
            self.git("clone", "-q", "-b", BRANCH, ".", str(clone))
        return subprocess.run(["bash", "-c", command], cwd=clone, env=self.env, capture_output=True, text=True)


@contextlib.contextmanager
def scratch(release: Path | None = None) -> Iterator[Scratch]:
    with tempfile.TemporaryDirectory(prefix="greenline-") as folder:
        yield Scratch(Path(folder), release)


def sleeping_suite(files: int, seconds: float) -> dict[str, str]:
    text = f"import time\n\n\ndef test_old():\n    time.sleep({seconds / files})\n"
    return {f"tests/test_old{at}.py": text for at in range(files)}
