"""Events of model calls."""

from greenline.bus.event import Event
from greenline.models.usage import Usage


class CallSettled(Event):
    """A call ended, well or badly. Totals are sums over these."""

    call: str
    feature: str | None
    role: str
    provider: str
    model: str
    usage: Usage
    seconds: float
    fault: str | None = None

    def key(self) -> str:
        return f"settled/{self.call}"
