"""Runs git."""

import asyncio
import os
import subprocess
from collections.abc import Mapping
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


class GitError(Exception):
    pass


class Git:
    """Bound to one git directory. No hook runs, and `isolated` also shuts out the user's configuration."""

    def __init__(self, git_dir: Path, isolated: bool) -> None:
        self.git_dir = git_dir
        self._env = clean_environment() | {"GIT_DIR": str(git_dir), "GIT_LITERAL_PATHSPECS": "1"}
        self._options = ["-c", f"core.hooksPath={os.devnull}", "-c", "core.fsmonitor=false"]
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
                cwd=env.get("GIT_WORK_TREE", "/"),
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

    async def read(self, commit: str, path: str) -> bytes | None:
        done = await self.run("cat-file", "blob", f"{commit}:{path}", ok=None)
        return None if done.returncode else done.stdout

    async def is_ancestor(self, old: str, new: str) -> bool:
        return (await self.run("merge-base", "--is-ancestor", old, new, ok=(0, 1))).returncode == 0

    async def pack(self, commit: str, *without: str, into: IO[bytes] | None = None) -> bytes:
        """What a partial clone has never fetched is left out."""
        revisions = "".join([f"{commit}\n", *(f"^{known}\n" for known in without)])
        arguments = ("--revs", "--stdout", "--quiet", "--delta-base-offset", "--missing=allow-promisor")
        return (await self.run("pack-objects", *arguments, stdin=revisions.encode(), stdout=into)).stdout

    async def unpack(self, pack: bytes) -> None:
        few = int.from_bytes(pack[8:12], "big") < 500
        await self.run(*(("unpack-objects", "-q") if few else ("index-pack", "--stdin")), stdin=pack)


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
    return env | {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0"}
