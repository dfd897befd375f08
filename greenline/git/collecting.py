"""Drops the objects of a store that no recent batch has used, and packs the rest into one file."""

import asyncio
import contextlib
import fcntl
import os
import shutil
import time
from pathlib import Path

from greenline.git.command import Git, GitError

_DAY = 86_400
_DAYS_BETWEEN = 7
_DAYS_KEPT = 14


async def hold(git: Git, lock: Path) -> int:
    """Returns a descriptor that keeps the store from being collected while it is open.

    The first to arrive collects, if that is due. Nobody else is using the store then, so nothing is taken from them.
    """
    held = os.open(lock, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if time.time() - os.fstat(held).st_mtime > _DAYS_BETWEEN * _DAY and try_lock(held, fcntl.LOCK_EX):
            with contextlib.suppress(GitError, FileNotFoundError):  # it only stays as large as it was
                await _collect(git)
            os.utime(held)
        while not try_lock(held, fcntl.LOCK_SH):
            await asyncio.sleep(0.1)
    except BaseException:
        os.close(held)
        raise
    return held


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def _collect(git: Git) -> None:
    """The marks go before their objects, so a crash in between leaves no mark of a commit with parts missing."""
    objects, since = git.git_dir / "objects", time.time() - _DAYS_KEPT * _DAY
    marks = list((git.git_dir / "whole").iterdir())
    kept = set(await git.present(mark.name for mark in marks if mark.stat().st_mtime > since))
    for mark in (*marks, *(git.git_dir / "seen").iterdir()):
        if mark.name not in kept:
            mark.unlink()
    listed = "".join(f"{commit}\n" for commit in kept).encode()
    options = ("--revs", "--quiet", "--delta-base-offset", "--missing=allow-any")
    names = (await git("pack-objects", *options, str(objects / "pack/pack"), stdin=listed)).split()
    for file in (objects / "pack").iterdir():
        if file.stem.removeprefix("pack-") not in names:
            file.unlink()
    for loose in objects.glob("??"):
        shutil.rmtree(loose)
