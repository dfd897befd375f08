"""Turns the text of a flow file into a Flow."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from greenline.errors import Refusal
from greenline.flows.files import Table, checked, parse_toml
from greenline.flows.flow import Edge, Flow, Node
from greenline.settings import Limit, Settings


class _File(Table):
    description: str = ""
    start: str
    nodes: dict[str, Any] = Field(description="tables such as [nodes.developer]")


class _Node(Table):
    model_config = ConfigDict(extra="allow")

    role: str
    join: Literal["any", "all", "first"] = "any"
    on: dict[str, Any] = Field({}, description='a table of outcomes, such as on.pass = "verify"')


class _Return(Table):
    back: str
    limit: Limit | Literal["max_fixes", "max_conflicts"] = Field(description="0 to 1000, max_fixes or max_conflicts")
    shared: bool = True  # whether it counts together with other edges that name the same setting


def parse_flow(name: str, text: str, settings: Settings) -> Flow:
    """Checks the file's form. `checking.check_flow` checks its sense."""
    where = f"the flow {name}"
    file = checked(where, _File, parse_toml(where, text))
    nodes = {key: _node(f"{where}, node {key}", key, table, settings) for key, table in file.nodes.items()}
    return Flow(name=name, description=file.description, start=file.start, nodes=nodes)


def _node(where: str, name: str, table: object, settings: Settings) -> Node:
    node = checked(where, _Node, table)
    edges = [
        _edge(f"{where}, on.{outcome}", outcome, target, settings)
        for outcome, targets in node.on.items()
        for target in (targets if isinstance(targets, list) else [targets])
    ]
    options = node.model_dump(mode="json", exclude=set(_Node.model_fields))
    if name != node.role and name in settings.roles and settings.roles[name].model:
        options["model"] = settings.roles[name].model
    return Node(role=node.role, join=node.join, edges=tuple(edges), options=options)


def _edge(where: str, outcome: str, target: object, settings: Settings) -> Edge:
    if isinstance(target, str):
        return Edge(outcome=outcome, to=target)
    if not isinstance(target, dict):
        raise Refusal(f"{where} must be a node's name, or {{ back = NODE, limit = N }}, not {target!r}")
    edge = checked(where, _Return, target)
    own = isinstance(edge.limit, str) and not edge.shared
    return Edge(outcome=outcome, to=edge.back, limit=getattr(settings, str(edge.limit)) if own else edge.limit)
