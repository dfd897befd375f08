"""Features as nodes of the engine: dependencies are edges, and overlapping scopes exclude each other."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence

from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.native.engine import CycleError, Engine

PASS = 0  # the outcome that a dependency's edge waits for
_PLAIN = "\0"  # the tail of a glob that has no wildcard


def add_features(engine: Engine, nodes: dict[str, int], features: Sequence[Feature]) -> None:
    """Gives each new feature a node in `nodes`, and all of them their edges. A cycle changes nothing.

    A dependency that has no node counts as met.
    """
    new = [feature for feature in features if feature.id not in nodes]
    ids = nodes | {feature.id: engine.node_count + at for at, feature in enumerate(new)}
    edges = [(ids[need], ids[f.id]) for f in features for need in f.depends_on if need in ids]
    try:
        engine.add(
            [minutes_of(feature) for feature in new],
            [source for source, _ in edges],
            [target for _, target in edges],
            priorities=[float("inf") if feature.priority is None else feature.priority for feature in new],
        )
    except CycleError as cycle:
        names = {node: name for name, node in ids.items()}
        raise Refusal(cycle_fault([names[node] for node in reversed(cycle.args[0])])) from None
    nodes.update(ids)


def minutes_of(feature: Feature) -> float:
    return 1.0 if feature.estimate is None else feature.estimate


def cycle_fault(path: Sequence[str]) -> str:
    return f"features depend on each other in a cycle: {' → '.join(path)}. Remove one of these links."


class Scopes:
    """Keeps features whose scopes overlap from running together. Equal scopes are one group, and so make no pairs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._leaders: dict[frozenset[str], int] = {}

    def add(self, scopes: Mapping[int, Sequence[str]]) -> None:
        """Takes new nodes, each with its globs."""
        for node, scope in scopes.items():
            if scope:
                self._engine.group(node, self._leaders.setdefault(frozenset(scope), node))
        if new := scopes.keys() & self._leaders.values():
            for one, other in _overlapping({node: tuple(scope) for scope, node in self._leaders.items()}):
                if one in new or other in new:
                    self._engine.exclude(one, other)


def _overlapping(scopes: Mapping[int, Sequence[str]]) -> Iterator[tuple[int, int]]:
    """Pairs of features whose globs may match one file. It errs towards yes."""
    globs: list[tuple[str, str, int]] = sorted(
        (*_fixed_ends(glob), name) for name, scope in scopes.items() for glob in scope
    )
    seen: set[frozenset[int]] = set()
    for at, (head, tail, name) in enumerate(globs):
        for other_head, other_tail, other in globs[at + 1 : bisect_left(globs, (head + "\U0010ffff",))]:
            if tail == _PLAIN:  # a plain path: itself, and what lies under it
                meet = other_head == head or other_head[len(head)] == "/"
            elif other_tail == _PLAIN:
                meet = other_head.endswith(tail) or "." not in other_head.rpartition("/")[2]
            else:
                meet = tail.endswith(other_tail) or other_tail.endswith(tail)
            if meet and name != other and (pair := frozenset((name, other))) not in seen:
                seen.add(pair)
                yield name, other


def _fixed_ends(glob: str) -> tuple[str, str]:
    pieces = re.split(r"[*?]+|\[[^]]*\]", glob.removeprefix("./").strip("/"))
    return pieces[0], pieces[-1] if len(pieces) > 1 else _PLAIN
