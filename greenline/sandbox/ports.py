"""Lets a command without network reach chosen ports of this machine.

A first step inside the sandbox listens on the ports and hands its sockets out. Greenline accepts on them, and
connects each caller to the same port on its own loopback.
"""

import asyncio
import contextlib
import os
import shlex
import socket
import sys
from collections.abc import AsyncIterator, Sequence

_LISTEN = """
import socket, sys
channel, *ports = map(int, sys.argv[1:])
channel = socket.socket(fileno=channel)
for port in ports:
    listeners = [socket.create_server(("127.0.0.1", port))]
    try:
        listeners.append(socket.create_server(("::1", port), family=socket.AF_INET6))
    except OSError:
        pass
    socket.send_fds(channel, [b"."], [listener.fileno() for listener in listeners])
"""


@contextlib.asynccontextmanager
async def forwarding(ports: Sequence[int]) -> AsyncIterator[tuple[str, tuple[int, ...]]]:
    """The shell line to run in the sandbox before the command, and the descriptors that it must inherit."""
    if not ports:
        yield "", ()
        return
    ours, theirs = socket.socketpair()
    with ours, theirs, contextlib.closing(_Relay(ours)):
        fd = theirs.fileno()
        listen = [os.path.realpath(sys.executable), "-I", "-S", "-c", _LISTEN, *map(str, (fd, *set(ports)))]
        yield f"{shlex.join(listen)} || exit; exec {fd}>&-; ", (fd,)


class _Relay:
    def __init__(self, channel: socket.socket) -> None:
        self._loop, self._channel = asyncio.get_running_loop(), channel
        self._listeners: list[socket.socket] = []
        self._calls: set[asyncio.Task[None]] = set()
        self._loop.add_reader(channel, self._receive)

    def close(self) -> None:
        self._loop.remove_reader(self._channel)
        for listener in self._listeners:
            self._loop.remove_reader(listener)
            listener.close()
        for call in self._calls:
            call.cancel()

    def _receive(self) -> None:
        for fd in socket.recv_fds(self._channel, 1, 2)[1]:
            listener = socket.socket(fileno=fd)
            listener.setblocking(False)
            self._listeners.append(listener)
            self._loop.add_reader(listener, self._accept, listener)

    def _accept(self, listener: socket.socket) -> None:
        with contextlib.suppress(OSError):
            call = asyncio.create_task(_connect(listener.accept()[0]))
            self._calls.add(call)
            call.add_done_callback(self._calls.discard)


async def _connect(caller: socket.socket) -> None:
    with contextlib.ExitStack() as held, contextlib.suppress(OSError):
        port = caller.getsockname()[1]
        from_caller, to_caller = await asyncio.open_connection(sock=caller)
        held.callback(to_caller.close)
        from_server, to_server = await asyncio.open_connection("localhost", port)
        held.callback(to_server.close)
        await asyncio.gather(pump(from_caller, to_server), pump(from_server, to_caller))


async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(65536):
            sink.write(data)
            await sink.drain()
        sink.write_eof()
    except OSError:
        sink.close()
