"""The demo's project, from splitbill.toml: its files, its features and the scripted model's replies."""

import json
import sys
import tomllib
from importlib.resources import files
from pathlib import Path

from greenline.features.feature import LIST_PATH
from greenline.testing import Reply, by_feature, call, say

# The demo needs only the interpreter that runs Greenline, under whatever name it has.
_DATA = tomllib.loads(
    files(__package__).joinpath("splitbill.toml").read_text("utf-8").replace("$PYTHON", Path(sys.executable).name)
)

FILES: dict[str, str] = _DATA["files"] | {LIST_PATH: json.dumps(_DATA["features"], indent=2) + "\n"}


def _reply(say_or_call: dict[str, str]) -> Reply:
    arguments = dict(say_or_call)
    return call(arguments.pop("tool"), **arguments) if "tool" in arguments else say(arguments["say"])


script = by_feature({name: [_reply(reply) for reply in replies] for name, replies in _DATA["replies"].items()})
