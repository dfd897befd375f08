"""Adds the flows and routing rules."""

from greenline.client.preflight.draft import Draft
from greenline.flows.loading import load_flows
from greenline.flows.routing import load_rules


async def prepare(draft: Draft) -> None:
    spec, root = draft.spec, draft.repository.root
    draft.spec = spec.but(flows=load_flows(spec.features, spec.settings, root), rules=load_rules(spec.settings, root))
