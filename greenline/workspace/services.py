"""The project's services in one lasting sandbox: their start, their readiness, their logs and their restart."""

import asyncio
import contextlib
import fcntl
import graphlib
import itertools
import os
import re
import shlex
import signal
import socket
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from greenline.git.store import cache_root
from greenline.sandbox.process import TIMED_OUT
from greenline.sandbox.session import PYTHON, Child, Session
from greenline.secrets.mask import mask
from greenline.settings import Settings
from greenline.workspace.servers import KINDS, Server, Unavailable

_LOG_BYTES = 4000
_ANSWERS = """
import http.client, ssl, sys, time
scheme, host, port, path = sys.argv[1:]
while True:
    try:
        secure = {"context": ssl._create_unverified_context()} if scheme == "https" else {}
        call = (http.client.HTTPSConnection if secure else http.client.HTTPConnection)(host, int(port), **secure)
        call.connect()
        if scheme == "tcp" or call.request("GET", path) or call.getresponse().status not in (502, 503, 504):
            break
    except (OSError, http.client.HTTPException):
        pass
    time.sleep(0.03)
"""


class ServiceFailed(Exception):
    """The message names the service and what became of it."""

    def __init__(self, name: str, what: str, log: str = "") -> None:
        super().__init__(f"the service {name} {what}")
        self.name, self.log = name, log

    @property
    def with_log(self) -> str:
        return f"{self}. Its log:\n{self.log}" if self.log else str(self)


def servers_of(settings: Settings, folder: Path, is_shared: bool) -> dict[str, tuple[int, Server]]:
    """Choose a port for each installed server that a service uses. On a shared loopback it is never the usual one."""
    found: dict[str, tuple[int, Server]] = {}
    taken = set(settings.forward_ports)
    for name, service in settings.services.items():
        if service.use:
            kind = KINDS[service.use]
            ports = iter(_free_port, None) if is_shared else itertools.count(kind.usual_port)
            taken.add(port := next(port for port in ports if port and port not in taken))
            try:
                found[name] = port, kind.server(port, folder / f"{name}.data", is_shared)
            except Unavailable as why:
                raise ServiceFailed(name, str(why)) from None
    return found


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        return int(trial.getsockname()[1])


@contextlib.asynccontextmanager
async def own_turn(settings: Settings) -> AsyncIterator[None]:
    """On a shared loopback, wait until no other workspace of this machine has the ports of the project's commands."""
    if all(service.use for service in settings.services.values()):
        yield
        return
    with open(cache_root() / "services.lock", "w") as lock:
        while not _locks(lock.fileno()):
            await asyncio.sleep(0.05)
        yield


def _locks(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class Services:
    def __init__(
        self,
        settings: Settings,
        session: Session,
        servers: dict[str, Server],
        logs: dict[str, BinaryIO],
        rewrite: Callable[[str], str],
    ) -> None:
        """`rewrite` fits one of the user's commands to the workspace."""
        self._settings, self._session, self._servers = settings, session, servers
        self._logs, self._rewrite = logs, rewrite
        self._after = {name: service.after for name, service in settings.services.items()}
        self._children: dict[str, Child] = {}
        self._ready: dict[str, int] = {}  # how long the log of each was when it became ready
        self._changing = asyncio.Lock()

    async def start(self, again: Collection[str] = ()) -> None:
        """Start those that are not ready, those named in `again`, and all that come after either.

        Each starts as soon as it may. Raises ServiceFailed for the first that fails.
        """
        async with self._changing:
            due: list[str] = []
            for name in graphlib.TopologicalSorter(self._after).static_order():
                if name in again or name not in self._ready or not set(due).isdisjoint(self._after[name]):
                    due.append(name)
            await self.stop(due[::-1])
            starts: dict[str, asyncio.Task[None]] = {}
            for name in due:
                earlier = [starts[other] for other in self._after[name] if other in starts]
                starts[name] = asyncio.create_task(self._start_one(name, earlier))
            for failure in await asyncio.gather(*starts.values(), return_exceptions=True):
                if failure:
                    raise failure

    async def stop(self, names: Collection[str]) -> None:
        for name in names:
            self._ready.pop(name, None)
            if child := self._children.pop(name, None):
                await child.stop(self._servers[name].stop_signal if name in self._servers else signal.SIGTERM)

    def release(self) -> None:
        """Leave the processes to the end of the session."""
        for child in self._children.values():
            child.release()

    def log(self, name: str, skipped: int = 0) -> str:
        """Return the end of what the service has printed since it last started, without the first `skipped` bytes."""
        descriptor = self._logs[name].fileno()
        start = max(0, skipped - 1, os.fstat(descriptor).st_size - _LOG_BYTES)
        text = os.pread(descriptor, _LOG_BYTES, start).decode(errors="replace")
        if start:  # half of a secret would pass the mask
            text = re.sub(r"\A\S*", "", text)
        return mask(text.strip())

    def complaints(self) -> Iterator[str]:
        """Yield the logs that may explain a failed command: of services that have died, and of the project's own.

        What a living one said while it started explains nothing.
        """
        for name, child in self._children.items():
            code = child.exit.result() if child.exit.done() else None
            if code:
                yield f"[the service {name} has ended with exit {code}. Its log:]\n{self.log(name)}"
            elif name not in self._servers and (log := self.log(name, self._ready.get(name, 0))):
                yield f"[the log of the service {name}:]\n{log}"

    async def _start_one(self, name: str, earlier: list[asyncio.Task[None]]) -> None:
        for start in earlier:
            await start
        service, server, log = self._settings.services[name], self._servers.get(name), self._logs[name]
        log.truncate(0)
        if service.address:
            await self._require_free(name, service.address)
        command = server.command if server else self._rewrite(service.run or "")
        with open(os.devnull) as nothing:
            child = await self._session.start(command, nothing.fileno(), log.fileno(), {"PYTHONUNBUFFERED": "1"})
        self._children[name] = child
        if server:
            await self._wait_for(name, _until(server.ready, pause=0.02), "does not answer")
        if server and service.run:
            await self._prepare_data(name, self._rewrite(service.run))
        if service.address:
            await self._wait_for(name, _until_answered(service.address), f"does not answer at {service.address}")
        elif service.ready:
            await self._wait_for(name, _until(self._rewrite(service.ready)), f"does not pass `{service.ready}`")
        self._ready[name] = os.fstat(log.fileno()).st_size

    async def _require_free(self, name: str, address: str) -> None:
        """Another program at that address would be tested in the service's place, with its real data."""
        host, port = host_and_port(address)
        taken = await self._session.run(f": < {shlex.quote(f'/dev/tcp/{host}/{port}')}", seconds=5)
        if taken.code == 0:
            raise ServiceFailed(name, f"cannot start, since another program listens on port {port}")

    async def _prepare_data(self, name: str, command: str) -> None:
        done = await self._session.run(command, self._settings.service_timeout)
        self._logs[name].write(done.output.encode(errors="replace"))
        if done.code:
            raise ServiceFailed(name, f"is not ready, since `{command}` fails (exit {done.code})", self.log(name))

    async def _wait_for(self, name: str, waiter: str, otherwise: str) -> None:
        """A command that ends with exit 0 may have left a server behind, so the wait goes on then."""
        seconds, exited = self._settings.service_timeout, self._children[name].exit
        waiting = asyncio.create_task(self._session.run(waiter, seconds))
        try:
            await asyncio.wait([waiting, exited], return_when=asyncio.FIRST_COMPLETED)
            if exited.done() and (code := exited.result()):
                raise ServiceFailed(name, f"ends with exit {code} before it is ready", self.log(name))
            done = await waiting
        finally:
            waiting.cancel()
            await asyncio.wait([waiting])
        if done.code == TIMED_OUT:
            raise ServiceFailed(name, f"{otherwise} within {seconds:g} s (the setting service_timeout)", self.log(name))
        if done.code:
            raise ServiceFailed(name, f"cannot be waited for: {done.output.strip()[-300:]}", self.log(name))


def host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit(address)
    return parts.hostname or "localhost", parts.port or (443 if parts.scheme == "https" else 80)


def _until(command: str, pause: float = 0.1) -> str:
    return f"until (\n{command}\n) >/dev/null 2>&1; do sleep {pause}; done"


def _until_answered(address: str) -> str:
    parts, (host, port) = urlsplit(address), host_and_port(address)
    path = (parts.path or "/") + (parts.query and f"?{parts.query}")
    return shlex.join([*PYTHON, "-c", _ANSWERS, parts.scheme, host, str(port), path])
