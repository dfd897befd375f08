"""Removes old batches from the log."""

from greenline.bus.bus import Bus
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.events.fleet import Pooled

_DAY = 86400
KEPT_BATCHES = 5
LOG_SECONDS = 30 * _DAY


async def prune_log(bus: Bus, now: float) -> None:
    """Keeps all from the oldest batch that is open, is among the newest few, or ended lately."""
    started, ended = dict[str, float](), dict[str, float]()
    async for entry in bus.replay([BatchSubmitted, BatchEnded]):
        (started if isinstance(entry.event, BatchSubmitted) else ended)[entry.event.batch] = entry.time
    cut = min([now - LOG_SECONDS, *list(started.values())[-KEPT_BATCHES:]])
    for batch, start in reversed(started.items()):
        if ended.get(batch, now) >= cut - _DAY:  # no batch is cut in two
            cut = min(cut, start)
    cut -= _DAY  # a batch's code is stored before the batch is
    if any(start < cut for start in started.values()):
        pools = [entry async for entry in bus.replay([Pooled], topic=Pooled.TOPIC)]
        await bus.publish(*(entry.event for entry in pools[-1:] if entry.time < cut))
        await bus.log.prune(cut)
