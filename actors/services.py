"""Which services a fleet runs, and how each is built. Imports are late, so an actor loads only its own."""

import asyncio
from typing import NamedTuple, Protocol

from greenline.bus.bus import Bus
from greenline.flows.flow import VERIFIER

CONDUCTOR = "conductor"
HERE = ""
"""The node on which the fleet was started."""


class Service(Protocol):
    async def run(self) -> None:
        """Serves until it is cancelled or sent home. It may be killed at any point, and another then takes over."""
        ...


class Post(NamedTuple):
    """One actor's place in the fleet."""

    kind: str  # the conductor, the verifier or a role
    name: str  # no two actors ever have the same
    node: str = HERE


class _Together:
    """Light services share an actor, since each process costs a second to start."""

    def __init__(self, *services: Service) -> None:
        self._services = services

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for service in self._services:
                group.create_task(service.run())


def build(post: Post, bus: Bus) -> Service:
    if post.kind == CONDUCTOR:
        from greenline.actors.conductor.service import Conductor
        from greenline.actors.pacer.service import Pacer

        return _Together(Conductor(bus), Pacer(bus))
    if post.kind == VERIFIER:
        from greenline.actors.verifier import Verifier

        return Verifier(bus, post.name)
    from greenline.actors.agent import Agent

    return Agent(bus, post.name, post.kind)
