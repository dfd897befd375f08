"""Puts posts on Ray: an actor for each, on the nodes that are alive and run this version."""

import asyncio
from functools import cache
from pathlib import Path
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from greenline import __version__
from greenline.actors.hosts import LogHost, RemoteLog, reach
from greenline.actors.private_ray import Changes
from greenline.actors.services import HERE, Post
from greenline.actors.staffing import Died, Site, staff
from greenline.bus.bus import Bus
from greenline.bus.log import LEASE_SECONDS, LogLocation
from greenline.errors import Refusal
from greenline.settings import Settings

_LOOK_SECONDS = 2.0  # Ray tells no driver when a node joins


async def staff_on_ray(place: LogLocation, settings: Settings, environment: Changes) -> None:
    log = RemoteLog(_start(LogHost, HERE, place)) if isinstance(place, Path) else place
    site = Cluster() if settings.address else Site()

    async def launch(post: Post) -> None:
        host = _start(_host_class(post.kind), post.node)
        try:
            if (version := await host.version.remote()) != __version__:
                assert isinstance(site, Cluster)
                return site.refuse(post.node, version)
            await _while_alive(host, host.serve.remote(post, log, environment))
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
        return getattr(greenline, "__version__", None)

    async def serve(self: object, *arguments: Any) -> None:
        from greenline.actors import hosts

        await hosts.serve(*arguments)

    name = "".join(filter(str.isalnum, kind.title())) or "Agent"
    made = type(name, (), {"version": version, "serve": serve, "__module__": __name__})
    return ray.remote(num_cpus=0, concurrency_groups={"pulse": 1})(made)  # type: ignore[call-overload]


class Cluster(Site):
    """Work goes to the nodes that have CPUs. The autoscaler is asked for one CPU for each feature that has work."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes = []
        self._names: dict[str, str] = {}  # of the nodes that are alive
        self._refused: dict[str, str] = {}
        self._wanted, self._asked = 0, -1

    def ask_for(self, workers: int) -> None:
        self._wanted = workers

    def refuse(self, node: str, version: str | None) -> None:
        has = f"runs Greenline {version}" if version else "has no Greenline"
        self._refused[node] = (
            f"the node {self._names.get(node, node)} {has}, and this is {__version__}, so it gets no work. "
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
        self._names = {
            node["NodeID"]: f"{node['NodeManagerHostname']} ({node['NodeManagerAddress']})"
            for node in await asyncio.to_thread(ray.nodes)
            if node["Alive"] and node["Resources"].get("CPU")
        }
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
