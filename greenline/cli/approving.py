"""Asks the person at the terminal about steps that wait for approval."""

from greenline.bus.bus import Bus
from greenline.bus.view import BatchView


async def ask_for_approvals(view: BatchView, bus: Bus) -> bool:
    """Publishes the answers as `Steered` events. Returns whether there was any."""
    return False
