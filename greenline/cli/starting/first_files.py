"""The text of the files that `init` writes."""

import json
import re
from collections.abc import Mapping, Sequence

from greenline.cli.starting import toml_text
from greenline.cli.starting.toolchains import Toolchain, in_folder
from greenline.cli.starting.trial import Choice
from greenline.cli.text import one_line
from greenline.settings import Settings

# These name no command and no list, so that they stay true when those change.
WORKING_RULES = """## Working rules

- In `greenline.toml`, `setup` prepares a fresh checkout and `check` tests the project. Nothing that passes may break.
- Work on one feature at a time. Anything else worth doing goes to the backlog.
- A feature is done when its tests pass on a clean checkout. Only Greenline's verifier records it as `passing`.
- A new behaviour needs a test that fails without it. Never weaken, skip or delete a test to get a pass.
- If a task or its test is wrong, stop and say why.
"""


def _setting(name: str, value: object, example: object = None) -> str:
    """With its meaning above it. A setting with no value is a comment that shows an example."""
    line = toml_text.assignment(name, value or example)
    return f"# {Settings.model_fields[name].description}\n{line if value else f'# {line}'}"


def _generated(commands: Mapping[str, str]) -> list[str]:
    table = toml_text.table("generated", commands)
    return [f"# {Settings.model_fields['generated'].description}\n{table}"] if commands else []


def config(choice: Choice, folder: str = "") -> str:
    """A project in a `folder` of its repository gets a branch of its own."""
    left_out = "".join(f"#   {one_line(command, 300)}\n" for command in choice.left_out)
    offer = (
        f"# `init` had to leave these out. Add each once it passes in a clean checkout:\n{left_out}" if left_out else ""
    )
    branch = [_setting("branch", "greenline/" + re.sub(r"\W+", "-", folder).strip("-"))] if folder else []
    return "\n".join(
        [
            "# Greenline's settings. Flags and GREENLINE_* variables overrule them.\n",
            _setting("setup", choice.setup, "make setup"),
            _setting("check", choice.check, "make test") + offer,
            *branch,
            _setting("model", None, "anthropic:claude-sonnet-5-5"),
            _setting("agent", None, "claude"),
            _setting("workers", None, Settings.model_fields["workers"].default),
            _setting("budget", None, 20),
            *_generated(choice.generated),
        ]
    )


def feature_list(toolchains: Sequence[Toolchain]) -> str:
    """The example is blocked, so that a run before any edit spends nothing."""
    tested = [each for each in toolchains if each.has_tests] or toolchains
    example = {
        "id": "F01",
        "behavior": "One thing that a user can see, such as: `export --csv` prints a header and one row for each order",
        "verification": in_folder(tested[0].folder, tested[0].one_test) if tested else "sh tests/example.sh",
        "state": "blocked",
        "blocker": "This is an example. Write your own behavior and verification, and delete state and blocker.",
    }
    return json.dumps([example], indent=2) + "\n"
