"""Peak memory of all processes, with 64 agents at work and with 4."""

from collections.abc import Iterator
from functools import partial

from benchmarks.compare.ratio import Ratio, in_turn
from benchmarks.scale import measure


def peak(workers: int) -> float:
    figures = measure(64, workers)
    assert figures.in_progress >= workers  # one that rides the train holds no worker
    return figures.peak_mb


def compare(repeats: int) -> Iterator[Ratio]:
    sides = in_turn(repeats, partial(peak, 64), partial(peak, 4))
    yield Ratio("Memory with 64 workers ÷ with 4", *sides, "MB", at_most=2)
