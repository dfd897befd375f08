"""Runs git."""

import asyncio
import os
import posixpath
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO

# What a git hook inherits. They would point git at another repository.
REPOSITORY_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
)
# Since git 2.54 the configuration can hold hooks, which core.hooksPath does not stop. Our commands can cause these
# events, and from 2.55 each can be switched off.
_HOOK_EVENTS = ("reference-transaction", "post-index-change", "post-checkout", "pre-auto-gc")


class GitError(Exception):
    pass


class Git:
    """Bound to one git directory. No hook runs, and `isolated` also shuts out the user's configuration.

    `folder` is where the project lies in the repository. With a `work_tree`, git runs there, so that the paths that
    it takes and prints are the project's.
    """

    def __init__(self, git_dir: Path, isolated: bool, folder: str = "", work_tree: Path | None = None) -> None:
        self.git_dir, self.folder = git_dir, folder
        self._cwd = work_tree / folder if work_tree else Path("/")
        self._env = clean_environment() | {"GIT_DIR": str(git_dir), "GIT_LITERAL_PATHSPECS": "1"}
        self._options = ["-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false"]
        self._options += [word for event in _HOOK_EVENTS for word in ("-c", f"hook.{event}.enabled=false")]
        if work_tree:
            self._env["GIT_WORK_TREE"] = str(work_tree)
            self._options += ["-c", "diff.relative=true"]
        if isolated:
            self._env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ATTR_NOSYSTEM": "1"}
            self._options += ["-c", f"core.excludesFile={os.devnull}", "-c", f"core.attributesFile={os.devnull}"]

    async def run(
        self,
        *args: str,
        stdin: bytes | IO[bytes] = b"",
        stdout: IO[bytes] | None = None,
        env: Mapping[str, str] = {},
        ok: tuple[int, ...] | None = (0,),
    ) -> subprocess.CompletedProcess[bytes]:
        """Raises GitError unless the exit code is in `ok`. A cancelled call still lets git finish its write."""
        running = asyncio.get_running_loop().run_in_executor(
            None,
            lambda: subprocess.run(
                ["git", *self._options, *args],
                input=stdin if isinstance(stdin, bytes) else None,
                stdin=None if isinstance(stdin, bytes) else stdin,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=env.get("GIT_WORK_TREE", self._cwd),
                env={**self._env, **env},
                start_new_session=True,  # out of Ctrl-C's way
            ),
        )
        try:
            done = await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])
            raise
        if ok is not None and done.returncode not in ok:
            verb = next(word for word in args if word[0] != "-" and "=" not in word)
            raise GitError(f"git {verb} failed: {done.stderr.decode(errors='replace').strip()}")
        return done

    async def __call__(self, *args: str, stdin: bytes = b"", env: Mapping[str, str] = {}) -> str:
        return os.fsdecode((await self.run(*args, stdin=stdin, env=env)).stdout).removesuffix("\n")

    async def resolve(self, name: str) -> str | None:
        """The commit that `name` stands for, if there is one."""
        done = await self.run("rev-parse", "--verify", "--quiet", f"{name}^{{commit}}", ok=(0, 1))
        return done.stdout.decode().strip() or None

    def from_top(self, path: str) -> str:
        """A path of the project, as the repository names it."""
        return posixpath.normpath(f"{self.folder}/{path}") if self.folder else path

    def from_project(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", f"/{self.folder}") if self.folder else path

    async def read(self, commit: str, path: str) -> bytes | None:
        done = await self.run("cat-file", "blob", f"{commit}:{self.from_top(path)}", ok=None)
        return None if done.returncode else done.stdout

    async def is_ancestor(self, old: str, new: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", old, new, ok=(0, 1))).returncode == 0

    async def present(self, names: Iterable[str]) -> list[str]:
        """Those of the objects that this repository holds."""
        asked = "".join(f"{name}\n" for name in names).encode()
        rows = (await self("cat-file", "--batch-check=%(objectname)", stdin=asked)).splitlines() if asked else []
        return [row for row in rows if " " not in row]

    async def pack(
        self, wanted: str | Sequence[str], *without: str, into: IO[bytes] | None = None, thin: bool = False
    ) -> bytes:
        """What a partial clone has never fetched is left out. A `thin` pack builds on the files of `without`."""
        names = [*([wanted] if isinstance(wanted, str) else wanted), *(f"^{known}" for known in without)]
        arguments = ["--revs", "--stdout", "--quiet", "--delta-base-offset", "--missing=allow-promisor"]
        arguments += ["--thin", "--shallow"] if thin else []
        revisions = "".join(f"{name}\n" for name in names).encode()
        return (await self.run("pack-objects", *arguments, stdin=revisions, stdout=into)).stdout

    async def unpack(self, pack: bytes) -> None:
        command = ("unpack-objects", "-q") if is_small(pack) else ("index-pack", "--stdin", "--fix-thin")
        await self.run(*command, stdin=pack)

    async def copy_from(self, other: "Git", wanted: str | Sequence[str], *without: str) -> None:
        """Through a file, as a whole history may not fit in memory."""
        with tempfile.TemporaryFile(dir=self.git_dir) as pack:
            await other.pack(wanted, *without, into=pack)
            pack.seek(0)
            await self.run("index-pack", "--stdin", stdin=pack)


def is_small(pack: bytes) -> bool:
    return int.from_bytes(pack[8:12], "big") < 500  # objects


def clean_environment() -> dict[str, str]:
    """Without git's own variables, but for those that say where its settings and programs are."""
    kept = (
        "GIT_CONFIG_GLOBAL",
        "GIT_CONFIG_SYSTEM",
        "GIT_CONFIG_NOSYSTEM",
        "GIT_EXEC_PATH",
        "GIT_SSH",
        "GIT_SSL",
    )
    env = {name: v for name, v in os.environ.items() if not name.startswith("GIT_") or name.startswith(kept)}
    return env | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
