"""One feature's flow, as a subgraph of the engine."""

from dataclasses import dataclass, field

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Task
from greenline.features.feature import Feature
from greenline.flows.flow import Edge, Flow, Route
from greenline.native.engine import Engine
from greenline.settings import Settings


@dataclass
class Steps:
    feature: Feature
    flow: Flow
    route: Route
    names: dict[int, str] = field(default_factory=dict)  # by engine node
    edges: dict[int, tuple[str, Edge]] = field(default_factory=dict)  # by engine edge, with its source
    outcomes: dict[str, int] = field(default_factory=dict)
    running: dict[int, Task] = field(default_factory=dict)
    last: Dossier = field(default_factory=Dossier)  # of the step that ended last
    fork: Dossier = field(default_factory=Dossier)  # of the step that last started several
    arrived: dict[str, dict[str, Dossier]] = field(default_factory=dict)  # by target, then source
    blocker: str = ""

    def add_to(self, engine: Engine, parent: int, settings: Settings) -> list[int]:
        """Adds the flow under the feature's node, enters it, and returns its nodes."""
        first_edge = engine.edge_count
        nodes = {name: engine.node_count + at for at, name in enumerate(self.flow.nodes)}
        links = [(name, edge) for name, node in self.flow.nodes.items() for edge in node.edges]
        self.names = {node: name for name, node in nodes.items()}
        self.edges = dict(enumerate(links, first_edge))
        shared: dict[str, int] = {}
        engine.add(
            [1.0] * len(nodes),
            [nodes[source] for source, _ in links],
            [nodes[edge.to] for _, edge in links],
            any_joins=[node.join != "all" for node in self.flow.nodes.values()],
            outcomes=[self.code(edge.outcome) for _, edge in links],
            limits=[_limit(edge, settings) for _, edge in links],
            counters=[
                shared.setdefault(edge.limit, at) if isinstance(edge.limit, str) else at
                for at, (_, edge) in self.edges.items()
            ],
            capped=False,
            parent=parent,
        )
        for name in self.flow.entries(after_parts=bool(self.feature.parts)):
            engine.enter(nodes[name])
        return list(self.names)

    def code(self, outcome: str) -> int:
        return self.outcomes.setdefault(outcome, len(self.outcomes))

    def ended(self, name: str, outcome: str, dossier: Dossier) -> None:
        self.last = dossier
        if sum(edge.outcome == outcome and edge.limit is None for edge in self.flow.nodes[name].edges) > 1:
            self.fork = dossier

    def taken(self, edge_id: int) -> tuple[str, Edge]:
        source, edge = self.edges[edge_id]
        if edge.limit is not None or self.flow.nodes[edge.to].join != "all":
            self.arrived[edge.to] = {}
        self.arrived.setdefault(edge.to, {})[source] = self.last
        return source, edge

    def start(self, node: int, visit: int, task_id: str) -> Task:
        name = self.names[node]
        arrived = list(self.arrived.get(name, {}).values()) or [self.last]
        self.running[node] = Task(
            id=task_id,
            role=self.flow.nodes[name].role,
            node=name,
            visit=visit,
            options=self.flow.nodes[name].options,
            feature=self.feature,
            route=self.route,
            dossier=arrived[0] if len(arrived) == 1 else Dossier.joined(arrived, self.fork),
        )
        return self.running[node]


def _limit(edge: Edge, settings: Settings) -> int:
    if isinstance(edge.limit, str):
        return int(getattr(settings, edge.limit))
    return -1 if edge.limit is None else edge.limit
