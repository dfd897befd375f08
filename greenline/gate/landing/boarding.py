"""Decides when a train leaves for its check, and whose turn it is to resolve a conflict."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from greenline.bus.view import BatchView
from greenline.flows.flow import PERSON

COMPANY_CHECKS = 1  # a train waits for company for as long as this many runs of a slow check take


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
        self.notify()

    async def wait(self, view: BatchView, riding: Callable[[], set[str]], check_seconds: float) -> None:
        """`check_seconds` is the time of a slow check, which is also worth sharing with work that is being built."""
        start = time.monotonic()
        if check_seconds:
            await self._wait_for_company(view, riding, COMPANY_CHECKS * check_seconds)
        await self.wait_for_expected(self.patience - (time.monotonic() - start))

    async def wait_for_expected(self, seconds: float) -> None:
        try:
            async with asyncio.timeout(seconds):
                while self._expected:
                    await self._changed.wait()
        except TimeoutError:
            self._expected.clear()  # a slow one holds up one train, and no more

    async def _wait_for_company(self, view: BatchView, riding: Callable[[], set[str]], seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while _has_company(view, riding()):
                    await self.changed(view)

    def notify(self) -> None:
        """Wake those who wait for a change of the train."""
        self._changed.set()
        self._changed = asyncio.Event()

    async def changed(self, view: BatchView) -> None:
        """Wait until the train or the batch has changed."""
        either = [asyncio.ensure_future(self._changed.wait()), asyncio.ensure_future(view.changed())]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in either:
                each.cancel()


def _has_company(view: BatchView, riding: set[str]) -> bool:
    """True while other work is being built, or is about to start on what rides the train."""
    if view.paused:
        return False
    features = view.features.values()
    unstarted = (f for f in features if f.state == "not_started" and not (f.settled or view.is_resting(f)))
    will_start = view.settings.workers > 1 and any(riding.issuperset(view.unmet(f)) for f in unstarted)
    return will_start or any(f.state == "active" and f.id not in riding for f in features)


class ConflictTurns:
    """Conflicts in one file are resolved one after another. Side by side, all but one resolution would be wasted."""

    def __init__(self, view: BatchView) -> None:
        self._view = view
        self._resolving: dict[str, set[str]] = {}  # features that were sent back with conflicts, and the files

    async def wait(self, feature: str, files: set[str]) -> bool:
        """Wait for the features that are resolving these files. Returns False if it is this one's turn at once."""
        view, waited = self._view, False
        if any(node.role == PERSON for flow in view.spec.flows.values() for node in flow.nodes.values()):
            return False  # the one ahead might wait for a person, and the batch must then be able to pause
        self._resolving.pop(feature, None)
        for other, theirs in list(self._resolving.items()):
            while files & theirs and self._resolving.get(other) is theirs:
                if other in view.features and view.features[other].state == "active":
                    waited = True
                    await view.changed()
                else:
                    del self._resolving[other]
        if not waited:
            self._resolving[feature] = files
        return waited
