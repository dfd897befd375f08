"""Adds the flows, the routing rules and the plugins."""

from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal, suggestion
from greenline.flows.loading import load_flows
from greenline.flows.routing import load_rules, route
from greenline.plugins import Plugins, discover


async def prepare(draft: Draft) -> None:
    spec, root = draft.spec, draft.repository.root
    draft.spec = spec.but(flows=load_flows(spec.features, spec.settings, root), rules=load_rules(spec.settings, root))
    plugins = discover(spec.settings.plugins, root)
    draft.notices += plugins.faults
    for name, body in plugins.attachments(draft.travels).items():
        draft.attach(name, body)
    _require_tools(draft, plugins)
    _note_idle_approvals(draft)


def _require_tools(draft: Draft, plugins: Plugins) -> None:
    from greenline.actors.roles.toolbox import BUILT_IN

    known = BUILT_IN | plugins.of("tool")
    faults = [
        f"the flow {flow.name}: node {name} has the tool {tool}, which does not exist{suggestion(tool, known)}"
        for flow in draft.spec.flows.values()
        for name, node in flow.nodes.items()
        for tool in node.options.get("tools", ())
        if tool not in known
    ]
    if faults and not plugins.faults:  # a broken plugin's tool is only missed
        raise Refusal(*faults)


def _note_idle_approvals(draft: Draft) -> None:
    """Someone who asked to approve a step must not find out later that it never came."""
    spec = draft.spec
    if not spec.settings.approve:
        return
    flows = [spec.flows[name] for name in {route(f, spec.settings, spec.rules).flow for f in spec.features}]
    if any(node.role == "planner" for flow in flows for node in flow.nodes.values()):
        return  # the flows of the parts are not known yet
    asked = {node.options.get("step") for flow in flows for node in flow.nodes.values()}
    if idle := [step for step in spec.settings.approve if step not in asked]:
        draft.notices.append(f"no flow of this batch has the step {', '.join(idle)}, so nothing waits for it")
