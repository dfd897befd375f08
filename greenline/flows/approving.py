"""Puts a person into a flow, at the steps that the setting `approve` names."""

from collections.abc import Collection, Iterable

from greenline.errors import Refusal, suggestion
from greenline.flows.flow import PARTS, PERSON, VERIFIER, Edge, Flow, Node
from greenline.flows.outcomes import job

MERGE = "merge"
STEPS = {"spec": "architect", "plan": "planner", "tests": "tester"}

_REJECTIONS = 1000
_CHECKS = ("confirm", "verify_tests", "skeleton")  # a person is asked only about what has passed these


def check_steps(steps: Iterable[str], flows: Collection[Flow]) -> None:
    known = {MERGE, *STEPS}
    for flow in flows:
        known.update(word for name, node in flow.nodes.items() if _may_wait(node) for word in (name, node.role))
    known -= {VERIFIER}
    if unknown := [step for step in steps if step not in known]:
        raise Refusal(
            *(
                f"there is no step {step} to approve{suggestion(step, known)}. "
                "Name spec, plan, tests, merge, or a node of the flow that ends with `pass`."
                for step in unknown
            )
        )


def with_approvals(flow: Flow, steps: Collection[str]) -> Flow:
    """After a named step, a person approves, edits or rejects. Before `merge`, they approve or reject."""
    nodes = dict(flow.nodes)
    for name, node in flow.nodes.items():
        step = next((step for step in steps if step == name or STEPS.get(step, step) == node.role), None)
        if step and _may_wait(node):
            _ask_after(nodes, name, step)
    if MERGE in steps:
        for name in [name for name, node in nodes.items() if job(node) in ("land", "found")]:
            _ask_before(nodes, name)
    return flow.but(nodes=nodes)


def _may_wait(node: Node) -> bool:
    return node.role not in (PERSON, PARTS) and not node.options.get("rules") and bool(_onward(node))


def _onward(node: Node) -> tuple[Edge, ...]:
    return tuple(edge for edge in node.edges if edge.outcome == "pass" and edge.limit is None)


def _passes(target: str) -> Edge:
    return Edge(outcome="pass", to=target)


def _sends_back(targets: Iterable[str]) -> list[Edge]:
    return [Edge(outcome="fail", to=target, limit=_REJECTIONS) for target in targets][:1]


def _author(nodes: dict[str, Node], name: str) -> list[str]:
    """Who gets a rejection: the node itself, or whoever the verifier would send the work back to."""
    if nodes[name].role != VERIFIER:
        return [name]
    return [edge.to for edge in nodes[name].edges if edge.outcome == "fail" and edge.limit is not None]


def _ask_after(nodes: dict[str, Node], name: str, step: str) -> None:
    node, last = nodes[name], name
    following, *others = _onward(node)
    if not others and job(nodes[following.to]) in _CHECKS and _onward(nodes[following.to]):
        last = following.to
    ask, amend, again = f"approve {name}", f"amend {name}", f"check {name}"
    onward = _onward(nodes[last])
    kept = [edge for edge in nodes[last].edges if edge not in onward]
    nodes[last] = nodes[last].but(edges=(*kept, _passes(ask)))
    if last != name:  # an edit is checked as the role's own work was
        refused = [Edge(outcome=edge.outcome, to=ask, limit=_REJECTIONS) for edge in kept]
        nodes[again], onward = nodes[last].but(join="any", edges=(*onward, *refused)), (_passes(again),)
    if node.role != VERIFIER:
        options = node.options | {"amend": True, "thread": node.options.get("thread", name)}
        nodes[amend] = Node(role=node.role, options=options, edges=(*onward, *_sends_back([ask])))
        onward = (_passes(amend),)
    edges = (*onward, *_sends_back(_author(nodes, name)))
    nodes[ask] = Node(role=PERSON, options={"step": step, "author": node.role}, edges=edges)


def _ask_before(nodes: dict[str, Node], name: str) -> None:
    ask, landing = f"approve {name}", nodes[name]
    if ask in nodes:
        ask = f"approve {MERGE} {name}"
    for source, node in nodes.items():
        # What the probe finds green changes no file, so there is nothing to approve.
        if job(node) != "probe":
            edges = (edge.but(to=ask) if edge.to == name and edge.limit is None else edge for edge in node.edges)
            nodes[source] = node.but(edges=tuple(edges))
    edges_on = (_passes(name), *_sends_back(_author(nodes, name)))
    nodes[ask] = Node(role=PERSON, options={"step": MERGE}, join=landing.join, edges=edges_on)
    nodes[name] = landing.but(join="any")
