"""Server-sent events. An event's id is a position in the log, so a viewer who comes back misses nothing."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from greenline.client.outlook import as_it_stands
from greenline.client.refs import how_to_take
from greenline.errors import Refusal
from greenline.git.command import GitError
from greenline.web import details
from greenline.web.board import Board
from greenline.web.intake import Intake

_HEARTBEAT_SECONDS = 10.0
_GATHER_SECONDS = 0.2  # a burst of events becomes one message
_LISTED = 200


async def feed(intake: Intake, batch: str | None, since: int) -> AsyncIterator[str]:
    """`batches` when the list of batches changes, `batch` for news of the named one, and `tick` in between."""
    batches, listed, told = intake.batches, None, None
    while not batches.closing:
        cursor, messages = batches.cursor, []
        if (infos := batches.infos()[:_LISTED]) != listed:
            listed = infos
            messages.append(_message("batches", [info.model_dump() for info in infos]))
        if batch and ((board := await batches.board(batch)).view.seq, batches.successor(batch)) != told:
            told = board.view.seq, batches.successor(batch)
            messages.append(await _news(intake, board, since))
            since = told[0]
        yield "".join(messages) or _message("tick", {})
        await batches.beyond(cursor, _HEARTBEAT_SECONDS)
        if not batches.closing:
            await asyncio.sleep(_GATHER_SECONDS)
    if batch:  # a run's last news comes just before its page goes away
        board = await batches.board(batch)
        yield await _news(intake, board, since)
    yield _message("batches", [info.model_dump() for info in batches.infos()[:_LISTED]])
    yield _message("closed", {"command": "greenline serve" if intake.policy else "greenline run --ui"})
    if batch and intake.policy is None:  # nobody will answer for a feature's details, so they are sent along
        for name in list(board.view.features | board.view.carried)[:_LISTED]:
            with contextlib.suppress(Refusal):
                told_of = (await details.details(batches, batch, name)).model_dump(mode="json")
                review = (await details.review(batches, batch, name)).model_dump(mode="json")
                yield _message("kept", {"id": name, "details": told_of, "review": review})


async def _news(intake: Intake, board: Board, since: int) -> str:
    return f"id: {board.view.seq}\n" + _message("batch", await page_data(intake, board, since))


async def page_data(intake: Intake, board: Board, since: int) -> dict[str, Any]:
    """A branch's latest batch is shown as `greenline status` shows it: with later orders, and what the user took."""
    view, home, successor = board.view, intake.home, intake.batches.successor(board.view.id)
    take: list[str] | None = None
    if successor is None and view.stopped:
        view = view.with_project() if view.ended else view
        if home and home.key == view.spec.source.key:
            with contextlib.suppress(Refusal, GitError):
                take = [command for command, _ in (await how_to_take(home, view))[1:]]
                if view.ended:
                    view = view.with_project(await as_it_stands(home, None, view, view.settings.branch))
    news = board.news(since, view)
    workers = min(view.settings.workers, intake.batches.pool or view.settings.workers)
    news["batch"] |= {"take": take, "successor": successor, "workers": workers}
    return news | {"now": time.time()}


def _message(event: str, data: Any) -> str:
    return f"event: {event}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n"
