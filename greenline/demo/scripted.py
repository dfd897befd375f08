"""Reads a demo from its TOML file: the project's files, its features and the scripted model's replies."""

import json
import sys
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Any

from greenline.features.feature import LIST_PATH
from greenline.testing import Reply, by_feature, call, say
from greenline.testing.script import Script


def load(name: str, **programs: str) -> tuple[dict[str, str], Script]:
    """Return the files and the script. Each of `programs` takes the place of its name, such as `$CHROMIUM`."""
    text = files(__package__).joinpath(name).read_text("utf-8")
    # A demo needs only the interpreter that runs Greenline, under whatever name it has.
    for word, program in {"PYTHON": Path(sys.executable).name, **programs}.items():
        text = text.replace(f"${word}", program)
    data = tomllib.loads(text)
    replies = {feature: [_reply(reply) for reply in own] for feature, own in data["replies"].items()}
    return data["files"] | {LIST_PATH: json.dumps(data["features"], indent=2) + "\n"}, by_feature(replies)


def _reply(say_or_call: dict[str, Any]) -> Reply:
    arguments = dict(say_or_call)
    return call(arguments.pop("tool"), **arguments) if "tool" in arguments else say(arguments["say"])
