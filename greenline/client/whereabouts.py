"""Remembers where a branch's log is, so that every command finds it."""

import contextlib
import os
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.log import LogFailed, LogLocation, location_of, open_log, shown
from greenline.errors import Refusal

_FILE, _POINTER = "log.db", "bus"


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
    draft = folder / f"{_POINTER}.new"
    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:  # it may hold a password
        file.write(place)
    draft.replace(folder / _POINTER)
    for part in list(folder.glob(f"{_FILE}*")):  # left in place, it would later pass for the newest history
        part.replace(part.with_name(f"earlier-{part.name}"))
    return place
