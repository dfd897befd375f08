"""Follows every batch that is still open."""

from collections.abc import Callable

from greenline.bus.bus import WAIT_SECONDS, Bus, Entry, Kinds
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.view import BatchView


async def before_open_batches(bus: Bus) -> int:
    """The position from which the log holds every batch that is still open."""
    starts, cursor = dict[str, int](), 0
    async for entry in bus.replay([BatchSubmitted, BatchEnded]):
        cursor = entry.seq
        if isinstance(entry.event, BatchSubmitted):
            starts[entry.event.batch] = entry.seq - 1
        else:
            starts.pop(entry.event.batch, None)
    return min(starts.values(), default=cursor)


class Views:
    """Keeps a view of every open batch up to date, for one actor."""

    def __init__(self, bus: Bus, kinds: Kinds, seen: Callable[[Entry], None] = lambda entry: None) -> None:
        """Views are folded from `kinds` alone. `seen` is told of each event, after its view."""
        self.open: dict[str, BatchView] = {}
        self._bus, self._seen = bus, seen
        self._kinds: Kinds = None if kinds is None else [*kinds, BatchSubmitted, BatchEnded]
        self._cursor = 0

    async def start(self) -> None:
        """Replays the log from the oldest batch that is still open."""
        self._cursor = await before_open_batches(self._bus)
        await self.catch_up()

    async def catch_up(self) -> None:
        while await self.advance(0):
            pass

    async def follow(self) -> None:
        while True:
            await self.advance(WAIT_SECONDS)

    async def advance(self, wait: float) -> bool:
        """Takes in one page, and returns whether it held anything."""
        page, cursor = await self._bus.read(self._cursor, self._kinds, wait=wait)
        for entry in page:
            if entry.seq > self._cursor:  # another call may have been first
                self._apply(entry)
        self._cursor = max(self._cursor, cursor)
        return bool(page)

    def _apply(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchSubmitted):
            self.open[event.batch] = BatchView(entry)
        if view := self.open.get(event.batch):
            view.apply(entry)
            self._seen(entry)
            if view.ended:
                del self.open[event.batch]
