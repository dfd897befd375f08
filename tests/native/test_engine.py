"""The engine against a model that works everything out afresh at each step."""

from functools import cache
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenline.features.feature import Feature
from greenline.features.schedule import schedule
from greenline.native.engine import STARTED, CycleError, Engine


class Model:
    def __init__(self, cap):
        self.cap, self.nodes, self.edges, self.rivals = cap, [], [], set()
        self.running, self.ended = set(), {}

    def start(self):
        @cache
        def rank(node):
            return self.nodes[node][0] + max((rank(to) for source, to, _ in self.edges if source == node), default=0)

        def ready(node):
            met = [self.ended.get(source) == outcome for source, to, outcome in self.edges if to == node]
            idle = node not in self.running and node not in self.ended
            free = not any({node, other} in self.rivals for other in self.running)
            return idle and free and (any(met) if self.nodes[node][2] else all(met))

        started = []
        for node in sorted(range(len(self.nodes)), key=lambda node: (-rank(node), self.nodes[node][1], node)):
            if len(self.running) < self.cap and ready(node):
                self.running.add(node)
                started.append(node)
        return started


@given(st.randoms(use_true_random=True), st.integers(1, 4))
def test_it_starts_what_the_model_starts_while_the_graph_grows(random, cap):
    engine, model = Engine(cap), Model(cap)
    for _ in range(60):
        if random.random() < 0.25 or not model.running:
            first = len(model.nodes)
            nodes = [(random.randint(0, 5), random.randint(0, 2), random.random() < 0.2) for _ in range(3)]
            edges = [
                (random.randrange(to), to, int(random.random() < 0.1))
                for to in range(max(first, 1), first + 3)
                for _ in range(random.randint(0, 2))
            ]
            weights, priorities, any_joins = zip(*nodes, strict=True)
            sources, targets, outcomes = zip(*edges, strict=True) if edges else ((), (), ())
            engine.add(weights, sources, targets, priorities=priorities, any_joins=any_joins, outcomes=outcomes)
            model.nodes += nodes
            model.edges += edges
            rival = random.randrange(first + 3)
            engine.exclude(first, rival)
            model.rivals.add(frozenset((first, rival)))
        else:
            node, outcome = random.choice(sorted(model.running)), random.choice([0] * 8 + [1, None])
            model.running.remove(node)
            model.ended[node] = "cancelled" if outcome is None else outcome
            if outcome is None:
                engine.cancel(node)
            else:
                assert engine.finish(node, 1, outcome)
        assert [node for kind, node, _ in engine.drain() if kind == STARTED] == model.start()


@given(st.permutations(range(8)), st.integers(1, 8), st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7))))
def test_a_cycle_is_reported_as_a_path_that_exists(order, length, more):
    ring = order[:length]
    edges = [*zip(ring, [*ring[1:], ring[0]], strict=True), *more]
    with pytest.raises(CycleError) as refusal:
        Engine().add([1] * 8, *zip(*edges, strict=True))
    path = refusal.value.args[0]
    assert path[0] == path[-1]
    assert len(set(path)) == len(path) - 1
    assert set(pairwise(path)) <= set(edges)


def test_thousands_of_features_with_one_scope_are_forecast_to_run_one_at_a_time():
    features = [Feature(id=f"F{number}", behavior="x", scope=("src/**",)) for number in range(2000)]
    forecast = schedule([*features, Feature(id="docs", behavior="x", scope=("docs/**",))], workers=8)
    assert (forecast.useful_workers, forecast.minutes) == (2, 2000)
