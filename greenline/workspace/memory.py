"""Watches the memory that a command really uses, all its processes together.

A limit on address space would be simpler, but node, Go, the JVM and the sanitizers reserve far more than they use.
"""

import asyncio
import contextlib
import re
import sys
from pathlib import Path

from greenline.workspace.guard import descendants, process_table

_FASTEST_GROWTH = 4000  # megabytes a second
_RESIDENT = ("status", re.compile(rb"^Rss(?:Anon|Shmem):\s*(\d+)", re.M))
_PROPORTIONAL = ("smaps_rollup", re.compile(rb"^Pss_(?:Anon|Shmem):\s*(\d+)", re.M))


async def exceeded(root: int, limit_mb: int) -> None:
    """Returns once the processes below `root` pass the limit. It looks more often as they come near it."""
    used = 0.0
    while used <= limit_mb:
        await asyncio.sleep(min(max((limit_mb - used) / _FASTEST_GROWTH, 0.02), 1))
        used = await asyncio.to_thread(_used_mb, root, limit_mb)


def _used_mb(root: int, limit_mb: int) -> float:
    pids = descendants(root)
    if sys.platform != "linux":
        table = process_table("rss")
        return sum(table.get(pid, 0) for pid in pids) / 1024
    quick = {pid: _megabytes(pid, *_RESIDENT) for pid in pids}
    if sum(quick.values()) <= limit_mb:
        return sum(quick.values())
    # The quick figure counts a page once for each fork that shares it.
    return sum(_megabytes(pid, *_PROPORTIONAL) or _megabytes(pid, *_RESIDENT) for pid in pids)


def _megabytes(pid: int, file: str, fields: re.Pattern[bytes]) -> float:
    with contextlib.suppress(OSError):
        return sum(map(int, fields.findall(Path(f"/proc/{pid}/{file}").read_bytes()))) / 1024
    return 0
