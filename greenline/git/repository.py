"""The user's repository. Greenline adds objects and its own refs to it, and touches nothing else."""

import contextlib
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import quote

from greenline.errors import Refusal
from greenline.git import local_rules
from greenline.git.code import Blobs, Code, Source, missing_packs, pack_commit
from greenline.git.command import Git, GitError, clean_environment
from greenline.git.project_root import project_root
from greenline.git.store import Store

_OLDEST_GIT = (2, 38)  # the first with merge-tree --write-tree
_SEARCHED_COMMITS = 50


class IncompleteHistory(Refusal):
    """The repository has lost objects that a commit needs, and nothing here can bring them back."""


class Repository:
    """`root` is the project's folder: the nearest one with settings or a list of its own, or else git's `top`."""

    def __init__(self, folder: Path, exactly: bool = False) -> None:
        """With `exactly`, `folder` is the project's whatever it holds."""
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
        self.top, self.git_dir, own = map(Path, os.fsdecode(found.stdout).splitlines())
        root = Path(os.path.realpath(folder)) if exactly else project_root(folder)
        self.root = root if root.is_relative_to(self.top) else self.top
        self.folder = "/".join(self.root.relative_to(self.top).parts)
        self.git = Git(own, isolated=False, folder=self.folder, work_tree=self.top)
        self.top_git = Git(own, isolated=False, work_tree=self.top)

    def state_dir(self, branch: str) -> Path:
        """Each result branch has a log and a lock of its own."""
        return self.git_dir / "greenline" / quote(branch, safe="")

    @property
    def key(self) -> str:
        """Names the repository in each node's cache."""
        facts = (os.uname().nodename, str(self.git_dir), self._shallow(), *filter(None, [self.folder]))
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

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
        await self._require_fetched(head)
        untracked = (await self.top_git("ls-files", "-oz", "--directory")).split("\0")[:-1]
        filters = await local_rules.filters(self.top_git, head)
        source = Source(
            path=str(self.top),
            folder=self.folder,
            git_dir=str(self.git_dir),
            key=self.key,
            head=Code(commit=head),
            branch=Code(commit=tip) if tip else None,
            shallow=self._shallow(),
            object_format="sha1" if len(head) == 40 else "sha256",
            author=(
                await self._config("user.name", "Greenline"),
                await self._config("user.email", "greenline@localhost"),
            ),
            lent=self._lent(untracked),
            submodules=tuple(await self._submodules(head)),
            lfs="lfs" in filters,
            ignored=await local_rules.ignored(self.top_git, self.top, untracked),
            encrypting=tuple(name for name, encrypts in filters.items() if encrypts and name != "lfs"),
            on_branch=await self.on_branch(),
            tags=await self._tags(head),
        )
        return await self.packed(source, blobs) if blobs else source

    async def packed(self, source: Source, blobs: Blobs, earlier: Source | None = None) -> Source:
        """What an `earlier` batch of the same log has sent is not packed again."""
        sent = [earlier.head, earlier.branch] if earlier and earlier.travelled and earlier.key == source.key else []
        known = {code.commit: code for code in sent if code}
        known = {commit: known[commit] for commit in await self.git.present(known)}

        async def packed(code: Code) -> Code:
            if code.commit not in known:
                known[code.commit] = await pack_commit(self.git, blobs, code.commit, list(known.values()))
            return known[code.commit]

        head = await packed(source.head)
        tags = blobs.put(await self.git.pack(list(source.tags.values()), head.commit)) if source.tags else None
        return source.but(head=head, branch=source.branch and await packed(source.branch), tags_parcel=tags)

    async def on_branch(self) -> str | None:
        return await self.git("branch", "--show-current") or None

    def ref_stamps(self, ref: str) -> list[tuple[int, int]]:
        """They change whenever the ref may have moved, and cost no call of git."""
        found = []
        for name in (ref, "packed-refs", "reftable/tables.list"):
            with contextlib.suppress(OSError):
                facts = os.stat(self.git_dir / name)
                found.append((facts.st_ino, facts.st_ctime_ns))
        return found

    async def _tags(self, head: str) -> dict[str, str]:
        asked = (f"--merged={head}", "--sort=creatordate", "--format=%(refname:lstrip=2) %(objectname)", "refs/tags")
        rows = (await self.git.run("for-each-ref", *asked)).stdout.decode(errors="replace").split("\n")[:-1]
        return {name: target for name, _, target in (row.rpartition(" ") for row in rows)}

    def _lent(self, untracked: list[str]) -> tuple[str, ...]:
        """The untracked folders that hold dependencies, or programs on the PATH."""
        on_path = [Path(entry) for entry in os.get_exec_path()]

        def wanted(folder: Path) -> bool:
            return is_dependency_folder(folder) or any(entry.is_relative_to(folder) for entry in on_path)

        return tuple(name.removesuffix("/") for name in untracked if wanted(self.top / name))

    async def _submodules(self, commit: str) -> list[str]:
        rows = (await self.top_git("ls-tree", "-rdz", commit)).split("\0")
        return [row.partition("\t")[2] for row in rows if row.startswith("160000")]

    async def _require_fetched(self, commit: str) -> None:
        """Greenline fetches nothing, so a partial clone must hold every file of the commit."""
        if any(self.git_dir.glob("objects/pack/*.promisor")):
            rows = await self.top_git("rev-list", "--objects", "--missing=print", "--no-walk", commit)
            if absent := sum(row.startswith("?") for row in rows.split("\n")):
                raise Refusal(
                    f"this partial clone lacks {absent} of the files of HEAD, and workspaces need them all. "
                    "Fetch them with `git archive HEAD > /dev/null` at its top. Your sparse checkout stays as it is."
                )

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
        owner = self._owner(branch)
        if owner.exists() and (other := self.top / os.fsdecode(owner.read_bytes())) != self.root:
            raise Refusal(
                f"{branch} is the branch of the project in {other}. "
                "Give this one its own, with --branch or the setting branch."
            )
        if await self.is_checked_out(branch):
            raise Refusal(
                f"{branch} is checked out, and moving it would change that checkout. "
                "Switch to another branch and run again, or pass --branch."
            )

    def _owner(self, branch: str) -> Path:
        return self.state_dir(branch) / "project"

    def reserve(self, branch: str, folder: str) -> None:
        """Keeps the repository's other projects off the branch, as they would share its log."""
        if not (owner := self._owner(branch)).exists():
            owner.parent.mkdir(parents=True, exist_ok=True)
            owner.write_bytes(os.fsencode(folder))

    async def is_checked_out(self, branch: str) -> bool:
        return bool(await self.git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}"))

    async def uncommitted(self) -> list[str]:
        rows = await self.git("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all", ".")
        return [self.git.from_project(row[3:]) for row in rows.split("\0") if row]

    async def snapshot(self) -> str:
        """The project's working files as a git tree, ignored ones aside. The user's index is not touched."""
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            with contextlib.suppress(FileNotFoundError):
                shutil.copy2(self.git.git_dir / "index", env["GIT_INDEX_FILE"])
            await self.git("-c", "core.splitIndex=false", "-c", "core.safecrlf=false", "add", "--all", ".", env=env)
            return await self.git("write-tree", env=env)

    async def receive(self, code: Code, blobs: Blobs, source: Source | None = None) -> None:
        """Brings in the commit with its whole history, or raises IncompleteHistory.

        What the user has pruned since the batch began comes back from this machine's store of `source`.
        """
        async for commit, pack in missing_packs(blobs, code, self._has):
            if pack:
                await self.git.unpack(pack)
            elif not (source and await self._restore(commit, Store(source, blobs).git)):
                raise IncompleteHistory(
                    f"the work stands on the commit {commit[:10]}, which this repository no longer has. "
                    "Fetch it from another clone and run again, or start afresh with another --branch."
                )
        if not await self._has(code.commit):
            raise IncompleteHistory(
                f"git lacks objects of {code.commit[:10]}. See what `git fsck` says, and run again."
            )

    async def _restore(self, commit: str, store: Git) -> bool:
        with contextlib.suppress(GitError):
            ancestors = (await store("rev-list", f"--max-count={_SEARCHED_COMMITS}", commit)).split()
            kept = [each for each in await self.git.present(ancestors) if await self._has(each)]
            await self.git.copy_from(store, commit, *kept)
        return await self._has(commit)

    async def _has(self, commit: str) -> bool:
        """Whole, as a commit left by a crash in mid-write may not be. Git 2.45 passes over a bare id that it lacks."""
        asked = ("--quiet", "--objects", "--missing=allow-promisor", f"{commit}^{{commit}}", "--not", "--all")
        return (await self.git.run("rev-list", *asked, ok=None)).returncode == 0


def is_dependency_folder(folder: Path) -> bool:
    return os.path.isdir(folder) and (folder.name == "node_modules" or os.path.isfile(folder / "pyvenv.cfg"))
