"""Wakes the processes that wait on one file. Each listens at a FIFO of its own, and a writer rings them all."""

import asyncio
import contextlib
import errno
import os
from pathlib import Path

from greenline.bus.waiting import Change

_DEAF_SECONDS = 0.2  # how often to look, on a file system that has no FIFOs


class Bell:
    def __init__(self, folder: Path) -> None:
        self._folder, self._name = folder, os.urandom(6).hex()
        self._rung = asyncio.Event()
        self._ear: tuple[asyncio.AbstractEventLoop, int] | None = None

    def watch(self) -> Change:
        if self._ear is None:
            with contextlib.suppress(OSError):
                self._listen()
        rung, hears = self._rung, self._ear is not None

        async def change(seconds: float) -> None:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(seconds if hears else min(seconds, _DEAF_SECONDS)):
                    await rung.wait()

        return change

    def ring(self) -> None:
        self._wake()
        with contextlib.suppress(FileNotFoundError):
            for name in os.listdir(self._folder):
                if name != self._name and not name.startswith("."):
                    _ring(self._folder / name)

    def close(self) -> None:
        if self._ear:
            (loop, ear), self._ear = self._ear, None
            loop.remove_reader(ear)
            os.close(ear)
            with contextlib.suppress(OSError):
                (self._folder / self._name).unlink()

    def _listen(self) -> None:
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / f".{self._name}"  # under its real name, a FIFO with no reader counts as stale
        os.mkfifo(draft, 0o600)
        ear = os.open(draft, os.O_RDWR | os.O_NONBLOCK)
        draft.rename(self._folder / self._name)
        self._ear = asyncio.get_running_loop(), ear
        self._ear[0].add_reader(ear, self._answer, ear)

    def _answer(self, ear: int) -> None:
        os.read(ear, 65536)
        self._wake()

    def _wake(self) -> None:
        self._rung.set()
        self._rung = asyncio.Event()


def _ring(fifo: Path) -> None:
    try:
        with open(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as rope:
            rope.write(b".")
    except OSError as error:
        if error.errno == errno.ENXIO:  # its listener was killed
            with contextlib.suppress(OSError):
                fifo.unlink()
