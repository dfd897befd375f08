"""The tools and the schema of each request that a built-in role makes, for `doctor --live` to try."""

from collections.abc import Iterator
from importlib import import_module

from greenline.actors.roles.typed import Result, schema_of
from greenline.agent.probing import probe
from greenline.agent.tools import ask_user, standard_tools
from greenline.flows.outcomes import AGENTS
from greenline.models.model import Request
from greenline.settings import Settings


def forms(settings: Settings) -> Iterator[tuple[str, Request]]:
    """The developer's tools hold every other role's, but for the challenger's probe."""
    yield "developer", Request(tools=tuple(tool.spec for tool in standard_tools(settings)), messages=())
    yield "challenger", Request(tools=(probe.spec,), messages=())
    for role, source in (*((role, role) for role in AGENTS), ("tester", "ruling")):
        module = import_module(f"{__package__}.{source}")
        kinds = [kind for kind in Result.__subclasses__() if kind.__module__ == module.__name__]
        schemas = {kind.__name__: schema_of(kind) for base in kinds for kind in (base, *base.__subclasses__())}
        nested = {name for schema in schemas.values() for name in schema.get("$defs", ())}
        tools = (ask_user.spec,) if role == "planner" else ()
        for name in sorted(schemas.keys() - nested):
            yield role, Request(tools=tools, result_schema=schemas[name], messages=())
