"""A flow as data: nodes name roles, and edges name outcomes."""

from typing import Any, Literal

from pydantic import NonNegativeInt

from greenline.record import Record

# Roles that the conductor plays itself.
PERSON = "person"  # waits for `approve` or `reject`
PARTS = "parts"  # adds the planner's features; the flow goes on from here once they pass
VERIFIER = "verifier"


class Edge(Record):
    outcome: str
    to: str
    # A limit makes it a return edge. Edges that name the same setting share one count.
    limit: NonNegativeInt | Literal["max_fixes", "max_conflicts"] | None = None


class Node(Record):
    role: str
    options: dict[str, Any] = {}  # for the role; `do` says which of its jobs the verifier does
    join: Literal["any", "all", "first"] = "any"  # `first` also cancels the feature's other steps
    edges: tuple[Edge, ...] = ()


class Flow(Record):
    name: str
    description: str = ""
    start: str
    nodes: dict[str, Node]

    def entries(self, after_parts: bool) -> list[str]:
        """Where a feature enters. One that has been split goes on from the node that split it."""
        split = [node for node in self.nodes.values() if node.role == PARTS and after_parts]
        return [edge.to for node in split for edge in node.edges if edge.outcome == "pass"] or [self.start]


class Route(Record):
    """The choice of a flow for one feature."""

    flow: str
    why: str = ""
    model: str | None = None
    weights: tuple[float, float, float] = (0.4, 0.4, 0.2)  # reasonableness, executability, satisfaction
    threshold: float = 0.7
