"""What a batch's commands need of this machine. It is worked out once, as commands start by the thousand."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.git.code import Source
from greenline.git.store import Store
from greenline.settings import Settings
from greenline.workspace import toolchains
from greenline.workspace.folders import is_folder, real
from greenline.workspace.mounts import Kind, Mounts

TMP = Path("/tmp")
_ROOT = Path("/")
_SYSTEM = re.compile(r"bin|boot|dev|etc|home|lib.*|nix|opt|proc|root|run|sbin|snap|sys|tmp|usr|var")
_HOMES = ("XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_HOME", "GOPATH", "GRADLE_USER_HOME")
_LOGS = (".log", ".jsonl")


class Survey:
    def __init__(
        self, source: Source, settings: Settings, variables: Mapping[str, str], layered: Iterable[Path]
    ) -> None:
        self._root, self._home = Path(source.path), real(Path.home())
        lent = () if source.travelled else source.lent
        self._tools = toolchains.toolchains(variables, [*(self._root / name for name in lent), *layered])
        self._prefixes = {tool for tool in self._tools if toolchains.installation(tool / "bin") == tool != _ROOT}

        # --agent-cmd with the text of its scripts, and the folders and logs beside the repository that it may write
        self.program = toolchains.with_scripts(settings.agent_cmd, self._root) if settings.agent_cmd else ""
        self._named = self._named_by_program()
        self.areas = [] if source.travelled else list(self._areas_beside())
        self.logs = [] if source.travelled else self._logs_beside()

        self.homes = self._homes(variables, bool(settings.setup))
        self.mounts = self._tools_shown(variables)
        if self._root.parent in self.areas or (TMP in self._root.parent.parents and not source.travelled):
            for sibling in self._root.parent.glob("*/.git"):
                if not any(path.is_relative_to(sibling.parent) for path in self._named):
                    self.mounts.bind(Kind.READ_ONLY, sibling.parent)

    def holds_repository(self, folder: Path) -> bool:
        return self._root.is_relative_to(folder)

    def _named_by_program(self) -> set[Path]:
        """The paths that it mentions, also through a variable, outside the repository and the toolchains."""
        words = set(re.findall(r"\w+", self.program)) - {"HOME", "PATH", "PWD", "OLDPWD", "TMPDIR", "_"}
        values = {Path(value) for name, value in os.environ.items() if name in words and value.startswith("/")}
        others = [self._root, *(prefix for prefix in self._prefixes if not self.holds_repository(prefix))]
        named = toolchains.named_in(self.program, self._root) | values
        return {path for path in named if not any(map(path.is_relative_to, others))}

    def _areas_beside(self) -> Iterator[Path]:
        """The repository's parent, if the program mentions anything in it. Of `/` and home, only what it mentions."""
        parent = self._root.parent
        entries = {path.relative_to(parent).parts[:1] for path in self._named if path.is_relative_to(parent)}
        if parent not in (self._home, _ROOT):
            if entries and parent.is_dir():
                yield parent
            return
        for (name,) in filter(None, entries):
            if not (name.startswith(".") or _SYSTEM.fullmatch(name)) and is_folder(parent / name):
                yield parent / name

    def _logs_beside(self) -> list[Path]:
        logs = [path for path in self._named if path.suffix in _LOGS and path.parent == self._root.parent]
        return logs if self._root.parent in (self._home, _ROOT) else []

    def _homes(self, variables: Mapping[str, str], with_setup: bool) -> list[Path]:
        """The folders to which tools expect to write. A set-up may install into any toolchain that the user could."""
        folders = {self._home, *(real(Path(variables[name])) for name in _HOMES if variables.get(name))}
        if with_setup:
            folders |= {real(prefix) for prefix in self._prefixes if os.access(prefix, os.W_OK)}
        folders = {path for path in folders - {_ROOT, TMP, Path("/usr")} if os.path.isdir(path)}
        return [path for path in folders if not path.is_relative_to(self._root) and folders.isdisjoint(path.parents)]

    def _tools_shown(self, variables: Mapping[str, str]) -> Mounts:
        """Brings back what lies in an emptied folder, and keeps an outside program from changing toolchains."""
        mounts = Mounts()
        wanted = toolchains.named_by_variables(variables) | {tool.parent for tool in self._tools if tool.name == "bin"}
        wanted = {path for path in wanted if not self.holds_repository(path) and (path.is_dir() or path.is_file())}
        for path in wanted | {Path("/etc/resolv.conf"), Path.home()} - {self._home}:
            mounts.bind(Kind.WANTED, path)
        programs_own = {path.parent for path in self._named}
        for tool in self._tools:
            mounts.bind(Kind.WANTED if tool in programs_own or self.holds_repository(tool) else Kind.READ_ONLY, tool)
        return mounts


_surveys: WeakKeyDictionary[Store, dict[object, Survey]] = WeakKeyDictionary()


def survey(store: Store, settings: Settings, variables: Mapping[str, str], layered: Mapping[str, Path]) -> Survey:
    known = _surveys.setdefault(store, {})
    key = (settings.agent_cmd, bool(settings.setup), tuple(variables.items()), tuple(layered.values()))
    if key not in known:
        known[key] = Survey(store.source, settings, variables, layered.values())
    return known[key]
