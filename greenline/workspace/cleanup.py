"""Frees the disk that old workspaces, set-ups and stores take. All of it can be built again."""

import contextlib
import fcntl
import time
from pathlib import Path

from greenline.git.store import cache_root
from greenline.sandbox.folders import remove

_DAY = 86_400


def clean_cache(workspace_days: float = 3, store_days: float = 14) -> None:
    """Removes this node's workspaces and stores that have been unused for so long. One that is held stays."""
    for store in cache_root().glob("*/store.git"):
        with contextlib.suppress(OSError):  # another process is cleaning too
            locks = [*store.parent.glob("workspaces/*.lock"), *store.parent.glob("setups/*/*.lock")]
            kept = [lock for lock in locks if not _clean_workspace(lock, workspace_days)]
            if not kept and _idle(store, store_days):
                _discard(store.parent)
    for left in cache_root().glob("*.old"):
        with contextlib.suppress(OSError):
            remove(left)


def _clean_workspace(lock: Path, days: float) -> bool:
    if not _idle(lock, days):
        return False
    with lock.open("rb") as held:
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if (folder := lock.with_suffix("")).exists():
            _discard(folder)
    return True


def _discard(folder: Path) -> None:
    """Moves it aside whole, so that a removal that is cut short leaves nothing in use with parts missing."""
    folder.rename(cache_root() / f"{time.time_ns()}.old")


def _idle(path: Path, days: float) -> bool:
    return time.time() - path.stat().st_mtime >= days * _DAY
