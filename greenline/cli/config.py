"""Settings come from flags, then GREENLINE_* variables, then greenline.toml."""

import os
import tomllib
from pathlib import Path
from typing import Any, get_origin

from pydantic import ValidationError

from greenline.errors import Refusal, suggestion
from greenline.settings import Settings

CONFIG = "greenline.toml"


def load_settings(root: Path, flags: dict[str, Any]) -> Settings:
    """Raises Refusal with every fault, each under the name by which the user set it."""
    values, origins = _file(root / CONFIG), {}
    for name, field in Settings.model_fields.items():
        origins[name] = f"{name} in {CONFIG}"
        for origin, value in (
            (f"GREENLINE_{name.upper()}", os.environ.get(f"GREENLINE_{name.upper()}") or None),
            (f"--{name.replace('_', '-')}", flags.get(name)),
        ):
            if value is not None:
                listed = get_origin(field.annotation) is tuple and isinstance(value, str)
                values[name], origins[name] = value.split(",") if listed else value, origin
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise Refusal(
            *(f"{origins[str(e['loc'][0])]}: {e['msg']}, not {e['input']!r}" for e in error.errors())
        ) from None


def result_branch(root: Path, flag: str | None) -> str:
    return flag or load_settings(root, {}).branch


def _file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise Refusal(f"{CONFIG} cannot be read: {error}") from None
    known = Settings.model_fields
    if unknown := [name for name in values if name not in known]:
        raise Refusal(*(f"{CONFIG} has no setting {name}{suggestion(name, known)}" for name in unknown))
    return values
