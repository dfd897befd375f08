"""Checks that every model that the batch needs can be called, and that its caps can be kept."""

from greenline.actors.pacer.caps import no_price
from greenline.agent.outside_programs import require_program
from greenline.bus.events.batch import BatchSpec
from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal
from greenline.flows.routing import needs_model, route
from greenline.models.prices import worst_cost
from greenline.models.providers import Choice, choose, require_key
from greenline.settings import RoleSettings

_UNCOUNTED = "--agent-cmd reports no usage, so no cap covers it. Limit it with its own flags, or use --agent."
_BETWEEN_RUNS = "caps are checked only between the coding program's runs, against the usage that it reports"


async def prepare(draft: Draft) -> None:
    settings = draft.spec.settings
    require_program(settings, here=not draft.travels)
    in_dollars = settings.budget or settings.feature_budget
    if settings.outside_agent and (in_dollars or settings.max_tokens or settings.feature_max_tokens):
        draft.notices.append(_UNCOUNTED if settings.agent_cmd else _BETWEEN_RUNS)
    if draft.travels:  # its nodes have their own keys and plugins, and the pacer refuses an unknown price there
        return
    choices = sorted(models_needed(draft.spec), key=str)
    for choice in choices:
        require_key(choice)
    if unpriced := [str(each) for each in choices if in_dollars and worst_cost(each, 1, 1, settings.prices) is None]:
        raise Refusal(*map(no_price, dict.fromkeys(unpriced)))


def models_needed(spec: BatchSpec) -> set[Choice]:
    """Every model that a feature with work left may call."""
    settings, named = spec.settings, set[tuple[str, str | None]]()
    for feature in spec.features:
        if feature.state in ("not_started", "active") and not feature.unverified:
            chosen = route(feature, settings, spec.rules)
            for node in spec.flows[chosen.flow].nodes.values():
                if needs_model(node.role, settings):
                    own = settings.roles.get(node.role, RoleSettings())
                    named.add((node.role, node.options.get("model") or feature.model or chosen.model))
                    named |= {(node.role, other) for other in (own.stronger, own.fallback) if other}
    return {choose(settings, role, model) for role, model in named}
