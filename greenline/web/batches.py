"""Every batch of one log, kept up to date."""

import asyncio
import contextlib

from greenline.actors.metrics import Metrics
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.events.fleet import Pooled
from greenline.client.remote import Missing
from greenline.client.wire import BatchInfo
from greenline.web.board import Board

_ENDED_BOARDS = 8  # older ones are read from the log again when someone asks


class Batches:
    def __init__(self, bus: Bus) -> None:
        self.bus, self.metrics, self.cursor, self.closing = bus, Metrics(), 0, False
        self.pool: int | None = None
        self._boards: dict[str, Board] = {}
        self._infos: dict[str, BatchInfo] = {}  # oldest first; stale while the batch has a board
        self._changed = asyncio.Event()

    async def catch_up(self) -> None:
        while await self._advance(0):
            pass

    async def follow(self) -> None:
        while True:
            await self._advance(WAIT_SECONDS)

    def close(self) -> None:
        """Releases all who wait for a change."""
        self.closing = True
        self._changed.set()

    async def beyond(self, cursor: int, seconds: float) -> None:
        """Waits until the log has grown past `cursor`, or for `seconds`."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.cursor <= cursor and not self.closing:
                    await self._changed.wait()

    def infos(self, repository_key: str | None = None, branch: str | None = None) -> list[BatchInfo]:
        """Newest first."""
        return [
            self._boards[info.id].info() if info.id in self._boards else info
            for info in reversed(self._infos.values())
            if repository_key in (None, info.repository_key) and branch in (None, info.branch)
        ]

    async def latest(self, repository_key: str, branch: str) -> Board | None:
        found = self.infos(repository_key, branch)
        return await self.board(found[0].id) if found else None

    def successor(self, batch: str) -> str | None:
        """The latest batch of the same branch, if that is another."""
        info = self._infos[batch]
        ours = (each for each in reversed(self._infos.values()) if each.repository_key == info.repository_key)
        latest = next(each.id for each in ours if each.branch == info.branch)
        return None if latest == batch else latest

    async def board(self, batch: str) -> Board:
        board = self._boards.get(batch)
        if board is None and batch in self._infos:
            async for entry in self.bus.replay(batch=batch):
                board = board or Board(entry)
                board.apply(entry)
        if board is None:
            raise Missing(f"there is no batch {batch} here.")
        self._boards[batch] = self._boards.pop(batch, board)  # now the last to be put away
        self._put_away()
        return board

    async def _advance(self, wait: float) -> bool:
        page, cursor = await self.bus.read(self.cursor, wait=wait)
        for entry in page:
            if entry.seq > self.cursor:  # another call may have been first
                self._apply(entry)
        if cursor > self.cursor:
            self.cursor = cursor
            self._changed.set()
            self._changed = asyncio.Event()
        return bool(page)

    def _apply(self, entry: Entry) -> None:
        event = entry.event
        self.metrics.apply(entry)
        if isinstance(event, Pooled):
            self.pool = event.workers
        elif isinstance(event, BatchSubmitted):
            self._boards[event.batch] = Board(entry)
            self._infos[event.batch] = self._boards[event.batch].info()
        elif board := self._boards.get(event.batch):
            board.apply(entry)
        if isinstance(event, BatchEnded):
            self._put_away()

    def _put_away(self) -> None:
        for batch in [batch for batch, board in self._boards.items() if board.view.ended][:-_ENDED_BOARDS]:
            self._infos[batch] = self._boards.pop(batch).info()
