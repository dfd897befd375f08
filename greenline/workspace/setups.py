"""The finished set-ups of one node, by key. Each runs once, and every workspace with the same manifests uses it.

What the gate has set up serves all pools. What an agent's workspace has set up never serves the gate.
"""

import asyncio
import contextlib
import fcntl
import json
import os
from pathlib import Path

from greenline.git.collecting import try_lock
from greenline.sandbox.folders import remove

_TRUSTED_POOL = "gate"
_KEPT = 6  # in each pool, beside those in use
_RECORD = "made.json"


class Setups:
    """One workspace's hold on one set-up. Its lock is exclusive while the set-up runs, and shared afterwards."""

    def __init__(self, root: Path, pool: str) -> None:
        self._root, self._pool = root, pool
        self._lock: int | None = None
        self.folder: Path | None = None

    async def take(self, key: str, afresh: bool = False) -> list[str] | None:
        """What the set-up made in the tree. None if it is the caller's to run, and then to `finish` or `release`."""
        own = self._root / self._pool / key
        while True:
            busy = False
            for folder in () if afresh else dict.fromkeys([self._root / _TRUSTED_POOL / key, own]):
                if not self._hold(folder, fcntl.LOCK_SH):
                    busy = True
                elif (folder / _RECORD).exists():
                    return list(json.loads((folder / _RECORD).read_text()))
            if not busy and self._hold(own, fcntl.LOCK_EX) and (afresh or not (own / _RECORD).exists()):
                await asyncio.to_thread(self._make_room, own)
                return None
            self.release()
            await asyncio.sleep(0.05)

    def _hold(self, folder: Path, kind: int) -> bool:
        self.release()
        folder.parent.mkdir(parents=True, exist_ok=True)
        self._lock, self.folder = os.open(folder.with_suffix(".lock"), os.O_RDWR | os.O_CREAT, 0o600), folder
        os.utime(self._lock)
        return try_lock(self._lock, kind)

    def _make_room(self, own: Path) -> None:
        _discard(own)
        locks = [lock for lock in own.parent.glob("*.lock") if lock.with_suffix("").exists()]
        for lock in sorted(locks, key=os.path.getmtime, reverse=True)[_KEPT:]:
            with contextlib.suppress(OSError), lock.open("rb") as held:
                if try_lock(held.fileno(), fcntl.LOCK_EX):
                    _discard(lock.with_suffix(""))
        own.mkdir()

    def finish(self, made: list[str]) -> None:
        assert self.folder and self._lock is not None
        (draft := self.folder / "draft").write_text(json.dumps(made))
        draft.rename(self.folder / _RECORD)
        fcntl.flock(self._lock, fcntl.LOCK_SH)

    def release(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
        self._lock = self.folder = None


def _discard(folder: Path) -> None:
    (folder / _RECORD).unlink(missing_ok=True)
    remove(folder)
