"""Reads the TOML of flows and rules, and says where it is wrong."""

import tomllib
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from greenline.errors import Refusal, suggestion

BUILT_IN = Path(__file__).parent

T = TypeVar("T", bound=BaseModel)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    except UnicodeError:
        raise Refusal(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None


def parse_toml(where: str, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise Refusal(f"{where} is not valid TOML: {error}") from None


def checked(where: str, kind: type[T], table: object) -> T:
    """Raises Refusal with one line for each key that is wrong."""
    if not isinstance(table, dict):
        raise Refusal(f"{where} must be a table, not {table!r}")
    try:
        return kind.model_validate(table)
    except ValidationError as error:
        faults = {}
        for each in error.errors():
            key = str(each["loc"][0])
            if each["type"] == "extra_forbidden":
                faults[key] = f"there is no key `{key}`{suggestion(key, kind.model_fields)}"
            elif key not in table:
                faults[key] = f"`{key}` is missing"
            else:
                meaning = kind.model_fields[key].description
                rule = f"must be {meaning}" if meaning else each["msg"].removeprefix("Input ")
                faults[key] = f"`{key}` {rule}, not {table[key]!r}"
        raise Refusal(*(f"{where}: {fault}" for fault in faults.values())) from None
