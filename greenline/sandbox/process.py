"""Runs one program within limits of time and memory, and keeps the head and tail of what it prints."""

import asyncio
import contextlib
import errno
import os
import re
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from greenline.record import Record
from greenline.sandbox import reaper
from greenline.sandbox.reaper import descendants, process_table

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


KEPT_BYTES = 256_000
TIMED_OUT = 124
CANNOT_RUN = 126
OUT_OF_MEMORY = 137
_GRACE_SECONDS = 5


class Exit(Record):
    code: int
    output: str
    seconds: float


class ProcessSpec(NamedTuple):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    contained: bool  # its first child is the root of a process namespace, so it needs no reaper
    fds: Sequence[int] = ()


def clip(text: str, limit: int) -> str:
    """The head and the longer tail, where errors usually are."""
    if len(text) <= limit:
        return text
    head = limit // 3
    return f"{text[:head]}\n[... {len(text) - limit} characters left out ...]\n{text[head - limit :]}"


class _Collector(asyncio.SubprocessProtocol):
    def __init__(self, keep: int) -> None:
        self._half = keep // 2
        self._head, self._tail, self._total = bytearray(), bytearray(), 0
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._total += len(data)
        room = self._half - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: -self._half]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self.closed.set()

    def process_exited(self) -> None:
        self.exited.set()

    def text(self) -> str:
        lost = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {lost} bytes left out ...]\n".encode() if lost else b""
        return (self._head + gap + self._tail).decode(errors="replace")


async def run_process(spec: ProcessSpec, stdin: str, seconds: float, memory_mb: int, keep: int) -> Exit:
    """Every process that the program started is gone when this returns or is cancelled, or if this process dies."""
    start, output = time.monotonic(), _Collector(keep)
    watched, held = os.pipe()
    with open(watched, "rb", 0), open(held, "wb", 0) as lifeline, tempfile.TemporaryFile() as feed:
        feed.write(stdin.encode(errors="replace"))
        feed.seek(0)
        reaped = [] if spec.contained else reaper.reaping(watched)
        try:
            transport, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: output,
                *reaped,
                *spec.argv,
                cwd=spec.cwd,
                env=spec.env,
                stdin=feed,
                stderr=asyncio.subprocess.STDOUT,
                pass_fds=spec.fds if spec.contained else (watched,),
                start_new_session=True,
            )
        except (ValueError, OSError) as error:  # a NUL in the command, or more of it than the kernel takes
            if isinstance(error, OSError) and error.errno != errno.E2BIG:
                raise
            return Exit(code=CANNOT_RUN, output=f"the command cannot be started: {error}", seconds=0)
        try:
            stopped = await _watch(transport.get_pid(), output, seconds, memory_mb)
        finally:
            lifeline.close()
            await _end(transport, output, spec.contained)
    code, note = stopped or (transport.get_returncode(), "")
    assert code is not None
    return Exit(code=code, output=output.text() + note, seconds=time.monotonic() - start)


async def _watch(pid: int, output: _Collector, seconds: float, memory_mb: int) -> tuple[int, str] | None:
    """Waits for the program's end. If a limit comes first, returns the exit code and the note that say so."""
    exited, full = asyncio.create_task(output.exited.wait()), asyncio.create_task(exceeded(pid, memory_mb))
    try:
        done, _ = await asyncio.wait([exited, full], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        exited.cancel()
        full.cancel()
    if exited in done:
        return None
    if full in done:
        full.result()
        return OUT_OF_MEMORY, f"\n[stopped at the memory limit of {memory_mb} MB]"
    return TIMED_OUT, f"\n[stopped at the time limit of {seconds:g} s]"


async def _end(transport: asyncio.SubprocessTransport, output: _Collector, contained: bool) -> None:
    """Bubblewrap and the reaper each exit after the last process below them, so they are not killed first."""
    pid = transport.get_pid()
    try:
        if contained and not output.exited.is_set():
            reaper.kill(*reaper.descendants(pid)[:1] or [pid])
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_GRACE_SECONDS):
                await output.exited.wait()
                await output.closed.wait()
    finally:
        if not output.exited.is_set():
            reaper.kill(*reaper.descendants(pid), pid)
        transport.close()
