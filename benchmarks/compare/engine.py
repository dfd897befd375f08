"""The engine alone, called from Python: build a graph, then finish every node with one call each."""

import graphlib
import multiprocessing
import random
import resource
from collections.abc import Iterator
from functools import partial

import psutil

from benchmarks.compare.ratio import Ratio, in_turn, timed
from greenline.native.engine import STARTED, Engine

_NODES = 100_000
_LANGGRAPH_NODES = 500  # its cost for a node grows with the graph, so a small one favours it

Edges = tuple[list[int], list[int]]


def edges(count: int) -> Edges:
    """Three edges into each node, from anywhere before it."""
    generator = random.Random(0)
    targets = [node for node in range(3, count) for _ in range(3)]
    return [source for node in range(3, count) for source in generator.sample(range(node), 3)], targets


def with_engine(count: int, graph: Edges) -> None:
    engine, finished = Engine(), 0
    engine.add([1.0] * count, *graph)
    while events := engine.drain():
        for kind, node, visit in events:
            if kind == STARTED:
                finished += engine.finish(node, visit, 0)
    assert finished == count


def with_graphlib(count: int, needs: dict[int, list[int]]) -> None:
    sorter, finished = graphlib.TopologicalSorter(needs), 0
    sorter.prepare()
    while ready := sorter.get_ready():
        for node in ready:
            sorter.done(node)
            finished += 1
    assert finished == count


def with_langgraph(needs: dict[int, list[int]]) -> float:
    """Seconds for a node, not counting the compiling."""
    from benchmarks.compare.peer import compiled

    ran: list[int] = []
    graph = compiled(list(needs.values()), lambda at: lambda state: ran.append(at))
    seconds = timed(lambda: graph.invoke({}, {"recursion_limit": len(needs)}))
    assert len(ran) == len(needs)
    return seconds / len(needs)


def by_node(count: int, graph: Edges) -> dict[int, list[int]]:
    needs: dict[int, list[int]] = {node: [] for node in range(count)}
    for source, target in zip(*graph, strict=True):
        needs[target].append(source)
    return needs


def alone(count: int) -> tuple[float, float]:
    """Seconds, and megabytes beyond the input."""
    graph = edges(count)
    before = psutil.Process().memory_info().rss
    seconds = timed(partial(with_engine, count, graph))
    return seconds, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 - before) / 1e6


def compare(repeats: int) -> Iterator[Ratio]:
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        small, large = ([pool.apply(alone, [count]) for _ in range(repeats)] for count in (_NODES, 10 * _NODES))
    graph = edges(_NODES)
    needs, few = by_node(_NODES, graph), by_node(_LANGGRAPH_NODES, edges(_LANGGRAPH_NODES))
    ours, standard, peer = in_turn(
        repeats,
        lambda: timed(partial(with_engine, _NODES, graph)),
        lambda: timed(partial(with_graphlib, _NODES, needs)),
        partial(with_langgraph, few),
    )
    yield Ratio("graphlib ÷ the engine, 100,000 nodes", standard, ours, at_least=3)
    each = [seconds / _NODES * 1e6 for seconds in ours]
    yield Ratio("LangGraph ÷ the engine, for a node", [s * 1e6 for s in peer], each, "µs", at_least=100)
    for at, (name, unit) in enumerate([("time", "s"), ("memory", "MB")]):
        sizes = ([sample[at] for sample in samples] for samples in (large, small))
        yield Ratio(f"The engine's {name}, 1,000,000 nodes ÷ 100,000", *sizes, unit, at_most=10)
