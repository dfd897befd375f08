"""Whole batches of agents that only sleep, start-up included.

The runs with one worker and with four take up to 25 minutes, and mostly sleep. They run beside the rest, and on the
first graph only, since more of them would take the cores from the others.
"""

import asyncio
import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.compare.peer import compiled
from benchmarks.compare.ratio import Ratio, timed
from benchmarks.scratch import TOUCH, makes, scratch

_APART_SECONDS = 8  # between starts, so that they do not compete for the cores


class Graph(NamedTuple):
    seconds: list[int]
    needs: list[list[int]]

    @classmethod
    def random(cls, seed: int, count: int, most_needs: int, seconds: tuple[int, int] = (3, 40)) -> "Graph":
        chance = random.Random(seed)
        needs = [chance.sample(range(at), min(at, chance.randint(0, most_needs))) for at in range(count)]
        return cls([chance.randint(*seconds) for _ in range(count)], needs)

    def bound(self, workers: int) -> float:
        ends: list[int] = []
        for seconds, needs in zip(self.seconds, self.needs, strict=True):
            ends.append(seconds + max((ends[need] for need in needs), default=0))
        return max(max(ends), sum(self.seconds) / workers)


def with_greenline(graph: Graph, workers: int, release: Path | None = None) -> float:
    features = [
        makes(f"F{at}-{seconds}", estimate=seconds / 60, depends_on=[f"F{n}-{graph.seconds[n]}" for n in needs])
        for at, (seconds, needs) in enumerate(zip(graph.seconds, graph.needs, strict=True))
    ]
    with scratch(release) as project:
        project.commit({}, features)
        agent = f"sleep ${{GREENLINE_FEATURE#*-}}; {TOUCH}"
        return timed(partial(project.land_all, "--agent-cmd", agent, "--workers", workers))


def with_langgraph(graph: Graph, workers: int) -> float:
    """It only sleeps: no start-up, git or verification."""

    def node(at: int) -> Callable[[Any], Any]:
        async def sleep(state: Any) -> None:
            await asyncio.sleep(graph.seconds[at])

        return sleep

    peer = compiled(graph.needs, node)
    return timed(lambda: asyncio.run(peer.ainvoke({}, {"max_concurrency": workers, "recursion_limit": 1000})))


def compare(repeats: int) -> Iterator[Ratio]:
    graphs = [Graph.random(seed, 48, 2) for seed in range(repeats)]
    wide = [Graph.random(seed, 64, 0) for seed in range(repeats)]
    with ThreadPoolExecutor(repeats + 3) as pool:

        def beside(run: Callable[[Graph, int], float], graph: Graph, workers: int) -> Future[float]:
            future = pool.submit(run, graph, workers)
            time.sleep(_APART_SECONDS)
            return future

        wide_alone, alone = beside(with_greenline, wide[0], 1), beside(with_greenline, graphs[0], 1)
        waves = [pool.submit(with_langgraph, graph, 8) for graph in graphs]
        by_workers = {workers: [with_greenline(graph, workers) for graph in wide] for workers in (16, 64)}
        four = beside(with_greenline, wide[0], 4)
        ours = [with_greenline(graph, 8) for graph in graphs]
    yield Ratio("48 features, 8 workers ÷ the lower bound", ours, [graph.bound(8) for graph in graphs], at_most=1.2)
    yield Ratio("The same ÷ LangGraph", ours, [future.result() for future in waves], at_most=1)
    yield Ratio("The same ÷ one at a time", ours[:1], [alone.result()])
    for workers, samples in {1: [wide_alone.result()], 4: [four.result()], **by_workers}.items():
        target = 0.85 if workers == 16 else None
        what = f"64 features, `--workers {workers}`: the sleep ÷ {workers}, ÷ our time"
        yield Ratio(what, [sum(graph.seconds) / workers for graph in wide[: len(samples)]], samples, at_least=target)
        if workers > 1:
            linear = [wide_alone.result() / workers]
            yield Ratio(f"The same, with our own time at one worker ÷ {workers}", linear, samples[:1], at_least=target)
