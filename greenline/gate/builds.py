"""Remembers which source files the set-up builds, so that no test runs a build of other code.

A set-up normally runs again only when a manifest changes. Where it also compiles the project, it must run again
whenever the files that it compiles do. `proof/sight.py` finds out which those are.
"""

import contextlib
import hashlib
import json
import os
import posixpath
from collections.abc import Mapping
from pathlib import Path

from greenline.git.store import Blob, Store
from greenline.settings import Settings
from greenline.workspace.setup_trust import building

_HOLDS_PACKAGES = ("packages", "apps", "libs", "crates", "services")


def group_of(path: str) -> str:
    """Name the files that are surely built in the same way as this one: one language, in one top folder."""
    folders = path.split("/")[:-1]
    depth = 2 if folders[:1] and folders[0] in _HOLDS_PACKAGES else 1
    return posixpath.join(*folders[:depth], f"*{posixpath.splitext(path)[1]}")


class Builds:
    """It is kept beside the set-ups that it speaks of, and is found out again if that cache is lost."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, dict[str, bool]] = {}

    def is_built(self, setup: str, group: str) -> bool | None:
        """Tell whether the set-up builds these files. The answer is None until that has been tried."""
        return self._groups(setup).get(group)

    def remember(self, setup: str, group: str, is_built: bool) -> None:
        self._groups(setup)[group] = is_built
        draft = self._file(setup).with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(self._groups(setup)))
        draft.replace(self._file(setup))

    async def settings_for(self, settings: Settings, commit: str) -> Settings:
        """Return settings whose set-up is another one for each state of the files that it builds."""
        built = (
            {group for group, is_built in self._groups(settings.setup).items() if is_built} if settings.setup else ()
        )
        if not built:
            return settings
        files = await self._store.files(commit)
        return set_up_for(settings, {path: blob for path, blob in files.items() if group_of(path) in built})

    def _groups(self, setup: str) -> dict[str, bool]:
        if setup not in self._known:
            self._known[setup] = {}
            with contextlib.suppress(FileNotFoundError):
                self._known[setup] = json.loads(self._file(setup).read_text())
        return self._known[setup]

    def _file(self, setup: str) -> Path:
        return self._store.root / f"builds-{hashlib.sha256(setup.encode(errors='replace')).hexdigest()[:16]}.json"


def set_up_for(settings: Settings, files: Mapping[str, Blob]) -> Settings:
    """Return settings whose set-up runs once for this state of the files."""
    digest = hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:16]
    return building(settings, digest)
