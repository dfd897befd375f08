"""The embedded log: one SQLite file in WAL mode."""

import asyncio
import contextlib
import errno
import json
import os
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from greenline.bus.log import FORMAT, Lease, LogFailed, Row, Stored, require_format
from greenline.bus.queue import PAGE, NextWrite, WaitingLog, Work

_DEAF_SECONDS = 0.2  # how often to look, on a file system that has no FIFOs


class Wakeups:
    """Wakes the processes that wait on one file. Each listens at a FIFO of its own, and a writer signals all."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, os.urandom(6).hex()
        self._rung = asyncio.Event()
        self._ear: tuple[asyncio.AbstractEventLoop, int] | None = None

    def watch(self) -> NextWrite:
        if self._ear is None:
            with contextlib.suppress(OSError):
                self._listen()
        rung, hears = self._rung, self._ear is not None

        async def change(seconds: float) -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds if hears else min(seconds, _DEAF_SECONDS)):
                    await rung.wait()

        return change

    def ring(self) -> None:
        self._wake()
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                if name != self._name and not name.startswith("."):
                    _ring(self._folder / name)

    def close(self) -> None:
        if self._ear:
            (loop, ear), self._ear = self._ear, None
            loop.remove_reader(ear)
            os.close(ear)
            with contextlib.suppress(OSError):
                (self._folder / self._name).unlink()

    def _listen(self) -> None:
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / f".{self._name}"  # under its real name, a FIFO with no reader counts as stale
        os.mkfifo(draft, 0o600)
        ear = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(self._folder / self._name)
        self._ear = asyncio.get_running_loop(), ear
        self._ear[0].add_reader(ear, self._answer, ear)

    def _answer(self, ear: int) -> None:
        os.read(ear, 65536)
        self._wake()

    def _wake(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()


def _ring(fifo: Path) -> None:
    try:
        with open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as rope:
            rope.write(b".")
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener was killed
            with contextlib.suppress(OSError):
                fifo.unlink()


_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    seq INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, key TEXT NOT NULL UNIQUE,
    kind TEXT NOT NULL, batch TEXT NOT NULL, topic TEXT, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_topic ON events (topic, seq) WHERE topic IS NOT NULL;
CREATE TABLE IF NOT EXISTS work (
    seq INTEGER PRIMARY KEY, topic TEXT NOT NULL UNIQUE, queue TEXT NOT NULL, batch TEXT NOT NULL,
    consumer TEXT, ticket TEXT, number INTEGER NOT NULL DEFAULT 0, strikes INTEGER NOT NULL DEFAULT 0,
    expires REAL NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS blobs (digest TEXT PRIMARY KEY, time REAL NOT NULL, body BLOB NOT NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""

_DISK_FAULTS = {
    sqlite3.SQLITE_FULL: errno.ENOSPC,
    sqlite3.SQLITE_IOERR: errno.EIO,
    sqlite3.SQLITE_READONLY: errno.EACCES,
    sqlite3.SQLITE_CANTOPEN: errno.EACCES,
}


class SqliteLog(WaitingLog):
    """Implements `Log`. Several processes may open the file, and each hears of the others' writes."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        path.parent.mkdir(parents=True, exist_ok=True)
        self._path, self._wakeups = path, Wakeups(path.with_suffix(".bells"))
        with self._explained(), contextlib.ExitStack() as undo:
            self._db = sqlite3.connect(path, isolation_level=None, timeout=60, check_same_thread=False)
            undo.callback(self._db.close)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            require_format(version)
            self._db.execute("PRAGMA synchronous = FULL")
            if version == 0:
                self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_SCHEMA)
            undo.pop_all()

    def close(self) -> None:
        self._wakeups.close()
        self._db.close()

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        with self._transaction() as db:
            query = "SELECT 1 FROM work WHERE topic = ? AND number = ? AND consumer IS NOT NULL"
            current, now = lease is None or db.execute(query, lease).fetchone() is not None, time.time()
            db.executemany(
                "INSERT INTO blobs VALUES (?, ?, ?) ON CONFLICT (digest) DO UPDATE SET time = excluded.time",
                [(digest, now, body) for digest, body in blobs.items()],
            )
            for row in rows:
                if current or not row.fenced:
                    self._insert(row, now)
        if rows:
            self._wakeups.ring()
        return current

    def _insert(self, row: Row, now: float) -> None:
        added = self._db.execute(
            "INSERT OR IGNORE INTO events (time, key, kind, batch, topic, body) VALUES (?, ?, ?, ?, ?, ?)",
            (now, row.key, row.kind, row.batch, row.topic, row.body),
        )
        if not added.rowcount:
            return
        if row.queue:
            work = (added.lastrowid, row.topic, row.queue, row.batch)
            self._db.execute("INSERT OR IGNORE INTO work (seq, topic, queue, batch) VALUES (?, ?, ?, ?)", work)
        elif row.settles:
            self._db.execute("DELETE FROM work WHERE topic = ?", (row.topic,))
        elif row.progress:
            self._db.execute("UPDATE work SET strikes = 0 WHERE topic = ?", (row.topic,))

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
            self._dismissed.add(consumer)
        self._wakeups.ring()

    async def blob(self, digest: str) -> bytes | None:
        with self._explained():
            row = self._db.execute("SELECT body FROM blobs WHERE digest = ?", (digest,)).fetchone()
        return bytes(row[0]) if row else None

    async def prune(self, before: float, spared: Sequence[str] = ()) -> None:
        with self._transaction() as db:
            old = "DELETE FROM events WHERE time < ? AND batch NOT IN (SELECT value FROM json_each(?))"
            removed = db.execute(old, (before, json.dumps(spared))).rowcount
            removed += db.execute("DELETE FROM blobs WHERE time < ?", (before,)).rowcount
            db.execute("DELETE FROM work WHERE seq NOT IN (SELECT seq FROM events)")
        if removed:
            with self._explained():
                self._db.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(PASSIVE);")

    async def _watch(self) -> NextWrite:
        return self._wakeups.watch()

    async def _ring(self) -> None:
        self._wakeups.ring()

    async def _page(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None
    ) -> tuple[list[Stored], int, int]:
        query, values = "SELECT seq, time, kind, body FROM events WHERE seq > ? AND seq <= ?", list(kinds or ())
        if kinds is not None:
            query += f" AND kind IN ({', '.join('?' * len(kinds))})"
        for column, value in (("batch", batch), ("topic", topic)):
            if value is not None:
                query += f" AND {column} = ?"
                values.append(value)
        with self._explained():
            end = self._db.execute("SELECT coalesce(max(seq), 0) FROM sqlite_sequence").fetchone()[0]
            found = self._db.execute(f"{query} ORDER BY seq LIMIT {PAGE}", (after, end, *values))
            page = [Stored(*row) for row in found]
        return page, page[-1].seq if len(page) == PAGE else end, end

    async def _work(self) -> tuple[list[Work], float]:
        with self._explained():
            return [Work(*row) for row in self._db.execute(f"SELECT {', '.join(Work._fields)} FROM work")], time.time()

    async def _lease(self, seen: Sequence[Work], leases: Sequence[Work]) -> bool:
        with self._transaction() as db:
            numbers = dict(db.execute("SELECT seq, number FROM work").fetchall())
            if any(numbers.get(each.seq, each.number) != each.number for each in seen):
                return False
            if any(each.seq not in numbers for each in leases):
                return False
            db.executemany(f"REPLACE INTO work VALUES ({', '.join('?' * len(Work._fields))})", leases)
        return True

    async def _event(self, seq: int) -> Stored:
        with self._explained():
            return Stored(
                *self._db.execute("SELECT seq, time, kind, body FROM events WHERE seq = ?", (seq,)).fetchone()
            )

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield self._db

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns SQLite's words for a bad disk or a bad file into ours."""
        try:
            yield
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if number := _DISK_FAULTS.get(code):
                raise OSError(number, os.strerror(number), str(self._path)) from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise LogFailed(
                    f"the log {self._path} is damaged ({error}). "
                    "Move it away and run again: what has landed is recorded on the branch."
                ) from None
            raise
