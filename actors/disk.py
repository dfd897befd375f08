"""Tells a full or unwritable disk from other failures. It pauses a batch, and is no feature's fault."""

import errno
import os
import shutil
from pathlib import Path

from greenline.bus.events.batch import Paused
from greenline.git.command import GitError

_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.EIO, errno.EFBIG)
_GIT_WORDS = (*map(os.strerror, _NUMBERS), "insufficient permission", "Out of diskspace")
_LEAST_BYTES = 2**20


def disk_pause(batch: str, error: BaseException, where: str = "") -> Paused | None:
    """The pause for `error`, if the disk is its cause."""
    if isinstance(error, BaseExceptionGroup):
        return next(filter(None, (disk_pause(batch, inner, where) for inner in error.exceptions)), None)
    if isinstance(error, OSError) and error.errno in _NUMBERS:
        cause = f"cannot write to {error.filename or 'the disk'}{where}: {error.strerror}"
    elif isinstance(error, GitError) and any(words in str(error) for words in _GIT_WORDS):
        cause = f"cannot write to the disk{where}: {' '.join(str(error).split())}"
    else:
        return None
    return Paused(batch=batch, cause="disk", reason=f"{cause}. Make room or mend its permissions, and run again.")


def require_room(folder: Path) -> None:
    """On a full disk a test fails for no fault of the code, so no verdict from there counts."""
    folder.mkdir(parents=True, exist_ok=True)
    disk = shutil.disk_usage(folder)
    if disk.total and disk.free < _LEAST_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))
