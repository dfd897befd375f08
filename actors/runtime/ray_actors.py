"""Ray's actors: a service in each, on the nodes that can run them, and one that lends a cluster the embedded log."""

import asyncio
import contextlib
import os
import signal
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from greenline.actors.runtime.private_ray import Changes
from greenline.actors.runtime.supervisor import HERE, Died, Post, Site, staff
from greenline.build import build_id
from greenline.bus.bus import Bus
from greenline.bus.log import LEASE_SECONDS, Ask, Claim, Lease, LogLocation, Row, Stored, open_log
from greenline.bus.sqlite import SqliteLog
from greenline.errors import Refusal
from greenline.settings import Settings

if TYPE_CHECKING:
    from greenline.actors.runtime.private_ray import Changes
    from greenline.actors.runtime.supervisor import Post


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

    async def prune(self, before: float, spared: Sequence[str] = ()) -> None:
        await self._call("prune", before, spared)


def reach(log: RemoteLog | LogLocation) -> contextlib.AbstractAsyncContextManager[Any]:
    return contextlib.nullcontext(log) if isinstance(log, RemoteLog) else open_log(log)


async def run_service(post: "Post", log: RemoteLog | LogLocation, environment: "Changes") -> None:
    """Keys arrive here as an argument, so they are in neither the log nor Ray's records of the job."""
    from greenline.actors.runtime.supervisor import build

    for name, value in environment.items():
        os.environ.pop(name, None) if value is None else os.environ.update({name: value})
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT})  # Ray blocks it, and commands would inherit that
    async with reach(log) as reached:
        await build(post, Bus(reached)).run()


_SAVING_SECONDS = 3.0  # for an agent that is stopped to store its files
_LOOK_SECONDS = 2.0  # Ray tells no driver when a node joins


async def staff_on_ray(place: LogLocation, settings: Settings, environment: Changes) -> None:
    # On one machine each actor opens the file itself, since a call through Ray costs more than the write.
    log = RemoteLog(_start(LogHost, HERE, place)) if settings.address and isinstance(place, Path) else place
    site = Cluster() if settings.address else Site()

    async def launch(post: Post) -> None:
        host = _start(_host_class(post.kind), post.node)
        try:
            if isinstance(site, Cluster) and (version := await host.version.remote()) != build_id():
                return site.refuse(post.node, version)
            await _while_alive(host, host.serve.remote(post, log, environment))
        except asyncio.CancelledError:
            with contextlib.suppress(RayError, TimeoutError):
                await asyncio.wait_for(host.stop.remote(), _SAVING_SECONDS)
            raise
        except RayTaskError as error:
            raise error.cause from None
        except RayError as error:
            raise Died(" ".join(str(error).split())[-300:]) from None
        finally:
            ray.kill(host)

    async with reach(log) as reached, asyncio.TaskGroup() as group:
        if isinstance(site, Cluster):
            await site.look()
            group.create_task(site.watch())
        await staff(Bus(reached), settings, launch, site)


def _start(actor_class: Any, node: str, *arguments: object) -> Any:
    strategy = NodeAffinitySchedulingStrategy(node or ray.get_runtime_context().get_node_id(), soft=False)
    return actor_class.options(scheduling_strategy=strategy).remote(*arguments)


async def _while_alive(host: Any, serving: Any) -> None:
    """Waits for `serving`. A process that is frozen, and so answers on no thread, counts as dead."""
    done = asyncio.wrap_future(serving.future())
    while not (await asyncio.wait([done], timeout=LEASE_SECONDS / 4))[0]:
        try:
            await asyncio.wait_for(host.version.remote(), LEASE_SECONDS)
        except TimeoutError:
            raise Died(f"it gave no sign of life for {LEASE_SECONDS:g} s") from None
    await done


@cache
def _host_class(kind: str) -> Any:
    """Named after the role, for `ps` and Ray's tools. Made here, it travels whole, so any node can say its version."""

    @ray.method(concurrency_group="pulse")
    async def version(self: object) -> str | None:
        try:
            import greenline
        except ImportError:
            return None
        try:
            from greenline import build
        except ImportError:  # a release from before builds were told apart
            return getattr(greenline, "__version__", None)
        return build.build_id()

    async def serve(self: Any, *arguments: Any) -> None:
        from greenline.actors.runtime import ray_actors  # on the node, which may lack Greenline

        self.serving = asyncio.current_task()
        await ray_actors.run_service(*arguments)

    async def stop(self: object) -> None:
        if (serving := getattr(self, "serving", None)) and serving.cancel():
            await asyncio.wait([serving])

    name = "".join(filter(str.isalnum, kind.title())) or "Agent"
    made = type(name, (), {"version": version, "serve": serve, "stop": stop, "__module__": __name__})
    return ray.remote(num_cpus=0, concurrency_groups={"pulse": 1})(made)  # type: ignore[call-overload]


class Cluster(Site):
    """Work goes to the nodes that have CPUs. The autoscaler is asked for one for each agent at work and each run."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes = []
        self._names: dict[str, str] = {}  # of the nodes that are alive
        self._refused: dict[str, str] = {}
        self._wanted, self._asked = 0, -1

    def ask_for(self, processors: int) -> None:
        self._wanted = processors

    def refuse(self, node: str, version: str | None) -> None:
        has = f"runs Greenline {version}" if version else "has no Greenline"
        self._refused[node] = (
            f"the node {self._names.get(node, node)} {has}, and this is {build_id()}, so it gets no work. "
            "Install the same version there and start the node again."
        )
        self._settle()
        if not self.nodes:
            raise Refusal(*self.notices)

    async def watch(self) -> None:
        from ray.autoscaler.sdk import request_resources

        while True:
            if self._asked != self._wanted:
                self._asked = self._wanted
                await asyncio.to_thread(request_resources, num_cpus=self._asked)
            await asyncio.sleep(_LOOK_SECONDS)
            await self.look()

    async def look(self) -> None:
        nodes = [node for node in await asyncio.to_thread(ray.nodes) if node["Alive"] and node["Resources"].get("CPU")]
        self._names = {n["NodeID"]: f"{n['NodeManagerHostname']} ({n['NodeManagerAddress']})" for n in nodes}
        self.processors = {node["NodeID"]: int(node["Resources"]["CPU"]) for node in nodes}
        self._settle()

    def _settle(self) -> None:
        known = dict.fromkeys([*self.nodes, *self._names])
        nodes = [node for node in known if node in self._names and node not in self._refused]
        notices = [text for node, text in self._refused.items() if node in self._names]
        if not self._names:
            notices.append("no node of the Ray cluster has a CPU, so work waits for one to join")
        if (nodes, notices) != (self.nodes, self.notices):
            self.nodes, self.notices = nodes, notices
            self.changed.set()
