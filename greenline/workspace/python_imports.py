"""Without a sandbox, Python may import the project from the user's checkout. This finds out whether it does."""

import contextlib
import json
import os
import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.git.store import Store
from greenline.sandbox.paths import WorkspacePaths
from greenline.sandbox.process import Exit

Run = Callable[[str], Awaitable[Exit]]

# It imports none of the project's code, and leaves the current folder out as the `pytest` script does.
_PROBE = """
import importlib.util, json, os, sys
sys.path = [entry for entry in sys.path if entry]
found = {"": sys.path}
for name in sys.argv[1:]:
    try:
        spec = importlib.util.find_spec(name)
        places = list(spec.submodule_search_locations or [spec.origin])
        found[name] = [os.path.dirname(os.path.realpath(place)) for place in places[:1]]
    except Exception:
        pass
print("\\n" + json.dumps(found))
"""
_MOST_NAMES = 2000

_known: WeakKeyDictionary[Store, tuple[str, ...]] = WeakKeyDictionary()


async def roots(store: Store, paths: WorkspacePaths, commit: str, run: Run) -> tuple[str, ...]:
    """The folders of the tree to put on PYTHONPATH, because Python looks for them elsewhere. Asked once a batch."""
    if store not in _known:
        found = await _elsewhere(store, paths, commit, run)
        _known[store] = tuple(dict.fromkeys(root for _, _, root in found))
    return _known[store]


async def strays(store: Store, paths: WorkspacePaths, commit: str, run: Run) -> dict[str, Path]:
    """The project's modules that Python still finds outside the workspace, each with that place."""
    found = await _elsewhere(store, paths, commit, run)
    return {name: folder for name, folder, _ in found if name and not folder.is_relative_to(paths.tree)}


async def _elsewhere(store: Store, paths: WorkspacePaths, commit: str, run: Run) -> list[tuple[str, Path, str]]:
    """Each module, or "" for the search path, with its folder in some copy of the project and that folder's name."""
    files = [Path(name) for name in await store.all_files(commit) if name.endswith(".py")]
    folders = {str(parent) for file in files for parent in file.parents}
    modules = sorted({part for file in files for part in file.with_suffix("").parts[:4] if part.isidentifier()})
    if not modules:
        return []
    probe = shlex.join(["-c", _PROBE, *modules[:_MOST_NAMES]])
    done = await run(f'for python in python python3 .venv/bin/python; do "$python" {probe} 2>/dev/null; done')
    copies = [paths.checkout, *store.workspaces.glob("*/tree")]
    found = []
    for line in done.output.splitlines():
        with contextlib.suppress(ValueError, AttributeError):
            for name, places in json.loads(line).items():
                for folder in (Path(os.path.realpath(each)) for each in places):
                    inside = (str(folder.relative_to(copy)) for copy in copies if folder.is_relative_to(copy))
                    found += [(name, folder, root) for root in inside if root in folders or root == "src"]
    return found
