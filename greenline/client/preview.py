"""Runs the services on verified or waiting work, and lets the user's own browser reach them."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator, Callable
from functools import partial
from urllib.parse import urlsplit

from greenline.client.config import CONFIG
from greenline.client.run import opened
from greenline.errors import Refusal, suggestion
from greenline.git.code import Code
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.sandbox.ports import pump
from greenline.sandbox.process import clip
from greenline.sandbox.session import Session
from greenline.settings import Settings
from greenline.workspace.services import ServiceFailed, host_and_port
from greenline.workspace.workspace import borrow


async def preview(repository: Repository, settings: Settings, feature: str | None, say: Callable[[str], None]) -> None:
    """It ends only when it is cancelled, or with a Refusal."""
    addresses = {name: service.address for name, service in settings.services.items() if service.address}
    if not addresses:
        raise Refusal(
            f"no service has an address to show. Give {CONFIG} a table such as:\n"
            '[services.web]\nrun = "npm start"\nready = "http://127.0.0.1:3000"'
        )
    async with contextlib.AsyncExitStack() as held:
        store, code, what = await _code_to_show(repository, settings, feature, held)
        say(f"Starting {what} ({code.commit[:10]}) on fresh data.")
        await store.fetch(code)
        workspace = await held.enter_async_context(borrow(store, settings, "preview"))
        if failure := await workspace.checkout(code.commit):
            raise Refusal(f"the set-up fails there (exit {failure.code}):\n{clip(failure.output.strip(), 2000)}")
        try:
            app = await held.enter_async_context(workspace.app())
            await app.services.start()
        except ServiceFailed as why:
            raise Refusal(why.with_log) from None
        for name, address in addresses.items():
            host, port = host_and_port(address)
            if bubblewrap.confines(settings) and not settings.network:
                port = await held.enter_async_context(_relaying(app.session, host, port))
                host = host if host == "localhost" else "127.0.0.1"
            say(f"  {name}  {urlsplit(address).scheme}://{host}:{port}/")
        say(f"The logs are in {app.folder}. Ctrl-C stops it.")
        raise Refusal(f"the preview has stopped: {(await app.session.end()).output.strip()}")


async def _code_to_show(
    repository: Repository, settings: Settings, feature: str | None, held: contextlib.AsyncExitStack
) -> tuple[Store, Code, str]:
    source = await repository.source(None)
    if feature:
        bus, view = await held.enter_async_context(opened(repository, settings.branch))
        if feature not in view.known:
            raise Refusal(f"there is no feature {feature}{suggestion(feature, view.known) or '.'}")
        if (kept := view.kept(feature)) and kept.dossier.work:
            return Store(source, bus), kept.dossier.work, f"the work on {feature}"
        if view.known[feature].state != "passing":
            raise Refusal(f"{feature} has no work to show yet. `greenline status` says where it stands.")
    if not (tip := await repository.git.resolve(f"refs/heads/{settings.branch}")):
        raise Refusal(f"there is no branch {settings.branch} yet. `greenline run` builds it.")
    return Store(source, _NoBlobs()), Code(commit=tip), settings.branch


class _NoBlobs:
    """The result branch is in the user's repository, so it can be shown in a clone that has no log."""

    def put(self, body: bytes) -> str:
        raise AssertionError("a preview stores nothing")

    async def get(self, digest: str) -> bytes:
        raise KeyError(digest)


@contextlib.asynccontextmanager
async def _relaying(session: Session, host: str, port: int) -> AsyncIterator[int]:
    """Listen on this machine's loopback for a port of the sandbox, on the same number if that is free."""
    serve = partial(_relay, session, shlex.quote(f"/dev/tcp/{host}/{port}"))
    try:
        server = await asyncio.start_server(serve, "127.0.0.1", port)
    except OSError:
        server = await asyncio.start_server(serve, "127.0.0.1", 0)
    with contextlib.closing(server):
        yield server.sockets[0].getsockname()[1]


async def _relay(session: Session, place: str, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    # When either side has finished, the shell ends the other's copy, and so the connection.
    command = f"exec 2>/dev/null 3<>{place} || exit; cat <&3 & cat <&0 >&3 & wait -n; kill 0"
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
        async with session.talking_to(command) as (from_service, to_service):
            sending = asyncio.create_task(pump(reader, to_service))
            try:
                await pump(from_service, writer)
            finally:
                sending.cancel()
