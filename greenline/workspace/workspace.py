"""A folder in which one agent or one trial works."""

import asyncio
import contextlib
import fcntl
import itertools
import os
import tempfile
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path

from greenline.errors import Refusal
from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.sandbox import bubblewrap, environment
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import remove, renew
from greenline.sandbox.mounts import Layout
from greenline.sandbox.paths import WorkspacePaths
from greenline.sandbox.ports import forwarding
from greenline.sandbox.process import KEPT_BYTES, Exit, Launch, clip, run_process
from greenline.settings import Settings
from greenline.workspace import dependencies
from greenline.workspace.checkout import Checkout
from greenline.workspace.dependencies import Dependencies
from greenline.workspace.hide_holdout import Veiled, veil

_BASH = ("bash", "-o", "pipefail", "-c")


class Workspace:
    def __init__(self, store: Store, settings: Settings, place: WorkspacePaths, slot: int) -> None:
        self.store, self.settings, self.slot = store, settings, slot
        self.path = place.tree
        self.scratch = place.scratch  # emptied by `checkout`; writable, and at this same path, for commands
        self._place, self._confined = place, bubblewrap.confines(settings)
        self._tree = Checkout(store, place.tree, place.folder / "index")
        self._supplies = Dependencies(place, store.source, settings)
        self._head = self._files = ""  # the last commit to git inside, and the commit or tree last seen
        self._setup_key: str | None = None  # of the last set-up, whether or not it failed
        self._setup_due = False
        self._veiled = Veiled("")
        self._import_roots: tuple[str, ...] = ()

    @property
    def seen_at(self) -> str:
        """The workspace's path as its commands see it."""
        return self.store.source.path if self._confined else str(self.path)

    async def checkout(self, commit: str, head: str | None = None) -> Exit | None:
        """Leaves exactly the commit's files and the supplies. Returns the failure of `setup`, if any.

        To git inside the workspace, `head` is the last commit, and the difference is staged.
        """
        self._veiled = await veil(self.store, commit) if self.settings.holdout_dir else Veiled(commit)
        self._head, self._files, self._setup_due = head or commit, commit, False
        commit = self._veiled.commit
        self._setup_key = await self._key_for(commit)
        failure = None
        if self._setup_key != self._supplies.prepared_for:
            await asyncio.to_thread(self._supplies.forget)
            if self._setup_key:
                failure = await self._set_up(commit, self._setup_key)
        await self._reset(commit)
        if not self._confined:
            self._import_roots = await dependencies.roots(self.store, self._place, commit, self.run)
        return failure

    async def stray_imports(self) -> dict[str, Path]:
        """The project's Python modules that a command would import from outside the workspace, and from where."""
        return await dependencies.strays(self.store, self._place, self._files, self.run)

    async def _key_for(self, files: str) -> str | None:
        return self._supplies.setup_key(await self.store.files(files)) if self.settings.setup else None

    async def _reset(self, commit: str, for_setup: bool = False) -> None:
        """It needs no git if the same commit lies there untouched, as it often does between a train's commands."""
        names = self._supplies.names
        label = ascii(
            (commit, self._head, names, self._supplies.prepared_for, self._confined, self.settings.holdout_dir)
        )
        await asyncio.to_thread(self._empty_side_folders)
        if not for_setup and await asyncio.to_thread(self._tree.is_sealed, label):
            return
        await self._tree.reset(commit, names)
        if copies := await asyncio.to_thread(self._supplies.provide, for_setup):
            await self._tree.restore(commit)  # a tracked file wins over a copy
        if self.settings.holdout_dir:
            await self._tree.write_git_dir((await veil(self.store, self._head)).commit, names, alone=commit)
        else:
            await self._tree.write_git_dir(self._head, names)
        if not copies and not for_setup:  # the original of a copy may change meanwhile
            await self._tree.seal(label)

    def _empty_side_folders(self) -> None:
        renew(self.scratch)
        renew(self._place.tmp)
        self._place.build_cache.mkdir(parents=True, exist_ok=True)
        self._place.blank.touch()

    async def _set_up(self, commit: str, key: str) -> Exit | None:
        assert self.settings.setup
        await self._reset(commit, for_setup=True)
        done = await self.run(self.settings.setup, access=Access(network=True, setup=True))
        if done.code:
            await asyncio.to_thread(self._supplies.forget)
            return done
        self._supplies.keep(key, await self._tree.untracked(self._supplies.given))
        return None

    async def snapshot(self, base: Code) -> Code:
        """The files as they are now, ignored ones aside, as work on `base`."""
        return await self.store.work(await self._capture(), base)

    async def _capture(self) -> str:
        if tree := await self._tree.capture(self._supplies.names):
            self._files = await self._veiled.lift(self.store, tree)
            self._setup_due = await self._key_for(tree) != self._setup_key
            return self._files
        return await self.store.tree(self._files)

    async def run(
        self,
        command: str,
        *,
        env: Mapping[str, str] = {},
        stdin: str = "",
        timeout: float | None = None,
        access: Access = Access(),  # noqa: B008 - it is frozen
        keep: int = KEPT_BYTES,
    ) -> Exit:
        """Runs `command` with bash and `pipefail` at the workspace's root.

        If a snapshot has shown a changed manifest, the set-up runs first.
        """
        note = ""
        if self._setup_due and (failure := await self.checkout(await self._capture(), self._head)):
            output = clip(failure.output.strip(), 4000)
            note = f"[a manifest changed, and the set-up now fails (exit {failure.code}):\n{output}]\n"
        own = {"GREENLINE_SLOT": str(self.slot), **env}
        async with (self._in_sandbox if self._confined else self._in_the_open)(command, own, access) as launch:
            seconds = timeout or self.settings.command_timeout
            done = await run_process(launch, stdin, seconds, self.settings.memory_mb, keep)
        return done.but(output=note + done.output) if note else done

    @contextlib.asynccontextmanager
    async def _in_sandbox(self, command: str, own: dict[str, str], access: Access) -> AsyncIterator[Launch]:
        place, settings = self._place, self.settings

        def plan() -> tuple[list[str], dict[str, str]]:
            variables = environment.inherited(settings, access)
            layered = {} if access.setup else self._supplies.layered()
            mounts = Layout(place, self.store, settings, access, variables, layered).arguments(command)
            return mounts, environment.confined(variables, place, settings, access)

        mounts, variables = await asyncio.to_thread(plan)
        network = ["--share-net"] if access.network or settings.network else []
        options = [*bubblewrap.ISOLATE, *network, *mounts, *bubblewrap.DEVICES, "--chdir", self.seen_at]
        async with forwarding(() if network else settings.forward_ports) as (first, fds):
            # A shell of ours is process 1: bubblewrap then ends only after every other process has.
            init = ["bash", "-c", f'{first}"$@"; exit', "greenline"]
            argv = [str(bubblewrap.executable()), *options, *init, *_BASH, command]
            yield Launch(argv, Path("/"), variables | own, contained=True, fds=fds)

    @contextlib.asynccontextmanager
    async def _in_the_open(self, command: str, own: dict[str, str], access: Access) -> AsyncIterator[Launch]:
        tmp = Path(tempfile.mkdtemp(prefix="gl-"))  # the workspace's own path is too long for sockets
        try:
            variables = environment.unconfined(environment.inherited(self.settings, access) | own, self._place, tmp)
            if self._import_roots:
                roots = (str(self.path / root) for root in self._import_roots)
                variables["PYTHONPATH"] = os.pathsep.join(filter(None, [variables.get("PYTHONPATH"), *roots]))
            command = self._place.anchor(command if access.program else self._place.relocate(command))
            yield Launch([*_BASH, command], self.path, variables, contained=False)
        finally:
            remove(tmp)


@contextlib.asynccontextmanager
async def borrow(store: Store, settings: Settings, pool: str) -> AsyncIterator[Workspace]:
    """A workspace that no other task on this node holds. Agents and the gate use separate pools."""
    with _free_slot(store.workspaces, pool) as slot:
        place = WorkspacePaths(store.workspaces / str(slot), Path(store.source.path), store.root / "caches" / pool)
        try:
            yield Workspace(store, settings, place, slot)
        except GitError:  # the next borrower starts afresh
            remove(place.folder)
            raise


@contextlib.contextmanager
def _free_slot(folder: Path, pool: str) -> Iterator[int]:
    """A slot belongs for good to the pool that is named in its lock file, so its number stays with its workspace."""
    folder.mkdir(parents=True, exist_ok=True)
    for slot in itertools.count():
        with open(folder / f"{slot}.lock", "a+b", 0) as lock:
            if os.pread(lock.fileno(), 100, 0) not in (b"", pool.encode()):
                continue
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            if not os.fstat(lock.fileno()).st_size:
                lock.write(pool.encode())
            if os.pread(lock.fileno(), 100, 0) == pool.encode():
                os.utime(lock.fileno())
                yield slot
                return


async def require_ready(store: Store, settings: Settings, commit: str) -> None:
    """Raises Refusal unless commands can run on `commit` on this node, and would test the workspace's code."""
    unconfined = bubblewrap.why_unconfined(settings)
    async with borrow(store, settings, "gate") as workspace:
        if failure := await workspace.checkout(commit):
            raise Refusal(_setup_fails(settings, failure))
        if not unconfined:
            if (done := await workspace.run("true")).code:
                raise Refusal(
                    f"no command can start in the sandbox: {clip(done.output.strip(), 500)}\n"
                    'Mend that, or do without it by setting sandbox = "off".'
                )
        elif strays := await workspace.stray_imports():
            name, folder = min(strays.items())
            raise Refusal(
                f"{unconfined}, and in a workspace Python imports {name} from {folder}, so tests would not judge the "
                "agents' work. Use bubblewrap, or a --setup that installs the project in a .venv of the workspace."
            )


def _setup_fails(settings: Settings, failure: Exit) -> str:
    cure = "Mend it and run again."
    if "read-only file system" in failure.output.lower():
        cure = "Install inside the repository, or name the folder that it writes to in the setting caches."
    return (
        f"the set-up `{settings.setup}` fails in a clean checkout (exit {failure.code}). "
        f"{cure} Its output:\n{clip(failure.output.strip(), 2000)}"
    )
