"""Reads flow files."""

import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from greenline.errors import Refusal, suggestion
from greenline.features.feature import Feature
from greenline.flows.flow import Edge, Flow, Node
from greenline.settings import Settings

BUILT_IN = Path(__file__).parent


def load_flows(features: Sequence[Feature], settings: Settings, root: Path) -> dict[str, Flow]:
    """Every flow that the batch may take, by the name that chooses it."""
    flows = {path.stem: parse_flow(path.stem, path.read_text()) for path in sorted(BUILT_IN.glob("*.toml"))}
    for name in {settings.flow, *(feature.flow for feature in features if feature.flow)} - {"auto", *flows}:
        if not (root / name).is_file():
            raise Refusal(f"there is no flow {name}{suggestion(name, flows)}. Built in: {', '.join(flows)}.")
        flows[name] = parse_flow(name, (root / name).read_text())
    return flows


def parse_flow(name: str, text: str) -> Flow:
    table = tomllib.loads(text)
    nodes = {key: _node(dict(value)) for key, value in table.pop("nodes").items()}
    return Flow(name=name, nodes=nodes, **table)


def _node(table: dict[str, Any]) -> Node:
    edges = [
        Edge(outcome=outcome, to=target)
        if isinstance(target, str)
        else Edge(outcome=outcome, to=target["back"], limit=target["limit"])
        for outcome, targets in table.pop("on", {}).items()
        for target in (targets if isinstance(targets, list) else [targets])
    ]
    return Node(role=table.pop("role"), join=table.pop("join", "any"), edges=tuple(edges), options=table)
