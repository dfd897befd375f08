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
from typing import NamedTuple

from greenline.gate.results import Report, Status

_MOST_BYTES = 256 * 2**20
_STATUSES: tuple[Status, ...] = ("passed", "skipped", "failed")  # the later overrules the earlier

Events = dict[str, list[str]]
Marks = dict[int, int]  # for each step of the command that started, its exit code, or 0 while it has none


class Heard(NamedTuple):
    runs: list[Events]  # the values of each event, for every run that began and was not withdrawn
    marks: Marks  # no later line takes a step's failure back
    left_out: list[str]  # a runner's name, for each time that it was told not to run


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


def read(data: bytes) -> Heard:
    found: dict[str, Events] = defaultdict(lambda: defaultdict(list))
    marks: Marks = {}
    left_out, step = [], "0"
    for run, event, value in _lines(data):
        if run == "step" and _is_number(event):
            step = event
            marks[int(step)] = marks.get(int(step)) or (int(value) if _is_number(value) else 0)
        elif event == "left out":
            left_out.append(value)
        else:
            found[run][event].append(value)
            found[run].setdefault("during", [step])
    return Heard([events for events in found.values() if events["begin"] and not events["withdrawn"]], marks, left_out)


def step_of(events: Events) -> int:
    return int(events["during"][0]) if _is_number(events["during"][0]) else 0


def masked_code(events: Events) -> int:
    """The exit code that the run's hook replaced with 0, or 0 if it did not."""
    return max(((int(code) or 1) if _is_number(code) else 1 for code in events["masked"]), default=0)


def report_of(events: Events) -> Report:
    """Its `files` and `seconds` are by scope, as the hook sent them. `sources.located` turns them into files."""
    seconds: dict[str, float] = defaultdict(float)
    for milliseconds, _, scope in (value.partition(" ") for value in events["took"]):
        seconds[scope] += int(milliseconds) / 1000 if _is_number(milliseconds) else 0
    return Report(
        tests={test: status for status in _STATUSES for test in events[status]},
        broken=(*events["broken"], *([] if events["end"] else events["begin"])),
        missing=bool(events["missing"]),
        doubts=tuple(events["doubt"]),
        files=dict(value.partition("\t")[::2] for value in events["source"]),
        seconds=dict(seconds),
    )


def _lines(heard: bytes) -> Iterator[list[str]]:
    lines = heard.decode(errors="replace").split("\n")
    return (line.split("\t", 2) for line in lines if line.count("\t") >= 2)


def _is_number(text: str) -> bool:
    return text.isdecimal() and len(text) < 12
