"""Decides when a train leaves."""

import asyncio
import contextlib
from collections.abc import Callable

from greenline.bus.view import BatchView


class Boarding:
    """Holds a train for the candidates that are about to reach it.

    Each train runs the commands of all earlier features, however few it carries. So it waits for those that are being
    verified, though never for longer than those commands last took: waiting then costs at most what a second would.
    """

    def __init__(self) -> None:
        self.patience = 0.0  # seconds
        self._expected: set[str] = set()
        self._changed = asyncio.Event()

    def expect(self, feature: str) -> None:
        self._expected.add(feature)

    def forget(self, feature: str) -> None:
        """Stop holding the train for this feature."""
        self._expected.discard(feature)
        self._changed.set()

    async def wait(self, spent: float = 0) -> None:
        try:
            async with asyncio.timeout(self.patience - spent):
                while self._expected:
                    self._changed.clear()
                    await self._changed.wait()
        except TimeoutError:
            self._expected.clear()  # a slow one holds up one train, and no more

    async def wait_for_company(self, view: BatchView, riding: Callable[[], set[str]], seconds: float) -> None:
        """A slow check is worth sharing with features that are still being built, unless others need the riders."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while _has_company(view, riding()):
                    self._changed.clear()
                    either = [asyncio.ensure_future(self._changed.wait()), asyncio.ensure_future(view.changed())]
                    try:
                        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
                    finally:
                        for each in either:
                            each.cancel()


def _has_company(view: BatchView, riding: set[str]) -> bool:
    features = view.features.values()
    needed = any(f.state == "not_started" and riding.intersection(f.depends_on) for f in features)
    return not (needed or view.paused) and any(f.state == "active" and f.id not in riding for f in features)
