"""The half of a log that waits: for events to read, and for work to claim."""

import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence

from greenline.bus.dealing import Work, deal, leased
from greenline.bus.log import Ask, Claim, Lease, LogFailed, Stored

PAGE = 2000

Change = Callable[[float], Awaitable[None]]
"""Returns at the first write since it was made, or after the given seconds."""


class WaitingLog(ABC):
    def __init__(self) -> None:
        self._dismissed: set[str] = set()
        self._asking: set[str] = set()  # the tickets of waiting claims
        self._reached = 0

    @abstractmethod
    async def _watch(self) -> Change: ...

    @abstractmethod
    async def _ring(self) -> None:
        """Ends every `Change`, as a write does."""

    @abstractmethod
    async def _page(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None
    ) -> tuple[list[Stored], int, int]:
        """Matching events, the last position that was looked at, and the log's end."""

    @abstractmethod
    async def _work(self) -> tuple[list[Work], float]:
        """All unsettled work, and the log's own clock."""

    @abstractmethod
    async def _lease(self, seen: Sequence[Work], leases: Sequence[Work]) -> bool:
        """Stores `leases`, unless one of `seen` has been handed out or one of `leases` settled since."""

    @abstractmethod
    async def _event(self, seq: int) -> Stored: ...

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        deadline = time.monotonic() + wait
        while True:
            change, reached = await self._watch() if wait else None, self._reached
            page, looked, end = await self._page(after, kinds, batch, topic)
            if end < reached:
                raise LogFailed("the log has lost events, as Redis does when it restarts without `appendonly yes`.")
            after, self._reached = max(after, looked), max(self._reached, end)
            if page:
                return page, after
            if after >= end:
                if change is None or (left := deadline - time.monotonic()) <= 0:
                    return [], after
                await change(left)

    async def claim(self, ask: Ask, wait: float) -> list[Claim]:
        deadline = time.monotonic() + wait
        self._asking.add(ask.ticket)
        try:
            while ask.consumer not in self._dismissed:
                change = await self._watch()
                work, now = await self._work()
                won = [each for each in work if (each.consumer, each.ticket) == (ask.consumer, ask.ticket)]
                if not won and ask.ticket in self._asking:
                    won = [leased(each, ask, now) for each in deal(work, ask, now)]
                    if won and not await self._lease(work, won):
                        continue
                if won or ask.ticket not in self._asking or (left := deadline - time.monotonic()) <= 0:
                    return [Claim(Lease(w.topic, w.number), w.strikes, await self._event(w.seq)) for w in won]
                await change(min([left, *(each.expires - now for each in work if each.expires > now)]))
            return []
        finally:
            self._asking.discard(ask.ticket)

    async def withdraw(self, ticket: str) -> None:
        self._asking.discard(ticket)
        await self._ring()
