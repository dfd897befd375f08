"""Which of this machine's folders a batch's commands need, in the home folder and beside the repository."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from weakref import WeakKeyDictionary

from greenline.git.code import Source
from greenline.git.store import Store
from greenline.sandbox import home, host_tools
from greenline.sandbox.folders import is_folder, real
from greenline.sandbox.mounts import Mount, Mounts
from greenline.settings import Settings

TMP = Path("/tmp")
_SYSTEM = re.compile(r"bin|boot|dev|etc|home|lib.*|nix|opt|proc|root|run|sbin|snap|sys|tmp|usr|var")
_LOGS = (".log", ".jsonl")


class HostFolders:
    def __init__(
        self, source: Source, settings: Settings, variables: Mapping[str, str], layered: Iterable[Path]
    ) -> None:
        self._root, self._project, self._home = Path(source.path), Path(source.path, source.folder), real(Path.home())
        self._general = home.general_folders()
        asked = [host_tools.resolve(name, self._project) for name in settings.show_paths]
        self._show_paths = set(map(real, asked))
        self.closed = [
            folder
            for folder in home.closed_folders()
            if not any(folder.is_relative_to(real(path)) for path in (self._root, *asked))
        ]

        lent = () if source.travelled else source.lent
        tools = host_tools.toolchains(variables, [*(self._root / name for name in lent), *layered])
        self._tools = {tool for tool in tools if not self._opens_too_much(tool)}
        self._prefixes = {tool for tool in self._tools if host_tools.installation(tool / "bin") == tool != Path("/")}

        # --agent-cmd with the text of its scripts, and the folders and logs beside the repository that it may write
        self.program = host_tools.with_scripts(settings.agent_cmd, self._project) if settings.agent_cmd else ""
        self._named = self._named_by_program()
        self.areas = [] if source.travelled else list(self._areas_beside())
        self.logs = [] if source.travelled else self._logs_beside()
        self.siblings = [] if source.travelled else self._siblings()
        self.programs_own = {path for path in self._named if self.is_closed(path) and not self._opens_too_much(path)}

        self._of_variables = {path for path in host_tools.named_by_variables(variables) if self._may_show(path)}
        commands = filter(None, (settings.check, settings.setup, settings.lint, settings.agent_cmd))
        scripts = (script for command in commands for script in host_tools.scripts_in(command, self._project))
        self._asked = [*asked, *map(self.around, scripts)]
        self._toolchains = [folder for folder in home.toolchain_folders() if not self._opens_too_much(folder)]
        self.changeable = self._changeable(bool(settings.setup))
        self.mounts = self._tools_shown()

    @cached_property
    def shown(self) -> set[Path]:
        """The paths that every command may read, although they lie in a closed folder."""
        needed = (*self._tools, *self._toolchains, *self._of_variables, *self._asked)
        return {real(path) for path in needed if self.is_closed(path)}

    def is_closed(self, path: Path) -> bool:
        return any(map(real(path).is_relative_to, self.closed))

    def is_asked_for(self, path: Path) -> bool:
        """True if `show_paths` names this very path, which is then shown with any login in it."""
        return real(path) in self._show_paths

    def around(self, script: Path) -> Path:
        """Return the folder that a script may need, or the script alone if that folder holds much else."""
        folder = host_tools.installation(script.parent)
        return folder if folder != TMP and self._may_show(folder) else script

    def _opens_too_much(self, path: Path) -> bool:
        return real(path) in self._general or real(path) in self.closed

    def _may_show(self, path: Path) -> bool:
        ordinary = path.is_dir() or path.is_file()
        return ordinary and not self.holds_repository(path) and not self._opens_too_much(path)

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

    def _siblings(self) -> list[Path]:
        """The other repositories in a parent folder that commands do not see as it is."""
        if self._root.parent not in self.areas and TMP not in self._root.parent.parents:
            return []
        found = (git.parent for git in self._root.parent.glob("*/.git"))
        return [sibling for sibling in found if not any(path.is_relative_to(sibling) for path in self._named)]

    def _changeable(self, with_setup: bool) -> list[Path]:
        """The folders to which tools expect to write. A set-up may install into any toolchain that the user could."""
        found = [*self._toolchains, *filter(self.is_closed, (*self._prefixes, *self._of_variables))]
        if with_setup:
            found += [prefix for prefix in self._prefixes if os.access(prefix, os.W_OK)]
        folders = {real(path) for path in found if os.path.isdir(path)} - {Path("/"), TMP, Path("/usr")}
        return [path for path in folders if not path.is_relative_to(self._root) and folders.isdisjoint(path.parents)]

    def _tools_shown(self) -> Mounts:
        """Brings back what lies in an emptied folder, and keeps an outside program from changing toolchains."""
        mounts = Mounts()
        # In the home folder, what lies beside a `bin` may be the tool's login.
        beside = {tool.parent for tool in self._tools if tool.name == "bin" and not self.is_closed(tool)}
        wanted = {*self._of_variables, *self._asked, *self._toolchains, *filter(self._may_show, beside)}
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
    commands = (settings.agent_cmd, settings.setup, settings.check, settings.lint)
    key = (commands, settings.show_paths, tuple(variables.items()), tuple(layered.values()))
    if key not in known:
        known[key] = HostFolders(store.source, settings, variables, layered.values())
    return known[key]
