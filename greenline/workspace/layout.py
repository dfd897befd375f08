"""Decides what one command sees of this machine's files.

An outside coding program may write to /tmp and beside the repository, because its scripts and logs live there.
Every other command finds those folders empty, so that nothing left there can sway a test.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from greenline.settings import Settings
from greenline.workspace import credentials, sandbox, toolchains
from greenline.workspace.environment import PROGRAM_TMP
from greenline.workspace.folders import is_folder
from greenline.workspace.mounts import Kind, Mounts
from greenline.workspace.place import Place
from greenline.workspace.sandbox import Access
from greenline.workspace.store import Store, cache_root

_TMP = Path("/tmp")
_SYSTEM = re.compile(r"bin|boot|dev|etc|home|lib.*|nix|opt|proc|root|run|sbin|snap|sys|tmp|usr|var")
_HOMES = ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_HOME", "GOPATH", "GRADLE_USER_HOME")
_LOGS = (".log", ".jsonl")


def _real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


class Layout:
    def __init__(
        self,
        place: Place,
        store: Store,
        settings: Settings,
        access: Access,
        variables: Mapping[str, str],
        layered: Mapping[str, Path],
    ) -> None:
        """`layered` holds the dependency folders to show in the workspace, by their name there."""
        self._place, self._store, self._settings, self._access = place, store, settings, access
        self._variables, self._layered = variables, layered
        self._root, self._home = place.checkout, _real(Path.home())
        self._mounts = Mounts(place.blank)
        lent = () if store.source.travelled else store.source.lent
        virtualenvs = [*(self._root / name for name in lent), *layered.values()]
        self._tools = toolchains.toolchains(variables, virtualenvs)
        self._program = toolchains.with_scripts(settings.agent_cmd, self._root) if settings.agent_cmd else ""
        self._program_paths = self._named_by_program()

    def arguments(self, command: str) -> list[str]:
        """Later steps overrule earlier ones."""
        self._show_tools(command)
        self._set_areas_apart()
        self._layer_homes()
        for secret in credentials.secret_places(self._variables, self._access.setup, self._access.program):
            if not self._holds_repository(secret):
                self._mounts.hide(secret)
        for path in self._writable():
            self._mounts.bind(Kind.WRITABLE, path)
        self._add_greenline()
        return self._mounts.arguments()

    def _holds_repository(self, folder: Path) -> bool:
        return self._root.is_relative_to(folder)

    def _named_by_program(self) -> set[Path]:
        """The paths outside the repository that --agent-cmd or its script mentions, also through a variable."""
        words = set(re.findall(r"\w+", self._program)) - {"HOME", "PATH", "PWD", "OLDPWD", "TMPDIR", "_"}
        values = {Path(value) for name, value in os.environ.items() if name in words and value.startswith("/")}
        installed = [tool for tool in self._tools if toolchains.installation(tool / "bin") == tool != Path("/")]
        inside = [self._root, *(tool for tool in installed if not self._holds_repository(tool))]
        named = toolchains.named_in(self._program, self._root) | values
        return {path for path in named if not any(map(path.is_relative_to, inside))}

    def _show_tools(self, command: str) -> None:
        """Brings back what lies in an emptied folder, and keeps an outside program from changing toolchains."""
        wanted = {path for path in toolchains.named_by_variables(self._variables) if not self._holds_repository(path)}
        wanted = {path for path in wanted if path.is_dir() or path.is_file()}
        for script in toolchains.scripts_in(command, self._root):
            folder = toolchains.installation(script.parent)
            wanted.add(script if folder == _TMP or self._holds_repository(folder) else folder)
        wanted |= {
            tool.parent for tool in self._tools if tool.name == "bin" and not self._holds_repository(tool.parent)
        }
        wanted |= {Path("/etc/resolv.conf"), Path.home()} - {self._home}
        for port in self._settings.forward_ports:
            wanted |= {Path(folder, f".s.PGSQL.{port}") for folder in ("/run/postgresql", _TMP)}
        for path in wanted:
            self._mounts.bind(Kind.WANTED, path)
        own = {path.parent for path in self._program_paths}
        for tool in self._tools:
            self._mounts.bind(Kind.WANTED if tool in own or self._holds_repository(tool) else Kind.READ_ONLY, tool)

    def _set_areas_apart(self) -> None:
        self._mounts.replace(Kind.EMPTY, _real("/run"))
        if os.path.isdir("/var/tmp"):
            self._mounts.replace(Kind.EMPTY, _real("/var/tmp"))
        beside = list(self._areas_beside())
        if self._access.program:
            self._mounts.replace(Kind.EMPTY, PROGRAM_TMP, self._place.tmp)
            for area in (_TMP, *beside):
                self._mounts.bind(Kind.SHARED, area)
        else:
            for area in beside:
                if not area.is_relative_to(_TMP):
                    self._mounts.replace(Kind.EMPTY, _real(area))
            self._mounts.replace(Kind.EMPTY, _real(_TMP), self._place.tmp)
        parent = self._root.parent
        if parent in beside or (_TMP in parent.parents and not self._store.source.travelled):
            for sibling in parent.glob("*/.git"):
                if not any(path.is_relative_to(sibling.parent) for path in self._program_paths):
                    self._mounts.bind(Kind.READ_ONLY, sibling.parent)

    def _areas_beside(self) -> Iterator[Path]:
        """The repository's parent, if the program mentions anything in it. Of `/` and home, only what it mentions."""
        if self._store.source.travelled:
            return
        parent = self._root.parent
        entries = {path.relative_to(parent).parts[:1] for path in self._program_paths if path.is_relative_to(parent)}
        if parent not in (self._home, Path("/")):
            if entries and parent.is_dir():
                yield parent
            return
        for (name,) in filter(None, entries):
            if not (name.startswith(".") or _SYSTEM.fullmatch(name)) and is_folder(parent / name):
                yield parent / name

    def _layer_homes(self) -> None:
        """Tools may write to the home folder as usual. What the set-up writes is kept for this workspace alone."""
        folders = {self._home, *(_real(self._variables[name]) for name in _HOMES if self._variables.get(name))}
        if self._settings.setup:  # it may install into any toolchain that the user could
            prefixes = (_real(tool) for tool in self._tools if toolchains.installation(tool / "bin") == tool)
            folders |= {path for path in prefixes if os.access(path, os.W_OK) and path not in (Path("/"), Path("/usr"))}
        folders = {path for path in folders if path.is_dir() and path not in (Path("/"), _TMP)}
        for folder in folders:
            if folder.is_relative_to(self._root) or any(parent in folders for parent in folder.parents):
                continue
            if self._access.program and folder.is_relative_to(_TMP) and self._holds_repository(folder):
                continue  # it is beside the repository
            if not sandbox.can_layer(folder):
                self._mounts.bind(Kind.READ_ONLY, folder)
                continue
            kept = self._place.layers / hashlib.sha256(bytes(folder)).hexdigest()[:12]
            if self._access.setup and sandbox.can_keep_layer(folder, self._place.folder.parent):
                for half in ("upper", "work"):
                    (kept / half).mkdir(parents=True, exist_ok=True)
                self._mounts.layer(folder, folder, keep_in=kept)
            elif self._access.setup:
                self._mounts.bind(Kind.READ_ONLY, folder)  # an error is better than an installation that vanishes
            else:
                self._layer_kept(folder, kept / "upper")

    def _layer_kept(self, folder: Path, changes: Path) -> None:
        """No layer may lie inside another, and ours are often in the home folder. Then each entry is laid alone."""
        if not (is_folder(changes) and any(changes.iterdir())):
            self._mounts.layer(folder, folder)
        elif not changes.is_relative_to(folder):
            self._mounts.layer(folder, *([folder] if is_folder(folder) else []), changes)
        else:
            self._mounts.layer(folder, folder)
            for entry in changes.iterdir():
                if is_folder(entry) and any(entry.iterdir()) and not (folder / entry.name).is_symlink():
                    self._layer_kept(folder / entry.name, entry)

    def _writable(self) -> Iterator[Path]:
        for folder in self._place.caches(self._settings, inside=False):
            if not os.path.exists(folder):
                folder.mkdir(parents=True, exist_ok=True)
            yield folder
        if not self._access.program:
            return
        yield from map(self._place.locate, self._access.folders)
        yield from credentials.logins_of(self._program)
        for log in () if self._store.source.travelled else self._program_paths:
            if log.suffix in _LOGS and log.parent == self._root.parent and log.parent in (self._home, Path("/")):
                with contextlib.suppress(OSError):
                    log.open("a").close()
                    yield log

    def _add_greenline(self) -> None:
        """Hides its state, the other workspaces and the held-out tests, and puts this workspace in place."""
        place, holdout = self._place, self._settings.holdout_dir
        for name in (str(cache_root()), self._store.source.git_dir, os.environ.get("GREENLINE_STATE_DIR"), holdout):
            if name:
                self._mounts.hide(place.locate(name), wholly=True)
        if not holdout:
            self._mounts.bind(Kind.READ_ONLY, self._store.git.git_dir / "objects")
        self._mounts.bind(Kind.WRITABLE, place.scratch)
        self._mounts.bind(Kind.WRITABLE, place.build_cache)
        self._mounts.replace(Kind.WORKSPACE, self._root, place.tree)
        for name, source in self._layered.items():
            self._mounts.layer(self._root / name, source)
