"""What a plugin imports. Each addition must be a name at the top of the plugin's module."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from greenline.actors.roles import Role
from greenline.actors.roles.material import change
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent.brief import brief
from greenline.agent.job import Job, Stopped
from greenline.agent.tool import Tool, ToolFailed
from greenline.bus.events.task import Outcome
from greenline.flows.checking import BUILT_IN_ROLES
from greenline.flows.loading import built_in
from greenline.flows.routing import AUTO
from greenline.models.providers import Connect, Provider, register_provider
from greenline.plugins import Addition

__all__ = [
    "Invalid",
    "Job",
    "Outcome",
    "Result",
    "Stopped",
    "ToolFailed",
    "brief",
    "change",
    "consult",
    "flow",
    "provider",
    "role",
    "tool",
]

# This list never grows, or a new built-in tool would break the plugins that use its name. They replace it instead.
_RESERVED_TOOLS = ("read_file", "write_file", "edit_file", "execute_code", "web_search", "note_backlog", "give_up")


def role(function: Role) -> Addition:
    """Makes `async def NAME(job) -> Outcome` a role that flows may name."""
    _require(function.__name__, "role", BUILT_IN_ROLES, function)
    return Addition("role", function.__name__, function)


def tool(function: Callable[..., Awaitable[str]]) -> Addition:
    """Makes `async def NAME(job, ...) -> str` a tool of the developer, and of each node whose `tools` name it."""
    _require(function.__name__, "tool", _RESERVED_TOOLS, function)
    return Addition("tool", function.__name__, Tool(function))


def provider(
    name: str,
    *,
    base_url: str | None = None,
    key: str | None = None,
    default_model: str | None = None,
    adapter: Connect | None = None,
) -> Addition:
    """Makes `--model NAME:MODEL` known. `key` is the variable that holds the API key.

    Without an `adapter`, the server at `base_url` must speak OpenAI's chat format.
    """
    if not (adapter or base_url):
        raise ValueError(f"the provider {name} needs a base_url or an adapter")
    known = Provider(adapter or Provider().adapter, (key,) if key else (), default_model, base_url)
    register_provider(name, known)
    return Addition("provider", name, known)


def flow(name: str, source: str | Path) -> Addition:
    """Makes `--flow NAME` known. `source` is the flow's TOML, or the path of its file."""
    _require(name, "flow", [AUTO, *built_in()])
    return Addition("flow", name, source)


def _require(name: str, kind: str, taken: Sequence[str], function: object = None) -> None:
    if name in taken:
        raise ValueError(f"{name} is a built-in {kind}; choose another name")
    if function and not inspect.iscoroutinefunction(function):
        raise TypeError(f"the {kind} {name} must be an `async def`")
