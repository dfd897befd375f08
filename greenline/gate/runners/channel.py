"""The pipe through which hooks report, and the reading of what came through it.

A line is `run <tab> event <tab> value`. A hook picks a random name for its run and begins it before any of
the project's code loads. The pipe is emptied as it fills, so code under test can neither learn that name nor
take a line back: a run that never ends is broken, and a test keeps its worst outcome.
"""

import asyncio
import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from greenline.gate.results import Report, Status

_MOST_BYTES = 256 * 2**20
_STATUSES: tuple[Status, ...] = ("passed", "skipped", "failed")  # the later overrules the earlier

Events = dict[str, list[str]]


@contextlib.contextmanager
def listening(path: Path) -> Iterator[bytearray]:
    """Makes the pipe. What was written to it is complete once the block ends."""
    os.mkfifo(path)
    pipe, heard, loop = os.open(path, os.O_RDWR | os.O_NONBLOCK), bytearray(), asyncio.get_running_loop()

    def drain() -> None:
        with contextlib.suppress(BlockingIOError):
            chunk = os.read(pipe, 2**20)
            heard.extend(chunk[: _MOST_BYTES - len(heard)])

    loop.add_reader(pipe, drain)
    try:
        yield heard
    finally:
        loop.remove_reader(pipe)
        drain()
        os.close(pipe)


def runs(heard: bytes) -> list[Events]:
    """The values of each event, for every run that began and was not withdrawn."""
    found: dict[str, Events] = defaultdict(lambda: defaultdict(list))
    for line in heard.decode(errors="replace").split("\n"):
        if line.count("\t") >= 2:
            run, event, value = line.split("\t", 2)
            found[run][event].append(value)
    return [events for events in found.values() if events["begin"] and not events["withdrawn"]]


def report_of(events: Events) -> Report:
    return Report(
        tests={test: status for status in _STATUSES for test in events[status]},
        broken=(*events["broken"], *([] if events["end"] else events["begin"])),
        missing=bool(events["missing"]),
        doubts=tuple(events["doubt"]),
    )
