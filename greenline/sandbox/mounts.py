"""A table of wishes for what lies at which path, which becomes the fewest arguments for bubblewrap."""

import contextlib
import os
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from greenline.sandbox.folders import is_folder, real, remove

_Parts = tuple[str, ...]
_ROOT: _Parts = ("/",)


class Mount(Enum):
    READ_ONLY = auto()
    WANTED = auto()  # read-only, and only where it would be missing from an EMPTY folder
    EMPTY = auto()  # the command's own
    HIDDEN = auto()
    SUBSTITUTE = auto()  # another file or folder than the host's, read-only
    LAYERED = auto()  # the host's files, with changes kept apart
    SHARED = auto()  # the host's, writable but for what is READ_ONLY or HIDDEN below it
    WRITABLE = auto()
    WORKSPACE = auto()  # it covers every wish below it but LAYERED ones


class _Mount(NamedTuple):
    kind: Mount
    words: tuple[str, ...]  # bubblewrap's, without the target; none for a hidden file
    backing: Path | None = None  # the folder behind it, if earlier commands could write there


class Mounts:
    """The deepest wish for a path holds, and of two for one path the later. The rest is read-only."""

    def __init__(self) -> None:
        self._wishes: dict[_Parts, _Mount] = {}

    def copy(self) -> "Mounts":
        twin = Mounts()
        twin._wishes = dict(self._wishes)
        return twin

    def bind(self, kind: Mount, path: Path) -> None:
        """The host's own `path`, if there is one."""
        if os.path.exists(path):
            target = real(path)
            flag = "--bind-try" if kind in (Mount.SHARED, Mount.WRITABLE) else "--ro-bind-try"
            self._wishes[target.parts] = _Mount(kind, (flag, str(target)))
            if target != path:  # a link in an EMPTY folder is gone, so it is made again
                self._wishes.setdefault(path.parts, _Mount(Mount.WANTED, ("--symlink", str(target))))

    def replace(self, kind: Mount, path: Path, backing: Path | None = None) -> None:
        """`backing`, or else a folder in memory, in the place of `path`."""
        self._wishes[path.parts] = _Mount(kind, ("--bind", str(backing)) if backing else ("--tmpfs",), backing)

    def substitute(self, path: Path, source: Path) -> None:
        """Show `source`, read-only, in the place of `path`."""
        self._wishes[path.parts] = _Mount(Mount.SUBSTITUTE, ("--ro-bind", str(source)))

    def has(self, path: Path) -> bool:
        return path.parts in self._wishes

    def has_below(self, folder: Path) -> bool:
        return any(at[: len(folder.parts)] == folder.parts and at != folder.parts for at in self._wishes)

    def hide(self, path: Path, wholly: bool = False) -> None:
        """Unless `wholly`, a wish for something inside it still holds."""
        if os.path.exists(path) and not path.is_char_device():
            parts = real(path).parts
            if wholly:
                self._wishes = {at: wish for at, wish in self._wishes.items() if at[: len(parts)] != parts}
            self._wishes[parts] = _Mount(Mount.HIDDEN, ("--tmpfs",) if path.is_dir() else ())

    def layer(self, path: Path, *sources: Path, keep_in: Path | None = None) -> None:
        """`sources`, lowest first, at `path`. Changes go to `keep_in`, or are thrown away."""
        words = [word for source in sources for word in ("--overlay-src", str(source))]
        words += ["--overlay", str(keep_in / "upper"), str(keep_in / "work")] if keep_in else ["--tmp-overlay"]
        self._wishes[path.parts] = _Mount(Mount.LAYERED, tuple(words))

    def arguments(self, blank: Path) -> list[str]:
        """`blank` is an empty file, to show in the place of hidden ones."""
        made = {_ROOT: _Mount(Mount.READ_ONLY, ("--ro-bind", "/"))}
        for at in sorted(self._wishes.keys() - {_ROOT}):
            depth = next(depth for depth in range(len(at) - 1, 0, -1) if at[:depth] in made)
            wish, cover = self._wishes[at], made[at[:depth]]
            if not _needed(wish.kind, cover.kind):
                continue
            path = os.path.join(*at)
            if cover.backing:
                _clear_way(cover.backing, at[depth:], "--symlink" not in wish.words and not os.path.isfile(path))
            elif cover.kind is Mount.SHARED:  # a mount point cannot be renamed, and so carried out of its cover
                for between in (at[:end] for end in range(depth + 1, len(at))):
                    made[between] = _Mount(Mount.SHARED, ("--bind-try", os.path.join(*between)))
            elif cover.kind in (Mount.READ_ONLY, Mount.WANTED) and not os.path.exists(path):
                _open_up(made, next(filter(os.path.exists, Path(path).parents)))
            made[at] = wish if wish.words else wish._replace(words=("--ro-bind", str(blank)))
        return [word for at in sorted(made) for word in (*made[at].words, os.path.join(*at))]


def _needed(wish: Mount, cover: Mount) -> bool:
    if cover is Mount.WORKSPACE:
        return wish is Mount.LAYERED
    if wish is Mount.WANTED:
        return cover is Mount.EMPTY
    if wish is Mount.READ_ONLY:
        return cover in (Mount.EMPTY, Mount.HIDDEN, Mount.SHARED)
    if wish is Mount.HIDDEN:
        return cover not in (Mount.EMPTY, Mount.HIDDEN)
    if wish in (Mount.SHARED, Mount.LAYERED):
        return cover not in (Mount.HIDDEN, Mount.SHARED if wish is Mount.SHARED else Mount.WRITABLE)
    return True


def _clear_way(backing: Path, way: _Parts, to_folder: bool) -> None:
    """Bubblewrap would follow a link that an earlier command left on the way to a mount point."""
    step = backing
    for name in way:
        if not is_folder(step := step / name):
            break
    else:
        if to_folder:
            return
    remove(step)


def _open_up(made: dict[_Parts, _Mount], folder: Path) -> None:
    """Rebuilds a read-only folder from its entries, so that a mount point can be made in it.

    The repository's path need not exist on a cluster's node.
    """
    made[folder.parts] = _Mount(Mount.EMPTY, ("--tmpfs",))
    with contextlib.suppress(PermissionError):
        for entry in folder.iterdir():
            words = ("--symlink", os.readlink(entry)) if entry.is_symlink() else ("--ro-bind-try", str(entry))
            if is_folder(entry) or entry.is_symlink() or entry.is_file():
                made.setdefault(entry.parts, _Mount(Mount.READ_ONLY, words))
