"""Holds a train for the candidates that are about to reach it.

Each train runs the commands of all earlier features, however few it carries. So it waits for those that are being
verified, though never for longer than those commands last took: waiting then costs at most what a second train would.
"""

import asyncio


class Boarding:
    def __init__(self) -> None:
        self.patience = 0.0  # seconds
        self._expected: set[str] = set()
        self._complete = asyncio.Event()

    def expect(self, feature: str) -> None:
        self._expected.add(feature)
        self._complete.clear()

    def forget(self, feature: str) -> None:
        """It has come, or it will not."""
        self._expected.discard(feature)
        if not self._expected:
            self._complete.set()

    async def wait(self) -> None:
        try:
            async with asyncio.timeout(self.patience):
                while self._expected:
                    await self._complete.wait()
        except TimeoutError:
            self._expected.clear()  # a slow one holds up one train, and no more
