"""Finds the source files that an agent wrote and git ignores, which never become part of its work."""

import asyncio
import contextlib
import itertools
import os
from pathlib import Path

from greenline.project_files import is_source
from greenline.workspace.workspace import Workspace

_LISTING = "git -c core.quotePath=off ls-files --others --ignored --exclude-standard --directory"
_MOST_FILES = 50  # an ignored folder with more holds packages or a build


async def ignored_sources(workspace: Workspace, since: float) -> list[str]:
    """Those that were written after the time `since`."""
    done = await workspace.run(_LISTING)
    entries = [] if done.code else done.output.splitlines()
    return await asyncio.to_thread(_new_sources, workspace.path, entries, since)


def _new_sources(root: Path, entries: list[str], since: float) -> list[str]:
    found = set()
    for entry in entries:
        for file in _files_of(root / entry):
            with contextlib.suppress(OSError):
                if is_source(file.name) and file.lstat().st_mtime >= since:
                    found.add(os.path.relpath(file, root).encode(errors="replace").decode())
    return sorted(found)[:_MOST_FILES]


def _files_of(entry: Path) -> list[Path]:
    if entry.is_symlink() or not entry.is_dir():
        return [entry]
    inside = (Path(folder, name) for folder, _, names in os.walk(entry) for name in names)
    files = list(itertools.islice(inside, _MOST_FILES + 1))
    return files if len(files) <= _MOST_FILES else []
