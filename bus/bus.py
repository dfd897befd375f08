"""Typed events and blobs over any log."""

import hashlib
import os
import zlib
from collections.abc import AsyncIterator, Iterable, Sequence
from typing import NamedTuple

from greenline.bus.events import Event, decode, encode
from greenline.bus.log import Lease, Log, Row, Stored
from greenline.secrets.mask import mask_fields

WAIT_SECONDS = 30.0  # how long one call waits; its caller then asks again

# The fields of events that hold words, and are masked. Commands, paths and tests' ids must stay exact.
_PROSE = {"text", "reason", "why", "what", "summary", "error", "fault", "comment", "feedback", "message", "notes"}
_PROSE |= {"blocker", "evidence", "review", "lesson", "lessons", "caveats", "dispute", "quote", "line"}


class Entry(NamedTuple):
    seq: int
    time: float
    event: Event

    @classmethod
    def of(cls, stored: Stored) -> "Entry":
        return cls(stored.seq, stored.time, decode(stored.kind, stored.body))


Kinds = Iterable[type[Event]] | None


class Bus:
    def __init__(self, log: Log) -> None:
        self.log = log
        self._staged: dict[str, bytes] = {}

    def put(self, body: bytes) -> str:
        """Returns the blob's hash. It is stored with the next `publish`, so it costs no call of its own."""
        digest = hashlib.sha256(body).hexdigest()
        self._staged[digest] = zlib.compress(body, 1)
        return digest

    async def get(self, digest: str) -> bytes:
        packed = self._staged.get(digest) or await self.log.blob(digest)
        if packed is None:
            raise KeyError(f"the log holds no blob {digest}")
        return zlib.decompress(packed)

    async def publish(self, *events: Event, lease: Lease | None = None, keys: Sequence[str] = ()) -> bool:
        """Stores the events together. Returns False if `lease` has ended, and then drops fenced ones.

        `keys`, one for each event, make a repeat of this call harmless.
        """
        keys = keys or [os.urandom(12).hex() for _ in events]
        rows = [
            Row(
                e.key() or key,
                type(e).__name__,
                e.batch,
                e.topic(),
                encode(mask_fields(e, _PROSE)),
                e.queue(),
                e.settles(),
                e.fenced,
                type(e).__name__ == "Stepped",
            )
            for e, key in zip(events, keys, strict=True)
        ]
        blobs = dict(self._staged)
        current = await self.log.append(rows, blobs, lease)
        for digest in blobs:
            self._staged.pop(digest, None)
        return current

    async def read(
        self,
        after: int,
        kinds: Kinds = None,
        batch: str | None = None,
        topic: str | None = None,
        wait: float = 0,
    ) -> tuple[list[Entry], int]:
        """One page, and the cursor to go on from."""
        names = None if kinds is None else [kind.__name__ for kind in kinds]
        page, cursor = await self.log.read(after, names, batch, topic, wait)
        return [Entry.of(stored) for stored in page], cursor

    async def replay(
        self, kinds: Kinds = None, batch: str | None = None, topic: str | None = None, after: int = 0
    ) -> AsyncIterator[Entry]:
        """What the log holds now."""
        while True:
            page, after = await self.read(after, kinds, batch, topic)
            if not page:
                return
            for entry in page:
                yield entry

    async def follow(
        self, kinds: Kinds = None, batch: str | None = None, after: int = 0, topic: str | None = None
    ) -> AsyncIterator[list[Entry]]:
        """What the log holds and all that comes, a page at a time."""
        while True:
            page, after = await self.read(after, kinds, batch, topic, WAIT_SECONDS)
            if page:
                yield page
