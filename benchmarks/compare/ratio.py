"""One comparison: paired measurements, and the target for their ratio."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Ratio(NamedTuple):
    what: str
    ours: Sequence[float]
    beside: Sequence[float]
    unit: str = "s"
    at_most: float | None = None
    at_least: float | None = None

    def __str__(self) -> str:
        ratios = [ours / beside for ours, beside in zip(self.ours, self.beside, strict=True)]
        middle, verdict = statistics.median(ratios), ""
        if self.at_most is not None:
            verdict = f"at most {self.at_most:g}: {'met' if middle <= self.at_most else 'MISSED'}"
        elif self.at_least is not None:
            verdict = f"at least {self.at_least:g}: {'met' if middle >= self.at_least else 'MISSED'}"
        figures = " ÷ ".join(f"{statistics.median(side):.4g} {self.unit}" for side in (self.ours, self.beside))
        return f"| {self.what} | {figures} | {middle:.3g} ({min(ratios):.3g} to {max(ratios):.3g}) | {verdict} |"


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turn(repeats: int, *sides: Callable[[], float]) -> list[list[float]]:
    """Measures the sides alternately, so that a busy moment falls on all of them."""
    rounds = [[side() for side in sides] for _ in range(repeats)]
    return [list(samples) for samples in zip(*rounds, strict=True)]
