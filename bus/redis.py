"""The log in Redis or Valkey: a stream, with its work and blobs beside it. It outlives every node."""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.resources import files
from typing import Any

import msgpack
from redis import exceptions
from redis.asyncio import Redis

from greenline.bus.log import FORMAT, Lease, LogFailed, Row, Stored, require_format
from greenline.bus.queue import PAGE, NextWrite, WaitingLog, Work

_KEYS = ("events", "meta", "keys", "topics", "work", "blobs", "ages", "bell")  # as redis.lua takes them
_PATIENCE_SECONDS = 120.0  # for a server that has gone away, as in a restart or a failover
_BLOCK_SECONDS = 10.0
_ANSWER_SECONDS = 60.0
_LOST = (TimeoutError, exceptions.ConnectionError, exceptions.TimeoutError, exceptions.ReadOnlyError)


class RedisLog(WaitingLog):
    """Implements `Log`. One server may hold many logs, each under its own name."""

    def __init__(self, url: str, name: str, shown: str) -> None:
        """`shown` stands for the URL, which may hold a password, in messages."""
        super().__init__()
        self._shown, self._patience = shown, 0.0
        self._keys = {key: f"greenline:{{{name}}}:{key}" for key in _KEYS}
        try:
            self._redis = Redis.from_url(
                url, protocol=2, max_connections=10_000, socket_connect_timeout=5, socket_timeout=None
            )
        except ValueError as error:
            raise LogFailed(f"the bus {shown} is not a Redis URL: {error}") from None
        self._script = self._redis.register_script(files(__package__).joinpath("redis.lua").read_text())

    async def connect(self) -> None:
        """Refuses at once a server that does not answer. From then on, calls wait for it."""
        require_format(int(await self._call(lambda: self._redis.hget(self._keys["meta"], "format")) or FORMAT))
        self._patience = _PATIENCE_SECONDS

    async def close(self) -> None:
        await self._redis.aclose()

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        heads = [row._replace(body=b"")._asdict() for row in rows]
        bodies = [*(row.body for row in rows), *blobs.values()]
        return bool(await self._run("append", *bodies, rows=heads, digests=list(blobs), lease=lease, format=FORMAT))

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        renewed = await self._run("renew", leases=leases, seconds=seconds)
        return [lease for lease, held in zip(leases, renewed, strict=True) if not held]

    async def release(self, consumer: str | None) -> None:
        if consumer is not None:
            self._dismissed.add(consumer)
        await self._run("release", consumer=consumer)

    async def blob(self, digest: str) -> bytes | None:
        body: bytes | None = await self._call(lambda: self._redis.hget(self._keys["blobs"], digest))
        return body

    async def prune(self, before: float, spared: Sequence[str] = ()) -> None:
        looked, after = 1, 0
        while looked:
            looked, after = await self._run(
                "prune", before=before, spared=dict.fromkeys(spared, True), after=after, count=200
            )

    async def _watch(self) -> NextWrite:
        bell = self._keys["bell"]
        rung = await self._call(lambda: self._redis.xrevrange(bell, count=1))

        async def change(seconds: float) -> None:
            block = int(min(seconds, _BLOCK_SECONDS) * 1000) + 1
            await self._call(lambda: self._redis.xread({bell: rung[0][0] if rung else 0}, block=block))

        return change

    async def _ring(self) -> None:
        await self._run("ring")

    async def _page(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, count: int = PAGE
    ) -> tuple[list[Stored], int, int]:
        page, looked, end = await self._run("page", after=after, kinds=kinds, batch=batch, topic=topic, count=count)
        return [Stored(seq, float(when), kind.decode(), body) for seq, when, kind, body in page], looked, end

    async def _work(self) -> tuple[list[Work], float]:
        items, now = await self._run("work")
        return [Work._make(map(msgpack.unpackb(item).get, Work._fields)) for item in items], float(now)

    async def _lease(self, seen: Sequence[Work], leases: Sequence[Work]) -> bool:
        numbers = [(each.topic, each.number) for each in seen]
        return bool(await self._run("lease", seen=numbers, leases=[each._asdict() for each in leases]))

    async def _event(self, seq: int) -> Stored:
        page, _, _ = await self._page(seq - 1, None, None, None, count=1)
        return page[0]

    async def _run(self, operation: str, *bodies: bytes, **given: Any) -> Any:
        # Lua's msgpack knows no binary type, so bodies go beside it.
        arguments = [operation, msgpack.packb(given, use_bin_type=False), *bodies]
        return await self._call(lambda: self._script(list(self._keys.values()), arguments))

    async def _call(self, command: Callable[[], Awaitable[Any]]) -> Any:
        deadline, delay = time.monotonic() + self._patience, 0.05
        while True:
            try:
                # The client's own time limit can swallow a cancellation on Python 3.11.
                async with asyncio.timeout(_ANSWER_SECONDS):
                    return await command()
            except exceptions.AuthenticationError as error:
                raise LogFailed(f"the bus {self._shown} refuses the login: {error}. Mend the URL's password.") from None
            except _LOST as error:
                if time.monotonic() >= deadline:
                    why = str(error).rstrip(".") or "timed out"
                    raise LogFailed(f"the bus {self._shown} does not answer: {why}. Start it and run again.") from None
            except exceptions.RedisError as error:
                if isinstance(error, exceptions.OutOfMemoryError) or "MISCONF" in str(error):
                    raise OSError(errno.ENOSPC, "it is out of memory or disk", f"the bus {self._shown}") from None
                raise LogFailed(
                    f"the bus {self._shown} fails: {error}. It needs Redis 6.2 or later, or Valkey."
                ) from None
            await asyncio.sleep(delay := min(2 * delay, 2))
