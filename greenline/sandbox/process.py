"""Runs one program within limits of time, memory and processes, and keeps what it prints: masked, head and tail."""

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
from greenline.secrets.mask import mask

_FASTEST_GROWTH = 4000  # megabytes a second
_LONGEST_PAUSE = 0.5  # seconds between two looks at a command's processes
_RESIDENT = ("status", re.compile(rb"^Rss(?:Anon|Shmem):\s*(\d+)", re.M))
_PROPORTIONAL = ("smaps_rollup", re.compile(rb"^Pss_(?:Anon|Shmem):\s*(\d+)", re.M))


class Limits(NamedTuple):
    seconds: float
    memory_mb: int
    processes: int


async def _exceeded(root: int, limits: Limits) -> str:
    """Wait until the processes below `root` pass a limit, and name it. It looks more often as memory runs short."""
    used = 0.0
    while used <= limits.memory_mb:
        await asyncio.sleep(min(max((limits.memory_mb - used) / _FASTEST_GROWTH, 0.02), _LONGEST_PAUSE))
        pids = await asyncio.to_thread(descendants, root)
        if len(pids) > limits.processes:
            return f"the limit of {limits.processes} processes"
        used = await asyncio.to_thread(_used_mb, pids, limits.memory_mb)
    return f"the memory limit of {limits.memory_mb} MB"


def _used_mb(pids: Sequence[int], limit_mb: int) -> float:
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
_SPLIT_WORD = re.compile(rb"\A\S{1,200}")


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


class Collector(asyncio.SubprocessProtocol):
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
        head, tail = bytes(self._head), bytes(self._tail)
        if self._total > len(head) + len(tail):
            # Half of a secret would pass the mask, so the words that the cut has split go too.
            head = _SPLIT_WORD.sub(b"", head[::-1])[::-1]
            tail = _SPLIT_WORD.sub(b"", tail)
            head += f"\n[... {self._total - len(head) - len(tail)} bytes left out ...]\n".encode()
        return mask((head + tail).decode(errors="replace"))


async def run_process(spec: ProcessSpec, stdin: str, limits: Limits, keep: int) -> Exit:
    """Every process that the program started is gone when this returns or is cancelled, or if this process dies."""
    start, output = time.monotonic(), Collector(keep)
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
                pass_fds=spec.fds if spec.contained else (*spec.fds, watched),
                start_new_session=True,
            )
        except (ValueError, OSError) as error:  # a NUL in the command, or more of it than the kernel takes
            if isinstance(error, OSError) and error.errno != errno.E2BIG:
                raise
            return Exit(code=CANNOT_RUN, output=f"the command cannot be started: {error}", seconds=0)
        try:
            stopped = await _watch(transport.get_pid(), output, limits)
        finally:
            lifeline.close()
            await _end(transport, output, spec.contained)
    code, note = stopped or (transport.get_returncode(), "")
    assert code is not None
    return Exit(code=code, output=output.text() + note, seconds=time.monotonic() - start)


async def _watch(pid: int, output: Collector, limits: Limits) -> tuple[int, str] | None:
    """Waits for the program's end. If a limit comes first, returns the exit code and the note that say so."""
    exited, full = asyncio.create_task(output.exited.wait()), asyncio.create_task(_exceeded(pid, limits))
    try:
        done, _ = await asyncio.wait([exited, full], timeout=limits.seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        exited.cancel()
        full.cancel()
    if exited in done:
        return None
    if full in done:
        return OUT_OF_MEMORY, f"\n[stopped at {full.result()}]"
    return timed_out(limits.seconds)


def timed_out(seconds: float) -> tuple[int, str]:
    return TIMED_OUT, f"\n[stopped at the time limit of {seconds:g} s]"


async def _end(transport: asyncio.SubprocessTransport, output: Collector, contained: bool) -> None:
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
