"""Prometheus metrics, as a fold over the log."""

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4 as CONTENT_TYPE
from prometheus_client import CollectorRegistry, disable_created_metrics, generate_latest

from greenline.actors.metrics.counters import Counters
from greenline.actors.metrics.gauges import Gauges
from greenline.bus.bus import Entry
from greenline.bus.events import Event

__all__ = ["CONTENT_TYPE", "Metrics"]


class Metrics:
    """Counters run over every batch, so a replay ends on the same values. Gauges show each branch's latest batch."""

    kinds: tuple[type[Event], ...] = tuple(dict.fromkeys((*Counters.kinds, *Gauges.kinds)))

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]  # they would give the time of the replay
        self.registry = CollectorRegistry()
        self._counters, self._gauges = Counters(self.registry), Gauges()
        self.registry.register(self._gauges)
        self._seen: dict[str, int] = {}

    def apply(self, entry: Entry) -> None:
        """Takes in the next event of any log. One that it has seen changes nothing."""
        if entry.seq > self._seen.get(entry.event.batch, 0):
            self._seen[entry.event.batch] = entry.seq
            self._counters.apply(entry.event, entry.time)
            self._gauges.apply(entry)

    def render(self) -> bytes:
        return generate_latest(self.registry)
