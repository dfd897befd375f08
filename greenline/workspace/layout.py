"""Decides what one command sees of this machine's files.

An outside coding program may write to /tmp and beside the repository, because its scripts and logs live there.
Every other command finds those folders empty, so that nothing left there can sway a test.
"""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from greenline.git.store import Store, cache_root
from greenline.settings import Settings
from greenline.workspace import credentials, sandbox, toolchains
from greenline.workspace.environment import PROGRAM_TMP
from greenline.workspace.folders import is_folder, real
from greenline.workspace.mounts import Kind
from greenline.workspace.place import Place
from greenline.workspace.sandbox import Access
from greenline.workspace.survey import TMP, survey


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
        self._survey = survey(store, settings, variables, layered)
        self._mounts = self._survey.mounts.copy()

    def arguments(self, command: str) -> list[str]:
        """Later steps overrule earlier ones."""
        self._show_needs(command)
        self._set_areas_apart()
        self._layer_homes()
        for secret in credentials.secret_places(self._variables, self._access.setup, self._access.program):
            if not self._survey.holds_repository(secret):
                self._mounts.hide(secret)
        for path in self._writable():
            self._mounts.bind(Kind.WRITABLE, path)
        self._add_greenline()
        return self._mounts.arguments(self._place.blank)

    def _show_needs(self, command: str) -> None:
        """The scripts that the command mentions, and the sockets of a PostgreSQL whose port it may reach."""
        for script in toolchains.scripts_in(command, self._place.checkout):
            folder = toolchains.installation(script.parent)
            self._mounts.bind(Kind.WANTED, script if folder == TMP or self._survey.holds_repository(folder) else folder)
        for port in self._settings.forward_ports:
            for sockets in ("/run/postgresql", TMP):
                self._mounts.bind(Kind.WANTED, Path(sockets, f".s.PGSQL.{port}"))

    def _set_areas_apart(self) -> None:
        for folder in filter(os.path.isdir, (Path("/run"), Path("/var/tmp"))):
            self._mounts.replace(Kind.EMPTY, real(folder))
        if self._access.program:
            self._mounts.replace(Kind.EMPTY, PROGRAM_TMP, self._place.tmp)
            for area in (TMP, *self._survey.areas):
                self._mounts.bind(Kind.SHARED, area)
        else:
            for area in self._survey.areas:
                if not area.is_relative_to(TMP):
                    self._mounts.replace(Kind.EMPTY, real(area))
            self._mounts.replace(Kind.EMPTY, real(TMP), self._place.tmp)

    def _layer_homes(self) -> None:
        """Tools may write to the home folder as usual. What the set-up writes is kept for this workspace alone."""
        for folder in self._survey.homes:
            if self._access.program and folder.is_relative_to(TMP) and self._survey.holds_repository(folder):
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
        yield from credentials.logins_of(self._survey.program)
        for log in self._survey.logs:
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
        self._mounts.replace(Kind.WORKSPACE, place.checkout, place.tree)
        for name, source in self._layered.items():
            self._mounts.layer(place.checkout / name, source)
