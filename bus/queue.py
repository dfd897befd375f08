"""The work queue, which is the same for every log: who gets which work, and the waiting for it and for events."""

import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from greenline.bus.log import Ask, Claim, Lease, LogFailed, Stored

SUSPECT = 3
"""From this many strikes, work is handed out alone, so that its next strikes are its own doing."""


class Work(NamedTuple):
    seq: int
    topic: str
    queue: str
    batch: str
    consumer: str | None
    ticket: str | None
    number: int
    strikes: int
    expires: float


def deal(work: Sequence[Work], ask: Ask, now: float) -> list[Work]:
    """What `ask` may lease: the oldest work of the batch that holds the fewest leases, and so on."""
    pool = ask.pool
    rivals = [each for each in work if (each.queue not in pool.exempt if pool else each.queue == ask.queue)]
    # A consumer that asks is alive, so its own leases stand even if it has overslept them.
    held = {each for each in rivals if each.consumer == ask.consumer or (each.consumer and each.expires > now)}
    turns = Counter(each.batch for each in held)
    room = pool.size - sum(count for batch, count in turns.items() if batch not in pool.paused) if pool else len(rivals)
    line = []
    for each in sorted(set(rivals) - held):
        if ask.suspects or each.strikes < SUSPECT:
            line.append((turns[each.batch], each))
            turns[each.batch] += 1
    own = [each for _, each in sorted(line)[: max(room, 0)] if each.queue == ask.queue]
    return [each for each in own if each.strikes >= SUSPECT][:1] or own[: ask.limit]


def leased(work: Work, ask: Ask, now: float) -> Work:
    """A lease that ran out earns a strike."""
    return work._replace(
        consumer=ask.consumer,
        ticket=ask.ticket,
        number=work.number + 1,
        strikes=work.strikes + (work.consumer is not None),
        expires=now + ask.seconds,
    )


PAGE = 2000

NextWrite = Callable[[float], Awaitable[None]]
"""Returns at the first write since it was made, or after the given seconds."""


class WaitingLog(ABC):
    def __init__(self) -> None:
        self._dismissed: set[str] = set()
        self._asking: set[str] = set()  # the tickets of waiting claims
        self._reached = 0

    @abstractmethod
    async def _watch(self) -> NextWrite: ...

    @abstractmethod
    async def _ring(self) -> None:
        """Ends every `NextWrite`, as a write does."""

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
