"""Which services a fleet runs, and how each is built. Imports are late, so an actor loads only its own."""

from typing import NamedTuple, Protocol

from greenline.bus.bus import Bus
from greenline.settings import Settings


class Service(Protocol):
    async def run(self) -> None:
        """Serves until it is cancelled. It may be killed at any point, and is then built and run again."""
        ...


class Post(NamedTuple):
    """One actor's place in the fleet."""

    kind: str  # one of STANDING, or a role
    name: str
    settings: Settings  # the fleet's own; each batch brings its own too


STANDING = ("conductor", "verifier")


def build(post: Post, bus: Bus) -> Service:
    if post.kind == "conductor":
        from greenline.actors.conductor.service import Conductor

        return Conductor(bus)
    if post.kind == "verifier":
        from greenline.actors.verifier import Verifier

        return Verifier(bus)
    from greenline.actors.agent import Agent

    return Agent(bus, post.name, post.kind, post.settings.slots)
