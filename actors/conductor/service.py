"""Connects each open batch's decisions to the bus."""

import logging

from greenline.actors.conductor.batch import INPUTS, Batch
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchSubmitted
from greenline.bus.view import Views

logger = logging.getLogger(__name__)


class Conductor:
    """A restart replays the log. Each decision's key names its cause, so the log drops those it has."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._views = Views(bus, INPUTS, self._seen)
        self._batches: dict[str, Batch] = {}
        self._decided: dict[str, Event] = {}

    async def run(self) -> None:
        await self._views.start()
        while True:
            decided, self._decided = self._decided, {}
            if decided:
                await self._bus.publish(*decided.values(), keys=list(decided))
            await self._views.advance(WAIT_SECONDS)

    def _seen(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, BatchSubmitted):
            self._batches[event.batch] = Batch(event.batch, event.spec)
        if isinstance(event, BatchEnded):
            self._batches.pop(event.batch, None)
        for at, decision in enumerate(self._decide(event)):
            self._decided[f"decided/{entry.seq}/{at}"] = decision

    def _decide(self, event: Event) -> list[Event]:
        """A fault ends its own batch. Raised, it would recur on every replay, and stop all others for good."""
        try:
            return self._batches[event.batch].decide(event) if event.batch in self._batches else []
        except Exception as error:
            logger.exception("the conductor failed on %s", event.batch)
            del self._batches[event.batch]
            why = f"the conductor failed on this batch ({error!r}). What has landed is kept; run again to go on."
            return [BatchEnded(batch=event.batch, outcome="refused", reason=why)]
