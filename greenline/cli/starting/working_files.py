"""The files of the user's checkout, as `init` reads them."""

import json
import tomllib
from collections.abc import Collection
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import yaml


class WorkingFiles:
    """`names` are the paths that git does not ignore. A file that is missing or broken reads as empty."""

    def __init__(self, root: Path, names: Collection[str]) -> None:
        self.root, self.names = root, names

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def within(self, folder: str) -> "WorkingFiles":
        prefix = f"{folder}/" if folder else ""
        return WorkingFiles(self.root / folder, {name[len(prefix) :] for name in self.names if name.startswith(prefix)})

    def matching(self, *patterns: str) -> list[str]:
        return sorted(name for name in self.names if any(fnmatch(name, pattern) for pattern in patterns))

    def text(self, name: str) -> str:
        try:
            return (self.root / name).read_text("utf-8-sig", errors="replace") if name in self.names else ""
        except OSError:
            return ""

    def table(self, name: str, *keys: str) -> dict[str, Any]:
        """The table under these keys in a JSON, TOML or YAML file. In YAML, every scalar stays text."""
        text = self.text(name)
        try:
            if name.endswith((".yml", ".yaml")):
                value = yaml.load(text, yaml.BaseLoader)
            else:
                value = json.loads(text) if name.endswith(".json") else tomllib.loads(text)
        except (ValueError, RecursionError, yaml.YAMLError):
            return {}
        return table_in(value, *keys)


def table_in(value: Any, *keys: str) -> dict[str, Any]:
    """The table under these keys, or an empty one where the value has another shape."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def list_of(value: Any) -> list[Any]:
    """For settings that take one item or a list of them."""
    return value if isinstance(value, list) else [value] if value else []
