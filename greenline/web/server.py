"""Listens on a port and serves the routes, inside someone else's event loop."""

import asyncio
import contextlib
import ipaddress
import os
import secrets
import socket
from collections.abc import AsyncIterator, Iterable, Iterator
from urllib.parse import quote

import uvicorn

from greenline.client.wire import TOKEN_VARIABLE, usable_token
from greenline.errors import Refusal
from greenline.web.guard import Door, Guard
from greenline.web.intake import Intake
from greenline.web.routes import application


class Listener:
    """Takes the port at once, so that a busy one is refused before anything has started. Port 0 is any free one."""

    def __init__(self, host: str, port: int, names: Iterable[str] = ()) -> None:
        given = usable_token()
        os.environ.pop(TOKEN_VARIABLE, None)  # no agent or command inherits it
        try:
            self.socket = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
            raise Refusal(f"cannot listen on {host}, port {port}: {cause}. Pass another --port or --host.") from None
        address, port = self.socket.getsockname()[:2]
        bound = ipaddress.ip_address(address)
        known = {name.strip().lower() for each in (host, *names) for name in each.split(",")}
        known |= set() if bound.is_loopback else {socket.gethostname().lower()}
        self.door = Door(given or secrets.token_urlsafe(24), frozenset(known), any_address=not bound.is_loopback)
        self.made_token = given is None
        self.url = f"http://{'localhost' if bound.is_unspecified else f'[{host}]' if ':' in host else host}:{port}"

    @property
    def page_url(self) -> str:
        """With the token only if it was made here: one that the user set stays out of their logs."""
        return f"{self.url}/?token={quote(self.door.token)}" if self.made_token else f"{self.url}/"


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the command."""
        yield


@contextlib.asynccontextmanager
async def serving(listener: Listener, intake: Intake) -> AsyncIterator[None]:
    batches = intake.batches
    await batches.catch_up()  # or Prometheus would see counters fall back and rise again
    config = uvicorn.Config(
        Guard(application(intake), listener.door),
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=5,
    )
    server = _Server(config)
    http = asyncio.create_task(server.serve([listener.socket]))
    async with asyncio.TaskGroup() as group:
        following = group.create_task(batches.follow())
        try:
            yield
            await batches.catch_up()
        finally:
            following.cancel()
            batches.close()
            server.should_exit = True
            await http
