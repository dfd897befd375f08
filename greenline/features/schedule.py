"""How a list would run if every feature took its estimate. The engine that runs a batch works it out."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter

from greenline.features.feature import Feature
from greenline.features.graph import PASS, Scopes, add_features, minutes_of
from greenline.native.engine import STARTED, Engine


@dataclass(frozen=True)
class Schedule:
    waves: list[list[Feature]]  # what is to be built, each feature one wave after its last dependency
    held: list[Feature]  # those that wait for a blocked one
    critical_path: list[Feature]
    useful_workers: int  # the most that are ever busy, given any number
    minutes: float  # with the workers that are set

    @property
    def critical_minutes(self) -> float:
        return sum(map(minutes_of, self.critical_path))


def schedule(features: Sequence[Feature], workers: int) -> Schedule:
    """The features hold no cycle. Those that the list calls done are taken at its word."""
    left = {f.id: f for f in features if not f.done}
    needs = {name: [need for need in feature.depends_on if need in left] for name, feature in left.items()}
    stopped = {name for name, feature in left.items() if feature.state == "blocked"}
    wave: dict[str, int] = {}
    finish: dict[str, tuple[float, int]] = {}  # the length in features breaks a tie in minutes
    for name in TopologicalSorter(needs).static_order():
        if name in stopped or stopped.intersection(needs[name]):
            stopped.add(name)
        else:
            wave[name] = 1 + max((wave[need] for need in needs[name]), default=-1)
            finish[name] = (
                minutes_of(left[name]) + max((finish[need][0] for need in needs[name]), default=0),
                wave[name],
            )
    runnable = [feature for name, feature in left.items() if name in wave]
    waves: list[list[Feature]] = [[] for _ in set(wave.values())]
    for feature in runnable:
        waves[wave[feature.id]].append(feature)
    path, candidates = [], [feature.id for feature in runnable]
    while candidates:
        path.append(left[max(candidates, key=finish.__getitem__)])
        candidates = needs[path[-1].id]
    minutes, peak = _rehearse(runnable, len(runnable))
    return Schedule(
        waves=waves,
        held=[feature for name, feature in left.items() if name in stopped and feature.state != "blocked"],
        critical_path=path[::-1],
        useful_workers=peak,
        minutes=minutes if workers >= peak else _rehearse(runnable, workers)[0],
    )


def _rehearse(features: Sequence[Feature], workers: int) -> tuple[float, int]:
    """The minutes to the end, and the most features in progress at once."""
    engine = Engine(workers)
    nodes: dict[str, int] = {}
    add_features(engine, nodes, features)
    Scopes(engine).add({nodes[feature.id]: feature.scope for feature in features})
    running: list[tuple[float, int, int]] = []
    now, peak = 0.0, 0
    while True:
        for kind, node, visit in engine.drain():
            if kind == STARTED:
                heapq.heappush(running, (now + minutes_of(features[node]), node, visit))
        if not running:
            return now, peak
        now, peak = running[0][0], max(peak, len(running))
        while running and running[0][0] == now:
            engine.finish(*heapq.heappop(running)[1:], PASS)
