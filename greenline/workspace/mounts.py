"""A file system as a table of wishes, turned into the fewest arguments for bubblewrap."""

import contextlib
import os
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from greenline.workspace.folders import is_folder, remove

_ROOT = Path("/")


class Kind(Enum):
    READ_ONLY = auto()
    WANTED = auto()  # read-only, and only where it would be missing from an EMPTY folder
    EMPTY = auto()  # the command's own
    HIDDEN = auto()
    LAYERED = auto()  # the host's files, with changes kept apart
    SHARED = auto()  # the host's, writable but for what is READ_ONLY or HIDDEN below it
    WRITABLE = auto()
    WORKSPACE = auto()  # it covers every wish below it but LAYERED ones


class _Mount(NamedTuple):
    kind: Kind
    words: tuple[str, ...]  # bubblewrap's, without the target
    backing: Path | None = None  # the folder behind it, if earlier commands could write there


class Mounts:
    """The deepest wish for a path holds, and of two for one path the later. The rest is read-only."""

    def __init__(self, blank: Path) -> None:
        self._blank = blank  # an empty file
        self._wishes: dict[Path, _Mount] = {}

    def bind(self, kind: Kind, path: Path) -> None:
        """The host's own `path`, if there is one."""
        if os.path.exists(path):
            real = Path(os.path.realpath(path))
            flag = "--bind-try" if kind in (Kind.SHARED, Kind.WRITABLE) else "--ro-bind-try"
            self._wishes[real] = _Mount(kind, (flag, str(real)))
            if real != path:  # a link in an EMPTY folder is gone, so it is made again
                self._wishes.setdefault(path, _Mount(Kind.WANTED, ("--symlink", str(real))))

    def replace(self, kind: Kind, path: Path, backing: Path | None = None) -> None:
        """`backing`, or else a folder in memory, in the place of `path`."""
        self._wishes[path] = _Mount(kind, ("--bind", str(backing)) if backing else ("--tmpfs",), backing)

    def hide(self, path: Path, wholly: bool = False) -> None:
        """Unless `wholly`, a wish for something inside it still holds."""
        if os.path.exists(path):
            real = Path(os.path.realpath(path))
            words = ("--tmpfs",) if real.is_dir() else ("--ro-bind", str(self._blank))
            if wholly:
                self._wishes = {at: wish for at, wish in self._wishes.items() if not at.is_relative_to(real)}
            if not real.is_relative_to("/dev"):
                self._wishes[real] = _Mount(Kind.HIDDEN, words)

    def layer(self, path: Path, *sources: Path, keep_in: Path | None = None) -> None:
        """`sources`, lowest first, at `path`. Changes go to `keep_in`, or are thrown away."""
        words = [word for source in sources for word in ("--overlay-src", str(source))]
        words += ["--overlay", str(keep_in / "upper"), str(keep_in / "work")] if keep_in else ["--tmp-overlay"]
        self._wishes[path] = _Mount(Kind.LAYERED, tuple(words))

    def arguments(self) -> list[str]:
        made = {_ROOT: _Mount(Kind.READ_ONLY, ("--ro-bind", "/"))}
        for path in sorted(self._wishes.keys() - {_ROOT}, key=lambda path: path.parts):
            above = next(parent for parent in path.parents if parent in made)
            wish, cover = self._wishes[path], made[above]
            if not _needed(wish.kind, cover.kind):
                continue
            between = [parent for parent in reversed(path.parents) if above in parent.parents]
            if cover.backing:
                folder = wish.words[0] != "--symlink" and not os.path.isfile(path)
                _clear_way(cover.backing, path.relative_to(above), folder)
            elif cover.kind is Kind.SHARED:  # a mount point cannot be renamed, and so carried out of its cover
                made |= {parent: _Mount(Kind.SHARED, ("--bind-try", str(parent))) for parent in between}
            elif cover.kind in (Kind.READ_ONLY, Kind.WANTED) and not os.path.exists(path):
                _open_up(made, next(parent for parent in path.parents if os.path.exists(parent)))
            made[path] = wish
        ordered = sorted(made, key=lambda path: path.parts)
        return [word for path in ordered for word in (*made[path].words, str(path))]


def _needed(wish: Kind, cover: Kind) -> bool:
    if cover is Kind.WORKSPACE:
        return wish is Kind.LAYERED
    if wish is Kind.WANTED:
        return cover is Kind.EMPTY
    if wish is Kind.READ_ONLY:
        return cover in (Kind.EMPTY, Kind.HIDDEN, Kind.SHARED)
    if wish is Kind.HIDDEN:
        return cover not in (Kind.EMPTY, Kind.HIDDEN)
    if wish in (Kind.SHARED, Kind.LAYERED):
        return cover not in (Kind.HIDDEN, Kind.SHARED if wish is Kind.SHARED else Kind.WRITABLE)
    return True


def _clear_way(backing: Path, way: Path, to_folder: bool) -> None:
    """Bubblewrap would follow a link that an earlier command left on the way to a mount point."""
    for step in [*reversed(way.parents), way]:
        if not is_folder(backing / step) or (step == way and not to_folder):
            remove(backing / step)


def _open_up(made: dict[Path, _Mount], folder: Path) -> None:
    """Rebuilds a read-only folder from its entries, so that a mount point can be made in it.

    The repository's path need not exist on a cluster's node.
    """
    made[folder] = _Mount(Kind.EMPTY, ("--tmpfs",))
    with contextlib.suppress(PermissionError):
        for entry in folder.iterdir():
            words = ("--symlink", os.readlink(entry)) if entry.is_symlink() else ("--ro-bind-try", str(entry))
            if is_folder(entry) or entry.is_symlink() or entry.is_file():
                made.setdefault(entry, _Mount(Kind.READ_ONLY, words))
