"""The two kinds of Ray actor: one holds the embedded log, and the others each run a service."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import ray

from greenline.actors.private_ray import restore_home
from greenline.actors.services import Post, build
from greenline.bus.bus import Bus
from greenline.bus.log import Claim, Lease, Log, Row, Stored
from greenline.bus.sqlite import SqliteLog

_IMMORTAL: dict[str, Any] = {
    "max_restarts": -1,
    "max_task_retries": -1,
    "num_cpus": 0,
    "max_concurrency": 10_000,
}


@ray.remote(**_IMMORTAL)
class LogHost:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._log: SqliteLog | None = None

    async def call(self, method: str, *arguments: Any) -> Any:
        self._log = self._log or SqliteLog(self._path, serve=True)
        return await getattr(self._log, method)(*arguments)


@ray.remote(**_IMMORTAL)
class ServiceHost:
    async def run(self, post: Post, log: Log) -> None:
        """Ray calls this again when it restarts the actor."""
        restore_home()
        await build(post, Bus(log)).run()


class RemoteLog:
    """Implements `Log` by calls to a LogHost. Ray repeats a call that its death cut short."""

    def __init__(self, host: Any) -> None:
        self._host = host

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        return cast(bool, await self._host.call.remote("append", rows, blobs, lease))

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        return cast(tuple[list[Stored], int], await self._host.call.remote("read", after, kinds, batch, topic, wait))

    async def claim(self, queue: str, consumer: str, limit: int, seconds: float, wait: float) -> list[Claim]:
        return cast(list[Claim], await self._host.call.remote("claim", queue, consumer, limit, seconds, wait))

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        return cast(list[Lease], await self._host.call.remote("renew", leases, seconds))

    async def release(self, consumer: str | None) -> None:
        await self._host.call.remote("release", consumer)

    async def blob(self, digest: str) -> bytes | None:
        return cast(bytes | None, await self._host.call.remote("blob", digest))
