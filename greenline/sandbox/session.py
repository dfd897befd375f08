"""A sandbox that lasts for many commands, which share its processes, its loopback and its limits."""

import asyncio
import contextlib
import json
import math
import os
import shlex
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path

from greenline.sandbox import resident
from greenline.sandbox.launcher import BASH
from greenline.sandbox.process import (
    CANNOT_RUN,
    KEPT_BYTES,
    Collector,
    Exit,
    Limits,
    ProcessSpec,
    run_process,
    timed_out,
)

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Prepare = Callable[[str], contextlib.AbstractAsyncContextManager[ProcessSpec]]

PYTHON = (os.path.realpath(sys.executable), "-I", "-S")  # for scripts that need only the standard library
_LONGEST_LINE = 64 * 2**20  # a screenshot comes as one
_STOP_SECONDS = 6


class Child:
    """One command in a session."""

    def __init__(self, line: Streams, session_end: asyncio.Task[Exit]) -> None:
        self._reader, self._writer = line
        self._session_end = session_end
        self.exit = asyncio.create_task(self._exit_code())  # its result is None if the session ended first

    async def _exit_code(self) -> int | None:
        reading = asyncio.create_task(self._reader.readline())
        try:
            await asyncio.wait([reading, self._session_end], return_when=asyncio.FIRST_COMPLETED)
            return int(reading.result()) if reading.done() else None
        except (ValueError, OSError):
            return None
        finally:
            reading.cancel()

    async def stop(self, first_signal: int = signal.SIGKILL) -> None:
        """End the command, and what it has left running in its process group."""
        if not self._session_end.done():
            self._writer.write(b"%d\n" % first_signal)
            with contextlib.suppress(OSError):  # a timeout is one too
                async with asyncio.timeout(_STOP_SECONDS):
                    await asyncio.wait([self.exit])
                    await self._reader.read()
        self.release()

    def release(self) -> None:
        """Leave what still runs to the end of the session."""
        self.exit.cancel()
        self._writer.close()


class Session:
    def __init__(self, channel: socket.socket, end: asyncio.Task[Exit], held: contextlib.AsyncExitStack) -> None:
        self._channel, self._end, self._held = channel, end, held

    @property
    def is_alive(self) -> bool:
        return not self._end.done()

    async def start(self, command: str, stdin: int, stdout: int, env: Mapping[str, str] = {}) -> Child:
        """The caller must stop or release the child."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self._channel, [b"."], [theirs.fileno(), stdin, stdout])
        reader, writer = await asyncio.open_connection(sock=ours)
        writer.write(json.dumps({"argv": [*BASH, command], "env": dict(env)}).encode() + b"\n")
        return Child((reader, writer), self._end)

    @contextlib.asynccontextmanager
    async def talking_to(self, command: str) -> AsyncIterator[Streams]:
        """Run a command for as long as the context lasts, and give the streams of its output and its input."""
        ours, theirs = socket.socketpair()
        with theirs:
            child = await self.start(command, theirs.fileno(), theirs.fileno())
        reader, writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
        try:
            yield reader, writer
        finally:
            writer.close()
            await child.stop()

    async def run(
        self, command: str, seconds: float, env: Mapping[str, str] = {}, stdin: str = "", keep: int = KEPT_BYTES
    ) -> Exit:
        """What the command leaves running in the background goes on, unless the command is stopped."""
        began, (readable, writable) = time.monotonic(), os.pipe()
        output = self._held.enter_context(contextlib.closing(_Pipe(readable, keep)))
        with open(writable, "wb", 0), tempfile.TemporaryFile() as feed:
            feed.write(stdin.encode(errors="replace"))
            feed.seek(0)
            child = await self.start(command, feed.fileno(), writable, env)
        try:
            await asyncio.wait([child.exit], timeout=seconds)
            code, note = await self._ending(child.exit.result()) if child.exit.done() else timed_out(seconds)
        finally:
            if not child.exit.done():
                await child.stop()
            child.release()
        return Exit(code=code, output=output.text() + note, seconds=time.monotonic() - began)

    async def _ending(self, code: int | None) -> tuple[int, str]:
        if code is not None:
            return code, ""
        ended = await self.end()
        return ended.code or CANNOT_RUN, ended.output

    async def end(self) -> Exit:
        """Wait for a session that has stopped answering, and tell why it ended."""
        return await asyncio.shield(self._end)


class _Pipe:
    """A command's output. It is emptied until its last writer has gone, so that no background process blocks on it."""

    def __init__(self, descriptor: int, keep: int) -> None:
        self._file, self._loop = open(descriptor, "rb", 0), asyncio.get_running_loop()  # noqa: SIM115
        self._collector = Collector(keep)
        os.set_blocking(descriptor, False)
        self._loop.add_reader(descriptor, self._drain)

    def _drain(self) -> None:
        data = None if self._file.closed else self._file.read(2**20)
        if data:
            self._collector.pipe_data_received(1, data)
        elif data is not None:
            self.close()

    def text(self) -> str:
        self._drain()
        return self._collector.text()

    def close(self) -> None:
        if not self._file.closed:
            self._loop.remove_reader(self._file)
            self._file.close()


@contextlib.asynccontextmanager
async def open_session(prepare: Prepare, folder: Path, limits: Limits) -> AsyncIterator[Session]:
    """Every process of the session is gone when the context ends, or if this process dies.

    `prepare` confines a command, and `folder` is a new one that the command can read.
    """
    async with contextlib.AsyncExitStack() as held:
        ours, theirs = map(held.enter_context, socket.socketpair())
        program = str(shutil.copy(resident.__file__, folder))
        spec = await held.enter_async_context(prepare(f"exec {shlex.join([*PYTHON, program, str(theirs.fileno())])}"))
        spec = spec._replace(fds=(*spec.fds, theirs.fileno()))
        end = asyncio.create_task(run_process(spec, "", limits._replace(seconds=math.inf), KEPT_BYTES))
        try:
            yield Session(ours, end, held)
        finally:
            end.cancel()
            await asyncio.wait([end])
