"""What a workspace holds beyond its commit: folders lent by the checkout, copied files, and what the set-up made.

Commands never change the originals. A dependency folder is shown through a layer that is thrown away, where the
sandbox can do that. All else is a copy, which each checkout mends.
"""

import contextlib
import glob
import hashlib
import itertools
import json
import os
import re
import shlex
from collections.abc import Awaitable, Callable, Iterable, Mapping
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.git.code import Source
from greenline.git.repository import is_dependency_folder
from greenline.git.store import Blob, Store
from greenline.sandbox import bubblewrap, host_tools
from greenline.sandbox.folders import is_folder, mirror, reachable, remove, renew, walk
from greenline.sandbox.paths import WorkspacePaths
from greenline.sandbox.process import Exit
from greenline.settings import Settings

_MANIFEST = re.compile(
    r"""(^|/)(
        pyproject\.toml | setup\.(py|cfg) | Pipfile | (requirements|constraints)[^/]*(/[^/]*)?\.(txt|in)
        | [^/]*-requirements\.txt | environment\.ya?ml | package\.json | npm-shrinkwrap\.json | pnpm-workspace\.yaml
        | \.npmrc | \.yarnrc(\.yml)? | deno\.jsonc? | Cargo\.toml | rust-toolchain(\.toml)? | go\.(mod|sum|work)
        | pom\.xml | [^/]*\.gradle(\.kts)? | libs\.versions\.toml | Gemfile | [^/]*\.gemspec | composer\.json
        | mix\.exs | pubspec\.yaml | Package\.(swift|resolved) | [^/]*\.[cf]sproj | conanfile\.(txt|py) | vcpkg\.json
        | \.python-version | \.nvmrc | \.tool-versions | [^/]*\.lock(b|file)? | [^/]*[.-]lock\.(json|ya?ml|toml)
    )$""",
    re.VERBOSE,
)
# A set-up that builds such a folder from nothing needs no copy of the checkout's.
_BUILDS_NODE_MODULES = re.compile(r"\bnpm ci\b|\bpnpm (i|install)\b")
_BUILDS_VIRTUALENV = re.compile(r"-m (venv|virtualenv)\b|\buv (venv|sync)\b")
_FEW_ENTRIES = 100
_LONGEST_SCRIPT = 1_000_000
_NEVER_COPIED = ((), ("/",), ("..",), (".git",))


def copied_files(checkout: Path, patterns: Iterable[str]) -> list[str]:
    found = (name for pattern in patterns for name in glob.glob(pattern, root_dir=checkout, recursive=True))
    return sorted({name for name in map(os.path.normpath, found) if Path(name).parts[:1] not in _NEVER_COPIED})


class Dependencies:
    def __init__(self, place: WorkspacePaths, source: Source, settings: Settings) -> None:
        self._place, self._settings = place, settings
        self._source = source.but(lent=(), submodules=()) if source.travelled else source
        self._confined = bubblewrap.confines(settings)
        self._record, self._stamp = place.folder / "prepared.json", place.folder / "supplied"
        self.prepared_for: str | None = None  # the key of the set-up that the workspace has had
        self._made: list[str] = []
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.prepared_for, self._made = json.loads(self._record.read_text())
        self._copied = [] if source.travelled else copied_files(place.checkout, settings.copy_files)

    def setup_key(self, files: Mapping[str, Blob]) -> str:
        """It changes with the set-up, a script that it runs, a manifest or a lock file."""
        command, root = self._settings.setup or "", self._place.checkout
        named = {os.path.relpath(path, root) for path in host_tools.named_in(command, root)}
        inputs = [(name, blob) for name, blob in files.items() if name in named or _MANIFEST.search(name)]
        lent = [(name, (root / name).stat().st_mtime_ns) for name in self._lent()]
        context = (command, inputs, lent, self._confined, str(root), os.environ.get("PATH"))
        return hashlib.sha256(repr(context).encode(errors="replace")).hexdigest()

    def _lent(self) -> list[str]:
        command = self._settings.setup or ""

        def rebuilt(folder: Path) -> bool:
            builds = _BUILDS_NODE_MODULES if folder.name == "node_modules" else _BUILDS_VIRTUALENV
            return is_dependency_folder(folder) and bool(builds.search(command))

        folders = {name: self._place.checkout / name for name in self._source.lent}
        return [name for name, folder in folders.items() if os.path.isdir(folder) and not rebuilt(folder)]

    def _originals(self) -> dict[str, Path]:
        checkout = self._place.checkout
        lent = self._source.submodules if self.prepared_for else (*self._source.submodules, *self._lent())
        made = {name: self._place.made / name for name in self._made if not name.endswith("/")}
        return made | {name: checkout / name for name in (*lent, *self._copied) if os.path.exists(checkout / name)}

    @property
    def names(self) -> list[str]:
        """Every path in the tree that is no part of a commit, the named caches among them."""
        caches = (str(path.relative_to(self._place.checkout)) for path in self._place.caches(self._settings, True))
        return [*self._originals(), *caches]

    def layered(self) -> dict[str, Path]:
        """The folders that the sandbox mounts for a command, each with its original."""
        found = {}
        for name, original in self._originals().items():
            if self._confined and is_dependency_folder(original) and self._has_room(name):
                made = original.is_relative_to(self._place.made)
                if bubblewrap.can_layer(self._place.folder.parent if made else self._place.checkout):
                    found[name] = original.resolve()
        return found

    def _has_room(self, name: str) -> bool:
        target = self._place.tree / name
        return reachable(self._place.tree, name) and (is_folder(target) or not os.path.lexists(target))

    def provide(self, for_setup: bool = False) -> bool:
        """Brings the copies up to date, and says whether there are any. A set-up gets no layer."""
        layered = {} if for_setup else self.layered()
        copies = {name: original for name, original in self._originals().items() if name not in layered}
        for name in layered:
            renew(self._place.tree / name)
        for name in self._made:
            if name.endswith("/") and self._has_room(name):
                (self._place.tree / name).mkdir(parents=True, exist_ok=True)
        trusted_until = self._stamp.stat().st_mtime_ns if self._stamp.exists() else 0
        relink = str if self._confined else self._place.relocate
        for name, original in copies.items():
            target = self._place.tree / name
            if not reachable(self._place.tree, name):
                continue
            if original.is_symlink() and original.is_relative_to(self._place.made):
                target.parent.mkdir(parents=True, exist_ok=True)
                remove(target)
                target.symlink_to(original.readlink())
                continue
            mirror(original, target, trusted_until, relink)
            if not self._confined and is_dependency_folder(target):
                self._relocate(target)
        if copies:
            self._stamp.touch()
        return bool(copies)

    def _relocate(self, folder: Path) -> None:
        """Scripts and editable installs name the checkout, which without a sandbox is not the workspace."""
        patterns = ("bin/*", ".bin/*", *(f"lib/*/site-packages/{name}" for name in ("*.pth", "*editable*", "*-link")))
        for file in (file for pattern in patterns for file in folder.glob(pattern)):
            inside = file.resolve().is_relative_to(folder) and not file.is_symlink()
            if inside and file.is_file() and file.stat().st_size < _LONGEST_SCRIPT:
                text = os.fsdecode(file.read_bytes())
                if "\0" not in text and (moved := self._place.relocate(text)) != text:
                    file.chmod(file.stat().st_mode | 0o200)
                    file.write_bytes(os.fsencode(moved))

    def forget(self) -> None:
        """Drops all that a set-up made."""
        self._record.unlink(missing_ok=True)
        self.prepared_for, self._made = None, []
        remove(self._place.made)
        remove(self._place.layers)

    @property
    def given(self) -> list[str]:
        """The names that a set-up cannot have made."""
        lent = self._lent()
        return [name for name in self.names if name not in lent]

    def keep(self, key: str, made: Iterable[str]) -> None:
        """Sets aside what a set-up made in the tree."""
        given = self.given
        self._made = [name for top in made for name in self._itemized(top) if name not in given]
        for name in filter(lambda name: not name.endswith("/"), self._made):
            (self._place.made / name).parent.mkdir(parents=True, exist_ok=True)
            (self._place.tree / name).rename(self._place.made / name)
        self.prepared_for = key
        self._record.write_text(json.dumps([key, self._made]))

    def _itemized(self, name: str) -> list[str]:
        """A small folder as its entries, so that an agent's new files in it still count. A folder ends in a slash."""
        tree, top = self._place.tree, self._place.tree / name
        entries = list(itertools.islice(walk(top), _FEW_ENTRIES)) if is_folder(top) else []
        if not is_folder(top) or is_dependency_folder(top) or len(entries) == _FEW_ENTRIES:
            return [] if top.name == "__pycache__" else [name]
        kept = (Path(entry) for entry in entries if not {".git", "__pycache__"} & set(Path(entry).parts))
        return [f"{path.relative_to(tree)}{'/' * is_folder(path)}" for path in (top, *kept)]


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


async def roots(store: Store, place: WorkspacePaths, commit: str, run: Run) -> tuple[str, ...]:
    """The folders of the tree to put on PYTHONPATH, because Python looks for them elsewhere. Asked once a batch."""
    if store not in _known:
        found = await _elsewhere(store, place, commit, run)
        _known[store] = tuple(dict.fromkeys(root for _, _, root in found))
    return _known[store]


async def strays(store: Store, place: WorkspacePaths, commit: str, run: Run) -> dict[str, Path]:
    """The project's modules that Python still finds outside the workspace, each with that place."""
    found = await _elsewhere(store, place, commit, run)
    return {name: folder for name, folder, _ in found if name and not folder.is_relative_to(place.tree)}


async def _elsewhere(store: Store, place: WorkspacePaths, commit: str, run: Run) -> list[tuple[str, Path, str]]:
    """Each module, or "" for the search path, with its folder in some copy of the project and that folder's name."""
    files = [Path(name) for name in await store.files(commit) if name.endswith(".py")]
    folders = {str(parent) for file in files for parent in file.parents}
    modules = sorted({part for file in files for part in file.with_suffix("").parts[:4] if part.isidentifier()})
    if not modules:
        return []
    probe = shlex.join(["-c", _PROBE, *modules[:_MOST_NAMES]])
    done = await run(f'for python in python python3 .venv/bin/python; do "$python" {probe} 2>/dev/null; done')
    copies = [place.checkout, *store.workspaces.glob("*/tree")]
    found = []
    for line in done.output.splitlines():
        with contextlib.suppress(ValueError, AttributeError):
            for name, places in json.loads(line).items():
                for folder in (Path(os.path.realpath(each)) for each in places):
                    inside = (str(folder.relative_to(copy)) for copy in copies if folder.is_relative_to(copy))
                    found += [(name, folder, root) for root in inside if root in folders or root == "src"]
    return found
