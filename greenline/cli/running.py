"""Runs a batch at the terminal, for every command that builds."""

import asyncio
import json
import signal
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import typer

from greenline.bus.view import BatchView
from greenline.cli import summary
from greenline.cli.text import error, note
from greenline.cli.watching import Terminal
from greenline.client.branch import result_ref
from greenline.features.feature import LIST_PATH
from greenline.features.reading import FeatureList
from greenline.git.repository import Repository
from greenline.settings import Settings

if TYPE_CHECKING:
    from greenline.client.run import Orders

T = TypeVar("T")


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
    view = run_at_terminal(repository, listed, settings, as_json, ui)
    conclude(view, repository, as_json, taken=view.exit_code in (0, 1) and take())


def run_at_terminal(
    repository: Repository,
    listed: FeatureList,
    settings: Settings,
    as_json: bool,
    ui: bool,
    orders: "Orders | None" = None,
) -> BatchView:
    from greenline.actors.runtime.fleet import RayFleet

    with RayFleet(settings) as fleet, Terminal(sys.stderr if as_json else sys.stdout, page=ui) as terminal:
        from greenline.client.run import Fleet, run_batch

        staffed: Fleet = fleet
        if ui:
            from greenline.web.beside import with_page

            staffed = with_page(fleet, repository, note)
        return interruptible(run_batch(repository, listed, settings, staffed, terminal, orders=orders))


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
        loose_list = LIST_PATH in asyncio.run(repository.uncommitted())
        result = asyncio.run(result_ref(repository, view.settings.branch))
        lines = summary.closing(
            view, summary.Context(elsewhere, server, taken, loose_list, result=result, request=request)
        )
        print("", *lines, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(view.summary() | ({"pull_request": request} if request else {}), indent=2))
    raise typer.Exit(view.exit_code)
