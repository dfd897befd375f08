"""Writes the lines of the TOML file that `init` makes."""

import json
import re
from collections.abc import Mapping

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def _value(value: object) -> str:
    """JSON would escape a character such as an emoji as a pair of surrogates, which TOML refuses."""
    return json.dumps(value, ensure_ascii=False)


def assignment(key: str, value: object) -> str:
    """Return one line, for a value that is a string, a number, a boolean or a list of those."""
    return f"{key if _BARE_KEY.fullmatch(key) else _value(key)} = {_value(value)}\n"


def table(name: str, values: Mapping[str, object]) -> str:
    return f"[{name}]\n" + "".join(assignment(key, value) for key, value in values.items())
