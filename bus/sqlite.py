"""The embedded log: one SQLite file in WAL mode."""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from greenline.bus.event import FORMAT, require_format
from greenline.bus.log import Claim, Lease, Row, Stored

PAGE = 2000

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, key TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, batch TEXT NOT NULL, topic TEXT, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_topic ON events (topic, seq) WHERE topic IS NOT NULL;
CREATE TABLE IF NOT EXISTS work (
    seq INTEGER PRIMARY KEY, topic TEXT NOT NULL UNIQUE, queue TEXT NOT NULL, batch TEXT NOT NULL,
    consumer TEXT, number INTEGER NOT NULL DEFAULT 0, strikes INTEGER NOT NULL DEFAULT 0,
    expires REAL NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, body BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class SqliteLog:
    """Implements `Log`. Other processes may open the file too, and ring a FIFO to wake the one that serves."""

    def __init__(self, path: Path, serve: bool = False) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        require_format(version)
        self._db.execute("PRAGMA synchronous = FULL")
        if version == 0:
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.executescript(_SCHEMA)
        self._changed = asyncio.Event()
        self._lives: Counter[str] = Counter()
        self._bell_path = path.with_suffix(".bell")
        self._bell: int | None = None
        if serve:
            self._bell_path.unlink(missing_ok=True)
            os.mkfifo(self._bell_path, 0o600)
            self._bell = os.open(self._bell_path, os.O_RDWR | os.O_NONBLOCK)
            asyncio.get_running_loop().add_reader(self._bell, self._answer_bell, self._bell)

    def close(self) -> None:
        if self._bell is not None:
            asyncio.get_running_loop().remove_reader(self._bell)
            os.close(self._bell)
        self._db.close()

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        with self._transaction() as db:
            current = lease is None or self._holds(lease)
            db.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs.items())
            for row in rows:
                if current or not row.fenced:
                    self._insert(row)
        if rows:
            self._wake()
            self._ring()
        return current

    def _insert(self, row: Row) -> None:
        added = self._db.execute(
            "INSERT OR IGNORE INTO events (time, key, kind, batch, topic, body) VALUES (?, ?, ?, ?, ?, ?)",
            (time.time(), row.key, row.kind, row.batch, row.topic, row.body),
        )
        if not added.rowcount:
            return
        if row.queue:
            work = (added.lastrowid, row.topic, row.queue, row.batch)
            self._db.execute("INSERT INTO work (seq, topic, queue, batch) VALUES (?, ?, ?, ?)", work)
        elif row.settles:
            self._db.execute("DELETE FROM work WHERE topic = ?", (row.topic,))
        elif row.kind == "Stepped":
            self._db.execute("UPDATE work SET strikes = 0 WHERE topic = ?", (row.topic,))

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        query, values = (
            "SELECT seq, time, kind, body FROM events WHERE seq > ? AND seq <= ?",
            list(kinds or ()),
        )
        if kinds is not None:
            query += f" AND kind IN ({', '.join('?' * len(kinds))})"
        for column, value in (("batch", batch), ("topic", topic)):
            if value is not None:
                query += f" AND {column} = ?"
                values.append(value)
        deadline = time.monotonic() + wait
        while True:
            end = self._db.execute("SELECT coalesce(max(seq), 0) FROM events").fetchone()[0]
            found = self._db.execute(f"{query} ORDER BY seq LIMIT {PAGE}", (after, end, *values))
            page = [Stored(*row) for row in found]
            after = page[-1].seq if len(page) == PAGE else max(after, end)
            if page or not await self._change(deadline):
                return page, after

    async def claim(self, queue: str, consumer: str, limit: int, seconds: float, wait: float) -> list[Claim]:
        deadline, life = time.monotonic() + wait, self._lives[consumer]
        while life == self._lives[consumer]:
            now = time.time()
            query = "SELECT seq, batch, expires FROM work WHERE queue = ? ORDER BY seq"
            work = self._db.execute(query, (queue,)).fetchall()
            turns = Counter(batch for _, batch, expires in work if expires > now)
            free = []
            for seq, batch, expires in work:
                if expires <= now:
                    free.append((turns[batch], seq))
                    turns[batch] += 1
            if free:
                with self._transaction():
                    return [self._lease(seq, consumer, now + seconds) for _, seq in sorted(free)[:limit]]
            if time.monotonic() >= deadline:
                break
            next_expiry = min((expires - now for _, _, expires in work), default=wait)
            await self._change(min(deadline, time.monotonic() + next_expiry))
        return []

    def _lease(self, seq: int, consumer: str, expires: float) -> Claim:
        self._db.execute(
            "UPDATE work SET strikes = strikes + (consumer IS NOT NULL), consumer = ?, expires = ?,"
            " number = number + 1 WHERE seq = ?",
            (consumer, expires, seq),
        )
        topic, number, strikes, *stored = self._db.execute(
            "SELECT work.topic, number, strikes, seq, time, kind, body FROM work JOIN events USING (seq) WHERE seq = ?",
            (seq,),
        ).fetchone()
        return Claim(Lease(topic, number), strikes, Stored(*stored))

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        with self._transaction() as db:
            query = "UPDATE work SET expires = ? WHERE topic = ? AND number = ? AND consumer IS NOT NULL"
            return [lease for lease in leases if not db.execute(query, (time.time() + seconds, *lease)).rowcount]

    async def release(self, consumer: str | None) -> None:
        with self._transaction() as db:
            db.execute(
                "UPDATE work SET consumer = NULL, expires = 0, strikes = strikes + (?1 IS NOT NULL)"
                " WHERE consumer = coalesce(?1, consumer)",
                (consumer,),
            )
        if consumer is not None:
            self._lives[consumer] += 1
        self._wake()

    async def blob(self, digest: str) -> bytes | None:
        row = self._db.execute("SELECT body FROM blobs WHERE digest = ?", (digest,)).fetchone()
        return bytes(row[0]) if row else None

    def _holds(self, lease: Lease) -> bool:
        query = "SELECT 1 FROM work WHERE topic = ? AND number = ? AND consumer IS NOT NULL"
        return self._db.execute(query, lease).fetchone() is not None

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield self._db

    async def _change(self, deadline: float) -> bool:
        """Waits for the next write. False if the deadline comes first."""
        if (left := deadline - time.monotonic()) <= 0:
            return False
        try:
            async with asyncio.timeout(left):
                return await self._changed.wait()
        except TimeoutError:
            return False

    def _wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    def _answer_bell(self, bell: int) -> None:
        os.read(bell, 4096)
        self._wake()

    def _ring(self) -> None:
        if self._bell is None:
            with contextlib.suppress(OSError):  # nobody serves the log, or the bell is already ringing
                bell = os.open(self._bell_path, os.O_WRONLY | os.O_NONBLOCK)
                try:
                    os.write(bell, b".")
                finally:
                    os.close(bell)
