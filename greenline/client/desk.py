"""A batch that a person looks at or steers, wherever it lives."""

import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from greenline.bus.bus import Bus
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, FeatureMoved
from greenline.bus.log import open_log
from greenline.bus.view import BatchView
from greenline.client.whereabouts import find_log
from greenline.errors import Refusal
from greenline.git.repository import Repository

if TYPE_CHECKING:
    from greenline.client.steering import Order, Receipt


class NoBatch(Refusal):
    """Nothing has run there yet."""


@dataclass(frozen=True)
class Desk:
    bus: Bus
    view: BatchView
    attended: bool  # a run or a service is there to work on it
    steer: Callable[["Order"], Awaitable["Receipt"]]


@contextlib.asynccontextmanager
async def local_desk(repository: Repository, branch: str, batch: str | None) -> AsyncIterator[Desk]:
    """The named batch of the branch, or its latest, whether it has stopped or runs in another terminal."""
    async with contextlib.AsyncExitStack() as stack:
        place = find_log(repository.state_dir(branch))
        bus = Bus(await stack.enter_async_context(open_log(place))) if place else None
        if bus is None or (latest := await BatchView.load(bus)) is None:
            raise NoBatch(f"no batch has run for {branch} in {repository.root}. Start one with `greenline run`.")
        view = await BatchView.load(bus, batch) if batch else latest
        if view is None:
            raise Refusal(f"{branch} has no batch {batch}. Its latest is {latest.id}.")
        yield Desk(bus, view, _running(repository, branch), partial(_steer, repository, bus, view, latest.id))


async def _steer(repository: Repository, bus: Bus, view: BatchView, latest: str, order: "Order") -> "Receipt":
    from greenline.client.local import exclusive
    from greenline.client.steering import Receipt, steered

    if view.id != latest:
        raise Refusal(f"the batch {latest} has followed {view.id}. Leave out --batch to steer that one.")
    events, branch = await steered(bus, view, order), view.settings.branch
    if order.action == "cancel" and not order.features and not _running(repository, branch):
        with exclusive(repository, branch):
            await bus.publish(*events, *_abandoned(view))
    else:
        await bus.publish(*events)
    return Receipt(batch=view.id, features=tuple(event.feature for event in events if event.feature))


def _abandoned(view: BatchView) -> list[Event]:
    """Ends a batch that has no conductor. Otherwise the next run would start only to cancel it."""
    active = [feature for feature in view.features.values() if feature.state == "active"]
    moves = [FeatureMoved(batch=view.id, feature=feature.moved("not_started")) for feature in active]
    return [*moves, BatchEnded(batch=view.id, outcome="cancelled")]


def _running(repository: Repository, branch: str) -> bool:
    try:
        with open(repository.state_dir(branch) / "lock") as lock:
            # The lock is tried only if its last holder lives, so that looking never turns a new run away.
            with contextlib.suppress(PermissionError):
                os.kill(int(lock.read()), 0)
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (OSError, ValueError):
        pass
    return False
