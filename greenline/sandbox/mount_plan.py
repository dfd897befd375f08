"""Decides what one command sees of this machine's files under bubblewrap."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path

from greenline.git.store import Store, cache_root
from greenline.sandbox import bubblewrap, home, host_tools
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.environment import PROGRAM_TMP
from greenline.sandbox.folders import is_folder, reachable, real, remove
from greenline.sandbox.host_folders import TMP, HostFolders
from greenline.sandbox.mounts import Mount
from greenline.sandbox.paths import WorkspacePaths, prepared_data
from greenline.settings import Settings

_SOCKETS = re.compile(r"gl-ray-.*|ray|ssh-.*|tmux-.*|\.X11-unix")  # in /tmp; each can start a program outside


class MountPlan:
    def __init__(
        self, paths: WorkspacePaths, store: Store, settings: Settings, access: Access, host: HostFolders, own: Path
    ) -> None:
        """`own` is an empty folder that lasts as long as the command."""
        self._paths, self._store, self._settings, self._access = paths, store, settings, access
        self._host, self._own = host, own
        self._mounts = host.mounts.copy()
        self._lent_settings: dict[Path, bytes] = {}

    def arguments(self, command: str, variables: Mapping[str, str], layered: Mapping[str, Path]) -> list[str]:
        """`layered` holds the dependency folders to show in the workspace. Later steps overrule earlier ones."""
        self._show_needs(command)
        self._set_areas_apart()
        for folder in self._host.closed:
            self._stand_in(folder).mkdir(parents=True, exist_ok=True)
            self._mounts.replace(Mount.EMPTY, folder, self._stand_in(folder))
        # A trial costs a process, and one of the home folder answers for all that is in it.
        layerable = list(filter(bubblewrap.can_layer, self._host.closed))
        for folder in self._host.changeable:
            self._layer(folder, tried=next(filter(folder.is_relative_to, layerable), None))
        self._give_settings()
        self._hide_secrets(variables)
        for path in self._writable():
            self._mounts.bind(Mount.WRITABLE, path)
        self._add_greenline(layered)
        for folder in () if self._access.setup else self._host.closed:
            self._show_installed(self._kept(folder) / "home", folder, self._stand_in(folder))
        return self._mounts.arguments(self._paths.blank)

    def take_back_settings(self) -> None:
        """A set-up's home folder is kept, and the copies of the user's settings must not be kept with it."""
        for folder in self._host.closed if self._access.setup else ():
            top = self._stand_in(folder)
            for copy, content in self._lent_settings.items():
                if not (copy.is_relative_to(top) and reachable(top, str(copy.relative_to(top)))):
                    continue
                if copy.is_symlink() or not copy.is_file() or copy.read_bytes() == content:
                    remove(copy)
                else:  # the set-up has added to it
                    copy.write_bytes(home.anonymous(copy.read_bytes()))

    def _show_needs(self, command: str) -> None:
        """The scripts that the command mentions, and the sockets of a PostgreSQL whose port it may reach."""
        for script in host_tools.scripts_in(command, self._paths.project):
            if not self._host.is_closed(script):  # or an agent could open the home folder by naming a file there
                self._mounts.bind(Mount.WANTED, self._host.around(script))
        for port in self._settings.forward_ports:
            for sockets in ("/run/postgresql", TMP):
                self._mounts.bind(Mount.WANTED, Path(sockets, f".s.PGSQL.{port}"))
        for path in self._host.programs_own if self._access.program else ():
            self._mounts.bind(Mount.WANTED, path)

    def _set_areas_apart(self) -> None:
        for sibling in self._host.siblings:
            in_programs_area = self._access.program and sibling.parent in self._host.areas
            if in_programs_area or not self._host.is_closed(sibling):
                self._mounts.bind(Mount.READ_ONLY, sibling)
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

    def _kept(self, folder: Path) -> Path:
        """Where the set-up's changes to a folder of the host are kept."""
        return self._paths.layers / _name_for(folder)

    def _stand_in(self, closed: Path) -> Path:
        """The folder that the command finds in the place of a closed one."""
        return self._kept(closed) / "home" if self._access.setup else self._own / _name_for(closed)

    def _layer(self, folder: Path, tried: Path | None) -> None:
        """Tools may write to their folders as usual. Only what the set-up writes is kept, and apart from the user's."""
        kept = self._kept(folder)
        if not (tried or bubblewrap.can_layer(folder)) or kept.is_relative_to(folder):
            self._mounts.bind(Mount.READ_ONLY, folder)
        elif not self._access.setup:
            self._mounts.layer(folder, folder, *filter(_has_entries, [kept / "upper"]))
        elif bubblewrap.can_keep_layer(tried or folder, self._paths.folder.parent):
            for half in ("upper", "work"):
                (kept / half).mkdir(parents=True, exist_ok=True)
            self._mounts.layer(folder, folder, keep_in=kept)
        else:
            self._mounts.bind(Mount.READ_ONLY, folder)  # an error is better than an installation that vanishes

    def _give_settings(self) -> None:
        """Tools find their settings, and only a set-up of the user's own finds the logins in them."""
        for file in home.settings_files():
            original = file.read_bytes()
            content = original if self._access.logins else home.anonymous(original)
            closed = next((folder for folder in self._host.closed if folder in file.parents), None)
            if closed and self._host.shown.isdisjoint((file, *file.parents)):
                copy = self._stand_in(closed) / file.relative_to(closed)  # so that a command may change it
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(content)
                self._lent_settings[copy] = content
                continue
            self._mounts.bind(Mount.WANTED, file)
            if content != original and not self._host.is_asked_for(file):
                (copy := self._own / _name_for(file)).write_bytes(content)
                self._mounts.substitute(real(file), copy)

    def _hide_secrets(self, variables: Mapping[str, str]) -> None:
        secrets = home.private_files(variables)
        secrets += [TMP / name for name in os.listdir(TMP) if _SOCKETS.fullmatch(name)]
        for login in home.registry_logins():
            if self._access.logins:
                self._mounts.bind(Mount.WANTED, login)
            else:
                secrets.append(login)
        for secret in secrets:
            if not (self._host.holds_repository(secret) or self._host.is_asked_for(secret)):
                self._mounts.hide(secret)

    def _writable(self) -> Iterator[Path]:
        for folder in self._paths.caches(self._settings, inside=False):
            if not os.path.exists(folder):
                folder.mkdir(parents=True, exist_ok=True)
            yield folder
        if not self._access.program:
            return
        yield from map(self._paths.locate, self._access.folders)
        yield from home.program_logins(self._host.program)
        for log in self._host.logs:
            with contextlib.suppress(OSError):
                log.open("a").close()
            yield log

    def _add_greenline(self, layered: Mapping[str, Path]) -> None:
        """Hides its state, the other workspaces and the held-out tests, and puts this workspace in place."""
        paths, holdout = self._paths, self._settings.holdout_dir
        for name in (str(cache_root()), self._store.source.git_dir, os.environ.get("GREENLINE_STATE_DIR"), holdout):
            if name:
                self._mounts.hide(paths.locate(name), wholly=True)
        if not holdout:
            self._mounts.bind(Mount.READ_ONLY, self._store.git.git_dir / "objects")
        if self._settings.services:
            self._mounts.bind(Mount.READ_ONLY, prepared_data())
        self._mounts.bind(Mount.WRITABLE, paths.scratch)
        self._mounts.bind(Mount.WRITABLE, paths.build_cache)
        self._mounts.replace(Mount.WORKSPACE, paths.checkout, paths.tree)
        for name, source in layered.items():
            self._mounts.layer(paths.checkout / name, source)

    def _show_installed(self, kept: Path, seen_at: Path, stand_in: Path) -> None:
        """Brings what the set-up left in its home folder into this command's, around all that is there already."""
        for entry in kept.iterdir() if is_folder(kept) else ():
            target, copy = seen_at / entry.name, stand_in / entry.name
            if self._mounts.has(target):
                continue
            if not is_folder(entry):
                if (entry.is_symlink() or entry.is_file()) and not is_folder(copy):
                    remove(copy)
                    shutil.copy2(entry, copy, follow_symlinks=False)
            elif self._mounts.has_below(target) or copy.exists() or not _has_entries(entry):
                if not copy.is_file():
                    copy.mkdir(exist_ok=True)
                    self._show_installed(entry, target, copy)
            elif bubblewrap.can_layer(self._paths.folder.parent):
                self._mounts.layer(target, entry)
            else:
                self._mounts.substitute(target, entry)


def _name_for(path: Path) -> str:
    return hashlib.sha256(bytes(path)).hexdigest()[:12]


def _has_entries(folder: Path) -> bool:
    return is_folder(folder) and any(folder.iterdir())
