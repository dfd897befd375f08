"""One feature's flow, as a subgraph of the engine."""

from collections.abc import Collection
from dataclasses import dataclass, field

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Kept, Task, TaskDone, kept_after
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON, VERIFIER, Edge, Flow, Route
from greenline.flows.outcomes import PROVEN, WRITING, job
from greenline.git.code import Code
from greenline.native.engine import Engine
from greenline.settings import Settings

UPDATE_VISIT = 0  # before a step's first visit, the verifier may move saved work onto the branch's head


@dataclass
class Steps:
    feature: Feature
    flow: Flow
    route: Route
    prefix: str  # of its tasks' ids: the batch, the feature and how often that has started
    last: Kept  # after the step that ended last
    names: dict[int, str] = field(default_factory=dict)  # by engine node
    edges: dict[int, tuple[str, Edge]] = field(default_factory=dict)  # by engine edge, with its source
    outcomes: dict[str, int] = field(default_factory=dict)
    running: dict[int, Task] = field(default_factory=dict)
    fork: Dossier = field(default_factory=Dossier)  # of the step that last started several
    arrived: dict[str, dict[str, Dossier]] = field(default_factory=dict)  # by target, then source
    stop: Kept | None = None  # after the step that will be the blocker, if nothing else leads on
    taken_edges: int = 0
    entered_at: Collection[str] = ()
    awaits_update: bool = False

    def add_to(self, engine: Engine, parent: int, settings: Settings, entries: Collection[str]) -> list[int]:
        """Adds the flow under the feature's node, enters it, and returns its nodes."""
        first_edge, reached = engine.edge_count, self._reached(entries)
        nodes = {name: engine.node_count + at for at, name in enumerate(self.flow.nodes)}
        links = [(name, edge) for name, node in self.flow.nodes.items() for edge in node.edges]
        self.names = {node: name for name, node in nodes.items()}
        self.edges = dict(enumerate(links, first_edge))
        # Work that goes on from the middle of a flow brings with it what the other branches had done.
        passed = {edge.to for source, edge in links if source not in reached and edge.limit is None}
        shared: dict[str, int] = {}
        engine.add(
            [1.0] * len(nodes),
            [nodes[source] for source, _ in links],
            [nodes[edge.to] for _, edge in links],
            any_joins=[node.join != "all" or name in passed for name, node in self.flow.nodes.items()],
            outcomes=[self.code(edge.outcome) for _, edge in links],
            limits=[_limit(edge, settings) for _, edge in links],
            counters=[
                shared.setdefault(edge.limit, at) if isinstance(edge.limit, str) else at
                for at, (_, edge) in self.edges.items()
            ],
            capped=False,
            parent=parent,
        )
        self.entered_at = entries
        for name in entries:
            engine.enter(nodes[name])
        return list(self.names)

    def behind_entry(self, edge: Edge) -> list[int]:
        """The nodes that must run again after a return edge to a step before the one at which the flow was entered.

        The engine undoes only what has followed from the edge's target, and nothing has followed from this one yet.
        """
        if edge.limit is None:
            return []
        skipped = self._reached([edge.to]).intersection(self.entered_at) - {edge.to}
        self.entered_at = [name for name in self.entered_at if name not in skipped]
        again = self._reached(skipped)
        return [node for node, name in self.names.items() if name in again]

    def _reached(self, entries: Collection[str]) -> set[str]:
        found = list(entries)
        for name in found:
            found += {edge.to for edge in self.flow.nodes[name].edges if edge.limit is None}.difference(found)
        return set(found)

    def code(self, outcome: str) -> int:
        return self.outcomes.setdefault(outcome, len(self.outcomes))

    def ended(self, task: Task, done: TaskDone) -> None:
        why = done.summary or f"{task.node} ended with `{done.outcome}`, which leads nowhere in its flow"
        self.last = kept_after(self.last, task, done).but(summary=why)
        if done.outcome != "pass" or self.stop is None:
            self.stop = self.last
        if sum(edge.outcome == done.outcome and edge.limit is None for edge in self.flow.nodes[task.node].edges) > 1:
            self.fork = done.dossier

    def taken(self, edge_id: int) -> tuple[str, Edge]:
        source, edge = self.edges[edge_id]
        if edge.limit is not None or self.flow.nodes[edge.to].join != "all":
            self.arrived[edge.to] = {}
        self.arrived.setdefault(edge.to, {})[source] = self.last.dossier
        self.taken_edges += 1
        if self.stop is self.last:
            self.stop = None
        return source, edge

    def needs_update(self, head: Code | None) -> bool:
        """True for saved work on another base than `head`, unless moving it would take away a proof that it needs."""
        name, dossier = self.last.node, self.last.dossier
        if not (name and head and dossier.base) or dossier.base.commit == head.commit:
            return False
        return dossier.proof is None or self.flow.nodes[name].role in WRITING

    def resolver(self, name: str) -> str | None:
        """Return the step that resolves a conflict which is found before the step `name`, if the flow allows one."""
        nodes = self.flow.nodes
        returns = (edge for node in nodes.values() if job(node) == "land" for edge in node.edges)
        target = next((edge.to for edge in returns if edge.outcome == "conflict"), None)
        if target and nodes[target].role == nodes[name].role:
            return name
        return target if (job(nodes[name]), "pass") in PROVEN else None

    def updated(self, task: Task, done: TaskDone) -> None:
        self.awaits_update, self.last = False, kept_after(self.last, task, done)

    def start(self, node: int, visit: int) -> Task:
        name = self.names[node]
        role, options = self.flow.nodes[name].role, self.flow.nodes[name].options
        if visit == UPDATE_VISIT:
            role, options = VERIFIER, {"do": "update", "resolves": self.resolver(name) is not None}
        arrived = list(self.arrived.get(name, {}).values()) or [self.last.dossier]
        return Task(
            id=f"{self.prefix}.{name}.{visit}",
            role=role,
            node=name,
            visit=visit,
            options=options,
            feature=self.feature,
            route=self.route,
            dossier=arrived[0] if len(arrived) == 1 else Dossier.joined(arrived, self.fork),
        )

    def kept(self) -> Kept:
        """The work at the step that led nowhere, with that of any branch that waits for it at a join."""
        stop = self.stop or self.last
        joins = [edge.to for edge in self.flow.nodes[stop.node or self.flow.start].edges]
        beside = [d for to in joins if self.flow.nodes[to].join == "all" for d in self.arrived.get(to, {}).values()]
        return stop.but(dossier=Dossier.joined([*beside, stop.dossier], self.fork)) if beside else stop

    @property
    def awaits_person(self) -> bool:
        return all(task.role == PERSON for task in self.running.values())

    @property
    def awaits_train(self) -> bool:
        return all(job(self.flow.nodes[task.node]) == "land" for task in self.running.values())


def _limit(edge: Edge, settings: Settings) -> int:
    if isinstance(edge.limit, str):
        return int(getattr(settings, edge.limit))
    return -1 if edge.limit is None else edge.limit
