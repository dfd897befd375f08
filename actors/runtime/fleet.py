"""Runs the fleet on Ray, through a driver in a process of its own.

So the caller never imports Ray, can be interrupted at any moment, and can start Ray again if that dies.
"""

import asyncio
import contextlib
import fcntl
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

import greenline
from greenline.errors import Refusal
from greenline.sandbox.reaper import reaping

if TYPE_CHECKING:
    from greenline.bus.bus import Bus
    from greenline.bus.log import LogLocation
    from greenline.settings import Settings

_PREFIX = "gl-ray-"
_FOLDERS = ("GREENLINE_CACHE_DIR", "XDG_CACHE_HOME")  # which may be relative to the folder of the caller
_GRACE_SECONDS = 5  # in which agents save their files, and the driver takes back what it has asked of a cluster
_TRIES = 4  # in a row, with no task done


class RayFleet:
    """Starts Ray on entry, so that it comes up while the caller prepares. Calling it puts the actors to work."""

    def __init__(self, settings: "Settings") -> None:
        self._address = settings.address

    def __enter__(self) -> Self:
        self._driver = _Driver(self._address)
        return self

    def __exit__(self, *error: object) -> None:
        self._driver.stop()

    @contextlib.asynccontextmanager
    async def __call__(self, place: "LogLocation", settings: "Settings") -> AsyncIterator["Bus"]:
        """A running fleet, and its bus. A service that fails ends the block with its error."""
        from greenline.bus.bus import Bus
        from greenline.bus.log import open_log
        from greenline.models.providers import provider_variables

        names = {*settings.pass_env, *provider_variables()}
        order = place, settings, {name: os.environ[name] for name in names if os.environ.get(name)}
        async with open_log(place) as log, asyncio.TaskGroup() as group:
            driving = group.create_task(self._drive(pickle.dumps(order), Bus(log)))
            try:
                yield Bus(log)
            except BaseException:  # an interruption, most likely in the middle of work
                self._driver.stop(gently=True)
                raise
            finally:
                driving.cancel()
                self._driver.stop()

    async def _drive(self, order: bytes, bus: "Bus") -> None:
        from greenline.bus.events.task import TaskDone

        failures = last_done = 0
        while True:
            report = await self._driver.run(order)
            last_words = self._driver.stop()
            if report:
                raise pickle.loads(report)
            async for entry in bus.replay([TaskDone], after=last_done):
                failures, last_done = 0, entry.seq
            if (failures := failures + 1) >= _TRIES:
                raise Refusal(f"Ray stopped {failures} times in a row. Nothing is lost. It last said: {last_words}")
            self._driver = _Driver(self._address)


@contextlib.asynccontextmanager
async def ray_fleet(place: "LogLocation", settings: "Settings") -> AsyncIterator["Bus"]:
    """`RayFleet`, for a caller with nothing to prepare."""
    with RayFleet(settings) as fleet:
        async with fleet(place, settings) as bus:
            yield bus


class _Driver:
    """The process that holds the connection to Ray. It reads its order, and answers only with why it cannot go on."""

    def __init__(self, address: str | None) -> None:
        base = "/tmp" if os.access("/tmp", os.W_OK) else tempfile.gettempdir()  # short, for the sake of socket paths
        for leftover in _leftovers(Path(base)):
            shutil.rmtree(leftover, ignore_errors=True)
        self._folder, package = tempfile.mkdtemp(prefix=_PREFIX, dir=base), Path(greenline.__file__).parent
        self._said = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `stop`
        watched, self._lifeline = os.pipe()
        self._on_cluster, reaper = bool(address), reaping(watched, _GRACE_SECONDS, self._folder)
        self._process = subprocess.Popen(
            [*reaper, sys.executable, "-m", "greenline.actors.runtime.driver", self._folder, address or ""],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._said,
            cwd=package.parent,  # Ray puts this folder on its actors' import path, so it must not be the user's
            env=os.environ | {name: os.path.abspath(os.environ[name]) for name in _FOLDERS if os.environ.get(name)},
            pass_fds=[watched],
            start_new_session=True,
        )
        os.close(watched)

    async def run(self, order: bytes) -> bytes:
        """Returns when the driver has ended, with its report if it made one."""
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(order)
            self._process.stdin.flush()
        reader = asyncio.StreamReader()
        pipe, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader),
            open(os.dup(self._process.stdout.fileno()), "rb"),  # noqa: SIM115
        )
        with contextlib.closing(pipe):
            return await reader.read()

    def stop(self, gently: bool = False) -> str:
        """Every process is gone when this returns. It returns the last line that they printed."""
        if self._said.closed:
            return ""
        with self._said:
            os.close(self._lifeline)
            if not (gently or self._on_cluster):
                self._process.terminate()
            with contextlib.suppress(BrokenPipeError), self._process:  # closes its pipes, and waits
                pass
            shutil.rmtree(self._folder, ignore_errors=True)
            self._said.seek(max(0, os.fstat(self._said.fileno()).st_size - 2000))
            return self._said.read().decode(errors="replace").strip().rpartition("\n")[2] or "nothing"


def _leftovers(base: Path) -> Iterator[Path]:
    """The folders of runs whose every process was killed at once."""
    for folder in base.glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):
            handle = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW | os.O_DIRECTORY)
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
                status = os.fstat(handle)
                if status.st_uid == os.getuid() and status.st_mtime < time.time() - 60:  # its reaper may be starting
                    yield folder
            finally:
                os.close(handle)
