"""Decides what one command sees of this machine's files, and turns that into the fewest arguments for bubblewrap."""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from greenline.git.code import Source
from greenline.git.store import Store, cache_root
from greenline.sandbox import bubblewrap, environment, host_tools
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.environment import PROGRAM_TMP
from greenline.sandbox.folders import is_folder, real, remove
from greenline.sandbox.paths import WorkspacePaths
from greenline.settings import Settings

_Parts = tuple[str, ...]
_ROOT: _Parts = ("/",)


class Mount(Enum):
    READ_ONLY = auto()
    WANTED = auto()  # read-only, and only where it would be missing from an EMPTY folder
    EMPTY = auto()  # the command's own
    HIDDEN = auto()
    LAYERED = auto()  # the host's files, with changes kept apart
    SHARED = auto()  # the host's, writable but for what is READ_ONLY or HIDDEN below it
    WRITABLE = auto()
    WORKSPACE = auto()  # it covers every wish below it but LAYERED ones


class _Mount(NamedTuple):
    kind: Mount
    words: tuple[str, ...]  # bubblewrap's, without the target; none for a hidden file
    backing: Path | None = None  # the folder behind it, if earlier commands could write there


class Mounts:
    """The deepest wish for a path holds, and of two for one path the later. The rest is read-only."""

    def __init__(self) -> None:
        self._wishes: dict[_Parts, _Mount] = {}

    def copy(self) -> "Mounts":
        twin = Mounts()
        twin._wishes = dict(self._wishes)
        return twin

    def bind(self, kind: Mount, path: Path) -> None:
        """The host's own `path`, if there is one."""
        if os.path.exists(path):
            target = real(path)
            flag = "--bind-try" if kind in (Mount.SHARED, Mount.WRITABLE) else "--ro-bind-try"
            self._wishes[target.parts] = _Mount(kind, (flag, str(target)))
            if target != path:  # a link in an EMPTY folder is gone, so it is made again
                self._wishes.setdefault(path.parts, _Mount(Mount.WANTED, ("--symlink", str(target))))

    def replace(self, kind: Mount, path: Path, backing: Path | None = None) -> None:
        """`backing`, or else a folder in memory, in the place of `path`."""
        self._wishes[path.parts] = _Mount(kind, ("--bind", str(backing)) if backing else ("--tmpfs",), backing)

    def hide(self, path: Path, wholly: bool = False) -> None:
        """Unless `wholly`, a wish for something inside it still holds."""
        if os.path.exists(path) and not path.is_char_device():
            parts = real(path).parts
            if wholly:
                self._wishes = {at: wish for at, wish in self._wishes.items() if at[: len(parts)] != parts}
            self._wishes[parts] = _Mount(Mount.HIDDEN, ("--tmpfs",) if path.is_dir() else ())

    def layer(self, path: Path, *sources: Path, keep_in: Path | None = None) -> None:
        """`sources`, lowest first, at `path`. Changes go to `keep_in`, or are thrown away."""
        words = [word for source in sources for word in ("--overlay-src", str(source))]
        words += ["--overlay", str(keep_in / "upper"), str(keep_in / "work")] if keep_in else ["--tmp-overlay"]
        self._wishes[path.parts] = _Mount(Mount.LAYERED, tuple(words))

    def arguments(self, blank: Path) -> list[str]:
        """`blank` is an empty file, to show in the place of hidden ones."""
        made = {_ROOT: _Mount(Mount.READ_ONLY, ("--ro-bind", "/"))}
        for at in sorted(self._wishes.keys() - {_ROOT}):
            depth = next(depth for depth in range(len(at) - 1, 0, -1) if at[:depth] in made)
            wish, cover = self._wishes[at], made[at[:depth]]
            if not _needed(wish.kind, cover.kind):
                continue
            path = os.path.join(*at)
            if cover.backing:
                _clear_way(cover.backing, at[depth:], "--symlink" not in wish.words and not os.path.isfile(path))
            elif cover.kind is Mount.SHARED:  # a mount point cannot be renamed, and so carried out of its cover
                for between in (at[:end] for end in range(depth + 1, len(at))):
                    made[between] = _Mount(Mount.SHARED, ("--bind-try", os.path.join(*between)))
            elif cover.kind in (Mount.READ_ONLY, Mount.WANTED) and not os.path.exists(path):
                _open_up(made, next(filter(os.path.exists, Path(path).parents)))
            made[at] = wish if wish.words else wish._replace(words=("--ro-bind", str(blank)))
        return [word for at in sorted(made) for word in (*made[at].words, os.path.join(*at))]


def _needed(wish: Mount, cover: Mount) -> bool:
    if cover is Mount.WORKSPACE:
        return wish is Mount.LAYERED
    if wish is Mount.WANTED:
        return cover is Mount.EMPTY
    if wish is Mount.READ_ONLY:
        return cover in (Mount.EMPTY, Mount.HIDDEN, Mount.SHARED)
    if wish is Mount.HIDDEN:
        return cover not in (Mount.EMPTY, Mount.HIDDEN)
    if wish in (Mount.SHARED, Mount.LAYERED):
        return cover not in (Mount.HIDDEN, Mount.SHARED if wish is Mount.SHARED else Mount.WRITABLE)
    return True


def _clear_way(backing: Path, way: _Parts, to_folder: bool) -> None:
    """Bubblewrap would follow a link that an earlier command left on the way to a mount point."""
    step = backing
    for name in way:
        if not is_folder(step := step / name):
            break
    else:
        if to_folder:
            return
    remove(step)


def _open_up(made: dict[_Parts, _Mount], folder: Path) -> None:
    """Rebuilds a read-only folder from its entries, so that a mount point can be made in it.

    The repository's path need not exist on a cluster's node.
    """
    made[folder.parts] = _Mount(Mount.EMPTY, ("--tmpfs",))
    with contextlib.suppress(PermissionError):
        for entry in folder.iterdir():
            words = ("--symlink", os.readlink(entry)) if entry.is_symlink() else ("--ro-bind-try", str(entry))
            if is_folder(entry) or entry.is_symlink() or entry.is_file():
                made.setdefault(entry.parts, _Mount(Mount.READ_ONLY, words))


TMP = Path("/tmp")
_SYSTEM = re.compile(r"bin|boot|dev|etc|home|lib.*|nix|opt|proc|root|run|sbin|snap|sys|tmp|usr|var")
_HOMES = ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_HOME", "GOPATH", "GRADLE_USER_HOME")
_LOGS = (".log", ".jsonl")


class HostFolders:
    def __init__(
        self, source: Source, settings: Settings, variables: Mapping[str, str], layered: Iterable[Path]
    ) -> None:
        self._root, self._project, self._home = Path(source.path), Path(source.path, source.folder), real(Path.home())
        lent = () if source.travelled else source.lent
        self._tools = host_tools.toolchains(variables, [*(self._root / name for name in lent), *layered])
        self._prefixes = {tool for tool in self._tools if host_tools.installation(tool / "bin") == tool != Path("/")}

        # --agent-cmd with the text of its scripts, and the folders and logs beside the repository that it may write
        self.program = host_tools.with_scripts(settings.agent_cmd, self._project) if settings.agent_cmd else ""
        self._named = self._named_by_program()
        self.areas = [] if source.travelled else list(self._areas_beside())
        self.logs = [] if source.travelled else self._logs_beside()

        self.homes = self._homes(variables, bool(settings.setup))
        self.mounts = self._tools_shown(variables)
        if self._root.parent in self.areas or (TMP in self._root.parent.parents and not source.travelled):
            for sibling in self._root.parent.glob("*/.git"):
                if not any(path.is_relative_to(sibling.parent) for path in self._named):
                    self.mounts.bind(Mount.READ_ONLY, sibling.parent)

    def holds_repository(self, folder: Path) -> bool:
        return self._root.is_relative_to(folder)

    def _named_by_program(self) -> set[Path]:
        """The paths that it mentions, also through a variable, outside the repository and the toolchains."""
        words = set(re.findall(r"\w+", self.program)) - {"HOME", "PATH", "PWD", "OLDPWD", "TMPDIR", "_"}
        values = {Path(value) for name, value in os.environ.items() if name in words and value.startswith("/")}
        others = [self._root, *(prefix for prefix in self._prefixes if not self.holds_repository(prefix))]
        named = host_tools.named_in(self.program, self._project) | values
        return {path for path in named if not any(map(path.is_relative_to, others))}

    def _areas_beside(self) -> Iterator[Path]:
        """The repository's parent, if the program mentions anything in it. Of `/` and home, only what it mentions."""
        parent = self._root.parent
        entries = {path.relative_to(parent).parts[:1] for path in self._named if path.is_relative_to(parent)}
        if parent not in (self._home, Path("/")):
            if entries and parent.is_dir():
                yield parent
            return
        for (name,) in filter(None, entries):
            if not (name.startswith(".") or _SYSTEM.fullmatch(name)) and is_folder(parent / name):
                yield parent / name

    def _logs_beside(self) -> list[Path]:
        logs = [path for path in self._named if path.suffix in _LOGS and path.parent == self._root.parent]
        return logs if self._root.parent in (self._home, Path("/")) else []

    def _homes(self, variables: Mapping[str, str], with_setup: bool) -> list[Path]:
        """The folders to which tools expect to write. A set-up may install into any toolchain that the user could."""
        folders = {self._home, *(real(Path(variables[name])) for name in _HOMES if variables.get(name))}
        if with_setup:
            folders |= {real(prefix) for prefix in self._prefixes if os.access(prefix, os.W_OK)}
        folders = {path for path in folders - {Path("/"), TMP, Path("/usr")} if os.path.isdir(path)}
        return [path for path in folders if not path.is_relative_to(self._root) and folders.isdisjoint(path.parents)]

    def _tools_shown(self, variables: Mapping[str, str]) -> Mounts:
        """Brings back what lies in an emptied folder, and keeps an outside program from changing toolchains."""
        mounts = Mounts()
        wanted = host_tools.named_by_variables(variables) | {tool.parent for tool in self._tools if tool.name == "bin"}
        wanted = {path for path in wanted if not self.holds_repository(path) and (path.is_dir() or path.is_file())}
        for path in wanted | {Path("/etc/resolv.conf"), Path.home()} - {self._home}:
            mounts.bind(Mount.WANTED, path)
        programs_own = {path.parent for path in self._named}
        for tool in self._tools:
            mounts.bind(Mount.WANTED if tool in programs_own or self.holds_repository(tool) else Mount.READ_ONLY, tool)
        return mounts


_known_hosts: WeakKeyDictionary[Store, dict[object, HostFolders]] = WeakKeyDictionary()


def host_folders(
    store: Store, settings: Settings, variables: Mapping[str, str], layered: Mapping[str, Path]
) -> HostFolders:
    known = _known_hosts.setdefault(store, {})
    key = (settings.agent_cmd, bool(settings.setup), tuple(variables.items()), tuple(layered.values()))
    if key not in known:
        known[key] = HostFolders(store.source, settings, variables, layered.values())
    return known[key]


class MountPlan:
    def __init__(
        self,
        paths: WorkspacePaths,
        store: Store,
        settings: Settings,
        access: Access,
        variables: Mapping[str, str],
        layered: Mapping[str, Path],
    ) -> None:
        """`layered` holds the dependency folders to show in the workspace, by their name there."""
        self._paths, self._store, self._settings, self._access = paths, store, settings, access
        self._variables, self._layered = variables, layered
        self._host = host_folders(store, settings, variables, layered)
        self._mounts = self._host.mounts.copy()

    def arguments(self, command: str) -> list[str]:
        """Later steps overrule earlier ones."""
        self._show_needs(command)
        self._set_areas_apart()
        self._layer_homes()
        for secret in environment.secret_places(self._variables, self._access.setup, self._access.program):
            if not self._host.holds_repository(secret):
                self._mounts.hide(secret)
        for path in self._writable():
            self._mounts.bind(Mount.WRITABLE, path)
        self._add_greenline()
        return self._mounts.arguments(self._paths.blank)

    def _show_needs(self, command: str) -> None:
        """The scripts that the command mentions, and the sockets of a PostgreSQL whose port it may reach."""
        for script in host_tools.scripts_in(command, self._paths.project):
            folder = host_tools.installation(script.parent)
            self._mounts.bind(Mount.WANTED, script if folder == TMP or self._host.holds_repository(folder) else folder)
        for port in self._settings.forward_ports:
            for sockets in ("/run/postgresql", TMP):
                self._mounts.bind(Mount.WANTED, Path(sockets, f".s.PGSQL.{port}"))

    def _set_areas_apart(self) -> None:
        for folder in filter(os.path.isdir, (Path("/run"), Path("/var/tmp"))):
            self._mounts.replace(Mount.EMPTY, real(folder))
        if self._access.program:
            self._mounts.replace(Mount.EMPTY, PROGRAM_TMP, self._paths.tmp)
            for area in (TMP, *self._host.areas):
                self._mounts.bind(Mount.SHARED, area)
        else:
            for area in self._host.areas:
                if not area.is_relative_to(TMP):
                    self._mounts.replace(Mount.EMPTY, real(area))
            self._mounts.replace(Mount.EMPTY, real(TMP), self._paths.tmp)

    def _layer_homes(self) -> None:
        """Tools may write to the home folder as usual. What the set-up writes is kept for this workspace alone."""
        for folder in self._host.homes:
            if self._access.program and folder.is_relative_to(TMP) and self._host.holds_repository(folder):
                continue  # it is beside the repository
            if not bubblewrap.can_layer(folder):
                self._mounts.bind(Mount.READ_ONLY, folder)
                continue
            kept = self._paths.layers / hashlib.sha256(bytes(folder)).hexdigest()[:12]
            if self._access.setup and bubblewrap.can_keep_layer(folder, self._paths.folder.parent):
                for half in ("upper", "work"):
                    (kept / half).mkdir(parents=True, exist_ok=True)
                self._mounts.layer(folder, folder, keep_in=kept)
            elif self._access.setup:
                self._mounts.bind(Mount.READ_ONLY, folder)  # an error is better than an installation that vanishes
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
        for folder in self._paths.caches(self._settings, inside=False):
            if not os.path.exists(folder):
                folder.mkdir(parents=True, exist_ok=True)
            yield folder
        if not self._access.program:
            return
        yield from map(self._paths.locate, self._access.folders)
        yield from environment.logins_of(self._host.program)
        for log in self._host.logs:
            with contextlib.suppress(OSError):
                log.open("a").close()
            yield log

    def _add_greenline(self) -> None:
        """Hides its state, the other workspaces and the held-out tests, and puts this workspace in place."""
        paths, holdout = self._paths, self._settings.holdout_dir
        for name in (str(cache_root()), self._store.source.git_dir, os.environ.get("GREENLINE_STATE_DIR"), holdout):
            if name:
                self._mounts.hide(paths.locate(name), wholly=True)
        if not holdout:
            self._mounts.bind(Mount.READ_ONLY, self._store.git.git_dir / "objects")
        self._mounts.bind(Mount.WRITABLE, paths.scratch)
        self._mounts.bind(Mount.WRITABLE, paths.build_cache)
        self._mounts.replace(Mount.WORKSPACE, paths.checkout, paths.tree)
        for name, source in self._layered.items():
            self._mounts.layer(paths.checkout / name, source)
