"""Connects the pacer's decisions to the bus."""

import time

from greenline.actors.pacer.pacing import INPUTS, Pacing
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.open_batches import Views


class Pacer:
    """A restart replays the log. Each call's answer has a key, so the log keeps only the first."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._pacing = bus, Pacing()
        self._views = Views(bus, INPUTS, self._seen)
        self._live = False

    async def run(self) -> None:
        await self._views.start()
        self._pacing.take_over()
        self._live = True
        while True:
            if decided := self._pacing.decide(time.time()):
                await self._bus.publish(*decided)
            await self._views.advance(min(WAIT_SECONDS, max(0, self._pacing.wake - time.time())))

    def _seen(self, entry: Entry) -> None:
        # The log's clock may be another machine's.
        now = time.time() if self._live else min(entry.time, time.time())
        self._pacing.apply(entry.event, self._views.open[entry.event.batch], now)
