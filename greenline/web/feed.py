"""Server-sent events. An event's id is a position in the log, so a viewer who comes back misses nothing."""

import asyncio
import json
import time
from collections.abc import AsyncIterator
from typing import Any

from greenline.web.batches import Batches

_HEARTBEAT_SECONDS = 10.0
_GATHER_SECONDS = 0.2  # a burst of events becomes one message
_LISTED = 200


async def feed(batches: Batches, batch: str | None, since: int) -> AsyncIterator[str]:
    """`batches` when the list of batches changes, `batch` for news of the named one, and `tick` in between."""
    listed, told = None, None
    while not batches.closing:
        cursor, messages = batches.cursor, []
        if (infos := batches.infos()[:_LISTED]) != listed:
            listed = infos
            messages.append(_message("batches", [info.model_dump() for info in infos]))
        if batch and (board := await batches.board(batch)).view.seq != told:
            news, since = board.news(since), board.view.seq
            told = since
            messages.append(f"id: {since}\n" + _message("batch", news | {"now": time.time()}))
        yield "".join(messages) or _message("tick", {})
        await batches.beyond(cursor, _HEARTBEAT_SECONDS)
        if not batches.closing:
            await asyncio.sleep(_GATHER_SECONDS)
    if batch:  # a run's last news comes just before its page goes away
        board = await batches.board(batch)
        yield f"id: {board.view.seq}\n" + _message("batch", board.news(since) | {"now": time.time()})
    yield _message("batches", [info.model_dump() for info in batches.infos()[:_LISTED]]) + _message("closed", {})


def _message(event: str, data: Any) -> str:
    return f"event: {event}\ndata: {json.dumps(data, separators=(',', ':'))}\n\n"
