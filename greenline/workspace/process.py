"""Runs one program with a time limit, and keeps the head and tail of what it prints."""

import asyncio
import contextlib
import os
import signal
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from greenline.record import Record

KEPT_BYTES = 256_000
TIMED_OUT = 124


class Exit(Record):
    code: int
    output: str
    seconds: float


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


async def run_process(
    argv: Sequence[str],
    cwd: Path,
    env: Mapping[str, str],
    timeout: float,
    stdin: str = "",
    keep: int = KEPT_BYTES,
) -> Exit:
    """The program's process group is gone when this returns, or is cancelled."""
    start, note = time.monotonic(), ""
    with tempfile.TemporaryFile() as feed:
        feed.write(stdin.encode(errors="replace"))
        feed.seek(0)
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            lambda: _Collector(keep),
            *argv,
            cwd=cwd,
            env=env,
            stdin=feed,
            stderr=asyncio.subprocess.STDOUT,
            start_new_session=True,
        )
    try:
        await asyncio.wait_for(output.exited.wait(), timeout)
    except TimeoutError:
        note = f"\n[stopped at the time limit of {timeout:g} s]"
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(transport.get_pid(), signal.SIGKILL)
        await output.exited.wait()
        with contextlib.suppress(TimeoutError):  # a child that left the group may hold the pipe open
            await asyncio.wait_for(output.closed.wait(), 2)
        transport.close()
    code = TIMED_OUT if note else transport.get_returncode()
    assert code is not None
    return Exit(code=code, output=output.text() + note, seconds=time.monotonic() - start)
