"""Checks that every model that the batch needs can be called."""

from greenline.bus.batch_events import BatchSpec
from greenline.client.preflight.draft import Draft
from greenline.flows.flow import PARTS, PERSON, VERIFIER
from greenline.flows.routing import route
from greenline.models.providers import Choice, choose, require_key


async def prepare(draft: Draft) -> None:
    if not draft.travels:
        for choice in models_needed(draft.spec):
            require_key(choice)


def models_needed(spec: BatchSpec) -> set[Choice]:
    """Every model that a feature with work left may call first."""
    settings, choices = spec.settings, set()
    outside = ("developer", "solver") if settings.outside_agent else ()
    for feature in spec.features:
        if feature.state in ("not_started", "active") and not feature.unverified:
            chosen = route(feature, settings, spec.rules)
            for node in spec.flows[chosen.flow].nodes.values():
                if node.role not in (VERIFIER, PERSON, PARTS, *outside):
                    choices.add(choose(settings, node.role, node.options.get("model") or feature.model or chosen.model))
    return choices
