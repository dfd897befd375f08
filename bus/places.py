"""Where a log is, and how to open it."""

import contextlib
import re
from collections.abc import AsyncIterator
from pathlib import Path

from greenline.bus.log import Log
from greenline.bus.sqlite import SqliteLog
from greenline.errors import Refusal

Place = Path | str
"""A SQLite file, or a Redis URL with the log's name after a `#`."""

_SCHEMES = ("redis://", "rediss://", "unix://")


def place_of(bus: str | None, file: Path, name: str) -> Place:
    """The place that the setting `bus` means. `name` serves a URL that gives none."""
    if not bus:
        return file
    if not bus.startswith(_SCHEMES):
        raise Refusal(f"the bus must be a URL such as redis://HOST:6379, and not {shown(bus)}")
    url, _, given = bus.partition("#")
    return f"{url}#{given or name}"


def shown(place: Place) -> str:
    """Without a password, or the log's name."""
    if isinstance(place, Path):
        return str(place)
    return re.sub(r"(^\w+://)?(?:.*@)?([^#?]*).*", r"\1\2", place, count=1)


@contextlib.asynccontextmanager
async def open_log(place: Place) -> AsyncIterator[Log]:
    if isinstance(place, Path):
        with contextlib.closing(SqliteLog(place)) as embedded:
            yield embedded
        return
    from greenline.bus.redis import RedisLog

    url, _, name = place.partition("#")
    log = RedisLog(url, name, shown(place))
    try:
        await log.connect()
        yield log
    finally:
        await log.close()
