"""Writes reference.md from the code."""

import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import typer

from greenline.cli.main import application
from greenline.cli.options import FLAGS
from greenline.record import Record
from greenline.settings import Price, RoleSettings, Service, Settings

PAGE = Path(__file__).with_name("reference.md")

_START = """# Reference

`make docs` writes this page from the code.

## Exit codes

| Code | Meaning |
|---|---|
| 0 | All features pass, but for those that you dropped |
| 1 | The batch is finished, and some are blocked, wait for you or could not start |
| 2 | Bad input or set-up; nothing was spent |
| 3 | Paused, at a cap, a limit, a fault of the machine or a step of `--approve`. The same command goes on |
| 130 | Interrupted. The same command goes on |

## JSON

With `--json`, a command that builds prints one object on standard output, and all else on standard error. `features`
are [native entries](feature-list.md). Input includes cached and written tokens. An unknown figure is null, never 0.

```json
{
  "branch": "greenline/verified",
  "head": "a full commit id",
  "features": [],
  "usage": {"input_tokens": 0, "cached_tokens": 0, "cache_write_tokens": 0, "output_tokens": 0, "cost_usd": null}
}
```

## Settings

[Configuration](configuration.md) says how to give them. Those marked * are also flags of `run`, `new` and `add`.
"""
_COMMON = ("--repo", "--server", "--batch", "--json")
_COMMANDS = """## Commands

`greenline COMMAND --help` gives examples, and the settings that are flags there. Where they apply, `--repo DIR` names
the repository, `--server URL` a service and `--batch ID` an earlier batch, and `--json` prints one object.
"""


def _table(heads: list[str], rows: list[list[str]]) -> str:
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n" for cells in lines)


def _settings(kind: type[Record]) -> str:
    rows = []
    for name, field in kind.model_fields.items():
        unset = field.is_required() or field.default in (None, (), {})
        flag = " *" * (kind is Settings and name in FLAGS)
        rows.append([f"`{name}`{flag}", "" if unset else f"`{json.dumps(field.default)}`", field.description or ""])
    return _table(["Setting", "Default", "Meaning"], rows)


def _command(name: str, command: Any) -> Iterator[str]:
    given = [each for each in command.params if each.param_type_name == "argument"]
    words = [((each.metavar or each.name.upper()).strip("[]"), each.required) for each in given]
    arguments = [word if required else f"[{word}]" for word, required in words]
    yield f"### `{' '.join(['greenline', name, *arguments])}`\n"
    yield inspect.cleandoc(command.help).partition("\b")[0].strip() + "\n"
    options = [each for each in command.params if each.param_type_name == "option" and not each.hidden]
    if own := [each for each in options if each.name not in FLAGS and each.opts[0] not in _COMMON]:
        rows = [[f"`{' '.join(filter(None, [each.opts[0], each.metavar]))}`", each.help or ""] for each in own]
        yield _table(["Option", "Meaning"], rows)


def reference() -> str:
    group: Any = typer.main.get_command(application(None))
    parts = [_START, _settings(Settings), "In a table `[roles.NAME]`:\n", _settings(RoleSettings)]
    parts += ["In a table `[services.NAME]`:\n", _settings(Service)]
    parts += ['In a table `[prices."PROVIDER:NAME"]`:\n', _settings(Price), _COMMANDS]
    parts += [part for name, command in group.commands.items() for part in _command(name, command)]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
