"""What runs inside Ray's actors: the embedded log in one, and a service in each of the others."""

import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import ray
from ray.exceptions import RayTaskError

from greenline.bus.bus import Bus
from greenline.bus.log import Ask, Claim, Lease, Row, Stored, open_log
from greenline.bus.sqlite import SqliteLog

if TYPE_CHECKING:
    from greenline.actors.private_ray import Changes
    from greenline.actors.services import Post


@ray.remote(max_restarts=-1, max_task_retries=-1, num_cpus=0, max_concurrency=100_000)  # type: ignore[call-overload]
class LogHost:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._log: SqliteLog | None = None

    async def call(self, method: str, *arguments: Any) -> Any:
        self._log = self._log or SqliteLog(self._path)
        return await getattr(self._log, method)(*arguments)


class RemoteLog:
    """Implements `Log` by calls to a LogHost. Ray repeats a call that its death cut short."""

    def __init__(self, host: Any) -> None:
        self._host = host

    async def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return await self._host.call.remote(method, *arguments)
        except RayTaskError as error:
            raise error.cause from None

    async def append(self, rows: Sequence[Row], blobs: Mapping[str, bytes], lease: Lease | None) -> bool:
        return cast(bool, await self._call("append", rows, blobs, lease))

    async def read(
        self, after: int, kinds: Sequence[str] | None, batch: str | None, topic: str | None, wait: float
    ) -> tuple[list[Stored], int]:
        return cast(tuple[list[Stored], int], await self._call("read", after, kinds, batch, topic, wait))

    async def claim(self, ask: Ask, wait: float) -> list[Claim]:
        return cast(list[Claim], await self._call("claim", ask, wait))

    async def withdraw(self, ticket: str) -> None:
        await self._call("withdraw", ticket)

    async def renew(self, leases: Sequence[Lease], seconds: float) -> list[Lease]:
        return cast(list[Lease], await self._call("renew", leases, seconds))

    async def release(self, consumer: str | None) -> None:
        await self._call("release", consumer)

    async def blob(self, digest: str) -> bytes | None:
        return cast(bytes | None, await self._call("blob", digest))

    async def prune(self, before: float) -> None:
        await self._call("prune", before)


def reach(log: RemoteLog | str) -> contextlib.AbstractAsyncContextManager[Any]:
    """The embedded log through its actor, or Redis directly."""
    return open_log(log) if isinstance(log, str) else contextlib.nullcontext(log)


async def serve(post: "Post", log: RemoteLog | str, environment: "Changes") -> None:
    """Keys arrive here as an argument, so they are in neither the log nor Ray's records of the job."""
    from greenline.actors.services import build

    for name, value in environment.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # Ray blocks it, and commands would inherit that
    async with reach(log) as reached:
        await build(post, Bus(reached)).run()
