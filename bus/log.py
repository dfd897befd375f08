"""The contract of a log. It stores bytes, and knows nothing of what events mean."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

LEASE_SECONDS = 60.0


class Row(NamedTuple):
    key: str
    kind: str
    batch: str
    topic: str | None
    body: bytes
    queue: str | None
    settles: bool
    fenced: bool


class Stored(NamedTuple):
    seq: int  # rises from 1
    time: float
    kind: str
    body: bytes


class Lease(NamedTuple):
    topic: str
    number: int  # how often the work has been handed out


class Claim(NamedTuple):
    lease: Lease
    strikes: int  # holders in a row that vanished without publishing a step
    stored: Stored


class Log(Protocol):
    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        """Stores all or nothing, durably. Returns whether the lease is current; if not, drops fenced rows.

        A row whose key is known is dropped. A `Stepped` row under a current lease clears its strikes.
        """
        ...

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        """A page of matching events, and the cursor to go on from. Empty only at the log's end.

        It waits up to `wait` seconds for a first match.
        """
        ...

    async def claim(self, queue: str, consumer: str, limit: int, seconds: float, wait: float) -> list[Claim]:
        """Leases free or expired work: oldest first, from the batch that holds the fewest leases."""
        ...

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        """Extends leases, and returns those that have ended."""
        ...

    async def release(self, consumer: str | None) -> None:
        """Frees what an earlier life of `consumer` held, with a strike, and ends its waiting claims.

        None frees all work with no strike, for a fleet that starts afresh.
        """
        ...

    async def blob(self, digest: str) -> bytes | None: ...
