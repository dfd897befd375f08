"""Starts the actors, each role's on first need, and keeps them running."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from greenline.actors.private_ray import connected
from greenline.actors.services import STANDING, Post
from greenline.actors.views import Views
from greenline.bus.batch_events import BatchRevised, Steered
from greenline.bus.bus import Bus
from greenline.bus.task_events import TaskCancelled, TaskDone, TaskReady
from greenline.flows.flow import PERSON
from greenline.settings import Settings

Launch = Callable[[Post], Awaitable[None]]


async def staff(bus: Bus, settings: Settings, launch: Launch) -> None:
    """Runs until it is cancelled, or a service fails. `launch` runs one post for as long as that lasts."""
    await bus.log.release(None)
    posts: set[str] = set()
    views = Views(bus, [BatchRevised, Steered, TaskReady, TaskDone, TaskCancelled])

    async def hold(post: Post) -> None:
        await launch(post)

    async with asyncio.TaskGroup() as group:

        def fill(post: Post) -> None:
            if post.name not in posts:
                posts.add(post.name)
                group.create_task(hold(post))

        for kind in STANDING:
            fill(Post(kind, kind, settings))
        await views.start()
        while True:
            for view in views.open.values():
                roles = {task.role for each in view.progress.values() for task in each.tasks.values()}
                for role in sorted(roles - {PERSON, *STANDING}):
                    for replica in range(-(-view.settings.workers // settings.slots)):
                        fill(Post(role, f"{role}-{replica}", settings))
            await views.advance(30)


@contextlib.asynccontextmanager
async def ray_fleet(log_path: Path, settings: Settings) -> AsyncIterator[Bus]:
    """A running fleet, and its bus. A service that fails ends the block with its error."""
    with connected(settings.address):
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        from greenline.actors.hosts import LogHost, RemoteLog, ServiceHost

        here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
        log = RemoteLog(LogHost.options(scheduling_strategy=here).remote(log_path))  # type: ignore[attr-defined]

        async def launch(post: Post) -> None:
            host = ServiceHost.options(scheduling_strategy="SPREAD").remote()  # type: ignore[attr-defined]
            await host.run.remote(post, log)

        bus = Bus(log)
        async with asyncio.TaskGroup() as group:
            staffing = group.create_task(staff(bus, settings, launch))
            yield bus
            staffing.cancel()
