"""The contract of a log. It stores bytes, and knows nothing of what events mean."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from greenline.errors import Refusal

LEASE_SECONDS = 60.0


class LogFailed(Refusal):
    """The log cannot be reached or trusted. That stops the fleet, and is no feature's fault."""


class Row(NamedTuple):
    key: str
    kind: str
    batch: str
    topic: str | None
    body: bytes
    queue: str | None
    settles: bool
    fenced: bool
    progress: bool  # it clears its topic's strikes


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
    strikes: int  # holders in a row that vanished without progress
    stored: Stored


class Pool(NamedTuple):
    """A limit on the leases that several queues hold together."""

    size: int
    exempt: tuple[str, ...] = ()  # queues outside it
    paused: tuple[str, ...] = ()  # batches whose leases do not count


class Ask(NamedTuple):
    """A consumer's request for work."""

    queue: str
    consumer: str
    ticket: str  # a repeat with the same ticket gets the same answer, so a lost answer loses no work
    limit: int = 1
    seconds: float = LEASE_SECONDS
    suspects: bool = True  # whether it takes work that may have killed its earlier holders
    pool: Pool | None = None


class Log(Protocol):
    """Any call may be repeated without harm. A log that cannot be written raises OSError."""

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        """Stores all or nothing, durably. Returns whether the lease is current; if not, drops fenced rows.

        A row whose key is known is dropped.
        """
        ...

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        """A page of matching events, and the cursor to go on from. Empty only at the log's end.

        It waits up to `wait` seconds for a first match.
        """
        ...

    async def claim(self, ask: Ask, wait: float) -> list[Claim]:
        """Leases free or expired work, in the order that `dealing` gives. It waits up to `wait` seconds for some."""
        ...

    async def withdraw(self, ticket: str) -> None:
        """Ends the waiting of the claim with that ticket, which was made through this same object."""
        ...

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        """Extends leases, and returns those that have ended."""
        ...

    async def release(self, consumer: str | None) -> None:
        """Frees what a dead consumer held, with a strike, and hands it nothing more.

        None frees all work with no strike, for a fleet that starts afresh.
        """
        ...

    async def blob(self, digest: str) -> bytes | None: ...

    async def prune(self, before: float) -> None:
        """Forgets the events, with their work, and the blobs that were last stored before that time."""
        ...
