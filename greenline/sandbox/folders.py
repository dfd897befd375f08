"""Changes folders that a command has had its hands on. No link in them is ever followed."""

import contextlib
import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator
from pathlib import Path

_COARSEST_TICK_NS = 2 * 10**9


def remove(path: Path) -> None:
    """Whatever is at `path`, however deep and whatever its permissions."""
    if not is_folder(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            path.unlink()
        return
    folders = [str(path)]
    for entry in walk(path):
        if entry.is_dir(follow_symlinks=False):
            folders.append(entry.path)
        else:
            os.unlink(entry.path)
    for folder in reversed(folders):
        os.rmdir(folder)


def renew(folder: Path) -> None:
    remove(folder)
    folder.mkdir(parents=True)


def real(path: Path) -> Path:
    """Unlike `Path.resolve`, it gets over a loop of links."""
    return Path(os.path.realpath(path))


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def reachable(root: Path, name: str) -> bool:
    """Whether no link or file stands on the way from `root` to `name`."""
    return all(is_folder(root / step) or not os.path.lexists(root / step) for step in Path(name).parents)


def walk(root: Path, skipped: Collection[str] = ()) -> Iterator[os.DirEntry[str]]:
    """Every entry below `root`, parents first. Folders are unlocked on the way, and may be removed when seen."""
    left_out = {str(root / name) for name in skipped}
    stack = [str(root)]
    while stack:
        folder = stack.pop()
        try:
            mode = os.lstat(folder).st_mode
        except FileNotFoundError:
            continue
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(folder, mode | stat.S_IRWXU)
        for entry in list(os.scandir(folder)):
            if entry.path not in left_out:
                if entry.is_dir(follow_symlinks=False):
                    stack.append(entry.path)
                yield entry


def fingerprint(root: Path, skipped: Collection[str]) -> int | None:
    """It changes with any file below `root`. None while a further write might get the same time as the last."""
    left_out, times = {str(root / name) for name in skipped}, []
    latest = time.time_ns() - _COARSEST_TICK_NS
    for parent, folders, files in os.walk(root):
        folders[:] = sorted(name for name in folders if f"{parent}/{name}" not in left_out)
        for path in (parent, *(f"{parent}/{name}" for name in sorted(files))):
            try:
                times.append(os.lstat(path).st_ctime_ns)
            except OSError:
                return None
            if times[-1] > latest:
                return None
    return hash(tuple(times))


def mirror(source: Path, target: Path, trusted_until: int, relink: Callable[[str], str]) -> None:
    """Makes `target` a copy of `source`, and copies only what differs.

    A file that was touched after `trusted_until` (nanoseconds) differs, whatever its size and date say.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    stack = [(real(source), target)]
    while stack:
        original, copy = stack.pop()
        try:
            wanted = original.lstat()
        except FileNotFoundError:  # the user is at work in the source
            continue
        if stat.S_ISDIR(wanted.st_mode):
            if not is_folder(copy):
                renew(copy)
            copy.chmod(wanted.st_mode | stat.S_IRWXU)
            names = set(os.listdir(original)) - {".git"}
            for extra in set(os.listdir(copy)) - names:
                remove(copy / extra)
            stack += [(original / name, copy / name) for name in names]
        elif stat.S_ISLNK(wanted.st_mode):
            link = relink(os.readlink(original))
            if not (copy.is_symlink() and os.readlink(copy) == link):
                remove(copy)
                copy.symlink_to(link)
        elif not _same(wanted, copy, trusted_until):
            remove(copy)
            if stat.S_ISREG(wanted.st_mode):
                shutil.copy2(original, copy)


def _same(wanted: os.stat_result, copy: Path, trusted_until: int) -> bool:
    try:
        found = copy.lstat()
    except FileNotFoundError:
        return False
    alike = (found.st_mode, found.st_size, found.st_mtime_ns) == (wanted.st_mode, wanted.st_size, wanted.st_mtime_ns)
    return alike and found.st_ctime_ns <= trusted_until
