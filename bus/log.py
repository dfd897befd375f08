"""The contract of a log, and how to open one. It stores bytes, and knows nothing of what events mean."""

import contextlib
import re
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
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
        """Leases free or expired work, in the order that `queue.deal` gives. It waits up to `wait` seconds for some."""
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

    async def prune(self, before: float, spared: Sequence[str] = ()) -> None:
        """Forgets the events, with their work, and the blobs that were last stored before that time.

        The events of the `spared` batches stay.
        """
        ...


FORMAT = 3
"""The version of the log's format. A log or an event of a newer one is refused."""


def require_format(version: int) -> None:
    if version > FORMAT:
        raise LogFailed(
            f"the log has format {version}, and this Greenline reads up to format {FORMAT}. Upgrade Greenline."
        )


LogLocation = Path | str
"""A SQLite file, or a Redis URL with the log's name after a `#`."""

_SCHEMES = ("redis://", "rediss://", "unix://")


def location_of(bus: str | None, file: Path, name: str) -> LogLocation:
    """The place that the setting `bus` means. `name` serves a URL that gives none."""
    if not bus:
        return file
    if not bus.startswith(_SCHEMES):
        raise Refusal(f"the bus must be a URL such as redis://HOST:6379, and not {shown(bus)}")
    url, _, given = bus.partition("#")
    return f"{url}#{given or name}"


def shown(place: LogLocation) -> str:
    """Without a password, or the log's name."""
    if isinstance(place, Path):
        return str(place)
    return re.sub(r"(^\w+://)?(?:.*@)?([^#?]*).*", r"\1\2", place, count=1)


@contextlib.asynccontextmanager
async def open_log(place: LogLocation) -> AsyncIterator[Log]:
    if isinstance(place, Path):
        from greenline.bus.sqlite import SqliteLog

        with contextlib.closing(SqliteLog(place)) as embedded:
            yield embedded
        return
    from greenline.bus.redis import RedisLog

    url, _, name = place.partition("#")
    log = RedisLog(url, name, shown(place))
    try:
        await log.connect()
        yield log
    finally:
        await log.close()
