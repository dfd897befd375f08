"""Connects each open batch's decisions to the bus, and ends the pauses that are being waited out."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

from greenline.actors.conductor.batch import Batch
from greenline.actors.conductor.history import DECISIONS, INPUTS
from greenline.bus.bus import WAIT_SECONDS, Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import BatchEnded, BatchRevised, BatchSubmitted
from greenline.bus.open_batches import before_open_batches

logger = logging.getLogger(__name__)

_FOLLOWED = (BatchSubmitted, BatchEnded, *INPUTS)


class Conductor:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._batches: dict[str, Batch] = {}

    async def run(self) -> None:
        cursor = await before_open_batches(self._bus)
        page = [entry async for entry in self._bus.replay([*_FOLLOWED, *DECISIONS], after=cursor)]
        cursor = page[-1].seq if page else cursor
        while True:
            if decided := self._decide(page) | self._resumptions():
                await self._bus.publish(*decided.values(), keys=list(decided))
            ends = [batch.view.resumes_at - time.time() for batch in self._batches.values() if batch.view.resumes_at]
            page, cursor = await self._bus.read(cursor, _FOLLOWED, wait=max(0, min([WAIT_SECONDS, *ends])))

    def _decide(self, page: Iterable[Entry]) -> dict[str, Event]:
        by_batch, decided = defaultdict[str, list[Entry]](list), dict[str, Event]()
        for entry in page:
            by_batch[entry.event.batch].append(entry)
        for name, entries in by_batch.items():
            try:
                decided |= {f"{name}/{key}": event for key, event in self._decide_for(name, entries).items()}
            except Exception as error:
                # A fault ends its own batch. Raised, it would recur on every start, and stop all others for good.
                logger.exception("the conductor failed on %s", name)
                self._batches.pop(name, None)
                why = f"the conductor failed on this batch ({error!r}). What has landed is kept; run again to go on."
                decided[f"{name}/ended"] = BatchEnded(batch=name, outcome="refused", reason=why)
        return decided

    def _decide_for(self, name: str, entries: list[Entry]) -> dict[str, Event]:
        if any(isinstance(entry.event, BatchEnded) for entry in entries):
            self._batches.pop(name, None)
        elif isinstance(entries[0].event, BatchSubmitted):
            self._batches[name], entries = Batch(entries[0], entries[1:]), []
        return self._batches[name].decide(entries) if name in self._batches else {}

    def _resumptions(self) -> dict[str, Event]:
        views = (batch.view for batch in self._batches.values())
        return {
            f"{view.id}/resumed/{view.resumes_at}": BatchRevised(batch=view.id, spec=view.spec, same_list=True)
            for view in views
            if view.resumes_at and view.resumes_at <= time.time()
        }
