"""Turns a shell command into the process that runs it for one workspace, in whichever sandbox this machine has."""

import asyncio
import contextlib
import os
import tempfile
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from pathlib import Path

from greenline.git.store import Store
from greenline.sandbox import bubblewrap, environment, host_tools, seatbelt, status
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import remove
from greenline.sandbox.host_folders import HostFolders, host_folders
from greenline.sandbox.mount_plan import MountPlan
from greenline.sandbox.paths import WorkspacePaths
from greenline.sandbox.ports import forwarding
from greenline.sandbox.process import ProcessSpec
from greenline.settings import Settings

BASH = ("bash", "-o", "pipefail", "-c")
_THREADS_FOR_A_PROCESS = 8
_SPARE_THREADS = 4096  # before Linux 5.14, the user's other programs count too


class Launcher:
    """Making one raises Refusal if commands would run unconfined and the user has not asked for that."""

    def __init__(self, paths: WorkspacePaths, store: Store, settings: Settings) -> None:
        self._paths, self._store, self._settings = paths, store, settings
        self.sandbox = status.require_sandbox(settings)
        self.named: Collection[str] = ()  # the user's variables that the project names
        self.import_roots: Collection[str] = ()  # folders of the tree for PYTHONPATH, where it is not mounted

    def prepared(
        self, command: str, own: Mapping[str, str], access: Access, layered: Mapping[str, Path], mentions: str = ""
    ) -> contextlib.AbstractAsyncContextManager[ProcessSpec]:
        """The process may run while the context lasts, and several may run at once.

        `own` holds further variables, and `layered` the dependency folders to show in the workspace, by name.
        The scripts that `mentions` names are shown like those of the command.
        """
        if self.sandbox == "bubblewrap":
            return self._in_bubblewrap(command, own, access, layered, mentions)
        return self._at_own_path(command, own, access)

    def has_own_loopback(self, access: Access) -> bool:
        return self.sandbox == "bubblewrap" and not (access.network or self._settings.network)

    def rewritten(self, command: str, access: Access = Access()) -> str:  # noqa: B008 - it is frozen
        """Return the command as it must be where the workspace cannot take the checkout's place."""
        if self.sandbox == "bubblewrap":
            return command
        return self._paths.anchor(command if access.program else self._paths.relocate(command))

    def scripts_on_request(self, command: str) -> set[Path]:
        """Return the command's scripts that a sandbox shows only if they are named when it starts."""
        scripts = host_tools.scripts_in(command, self._paths.project) if self.sandbox == "bubblewrap" else ()
        emptied = (script for script in scripts if any(map(script.is_relative_to, ("/tmp", "/var/tmp", "/run"))))
        return {script for script in emptied if not script.is_relative_to(self._paths.checkout)}

    def _surroundings(self, access: Access, layered: Mapping[str, Path]) -> tuple[dict[str, str], HostFolders]:
        settings = self._settings
        program = host_tools.with_scripts(settings.agent_cmd or "", self._paths.project) if access.program else ""
        variables = environment.inherited(settings, access, self.named, program)
        needs = environment.naming_needs(variables, settings, self.named)
        return variables, host_folders(self._store, settings, needs, layered)

    @contextlib.asynccontextmanager
    async def _in_bubblewrap(
        self, command: str, own: Mapping[str, str], access: Access, layered: Mapping[str, Path], mentions: str
    ) -> AsyncIterator[ProcessSpec]:
        paths, settings = self._paths, self._settings

        def planned(folder: Path) -> tuple[MountPlan, list[str], dict[str, str]]:
            variables, host = self._surroundings(access, layered)
            plan = MountPlan(paths, self._store, settings, access, host, folder)
            mounts = plan.arguments(f"{mentions}\n{command}", variables, layered)
            return plan, mounts, environment.confined(variables, paths, settings, access)

        with _temporary_folder(paths.commands) as folder:
            plan, mounts, variables = await asyncio.to_thread(planned, folder)
            network = ["--share-net"] if access.network or settings.network else []
            options = [*bubblewrap.ISOLATE, *network, *mounts, *bubblewrap.DEVICES, "--chdir", str(paths.project)]
            # The kernel holds back a flood of processes until they are next counted. Its own count takes in threads.
            limit = f"ulimit -u {settings.max_processes * _THREADS_FOR_A_PROCESS + _SPARE_THREADS} 2>/dev/null; "
            try:
                async with forwarding(() if network else settings.forward_ports) as (first, fds):
                    # A shell of ours is process 1: bubblewrap then ends only after every other process has.
                    init = ["bash", "-c", f'{limit}{first}"$@"; exit', "greenline"]
                    argv = [str(bubblewrap.executable()), *options, *init, *BASH, command]
                    yield ProcessSpec(argv, Path("/"), environment.with_own(variables, own), contained=True, fds=fds)
            finally:
                plan.take_back_settings()

    @contextlib.asynccontextmanager
    async def _at_own_path(self, command: str, own: Mapping[str, str], access: Access) -> AsyncIterator[ProcessSpec]:
        """Under Seatbelt, or with no sandbox, the workspace cannot take the checkout's place."""
        paths = self._paths
        with _temporary_folder(None) as tmp:  # the workspace's own path is too long for sockets
            inherited, host = await asyncio.to_thread(self._surroundings, access, {})
            variables = environment.unconfined(environment.with_own(inherited, own), paths, tmp)
            if roots := [str(paths.tree / root) for root in self.import_roots]:
                variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *roots]))
            command = self.rewritten(command, access)
            belt: list[str] = []
            if self.sandbox:
                belt, variables = seatbelt.confined(paths, self._store, self._settings, access, host, variables)
            yield ProcessSpec([*belt, *BASH, command], paths.cwd, variables, contained=False)


@contextlib.contextmanager
def _temporary_folder(parent: Path | None) -> Iterator[Path]:
    folder = Path(tempfile.mkdtemp(prefix="gl-", dir=parent))
    try:
        yield folder
    finally:
        remove(folder)
