"""Runs a batch at the terminal, for every command that builds."""

import asyncio
import json
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from greenline.bus.view import BatchView
from greenline.cli import summary
from greenline.cli.text import error, note
from greenline.cli.watching import Terminal
from greenline.client.refs import how_to_take
from greenline.features.reading import FeatureList
from greenline.git.repository import Repository
from greenline.settings import Settings

if TYPE_CHECKING:
    from greenline.client.host import Host, Watcher

T = TypeVar("T")
Drive = Callable[["Host", "Watcher"], Awaitable[BatchView]]
"""Submits to a host, perhaps steers, and follows."""


def build(
    repository: Repository,
    listed: FeatureList,
    settings: Settings,
    as_json: bool,
    ui: bool = False,
    take: Callable[[], bool] = lambda: False,
) -> NoReturn:
    """Runs the batch to its end or its pause, says what happened, and exits with the batch's code.

    `take` is called for a finished batch, and returns whether it has checked the branch out for the user.
    """
    view = run_at_terminal(repository, settings, as_json, ui, building(listed))
    conclude(view, repository, as_json, taken=view.exit_code in (0, 1) and take())


def building(listed: FeatureList) -> Drive:
    async def drive(host: "Host", watcher: "Watcher") -> BatchView:
        await host.submit(listed)
        return await host.follow(watcher)

    return drive


def run_at_terminal(repository: Repository, settings: Settings, as_json: bool, ui: bool, drive: Drive) -> BatchView:
    """Drives this machine's host, on Ray."""
    from greenline.actors.runtime.fleet import RayFleet

    steps = [name for name, command in (("the set-up", settings.setup), ("the check", settings.check)) if command]
    note("starting" + f". Before any agent works, {' and '.join(steps)} must run in a clean checkout" * bool(steps))
    with RayFleet(settings) as fleet, Terminal(sys.stderr if as_json else sys.stdout, page=ui) as terminal:
        from greenline.client.run import Fleet, local_host

        staffed: Fleet = fleet
        if ui:
            from greenline.web.beside import with_page

            staffed = with_page(fleet, repository, note)

        async def hosted() -> BatchView:
            async with local_host(repository, settings, staffed) as host:
                return await drive(host, terminal)

        return interruptible(hosted())


def interruptible(work: Coroutine[Any, Any, T]) -> T:
    """Ctrl-C, SIGTERM and a closed terminal all cancel the work once, and let it clean up."""

    async def guarded() -> T:
        task, loop = asyncio.ensure_future(work), asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:  # nohup stays nohup
                loop.add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return asyncio.run(guarded())
    except (asyncio.CancelledError, KeyboardInterrupt):
        note("interrupted. Nothing is lost: the same command goes on from here.")
        raise typer.Exit(130) from None


def conclude(
    view: BatchView,
    repository: Repository,
    as_json: bool,
    taken: bool = False,
    server: str | None = None,
    request: str = "",
) -> NoReturn:
    refusal = view.paused or view.ended
    if view.exit_code == 2 and refusal:
        error(refusal.reason)
    else:
        elsewhere = "" if Path.cwd().is_relative_to(repository.root) else str(repository.root)
        context = summary.Context(elsewhere, server, request=request)
        take = [] if taken else asyncio.run(how_to_take(repository, view, context.git))
        lines = summary.closing(view, context._replace(take=take))
        print("", *lines, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(view.summary() | ({"pull_request": request} if request else {}), indent=2))
    raise typer.Exit(view.exit_code)
