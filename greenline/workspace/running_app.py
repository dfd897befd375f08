"""A lasting sandbox of one workspace, with the project's services in it.

Its commands find a folder in `$GREENLINE_APP`, which holds each service's log and the script `restart`.
"""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from pathlib import Path
from typing import BinaryIO, NamedTuple

from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import remove
from greenline.sandbox.launcher import Launcher
from greenline.sandbox.process import Limits
from greenline.sandbox.session import Session, open_session
from greenline.settings import Settings
from greenline.workspace import service_variables
from greenline.workspace.services import ServiceFailed, Services, own_turn, servers_of

_RESTART = """#!/bin/sh
cd "$(dirname "$0")" || exit
echo "$*" > asked
read -r code words < answered
echo "$words"
[ "$code" = 0 ] || tail -n 40 ./*.log
exit "$code"
"""


class RunningApp(NamedTuple):
    session: Session
    services: Services  # they have yet to be started
    folder: Path  # of the logs
    held: contextlib.AsyncExitStack  # for whatever must end with the session


class Surroundings(NamedTuple):
    """What `Launcher.prepared` needs, and the limits for all processes together."""

    own: Mapping[str, str]
    access: Access
    layered: Mapping[str, Path]
    limits: Limits


@contextlib.asynccontextmanager
async def running_app(
    settings: Settings, launcher: Launcher, scratch: Path, around: Surroundings, mentions: str
) -> AsyncIterator[RunningApp]:
    """The scripts that `mentions` names are shown. Raises ServiceFailed if a server is not installed."""
    is_shared = not launcher.has_own_loopback(around.access)
    async with contextlib.AsyncExitStack() as held:
        if is_shared:
            await held.enter_async_context(own_turn(settings))
        folder = Path(tempfile.mkdtemp(prefix="app-", dir=scratch))
        held.callback(remove, folder)
        servers = await asyncio.to_thread(servers_of, settings, folder, is_shared)
        logins = {name: (port, server.password) for name, (port, server) in servers.items()}
        own = {**around.own, **service_variables.variables(settings, logins), "GREENLINE_APP": str(folder)}
        commands = [text for service in settings.services.values() for text in (service.run, service.ready) if text]

        # Every file is opened before a command runs, which could put a link in its place.
        logs = {name: held.enter_context(_opened(folder / f"{name}.log", "a+b")) for name in settings.services}
        asked, answered = (held.enter_context(_pipe(folder / name)) for name in ("asked", "answered"))
        (folder / "restart").touch(0o755)
        (folder / "restart").write_text(_RESTART)

        shown = "\n".join([mentions, *commands])
        session = await held.enter_async_context(
            open_session(
                lambda command: launcher.prepared(command, own, around.access, around.layered, shown),
                folder,
                around.limits,
            )
        )
        by_name = {name: server for name, (_, server) in servers.items()}
        services = Services(settings, session, by_name, logs, launcher.rewritten)
        held.callback(services.release)
        if launcher.sandbox != "bubblewrap":  # a killed PostgreSQL would leave shared memory behind
            held.push_async_callback(services.stop, list(servers))
        held.callback(asyncio.create_task(_serve_restarts(settings, services, asked, answered)).cancel)
        yield RunningApp(session, services, folder, held)


def _opened(file: Path, mode: str) -> BinaryIO:
    return open(file, mode, buffering=0)  # type: ignore[return-value]


def _pipe(file: Path) -> BinaryIO:
    os.mkfifo(file)
    pipe = _opened(file, "r+b")
    os.set_blocking(pipe.fileno(), False)
    return pipe


async def _serve_restarts(settings: Settings, services: Services, asked: BinaryIO, answered: BinaryIO) -> None:
    """Answer the script `restart`. With no name, it means every service that runs a command of the project."""
    reader = asyncio.StreamReader()
    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader),
        open(os.dup(asked.fileno()), "rb", 0),  # noqa: SIM115
    )
    with contextlib.closing(transport), contextlib.suppress(ValueError):  # a line without end
        async for line in reader:
            names = line.decode(errors="replace").split() or projects_own(settings)
            answer = f"0 ready: {', '.join(names)}"
            if not settings.services.keys() >= set(names):
                answer = f"2 there is no such service. There are: {', '.join(settings.services)}"
            else:
                try:
                    await services.start(again=names)
                except ServiceFailed as failure:
                    answer = f"1 {failure}"
            answered.write(" ".join(answer.split()).encode(errors="replace") + b"\n")


def projects_own(settings: Settings) -> list[str]:
    """Return the services that run the project's code."""
    return [name for name, service in settings.services.items() if service.run]
