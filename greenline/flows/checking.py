"""Refuses a flow that could not run, could not end, or would take unverified work to the branch."""

from collections.abc import Callable, Collection, Iterable, Iterator
from graphlib import CycleError, TopologicalSorter

from greenline.errors import Refusal, suggestion
from greenline.flows.flow import PARTS, VERIFIER, Edge, Flow, Node
from greenline.flows.outcomes import AGENTS, CONDUCTED, JOBS, PROVEN, WRITING, job, outcomes

BUILT_IN_ROLES = (*AGENTS, *CONDUCTED, VERIFIER)

_OPTIONS: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("do", "model", "thread", "parts_flow", "step", "author"), (str, "a string")),
    **dict.fromkeys(("after", "restart", "amend", "rules"), (bool, "true or false")),
    "tools": (list, 'a list of names, such as ["read_file"]'),
}


def check_flow(flow: Flow, added_roles: Collection[str] = ()) -> None:
    """Raises Refusal with every fault of the first kind that it finds."""
    faults = list(_wrong_names(flow, [*BUILT_IN_ROLES, *added_roles])) or list(_wrong_shape(flow))
    if faults:
        raise Refusal(*(f"the flow {flow.name}: {fault}" for fault in faults))


def _wrong_names(flow: Flow, roles: Collection[str]) -> Iterator[str]:
    if flow.start not in flow.nodes:
        yield f"it starts at {flow.start}, which is not a node{suggestion(flow.start, flow.nodes)}"
    for name, node in flow.nodes.items():
        if node.role not in roles:
            near = suggestion(node.role, roles) or ". A plugin can add it"
            yield f"node {name} has the role {node.role}, which does not exist{near}"
        if node.role == VERIFIER and job(node) not in JOBS:
            yield f"node {name} is the verifier's, so `do` must be one of {', '.join(JOBS)}"
        yield from _wrong_options(name, node)
        for edge in node.edges:
            if edge.to not in flow.nodes:
                yield f"node {name} leads to {edge.to}, which is not a node{suggestion(edge.to, flow.nodes)}"
            if (known := outcomes(node)) and edge.outcome not in known:
                yield f"node {name} never ends with `{edge.outcome}`. Its outcomes are {', '.join(known)}"


def _wrong_options(name: str, node: Node) -> Iterator[str]:
    for option, value in node.options.items():
        if option not in _OPTIONS:
            if node.role in BUILT_IN_ROLES:  # a plugin's role may have its own
                yield f"node {name} has no option `{option}`{suggestion(option, [*_OPTIONS, 'on', 'join'])}"
            continue
        kind, words = _OPTIONS[option]
        if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(v, str) for v in value)):
            yield f"`{option}` of node {name} must be {words}, not {value!r}"


def _wrong_shape(flow: Flow) -> Iterator[str]:
    forward = {name: [e.to for e in node.edges if e.limit is None] for name, node in flow.nodes.items()}
    try:
        TopologicalSorter(forward).prepare()
    except CycleError as cycle:
        path = cycle.args[1][::-1]
        yield f'{" → ".join(path)} could go round for ever. Write one edge as {{ back = "{path[0]}", limit = 3 }}'
        return
    reached = _reach(flow, [flow.start], lambda node, edge: True)
    for name in flow.nodes:
        if name not in reached:
            yield f"nothing leads from {flow.start} to node {name}"
    lands = {name for name, node in flow.nodes.items() if job(node) == "land"}
    if not lands:
        yield 'nothing could land. It needs a node with role = "verifier" and do = "land"'
    if flow.nodes[flow.start].join == "all":
        yield f'it starts at {flow.start}, which therefore cannot have join = "all"'
    if sum(node.role == PARTS for node in flow.nodes.values()) > 1:
        yield "only one node may have the role parts"
    for name, node in flow.nodes.items():
        writes = node.role in WRITING or job(node) == "revert"
        if (writes or name == flow.start) and lands & _reach(flow, [name], _unproven):
            yield f'work can go from {name} to `land` without passing do = "verify"'
        if node.role == PARTS and not node.edges:
            yield f"node {name} needs on.pass: where the feature goes on once its parts pass"


def _unproven(node: Node, edge: Edge) -> bool:
    return (job(node) or node.role, edge.outcome) not in PROVEN


def _reach(flow: Flow, starts: Iterable[str], follows: Callable[[Node, Edge], bool]) -> set[str]:
    reached, stack = set(starts), list(starts)
    while stack:
        node = flow.nodes[stack.pop()]
        fresh = {edge.to for edge in node.edges if follows(node, edge)} - reached
        reached |= fresh
        stack += fresh
    return reached
