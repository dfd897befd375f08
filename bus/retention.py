"""Removes old batches from the log."""

import contextlib
import re

from greenline.bus.bus import Bus
from greenline.bus.events import encode
from greenline.bus.events.batch import BatchEnded, BatchRevised, BatchSubmitted
from greenline.bus.events.fleet import Pooled

_DAY = 86400
_DIGEST = re.compile(rb"[0-9a-f]{64}")
KEPT_BATCHES = 5
LOG_SECONDS = 30 * _DAY


async def prune_log(bus: Bus, now: float) -> None:
    """Keeps the batches that are open, and all from the oldest that is among the newest few or ended lately."""
    started, ended = dict[str, float](), dict[str, float]()
    async for entry in bus.replay([BatchSubmitted, BatchEnded]):
        (started if isinstance(entry.event, BatchSubmitted) else ended)[entry.event.batch] = entry.time
    cut = min([now - LOG_SECONDS, *list(started.values())[-KEPT_BATCHES:]])
    for batch, start in reversed(started.items()):
        if ended.get(batch, 0) >= cut - _DAY:  # no batch is cut in two
            cut = min(cut, start)
    cut -= _DAY  # a batch's code is stored before the batch is
    old = [batch for batch, start in started.items() if start < cut]
    spared = [batch for batch in old if batch not in ended]
    if old == spared:
        return
    seen: set[bytes] = set()
    for batch in started.keys() - old | set(spared):
        # A newer batch needs older blobs only for what its spec brought along: code, and kept work.
        async for entry in bus.replay(None if batch in spared else [BatchSubmitted, BatchRevised], batch):
            await _store_again(bus, encode(entry.event), seen)
    pools = [entry async for entry in bus.replay([Pooled], topic=Pooled.TOPIC)]
    await bus.publish(*(entry.event for entry in pools[-1:] if entry.time < cut))
    await bus.log.prune(cut, spared)


async def _store_again(bus: Bus, naming: bytes, seen: set[bytes]) -> None:
    """Makes the blobs that are named young again, and those that they name in turn."""
    wanted = set(_DIGEST.findall(naming)) - seen
    while wanted:
        seen.add(digest := wanted.pop())
        with contextlib.suppress(KeyError):  # other things have such names too
            bus.put(body := await bus.get(digest.decode()))
            await bus.publish()
            wanted |= set(_DIGEST.findall(body)) - seen
