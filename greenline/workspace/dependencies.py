"""What a workspace holds beyond its commit: folders lent by the checkout, copied files, and what the set-up made.

Commands never change the originals. A dependency folder is shown through a layer that is thrown away, where the
sandbox can do that. All else is a copy, which each checkout mends.
"""

import glob
import hashlib
import itertools
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from greenline.git.code import Source
from greenline.git.repository import is_dependency_folder
from greenline.git.store import Blob
from greenline.sandbox import bubblewrap, host_tools
from greenline.sandbox.folders import is_folder, mirror, reachable, remove, renew, walk
from greenline.sandbox.paths import WorkspacePaths
from greenline.settings import Settings
from greenline.workspace import service_variables
from greenline.workspace.manifests import MANIFEST
from greenline.workspace.setups import Setups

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
    """All names are from the repository's top."""

    def __init__(self, paths: WorkspacePaths, source: Source, settings: Settings, setups: Setups) -> None:
        self._paths, self._settings, self._setups = paths, settings, setups
        self._source = source.but(lent=(), submodules=()) if source.travelled else source
        self._confined = bubblewrap.confines(settings)
        self._stamp = paths.folder / "copied"
        self.prepared_for: str | None = None  # the key of the set-up that the workspace uses
        self._made: list[str] = []
        self.build_caches: list[str] = []
        copied = [] if source.travelled else copied_files(paths.project, settings.copy_files)
        self.copies_withheld = False  # while a set-up runs whose inputs an agent has changed
        self._copied = [os.path.join(source.folder, name) for name in copied]

    def setup_inputs(self, files: Mapping[str, Blob]) -> list[tuple[str, Blob]]:
        """Return the manifests, the lock files and the scripts that the set-up names."""
        paths = self._paths
        mentioned = host_tools.named_in(self._settings.setup or "", paths.project)
        named = {os.path.relpath(path, paths.checkout) for path in mentioned}
        return sorted((name, blob) for name, blob in files.items() if name in named or MANIFEST.search(name))

    def setup_key(self, files: Mapping[str, Blob]) -> str:
        """It changes with the set-up and with its inputs."""
        settings, paths = self._settings, self._paths
        command, root, inputs = settings.setup or "", paths.checkout, self.setup_inputs(files)
        lent = [(name, (root / name).stat().st_mtime_ns) for name in self._lent()]
        # It serves one workspace alone if it holds that one's path, or may have prepared a database for it.
        reaches_out = settings.forward_ports or settings.network
        own = not self._confined or reaches_out or "GREENLINE_SLOT" in host_tools.with_scripts(command, paths.project)
        context = (command, inputs, lent, self._confined, str(root), os.environ.get("PATH"), own and paths.folder.name)
        return hashlib.sha256(repr((*context, *settings.env.items())).encode(errors="replace")).hexdigest()

    def _lent(self) -> list[str]:
        command = self._settings.setup or ""

        def rebuilt(folder: Path) -> bool:
            builds = _BUILDS_NODE_MODULES if folder.name == "node_modules" else _BUILDS_VIRTUALENV
            return is_dependency_folder(folder) and bool(builds.search(command))

        folders = {name: self._paths.checkout / name for name in self._source.lent}
        return [name for name, folder in folders.items() if os.path.isdir(folder) and not rebuilt(folder)]

    def _originals(self) -> dict[str, Path]:
        checkout = self._paths.checkout
        lent = self._source.submodules if self.prepared_for else (*self._source.submodules, *self._lent())
        made = {name: self._paths.made / name for name in self._made if not name.endswith("/")}
        copied = () if self.copies_withheld else self._copied
        return made | {name: checkout / name for name in (*lent, *copied) if os.path.exists(checkout / name)}

    @property
    def names(self) -> list[str]:
        """Every path in the tree that is no part of a commit, the named caches among them."""
        caches = (str(path.relative_to(self._paths.checkout)) for path in self._paths.caches(self._settings, True))
        return [*self._originals(), *caches, *self.build_caches]

    def layered(self) -> dict[str, Path]:
        """The folders that the sandbox mounts for a command, each with its original."""
        found = {}
        for name, original in self._originals().items():
            if self._confined and is_dependency_folder(original) and self._has_room(name):
                made = original.is_relative_to(self._paths.made)
                if bubblewrap.can_layer(self._paths.folder.parent if made else self._paths.checkout):
                    found[name] = original.resolve()
        return found

    def _has_room(self, name: str) -> bool:
        target = self._paths.tree / name
        return reachable(self._paths.tree, name) and (is_folder(target) or not os.path.lexists(target))

    def provide(self, for_setup: bool = False) -> bool:
        """Brings the copies up to date, and says whether there are any. A set-up gets no layer."""
        layered = {} if for_setup else self.layered()
        copies = {name: original for name, original in self._originals().items() if name not in layered}
        for name in layered:
            renew(self._paths.tree / name)
        for name in self._made:
            if name.endswith("/") and self._has_room(name):
                (self._paths.tree / name).mkdir(parents=True, exist_ok=True)
        trusted_until = self._stamp.stat().st_mtime_ns if self._stamp.exists() else 0
        relink = str if self._confined else self._paths.relocate
        for name, original in copies.items():
            target = self._paths.tree / name
            if not reachable(self._paths.tree, name):
                continue
            if original.is_symlink() and original.is_relative_to(self._paths.made):
                target.parent.mkdir(parents=True, exist_ok=True)
                remove(target)
                target.symlink_to(original.readlink())
                continue
            mirror(original, target, trusted_until, relink)
            if not self._confined and is_dependency_folder(target):
                self._relocate(target)
            if name in self._copied:
                service_variables.strike_from(target, self._settings)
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
                if "\0" not in text and (moved := self._paths.relocate(text)) != text:
                    file.chmod(file.stat().st_mode | 0o200)
                    file.write_bytes(os.fsencode(moved))

    async def take(self, key: str, afresh: bool = False) -> bool:
        """Uses the finished set-up of that key. If there is none, the caller must run it, and `keep` or `forget`."""
        self.forget()
        made = await self._setups.take(key, afresh)
        self._paths.setup = self._setups.folder
        if made is not None:
            self.prepared_for, self._made = key, made
        return made is not None

    def forget(self) -> None:
        """Goes on without a set-up."""
        self._setups.release()
        self.prepared_for, self._made, self._paths.setup = None, [], None

    @property
    def version(self) -> str:
        """It changes whenever the workspace gets the results of another run of the set-up."""
        folder = self._paths.setup
        return f"{folder} {folder.stat().st_mtime_ns}" if folder and self.prepared_for else ""

    def remove_copies(self) -> None:
        """Take the files of `copy_files` out of the tree, until the next checkout."""
        for name in self._copied:
            if reachable(self._paths.tree, name):
                remove(self._paths.tree / name)

    def distrust_copies(self) -> None:
        self._stamp.unlink(missing_ok=True)

    @property
    def package_folders(self) -> list[str]:
        return [name for name, original in self._originals().items() if is_dependency_folder(original)]

    @property
    def given(self) -> list[str]:
        """The names that a set-up cannot have made."""
        lent = self._lent()
        return [name for name in self.names if name not in lent]

    def keep(self, key: str, made: Iterable[str]) -> None:
        """Sets aside what a set-up made in the tree."""
        given = self.given
        found = (name for top in made for name in self._itemized(top))
        self._made = [name for name in found if not any(f"{name}/".startswith(f"{each}/") for each in given)]
        for name in filter(lambda name: not name.endswith("/"), self._made):
            (self._paths.made / name).parent.mkdir(parents=True, exist_ok=True)
            (self._paths.tree / name).rename(self._paths.made / name)
        self.prepared_for = key
        self._setups.finish(self._made)

    def _itemized(self, name: str) -> list[str]:
        """A small folder as its entries, so that an agent's new files in it still count. A folder ends in a slash."""
        tree, top = self._paths.tree, self._paths.tree / name
        entries = list(itertools.islice(walk(top), _FEW_ENTRIES)) if is_folder(top) else []
        if not is_folder(top) or is_dependency_folder(top) or len(entries) == _FEW_ENTRIES:
            return [] if top.name == "__pycache__" else [name]
        kept = (Path(entry) for entry in entries if not {".git", "__pycache__"} & set(Path(entry).parts))
        return [f"{path.relative_to(tree)}{'/' * is_folder(path)}" for path in (top, *kept)]
