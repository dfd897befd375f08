"""A node's own copy of a repository's objects. It is a cache: the bus can fill it again.

Commits and trees are always the whole repository's. Paths are the project's, which may lie in a sub-folder.
"""

import asyncio
import contextlib
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from greenline.git import collecting, merging
from greenline.git.code import Blobs, Code, Source, missing_packs, pack_commit
from greenline.git.command import Git, GitError
from greenline.git.merging import Merge
from greenline.secrets.mask import mask

# Never part of a candidate, whatever the project's own .gitignore says.
_EXCLUDED = "__pycache__/ *.pyc .pytest_cache/ .mypy_cache/ .ruff_cache/ *.egg-info/ .venv node_modules .DS_Store"
_REMEMBERED_LISTINGS = 8
_REMEMBERED_CHANGES = 256
_FIXED_DATE = {"GIT_AUTHOR_DATE": "@1000000000 +0000", "GIT_COMMITTER_DATE": "@1000000000 +0000"}


class Blob(NamedTuple):
    mode: str
    id: str


class Change(NamedTuple):
    path: str
    old: Blob | None
    new: Blob | None


def cache_root() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("GREENLINE_CACHE_DIR") or Path(base) / "greenline").resolve()


@cache
def _boot() -> str:
    """Nothing in the cache is flushed to disk, so none of it is trusted after the machine has been down."""
    with contextlib.suppress(OSError):
        if sys.platform == "darwin":
            asked = ["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"]
            return "-" + subprocess.run(asked, capture_output=True, text=True).stdout[:8]
        return "-" + Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
    return ""


class Store:
    def __init__(self, source: Source, blobs: Blobs) -> None:
        self.source, self.blobs = source, blobs
        self.root = cache_root() / f"{source.key}{_boot()}"
        self.workspaces = self.root / "workspaces"
        self.git = Git(self.root / "store.git", isolated=True, folder=source.folder)
        self._whole = self.git.git_dir / "whole"  # an empty file for each commit that has all its objects, dated by use
        self._fetching = asyncio.Lock()
        self._opened = False
        self._refs: dict[str, str] | None = None
        self._codes: dict[str, Code] = {}
        self._trees: dict[str, str] = {}
        self._listings: dict[str, dict[str, Blob]] = {}
        self._changes: dict[tuple[str, str], list[Change]] = {}

    async def fetch(self, *codes: Code | None) -> None:
        """Makes the commits readable here."""
        async with self._fetching:
            self.root.mkdir(parents=True, exist_ok=True, mode=0o700)
            if not self._opened:
                weakref.finalize(self, os.close, await collecting.hold(self.git, self.root / "store.lock"))
                self._opened = True
            if not self._whole.exists():
                await self._create()
            os.utime(self.git.git_dir)  # for cleaning
            for code in filter(None, codes):
                async for commit, pack in missing_packs(self.blobs, code, self._has):
                    await (self.git.unpack(pack) if pack else self._copy_from_user(commit))
                    (self._whole / commit).touch()
                self._codes[code.commit] = code

    async def _has(self, commit: str) -> bool:
        with contextlib.suppress(FileNotFoundError):
            os.utime(self._whole / commit)
            return True
        return False

    async def refs(self) -> dict[str, str]:
        """The user's tags and the branch that they were on, with their objects fetched."""
        if self._refs is None:
            self._refs = await self._fetch_refs()
        return self._refs

    async def _fetch_refs(self) -> dict[str, str]:
        source = self.source
        try:
            await self.fetch(source.head)
            mark = f"tags-{hashlib.sha256(repr(source.tags).encode()).hexdigest()}"
            if source.tags and not await self._has(mark):
                if source.tags_parcel:
                    await self.git.unpack(await self.blobs.get(source.tags_parcel))
                else:
                    await self.git.copy_from(self._user, list(source.tags.values()), source.head.commit)
                (self._whole / mark).touch()
        except GitError:  # the user has rewritten and pruned them meanwhile
            return {}
        branch = {f"refs/heads/{source.on_branch}": source.head.commit} if source.on_branch else {}
        return {f"refs/tags/{name}": target for name, target in source.tags.items()} | branch

    @property
    def _user(self) -> Git:
        return Git(Path(self.source.git_dir), isolated=False)

    async def _create(self) -> None:
        draft = Path(tempfile.mkdtemp(dir=self.root))
        git = Git(draft, isolated=True)
        await git("init", "--bare", "--quiet", "--template=", f"--object-format={self.source.object_format}")
        await git("config", "gc.auto", "0")
        for folder in ("info", "whole", "seen"):
            (draft / folder).mkdir()
        (draft / "info/exclude").write_text("\n".join(_EXCLUDED.split()) + "\n")
        if self.source.shallow:
            (draft / "shallow").write_text("".join(f"{commit}\n" for commit in self.source.shallow))
        try:
            draft.rename(self.git.git_dir)
        except OSError:  # another process was first
            shutil.rmtree(draft)

    async def _copy_from_user(self, commit: str) -> None:
        seen = self.git.git_dir / "seen"
        await self.git.copy_from(self._user, commit, *await self._user.present(os.listdir(seen)))
        (seen / commit).touch()

    async def ship(self, commit: str, *needs: Code, thin: bool = False) -> Code:
        """Names a commit made here, so that other nodes can fetch it."""
        code = self._codes[commit] = await pack_commit(self.git, self.blobs, commit, needs, thin)
        (self._whole / commit).touch()
        return code

    async def tree(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = await self.git("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    async def commit(self, tree: str, parents: Sequence[str], message: str, dated: bool = True) -> str:
        """Undated commits are for work in progress: the same files on the same parent get the same id."""
        name, email = self.source.author
        env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in (("NAME", name), ("EMAIL", email))}
        text = mask(message).replace("\0", "").encode(errors="replace")
        arguments = [word for parent in parents for word in ("-p", parent)]
        commit = await self.git("commit-tree", tree, *arguments, stdin=text, env=env | ({} if dated else _FIXED_DATE))
        self._trees[commit] = self._trees[tree] = tree
        return commit

    async def work(self, tree: str, base: Code, after: str | None = None) -> Code:
        """`tree` as work in progress on `base`; `base` itself if nothing differs.

        `after` is the commit of an earlier state of the work. Only what changed since then is stored.
        """
        if tree == await self.tree(base.commit):
            return base
        commit = await self.commit(tree, [base.commit], "Work in progress\n", dated=False)
        if commit in self._codes:
            return self._codes[commit]
        if after != base.commit and (earlier := self._codes.get(after or "")):
            return await self.ship(commit, base, earlier, thin=True)
        return await self.ship(commit, base)

    async def files(self, commit: str) -> dict[str, Blob]:
        """The project's files. `commit` is the id of a commit or a tree."""
        listing, inside = await self.all_files(commit), f"{self.source.folder}/"
        if not self.source.folder:
            return listing
        return {path.removeprefix(inside): blob for path, blob in listing.items() if path.startswith(inside)}

    async def all_files(self, commit: str) -> dict[str, Blob]:
        """The whole repository's, named from its top. The last few answers are remembered."""
        commit = self._trees.get(commit, commit)
        if (listing := self._listings.pop(commit, None)) is None:
            listing = await self._list(commit)
        self._listings[commit] = listing
        if len(self._listings) > _REMEMBERED_LISTINGS:
            del self._listings[next(iter(self._listings))]
        return dict(listing)

    async def _list(self, commit: str) -> dict[str, Blob]:
        """From the last listing and what differs, since that is little beside a large repository."""
        if not self._listings:
            rows = (await self.git("ls-tree", "-r", "-z", commit)).split("\0")[:-1]
            entries = ((*head.split(), path) for head, _, path in (row.partition("\t") for row in rows))
            return {path: Blob(mode, name) for mode, _, name, path in entries}
        last, known = next(reversed(self._listings.items()))
        files = known | {self.git.from_top(path): new for path, _, new in await self.changes(last, commit)}
        return {path: blob for path in sorted(files) if (blob := files[path])}

    async def changes(self, old: str, new: str) -> list[Change]:
        """The files that differ between two commits or trees. The last answers are remembered."""
        trees = self._trees.get(old, old), self._trees.get(new, new)
        if (found := self._changes.pop(trees, None)) is None:
            found = await self._compare(*trees)
        self._changes[trees] = found
        if len(self._changes) > _REMEMBERED_CHANGES:
            del self._changes[next(iter(self._changes))]
        return list(found)

    async def _compare(self, old: str, new: str) -> list[Change]:
        fields = (await self.git("diff-tree", "-r", "-z", "--no-renames", old, new)).split("\0")[:-1]
        found = []
        for head, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, status = head[1:].split()
            before = None if status == "A" else Blob(old_mode, old_id)
            found.append(Change(self.git.from_project(path), before, None if status == "D" else Blob(new_mode, new_id)))
        return found

    async def diff(self, old: str, new: str) -> str:
        inside = [f"--relative={self.source.folder}/"] if self.source.folder else []
        return (await self.git.run("diff-tree", "-p", "-M", *inside, old, new)).stdout.decode(errors="replace")

    async def merge(self, ours: str, theirs: str) -> Merge:
        return await merging.merge(self.git, ours, theirs)

    async def pick(self, commit: str, onto: str) -> Merge:
        """`onto` with the change of `commit`, and with nothing else of that commit's history."""
        return await merging.pick(self.git, commit, onto)

    async def fork_point(self, one: str, other: str) -> str:
        """The newest commit that both histories hold, or `one` if they share none."""
        return (await self.git.run("merge-base", one, other, ok=(0, 1))).stdout.decode().strip() or one

    async def files_holding(self, commit: str, *pattern: str) -> list[str]:
        """The project's text files in which `git grep` finds the pattern."""
        inside = [self.source.folder] if self.source.folder else []
        done = await self.git.run("grep", "-lIz", *pattern, commit, "--", *inside, ok=(0, 1))
        names = os.fsdecode(done.stdout).split("\0")[:-1]
        return [self.git.from_project(name.removeprefix(f"{commit}:")) for name in names]

    async def edit(self, tree: str, files: Mapping[str, Blob | bytes | None]) -> str:
        """`tree` with some files replaced, added or, for None, removed. A program stays one."""
        lines = []
        before = await self.files(tree) if any(isinstance(file, bytes) for file in files.values()) else {}
        for path, file in files.items():
            if isinstance(file, bytes):
                mode = "100755" if path in before and before[path].mode == "100755" else "100644"
                file = Blob(mode, await self.git("hash-object", "-w", "--stdin", stdin=file))
            mode, name = file or ("0", "0" * len(tree))
            lines.append(os.fsencode(f"{mode} {name}\t{self.git.from_top(path)}\0"))
        with tempfile.TemporaryDirectory(dir=self.root) as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            await self.git("read-tree", tree, env=env)
            await self.git("update-index", "-z", "--index-info", stdin=b"".join(lines), env=env)
            return await self.git("write-tree", env=env)
