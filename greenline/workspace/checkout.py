"""A workspace's files, kept in step with commits of the store.

The `.git` in the tree is for the commands that run there. Greenline's own git uses the store and an index of its
own, and never enters a nested repository, so nothing that a command plants is run outside the sandbox.
"""

import asyncio
import contextlib
import hashlib
import os
import re
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from greenline.git.command import Git
from greenline.git.store import Store
from greenline.sandbox.environment import GIT_OVERRIDES
from greenline.sandbox.folders import remove, walk

_TICK_MILLISECONDS = 10


class Checkout:
    """In every method, `spared` names the paths that are neither cleaned away nor part of a commit."""

    def __init__(self, store: Store, path: Path, index: Path) -> None:
        self._store, self._path, self._index = store, path, index
        self._seal = index.with_name("seal")
        self._env = {"GIT_WORK_TREE": str(path), "GIT_INDEX_FILE": str(index), **_lfs_settings(store)}

    async def _git(self, *args: str, paths: Iterable[str] = ()) -> list[str]:
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        return (await self._store.git(*args, stdin=listed, env=self._env)).removesuffix("\0").split("\0")

    async def reset(self, commit: str, spared: Collection[str]) -> None:
        """Leaves the commit's files and nothing else. Only what differs is written."""
        self._seal.unlink(missing_ok=True)
        await asyncio.to_thread(self._sweep, spared, thorough=True)
        await self.restore(commit)
        await self._git("clean", "-ffdxq", *_excluding(spared))

    async def seal(self, label: str) -> None:
        """Notes that the files, `.git` too, are now as `label` describes them."""
        self._seal.write_text(label)
        written = self._seal.stat().st_mtime_ns
        for _ in range(_TICK_MILLISECONDS):  # the seal must be younger than every file, by the disk's coarse clock
            self._seal.touch()
            if self._seal.stat().st_mtime_ns > written:
                return
            await asyncio.sleep(0.001)

    def is_sealed(self, label: str) -> bool:
        """Whether nothing has been touched since `seal`. No command can set back the time of a change."""
        try:
            sealed = self._seal.stat().st_mtime_ns
            changes = (entry.stat(follow_symlinks=False).st_ctime_ns for entry in walk(self._path))
            same = self._seal.read_text() == label and self._path.lstat().st_ctime_ns < sealed
            return same and all(changed < sealed for changed in changes)
        except OSError:
            return False

    async def restore(self, commit: str) -> None:
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        await self._git("read-tree", "--reset", "-u", commit)

    def _sweep(self, spared: Collection[str], thorough: bool) -> None:
        """Removes what git would trip over, and if `thorough` all that `git clean` overlooks."""
        self._path.mkdir(parents=True, exist_ok=True)
        for entry in walk(self._path, spared if thorough else (*spared, ".git")):
            special = not (entry.is_file(follow_symlinks=False) or entry.is_dir() or entry.is_symlink())
            if (thorough and (special or entry.name == ".git")) or (special and entry.name.startswith(".git")):
                remove(Path(entry.path))

    async def untracked(self, spared: Collection[str]) -> list[str]:
        """Files that the commit lacks, ignored ones too. A folder with no tracked file stands for all in it."""
        names = await self._git("ls-files", "-oz", "--directory", *_excluding(spared))
        return [name.removesuffix("/") for name in names if name]

    async def capture(self, spared: Collection[str]) -> str | None:
        """The files as a git tree, ignored ones aside. None if nothing changed since the last reset or capture."""
        await asyncio.to_thread(self._sweep, spared, thorough=False)
        rows = await self._git("diff-files", "-z", "--ignore-submodules=all")
        gone, changed = [], await self._new_files(spared)
        for head, name in zip(rows[::2], rows[1::2], strict=False):
            old_mode, new_mode, blob, _, status = head[1:].split()
            if status == "D" or not self._make_readable(name):
                gone.append(name)
            elif old_mode != new_mode or not self._holds(name, blob):
                changed.append(name)
        if gone:
            await self._git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
        if changed:
            await self._git("update-index", "--add", "--replace", "-z", "--stdin", paths=changed)
        return (await self._git("write-tree"))[0] if gone or changed else None

    async def _new_files(self, spared: Collection[str]) -> list[str]:
        while True:
            names = await self._git("ls-files", "-oz", "--exclude-standard", *_excluding(spared))
            if not (nested := [name for name in names if name.endswith("/")]):
                return [name for name in names if name and self._make_readable(name)]
            for name in nested:  # a repository of its own: its files count, and its history does not
                remove(self._path / name / ".git")

    def _make_readable(self, name: str) -> bool:
        """False for anything but a file or a link."""
        mode = (self._path / name).lstat().st_mode
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            (self._path / name).chmod(mode | stat.S_IRUSR)
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)

    def _holds(self, name: str, blob: str) -> bool:
        """Byte for byte. Git would call a file changed that was committed against its own .gitattributes."""
        file = self._path / name
        if file.is_symlink():
            return False
        start = hashlib.new(self._store.source.object_format, b"blob %d\0" % file.stat().st_size)
        with file.open("rb") as content:
            return hashlib.file_digest(content, lambda: start).hexdigest() == blob

    async def write_git_dir(self, head: str, spared: Collection[str], alone: str | None = None) -> None:
        """A repository with no stash, hook or remote, in which `head` is the last commit.

        It borrows the store's objects. With `alone`, it holds those of that commit and of `head`, and no others.
        """
        git_dir, store = self._path / ".git", self._store.git.git_dir
        remove(git_dir)
        excluded = "".join(f"{_pattern(name)}\n" for name in spared)
        files = {
            "objects/info/alternates": "" if alone else f"{store / 'objects'}\n",
            "HEAD": "ref: refs/heads/work\n",
            "refs/heads/work": f"{head}\n",
            "info/exclude": (store / "info/exclude").read_text() + excluded,
            "config": (
                f"[core]\nrepositoryformatversion = {int(len(head) > 40)}\n"
                + ("[extensions]\nobjectformat = sha256\n" if len(head) > 40 else "")
                + f"[user]\nname = Greenline\nemail = greenline@localhost\n[gc]\nauto = 0\n{GIT_OVERRIDES}"
            ),
        }
        for name, text in files.items():
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(text))
        (git_dir / "hooks").mkdir()
        shutil.copy2(self._index, git_dir / "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(store / "shallow", git_dir / "shallow")
        if alone:
            for commit, *known in [[head]] if alone == head else [[head], [alone, head]]:
                await Git(git_dir, isolated=True).unpack(await self._store.git.pack(commit, *known))


def _pattern(name: str) -> str:
    return "/" + re.sub(r"([][*?\\ ])", r"\\\1", name)


def _excluding(names: Iterable[str]) -> list[str]:
    return [f"--exclude={_pattern(name)}" for name in names]


def _lfs_settings(store: Store) -> dict[str, str]:
    """The one filter that runs. It uses the objects that the user's repository has, and fetches none."""
    if not store.source.lfs or store.source.travelled:
        return {}
    settings = {
        "filter.lfs.process": "git-lfs filter-process",
        "filter.lfs.required": "true",
        "lfs.storage": f"{store.source.git_dir}/lfs",
        "lfs.url": store.git.git_dir.as_uri(),
        "lfs.skipdownloaderrors": "true",
    }
    env = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env
