"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

Repo = Annotated[Path, typer.Option("--repo", metavar="DIR", help="The repository.")]
Branch = Annotated[str | None, typer.Option("--branch", metavar="NAME", help="The result branch.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object, and all else on standard error.")]
Server = Annotated[
    str | None,
    typer.Option("--server", metavar="URL", envvar="GREENLINE_SERVER", help="A `greenline serve`."),
]
Ui = Annotated[bool, typer.Option("--ui", help="Serve the live page while the batch runs.")]
ListFile = Annotated[Path | None, typer.Argument(metavar="LIST", help="The feature list, if not in a usual place.")]
Pr = Annotated[bool, typer.Option("--pr", help="Act on the pull request's feedback, then push, and open or update it.")]
Watch = Annotated[bool, typer.Option("--watch", help="As --pr, again and again, until it is merged or closed.")]
Label = Annotated[
    str | None,
    typer.Option("--label", metavar="NAME", help="Take the forge's open issues with this label as the list."),
]

Flags = dict[str, Any]
"""Settings as they were typed. `config.load_settings` checks them."""

# The settings that have a flag, each with the word for its value. None makes a switch.
FLAGS: dict[str, str | None] = {
    "workers": "N",
    "model": "PROVIDER:NAME",
    "base_url": "URL",
    "effort": "LEVEL",
    "agent": "NAME",
    "agent_cmd": "CMD",
    "flow": "NAME",
    "check": "CMD",
    "setup": "CMD",
    "max_fixes": "N",
    "budget": "USD",
    "max_tokens": "N",
    "wait": "TIME",
    "notify": "URL",
    "branch": "NAME",
    "approve": "STEPS",
    "holdout_dir": "DIR",
    "verify_slots": "N",
    "sandbox": "auto|require|off",
    "network": None,
    "web_search": None,
    "metrics_port": "N",
    "address": "RAY_ADDRESS",
    "bus": "URL",
}


def with_flags(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the named flags, or all of them. It receives those that were typed as `flags`."""
    from greenline.settings import Settings

    def flag(name: str) -> inspect.Parameter:
        field, word = Settings.model_fields[name], FLAGS[name]
        meaning = f"{field.description}  [default: {field.default}]" if field.default else field.description
        option = typer.Option(f"--{name.replace('_', '-')}", metavar=word, help=meaning, show_default=False)
        kind: Any = Annotated[str | None, option] if word else Annotated[bool | None, option]
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = [flag(name) for name in names or FLAGS]

        @functools.wraps(command)
        def wrapper(**given: Any) -> None:
            typed = {parameter.name: given.pop(parameter.name) for parameter in added}
            command(flags={name: value for name, value in typed.items() if value is not None}, **given)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "flags"]
        wrapper.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return wrapper

    return decorate
