"""Connects each open batch's decisions to the bus."""

from greenline.actors.conductor.batch import INPUTS, Batch
from greenline.actors.views import Views
from greenline.bus.batch_events import BatchEnded, BatchSubmitted
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.event import Event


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
        for at, decision in enumerate(self._batches[event.batch].decide(event)):
            self._decided[f"decided/{entry.seq}/{at}"] = decision
        if isinstance(event, BatchEnded):
            del self._batches[event.batch]
