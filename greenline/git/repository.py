"""The user's repository. Greenline adds objects and its own refs to it, and touches nothing else."""

import asyncio
import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from greenline.errors import Refusal
from greenline.git.code import Blobs, Code, Source, missing_packs, pack_commit
from greenline.git.command import Git, clean_environment

_OLDEST_GIT = (2, 38)  # the first with merge-tree --write-tree


class Repository:
    def __init__(self, folder: Path) -> None:
        if not os.path.isdir(folder):
            raise Refusal(f"there is no folder {folder}. Pass your repository's with --repo.")
        asked = ["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--git-dir"]
        try:
            found = subprocess.run(["git", "-C", folder, *asked], capture_output=True, env=clean_environment())
        except FileNotFoundError:
            raise Refusal("git is not on the PATH. Install git 2.38 or later.") from None
        if found.returncode:
            cause = found.stderr.decode(errors="replace").partition("\n")[0].removeprefix("fatal: ")
            if "work tree" in cause:
                raise Refusal(f"{folder} is a bare repository, or inside .git. Clone it, and run in the clone.")
            if "dubious ownership" in cause:
                raise Refusal(f"git does not trust {folder}, which another user owns. Add it to git's safe.directory.")
            raise Refusal(f"{folder} is not a git checkout ({cause}). Run `git init` there, or pass --repo.")
        self.root, self.git_dir, own = map(Path, os.fsdecode(found.stdout).splitlines())
        self.git = Git(own, isolated=False)

    def state_dir(self, branch: str) -> Path:
        """Each result branch has a log and a lock of its own."""
        return self.git_dir / "greenline" / quote(branch, safe="")

    @property
    def key(self) -> str:
        """Names the repository in each node's cache."""
        return hashlib.sha256(repr((os.uname().nodename, str(self.git_dir), self._shallow())).encode()).hexdigest()[:16]

    def _shallow(self) -> tuple[str, ...]:
        edges = self.git_dir / "shallow"
        return tuple(edges.read_text().split()) if edges.exists() else ()

    async def source(self, branch: str | None, blobs: Blobs | None = None) -> Source:
        """With `blobs`, the commits are packed for nodes that cannot see this disk."""
        await self._require_recent_git()
        if branch is not None:
            await self._require_usable(branch)
        head, tip = await self.git.resolve("HEAD"), branch and await self.git.resolve(f"refs/heads/{branch}")
        if head is None:
            raise Refusal(f"{self.root} has no commit yet. Commit your files first.")
        start = await pack_commit(self.git, blobs, head) if blobs else Code(commit=head)
        result = tip and (await pack_commit(self.git, blobs, tip, [start]) if blobs else Code(commit=tip))
        lent, submodules, lfs = await asyncio.gather(self._lent(), self._submodules(head), self._uses_lfs(head))
        return Source(
            path=str(self.root),
            git_dir=str(self.git_dir),
            key=self.key,
            head=start,
            branch=result or None,
            shallow=self._shallow(),
            object_format="sha1" if len(head) == 40 else "sha256",
            author=(
                await self._config("user.name", "Greenline"),
                await self._config("user.email", "greenline@localhost"),
            ),
            lent=lent,
            submodules=tuple(submodules),
            lfs=lfs,
        )

    async def _lent(self) -> tuple[str, ...]:
        """The untracked folders that hold dependencies, or programs on the PATH."""
        rows = await self.git("ls-files", "-oz", "--directory", env={"GIT_WORK_TREE": str(self.root)})
        on_path = [Path(entry) for entry in os.get_exec_path()]

        def wanted(folder: Path) -> bool:
            return is_dependency_folder(folder) or any(entry.is_relative_to(folder) for entry in on_path)

        return tuple(name.removesuffix("/") for name in rows.split("\0") if name and wanted(self.root / name))

    async def _submodules(self, commit: str) -> list[str]:
        rows = (await self.git("ls-tree", "-rdz", commit)).split("\0")
        return [row.partition("\t")[2] for row in rows if row.startswith("160000")]

    async def _uses_lfs(self, commit: str) -> bool:
        search = ("grep", "-qE", "^[^#]*filter=lfs", commit, "--", ":(glob)**/.gitattributes")
        return (await self.git.run(*search, env={"GIT_LITERAL_PATHSPECS": "0"}, ok=None)).returncode == 0

    async def _config(self, name: str, default: str) -> str:
        return await self.git("config", "--default", "", "--get", name) or default

    async def _require_recent_git(self) -> None:
        version = (await self.git("version")).split()[2]
        if tuple(map(int, version.split(".")[:2])) < _OLDEST_GIT:
            raise Refusal(f"git {version} is too old to merge without a checkout. Install git 2.38 or later.")

    async def _require_usable(self, branch: str) -> None:
        if (await self.git.run("check-ref-format", "--branch", branch, ok=None)).returncode:
            raise Refusal(f"{branch!r} is not a valid branch name. Pass another with --branch.")
        for name in (await self.git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads")).splitlines():
            if branch.startswith(f"{name}/") or name.startswith(f"{branch}/"):
                raise Refusal(f"git cannot hold the branch {branch} beside {name}. Pass another with --branch.")
        await self.require_not_checked_out(branch)

    async def require_not_checked_out(self, branch: str) -> None:
        if await self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"):
            raise Refusal(
                f"{branch} is checked out, and moving it would change that checkout. "
                "Switch to another branch and run again, or pass --branch."
            )

    async def uncommitted(self) -> list[str]:
        env = {"GIT_WORK_TREE": str(self.root)}
        rows = await self.git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", env=env)
        return [row[3:] for row in rows.split("\0") if row]

    async def snapshot(self) -> str:
        """The user's working files as a git tree, ignored ones aside. Their index is not touched."""
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": f"{folder}/index"}
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.git.git_dir / "index", env["GIT_INDEX_FILE"])
            await self.git("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "add", "--all", env=env)
            return await self.git("write-tree", env=env)

    async def receive(self, code: Code, blobs: Blobs) -> None:
        async for _, pack in missing_packs(blobs, code, self._has):
            if pack:
                await self.git.unpack(pack)

    async def _has(self, commit: str) -> bool:
        """Whole, as a commit left by a crash in mid-write may not be."""
        check = await self.git.run("rev-list", "--quiet", "--objects", commit, "--not", "--all", ok=None)
        return check.returncode == 0


def is_dependency_folder(folder: Path) -> bool:
    return os.path.isdir(folder) and (folder.name == "node_modules" or os.path.isfile(folder / "pyvenv.cfg"))
