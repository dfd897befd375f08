"""The text of the files that `init` writes."""

import json
import re
from collections.abc import Sequence

from greenline.cli.starting.toolchains import Toolchain
from greenline.features.feature import LIST_PATH
from greenline.settings import Settings


def setup_of(toolchains: Sequence[Toolchain]) -> str:
    return " && ".join(each.setup for each in toolchains if each.setup)


def check_of(toolchains: Sequence[Toolchain]) -> str:
    return " && ".join(each.check for each in toolchains if each.has_tests)


def _setting(name: str, value: object, example: object = None) -> str:
    """With its meaning above it. A setting with no value is a comment that shows an example."""
    line = f"{name} = {json.dumps(value or example, ensure_ascii=False)}"
    return f"# {Settings.model_fields[name].description}\n{line if value else f'# {line}'}\n"


def config(toolchains: Sequence[Toolchain], linters: Sequence[str] = (), folder: str = "") -> str:
    """A project in a `folder` of its repository gets a branch of its own."""
    stricter = json.dumps(" && ".join(filter(None, [check_of(toolchains), *linters])), ensure_ascii=False)
    offer = f"# With what your CI also runs, if the set-up installs it:\n# check = {stricter}\n" if linters else ""
    branch = [_setting("branch", "greenline/" + re.sub(r"\W+", "-", folder).strip("-"))] if folder else []
    return "\n".join(
        [
            "# Greenline's settings. Flags and GREENLINE_* variables overrule them.\n",
            _setting("setup", setup_of(toolchains), "make setup"),
            _setting("check", check_of(toolchains), toolchains[0].check if toolchains else "make test") + offer,
            *branch,
            _setting("model", None, "anthropic:claude-sonnet-5-5"),
            _setting("agent", None, "claude"),
            _setting("workers", None, Settings.model_fields["workers"].default),
            _setting("budget", None, 20),
        ]
    )


def feature_list(toolchains: Sequence[Toolchain]) -> str:
    """The example is blocked, so that a run before any edit spends nothing."""
    tested = [each for each in toolchains if each.has_tests] or toolchains
    example = {
        "id": "F01",
        "behavior": "One thing that a user can see, such as: `export --csv` prints a header and one row for each order",
        "verification": tested[0].one_test if tested else "sh tests/example.sh",
        "state": "blocked",
        "blocker": "This is an example. Write your own behavior and verification, and delete state and blocker.",
    }
    return json.dumps([example], indent=2) + "\n"


def working_rules(toolchains: Sequence[Toolchain]) -> str:
    setup, check = setup_of(toolchains), check_of(toolchains)
    rules = [
        f"`{LIST_PATH}` lists the features. Each has a behaviour, and a command that proves it.",
        "Work on one feature at a time. Anything else worth doing goes to the backlog.",
        "A feature is done when its command passes on a clean checkout. Only Greenline's verifier writes `passing`.",
        "A new behaviour needs a test that fails without it. Never weaken, skip or delete a test to get a pass.",
        "If a task or its test is wrong, stop and say why.",
        setup and f"`{setup}` prepares a fresh checkout.",
        check and f"`{check}` checks the whole project. Nothing that passes in it may break.",
    ]
    return "## Working rules\n\n" + "".join(f"- {rule}\n" for rule in rules if rule)
