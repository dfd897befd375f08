"""A batch that a person looks at or steers, and where its branch's log is."""

import contextlib
import fcntl
import json
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from greenline.bus.bus import Bus
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.log import LogFailed, LogLocation, location_of, open_log, shown
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.git.repository import Repository

if TYPE_CHECKING:
    from greenline.client.steering import Order, Receipt

_FILE, _POINTER, _DELIVERED = "log.db", "bus", "delivered"
_SERVICE = ".service"  # no branch's name starts with a dot


def was_delivered(folder: Path, batch: str) -> bool:
    """Whether the batch's end has reached the branch, which is the user's from then on."""
    marks = (folder / _DELIVERED, folder / "fetched")  # format 1 wrote the second for a service's batches
    return any(mark.exists() and mark.read_text() == batch for mark in marks)


def mark_delivered(folder: Path, batch: str) -> None:
    (folder / _DELIVERED).write_text(batch)


def find_log(folder: Path) -> LogLocation | None:
    """The log of the last run that used this state folder."""
    with contextlib.suppress(FileNotFoundError):
        return (folder / _POINTER).read_text()
    return folder / _FILE if (folder / _FILE).exists() else None


async def choose_log(folder: Path, bus: str | None) -> LogLocation:
    """The log for a run with the setting `bus`. An open batch stays in the log in which it began."""
    last = find_log(folder)
    if bus and isinstance(last, str):  # the server may be the same, with another address or password
        place = location_of(bus, folder / _FILE, last.partition("#")[2])
        if await _latest(place):
            return _remember(folder, place)
    place = location_of(bus, folder / _FILE, os.urandom(8).hex())
    if place == last:
        return place
    await _latest(place)  # a server that does not answer is refused before anything changes
    if last:
        await _require_finished(last, folder)
    return _remember(folder, place)


async def _latest(place: LogLocation) -> Event | None:
    async with open_log(place) as log:
        events = [entry.event async for entry in Bus(log).replay([BatchSubmitted, BatchEnded])]
    return events[-1] if events else None


async def _require_finished(last: LogLocation, folder: Path) -> None:
    try:
        latest = await _latest(last)
    except LogFailed as failure:
        if isinstance(last, Path):
            raise
        raise Refusal(
            f"{failure} It holds this branch's log. If it is gone for good, delete {folder / _POINTER}."
        ) from None
    if isinstance(latest, BatchSubmitted):
        how = f"with --bus {shown(last)}" if isinstance(last, str) else "without --bus"
        raise Refusal(f"the open batch is in {shown(last)}. Go on with it {how}, or `greenline cancel` it first.")


def _remember(folder: Path, place: LogLocation) -> LogLocation:
    if isinstance(place, Path):
        (folder / _POINTER).unlink(missing_ok=True)
        return place
    _write_privately(folder / _POINTER, place)
    for part in list(folder.glob(f"{_FILE}*")):  # left in place, it would later pass for the newest history
        part.replace(part.with_name(f"earlier-{part.name}"))
    return place


def _write_privately(path: Path, text: str) -> None:
    """A log's address may hold a password."""
    draft = path.with_suffix(".new")
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


class NoBatch(Refusal):
    """Nothing has run there yet."""


@dataclass(frozen=True)
class Session:
    bus: Bus
    view: BatchView
    attended: bool  # a run or a service is there to work on it
    steer: Callable[["Order"], Awaitable["Receipt"]]
    served: bool = False  # a service has it, and carries out orders with no `run`


@contextlib.asynccontextmanager
async def local_session(repository: Repository, branch: str, batch: str | None) -> AsyncIterator[Session]:
    """The named batch of the branch, or its latest: of `run`, or of a service that was started in this repository."""
    async with contextlib.AsyncExitStack() as stack:
        sessions, newest = [], ""
        own = repository.state_dir(branch)
        for place, folder in ((find_log(own), own), _service_of(repository)):
            bus = Bus(await stack.enter_async_context(open_log(place))) if place else None
            if bus is None or not (names := await _batches(bus, repository, branch, shared=folder != own)):
                continue
            newest = max(newest, names[-1])
            if (name := batch or names[-1]) in names and (view := await BatchView.load(bus, name)):
                steer = partial(_steer, repository, bus, view, names[-1], folder != own)
                sessions.append(Session(bus, view, _running(folder), steer, served=folder != own))
        if not newest:
            raise NoBatch(f"no batch has run for {branch} in {repository.root}. Start one with `greenline run`.")
        if not sessions:
            raise Refusal(f"{branch} has no batch {batch}. Its latest is {newest}.")
        yield max(sessions, key=lambda session: session.view.started)


async def _batches(bus: Bus, repository: Repository, branch: str, shared: bool) -> list[str]:
    submitted = [entry.event async for entry in bus.replay([BatchSubmitted]) if isinstance(entry.event, BatchSubmitted)]
    ours = (repository.key, branch)
    return [each.batch for each in submitted if not shared or (each.spec.source.key, each.spec.settings.branch) == ours]


def note_service(repository: Repository, place: LogLocation, state: Path) -> None:
    """Lets commands in the repository find the service's log, with no address or token."""
    (folder := repository.state_dir(_SERVICE)).mkdir(parents=True, exist_ok=True, mode=0o700)
    _write_privately(
        folder / "served", json.dumps({"bus": place if isinstance(place, str) else None, "state": str(state)})
    )


def _service_of(repository: Repository) -> tuple[LogLocation | None, Path]:
    noted = {"bus": None, "state": str(repository.state_dir(_SERVICE))}
    with contextlib.suppress(FileNotFoundError):
        noted = json.loads((repository.state_dir(_SERVICE) / "served").read_text())
    state = Path(str(noted["state"]))
    return noted["bus"] or find_log(state), state


async def _steer(
    repository: Repository, bus: Bus, view: BatchView, latest: str, served: bool, order: "Order"
) -> "Receipt":
    from greenline.client.outlook import tell_of_reverts
    from greenline.client.run import exclusive
    from greenline.client.steering import give

    if view.id != latest:
        raise Refusal(f"the batch {latest} has followed {view.id}. Leave out --batch to steer that one.")
    if view.ended and order.features:
        await tell_of_reverts(repository, bus, view)
    if served:
        from greenline.client.submission import order_on_service

        return await order_on_service(bus, view, order)
    branch = view.settings.branch
    if order.action != "cancel" or order.features or _running(repository.state_dir(branch)):
        return await give(bus, view, order)
    with exclusive(repository, branch):
        receipt = await give(bus, view, order)
        # It has no conductor to end it, and the next run would start only for that.
        await bus.publish(BatchEnded(batch=view.id, outcome="cancelled"))
    return receipt


def _running(folder: Path) -> bool:
    try:
        with open(folder / "lock") as lock:
            # The lock is tried only if its last holder lives, so that looking never turns a new run away.
            with contextlib.suppress(PermissionError):
                os.kill(int(lock.read()), 0)
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (OSError, ValueError):
        pass
    return False
