"""The planner splits a spec, or a feature that is too large, into features of one behaviour each."""

from functools import partial
from graphlib import CycleError, TopologicalSorter

from pydantic import Field

from greenline.actors.roles.material import in_scope, noted, request
from greenline.actors.roles.typed import Invalid, Result, consult, parse
from greenline.agent.job import Job
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import suggestion
from greenline.features.feature import Feature
from greenline.flows.flow import PARTS, Flow
from greenline.flows.routing import route

_USUAL_FLOW = "tested"


class Part(Result):
    id: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$", description="A short name.")
    behavior: str = Field(min_length=1, description="One behaviour, with exact names, inputs and outputs.")
    visible: bool = Field(True, description="False if no test from outside could see it.")
    depends_on: list[str] = []
    scope: list[str] = Field([], description="Globs of the files that it changes. Empty if unsure.")
    estimate: float = Field(10, ge=0, description="Minutes.")


class Plan(Result):
    features: list[Part] = Field(min_length=1, max_length=100)


async def planner(job: Job) -> Outcome:
    plan, dossier = await consult(job, Plan, request(job), tools=("ask_user",), check=partial(_features, job))
    dossier = _planned(job, dossier, plan)
    return Outcome("pass", dossier, f"planned {', '.join(part.id for part in dossier.parts)}")


async def amend(job: Job, text: str) -> Dossier:
    return _planned(job, job.dossier, parse(Plan, text))


def _planned(job: Job, dossier: Dossier, plan: Plan) -> Dossier:
    return noted(job, dossier, plan.model_dump_json(indent=2)).but(parts=_features(job, plan))


def _features(job: Job, plan: Plan) -> tuple[Feature, ...]:
    """Raises Invalid. A part has no more rights than the whole."""
    whole, features = job.feature, []
    for part in folded(plan.features):
        inside = part.scope and all(in_scope(whole, glob) for glob in part.scope)
        feature = Feature(
            id=f"{whole.id}.{part.id}",
            behavior=part.behavior,
            depends_on=tuple(f"{whole.id}.{need}" for need in part.depends_on),
            scope=tuple(part.scope) if inside else whole.scope,
            estimate=part.estimate,
            priority=whole.priority,
            may_edit=whole.may_edit,
            by_stranger=whole.by_stranger,
            model=whole.model,
        )
        if feature.id in job.view.features:
            raise Invalid(f"the id {part.id} is taken")
        features.append(feature.but(flow=_flow_of(job, feature)))
    return tuple(features)


def _flow_of(job: Job, part: Feature) -> str:
    """As for any other feature, except that a part is never split again."""
    spec = job.view.spec
    name: str = job.task.options.get("parts_flow") or route(part, job.view.settings, spec.rules).flow
    return name if name in spec.flows and not _splits(spec.flows[name]) else _USUAL_FLOW


def _splits(flow: Flow) -> bool:
    return any(node.role == PARTS for node in flow.nodes.values())


def folded(parts: list[Part]) -> list[Part]:
    """In an order that can be built. A step that cannot be seen joins the first that needs it, or one before it."""
    by_id = {part.id: part for part in parts}
    if len(by_id) < len(parts):
        raise Invalid("two features have one id")
    for part in parts:
        for need in set(part.depends_on) - set(by_id):
            raise Invalid(f"{part.id} depends on {need}, which is not in the plan{suggestion(need, by_id)}")
    if not any(part.visible for part in parts):
        raise Invalid("no feature can be seen from outside")
    while True:
        order = _ordered(by_id)
        hidden = next((part for part in order if not part.visible), None)
        if hidden is None:
            return order
        needing = [part for part in order if hidden.id in part.depends_on]
        needed = [part for part in reversed(order) if part.id in hidden.depends_on]
        host = next(part for part in (*needing, *needed, *order) if part is not hidden)
        del by_id[hidden.id]
        by_id[host.id] = host.model_copy(
            update={
                "behavior": f"{host.behavior}\n\nThis includes: {hidden.behavior}",
                "depends_on": [*host.depends_on, *hidden.depends_on],
                "scope": host.scope and hidden.scope and list(dict.fromkeys([*host.scope, *hidden.scope])),
                "estimate": host.estimate + hidden.estimate,
            }
        )
        for name, part in by_id.items():
            needs = dict.fromkeys(host.id if need == hidden.id else need for need in part.depends_on)
            by_id[name] = part.model_copy(update={"depends_on": [need for need in needs if need != name]})


def _ordered(by_id: dict[str, Part]) -> list[Part]:
    try:
        return [by_id[name] for name in TopologicalSorter({n: p.depends_on for n, p in by_id.items()}).static_order()]
    except CycleError as cycle:
        raise Invalid(f"features depend on each other in a cycle: {' → '.join(reversed(cycle.args[1]))}") from None
