"""A workspace's files, kept in step with commits of the store.

The `.git` in the tree is for the commands that run there. Greenline's own git uses the store and an index of its
own, and never enters a nested repository, so nothing that a command plants is run outside the sandbox.
"""

import asyncio
import contextlib
import hashlib
import json
import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path

from greenline.git.command import Git
from greenline.git.local_rules import literal
from greenline.git.store import Store
from greenline.sandbox.environment import GIT_OVERRIDES
from greenline.sandbox.folders import is_folder, remove, renew, walk

_TICK_MILLISECONDS = 10


class Checkout:
    """In every method, `spared` names the paths that are neither cleaned away nor part of a commit."""

    def __init__(self, store: Store, path: Path, index: Path, in_use: bool = False) -> None:
        """While it is `in_use` by a program, `capture` changes nothing in the tree."""
        self._store, self._path, self._index, self._in_use = store, path, index, in_use
        self.left_out: dict[str, str] = {}  # what the last capture found changed and did not take, and why
        self._seal = index.with_name("seal")
        self._env = {"GIT_WORK_TREE": str(path), "GIT_INDEX_FILE": str(index), **_lfs_settings(store)}

    async def _git(self, *args: str, paths: Iterable[str] = ()) -> list[str]:
        listed = b"".join(os.fsencode(path) + b"\0" for path in paths)
        return (await self._store.git(*args, stdin=listed, env=self._env)).removesuffix("\0").split("\0")

    def forget(self) -> None:
        """The next reset writes every file, so each is younger than whatever a build has left."""
        self._seal.unlink(missing_ok=True)
        self._index.unlink(missing_ok=True)

    @contextlib.contextmanager
    def beside_program(self) -> Iterator["Checkout"]:
        """A twin that can capture while a program is at work, and leaves this one as it is."""
        with tempfile.TemporaryDirectory(dir=self._index.parent) as folder:
            yield Checkout(self._store, self._path, Path(shutil.copy2(self._index, folder)), in_use=True)

    async def reset(self, commit: str, spared: Collection[str]) -> None:
        """Leaves the commit's files and nothing else. Only what differs is written."""
        tidy = self._is_sealed(spared)  # if not, `.git` goes too
        self._seal.unlink(missing_ok=True)
        if not tidy:
            await asyncio.to_thread(self._sweep, spared, thorough=True)
        await self.restore(commit)
        if not tidy:
            await self._git("clean", "-ffdxq", *_excluding(spared))
        self.mend_project_folder()

    def mend_project_folder(self) -> None:
        """Greenline's own tools start from it, so no link may stand in its way."""
        folder = self._path
        for name in Path(self._store.source.folder).parts:
            if not is_folder(folder := folder / name):
                renew(folder)

    async def seal(self, spared: Collection[str]) -> None:
        """Notes that the tree holds no stray file and its `.git` is ours, so that the next reset can keep both."""
        entries = walk(self._path, (*spared, ".git"))
        folders = [str(self._path), *(entry.path for entry in entries if entry.is_dir(follow_symlinks=False))]
        own = [str(self._path / ".git"), *(entry.path for entry in walk(self._path / ".git"))]
        self._seal.write_text(json.dumps([list(spared), [*folders, *own]]))
        written = self._seal.stat().st_mtime_ns
        for _ in range(_TICK_MILLISECONDS):  # the seal must be younger than every folder, by the disk's coarse clock
            self._seal.touch()
            if self._seal.stat().st_mtime_ns > written:
                return
            await asyncio.sleep(0.001)

    def _is_sealed(self, spared: Collection[str]) -> bool:
        """A new entry changes its folder, and no command can set back the time of a change."""
        try:
            sealed, (were_spared, folders) = self._seal.stat().st_mtime_ns, json.loads(self._seal.read_text())
            return were_spared == list(spared) and all(os.lstat(folder).st_ctime_ns < sealed for folder in folders)
        except (OSError, ValueError):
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

    async def capture(self, spared: Collection[str], only: Callable[[str], object] | None = None) -> str | None:
        """The files as a git tree, ignored ones aside. None if nothing changed since the last reset or capture.

        It takes the changes in the project's folder, or else `only` those to some paths.
        """
        if not self._in_use:
            await asyncio.to_thread(self._sweep, spared, thorough=False)
        rows = await self._git("diff-files", "-z", "--ignore-submodules=all")
        gone, changed = [], await self._new_files(spared)
        for head, name in zip(rows[::2], rows[1::2], strict=False):
            old_mode, new_mode, blob, _, status = head[1:].split()
            if status == "D" or not self._make_readable(name):
                gone.append(name)
            elif old_mode != new_mode or not self._holds(name, blob):
                changed.append(name)
        self.left_out = {} if only else await self._not_to_take([*gone, *changed])
        wanted = only or (lambda name: name not in self.left_out)
        gone, changed = list(filter(wanted, gone)), list(filter(wanted, changed))
        if gone:
            await self._git("update-index", "--force-remove", "-z", "--stdin", paths=gone)
        if changed:
            await self._git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", paths=changed)
        return (await self._git("write-tree"))[0] if gone or changed else None

    async def _not_to_take(self, names: list[str]) -> dict[str, str]:
        source, found = self._store.source, dict[str, str]()
        for attributes in (["--cached"], []) if names and source.encrypting else ():  # as committed, and as edited
            rows = await self._git("check-attr", *attributes, "-z", "--stdin", "filter", paths=names)
            filtered = zip(rows[::3], rows[2::3], strict=True)
            found |= {name: f"it needs the git filter {used}" for name, used in filtered if used in source.encrypting}
        outside = (name for name in names if source.folder and not name.startswith(f"{source.folder}/"))
        return found | dict.fromkeys(outside, "it is outside the project's folder")

    async def _new_files(self, spared: Collection[str]) -> list[str]:
        (rules := self._index.with_name("ignored")).write_text(self._store.source.ignored)
        asked = ("ls-files", "-oz", f"--exclude-from={rules}", "--exclude-standard", *_excluding(spared))
        while True:
            names = await self._git(*asked)
            if self._in_use or not (nested := [name for name in names if name.endswith("/")]):
                return [name for name in _outside_virtualenvs(names) if name and self._make_readable(name)]
            for name in nested:  # a repository of its own: its files count, and its history does not
                remove(self._path / name / ".git")

    def _make_readable(self, name: str) -> bool:
        """False for anything but a file or a link."""
        try:
            mode = (self._path / name).lstat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            return False
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR and not self._in_use:
            (self._path / name).chmod(mode | stat.S_IRUSR)
        return stat.S_ISREG(mode) or stat.S_ISLNK(mode)

    def _holds(self, name: str, blob: str) -> bool:
        """Byte for byte. Git would call a file changed that was committed against its own .gitattributes."""
        file = self._path / name
        if self._in_use or file.is_symlink():
            return False
        start = hashlib.new(self._store.source.object_format, b"blob %d\0" % file.stat().st_size)
        with file.open("rb") as content:
            return hashlib.file_digest(content, lambda: start).hexdigest() == blob

    async def write_git_dir(
        self, commit: str, head: str, refs: Mapping[str, str], spared: Collection[str], alone: bool = False
    ) -> None:
        """A repository with no stash, hook or remote, in which `head` is the last commit, and `commit` is unstaged.

        It borrows the store's objects. With `alone`, it holds those of the commits and refs, and no others.
        """
        git_dir, store = self._path / ".git", self._store.git.git_dir
        if alone:
            remove(git_dir)
        excluded = "".join(f"{literal(name)}\n" for name in spared)
        own = "refs/heads/work" + "-copy" * any(f"{ref}/".startswith("refs/heads/work/") for ref in refs)
        files = {
            "objects/info/alternates": "" if alone else f"{store / 'objects'}\n",
            "HEAD": f"ref: {own}\n",
            own: f"{head}\n",
            "packed-refs": "".join(f"{target} {ref}\n" for ref, target in refs.items()),
            "info/exclude": self._store.source.ignored + (store / "info/exclude").read_text() + excluded,
            "config": (
                f"[core]\nrepositoryformatversion = {int(len(head) > 40)}\n"
                + ("[extensions]\nobjectformat = sha256\n" if len(head) > 40 else "")
                + f"[user]\nname = Greenline\nemail = greenline@localhost\n[gc]\nauto = 0\n{GIT_OVERRIDES}"
            ),
        }
        for name, text in files.items():
            file, content = git_dir / name, os.fsencode(text)
            if not file.exists() or file.read_bytes() != content:
                file.parent.mkdir(parents=True, exist_ok=True)
                file.unlink(missing_ok=True)  # some disks flush a file that is overwritten
                file.write_bytes(content)
        (git_dir / "hooks").mkdir(exist_ok=True)
        (git_dir / "index").unlink(missing_ok=True)
        shutil.copy2(self._index, git_dir / "index")
        with contextlib.suppress(FileNotFoundError):
            shutil.copy(store / "shallow", git_dir / "shallow")
        if head != commit:
            await self._store.git("read-tree", "--reset", head, env=self._env | {"GIT_INDEX_FILE": f"{git_dir}/index"})
        if alone:
            await Git(git_dir, isolated=True).unpack(await self._store.git.pack([commit, head, *refs.values()]))


def _outside_virtualenvs(names: list[str]) -> list[str]:
    """A virtual environment may have any name, and ignores itself only from Python 3.13 on."""
    folders = [name.removesuffix("pyvenv.cfg") for name in names if name.endswith("/pyvenv.cfg")]
    whole = tuple(folder for folder in folders if f"{folder}bin/python" in names)
    return [name for name in names if not name.startswith(whole)]


def _excluding(names: Iterable[str]) -> list[str]:
    return [f"--exclude={literal(name)}" for name in names]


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
