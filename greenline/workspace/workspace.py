"""A folder in which one agent or one trial works."""

import asyncio
import contextlib
import fcntl
import itertools
import os
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.folders import fingerprint, remove, renew
from greenline.sandbox.launcher import Launcher
from greenline.sandbox.paths import WorkspacePaths
from greenline.sandbox.process import KEPT_BYTES, Exit, Limits, clip, run_process
from greenline.settings import Settings
from greenline.workspace import agent_shell, build_caches, manifests, python_imports, service_variables, setup_trust
from greenline.workspace.agent_sandbox import AgentSandbox
from greenline.workspace.checkout import Checkout
from greenline.workspace.dependencies import Dependencies
from greenline.workspace.hidden import learn_secrets, named_variables
from greenline.workspace.hide_holdout import ShownCommit, hide_holdout, shown_refs
from greenline.workspace.running_app import RunningApp, Surroundings, running_app
from greenline.workspace.services import ServiceFailed
from greenline.workspace.setups import Setups

# What runs beside a command: services that start for it alone, or all that the agent's turn has started so far.
Beside = Literal["nothing", "services", "turn"]


class SetupFailure(Exit):
    unapproved: str | None = None  # the digest of its inputs, if it went without logins because an agent changed those


class Workspace:
    def __init__(self, store: Store, settings: Settings, pool: str, slot: int) -> None:
        self.store, self.settings, self.slot = store, settings, slot
        source, folder = store.source, store.workspaces / str(slot)
        self._paths = paths = WorkspacePaths(folder, Path(source.path), store.root / "caches" / pool, source.folder)
        self.path = paths.cwd
        self.scratch = paths.scratch  # emptied by `checkout`; writable, and at this same path, for commands
        self._launcher = Launcher(paths, store, settings)
        self._confined, self._for_agent = self._launcher.sandbox == "bubblewrap", pool == "agent"
        self._tree = Checkout(store, paths.tree, paths.folder / "index")
        self._dependencies = Dependencies(paths, source, settings, Setups(store.root / "setups", pool))
        self._head = self._files = ""  # the last commit to git inside, and the commit or tree last seen
        self._saved: str | None = None  # the commit that was last checked out or stored
        self._peeked: tuple[int | None, Code, Code] | None = None  # the files' fingerprint, the base and the work
        self._setup_key: str | None = None  # of the last set-up, whether or not it failed
        self._setup_due = False
        self._shown = ShownCommit("")
        self.service_logs = ""  # those that may explain a failure of the last command that had services of its own
        self._lasting = AgentSandbox(store, settings, self.app, self._capture)

    @property
    def seen_at(self) -> str:
        """The workspace's path as its commands see it."""
        return str(self._paths.project if self._confined else self.path)

    async def aclose(self) -> None:
        await self._lasting.close()
        self._dependencies.forget()

    async def checkout(self, commit: str, head: str | None = None, relock: bool = False) -> SetupFailure | None:
        """Leaves exactly the commit's files and their dependencies. Returns the failure of `setup`, if any.

        To git inside the workspace, `head` is the last commit. With `relock`, the set-up may write lock files, and
        the next snapshot holds them. An agent's own edit of a manifest gets that too, if the set-up refuses it.
        """
        self._head, self._saved = head or commit, commit
        await learn_secrets(self.store, self.settings)
        self._launcher.named = await named_variables(self.store, self.settings)
        await self._lasting.close()
        await asyncio.to_thread(self._empty_side_folders)
        failure = await self._show(commit, relock)
        if failure and not relock and self._for_agent and await self._key_for(self._head) != self._setup_key:
            failure = await self._show(commit, relock=True)
        if not self._confined:
            roots = await python_imports.roots(self.store, self._paths, self._shown.commit, self._run)
            self._launcher.import_roots = roots
        return failure

    async def _as_shown(self, files: str) -> ShownCommit:
        return await hide_holdout(self.store, files) if self.settings.holdout_dir else ShownCommit(files)

    async def _show(self, files: str, relock: bool) -> SetupFailure | None:
        await self._lasting.close()
        self._shown = await self._as_shown(files)
        self._files, self._setup_due = files, False
        listing = await self.store.all_files(files)
        self._dependencies.build_caches = build_caches.cargo_caches(listing)
        if not self._paths.tree.exists() and not self.store.source.travelled:
            await asyncio.to_thread(build_caches.seed, self._paths, listing)
        self._setup_key = key = await self._key_for(self._shown.commit)
        failure = None
        if key and (relock or key != self._dependencies.prepared_for):
            own = f"relocked-{self.slot}" if relock else key
            if not await self._dependencies.take(own, afresh=relock):
                failure = await self._set_up(own, relock)
        await self._reset(self._shown.commit)
        return failure

    async def install(self) -> SetupFailure | None:
        """Runs the set-up if a manifest has been edited, and keeps the lock files that it writes. Returns its failure.

        It cleans the tree, so no program may be at work there.
        """
        if not self.settings.setup:
            return None
        files = await self._capture()
        return await self._show(files, relock=True) if self._setup_due else None

    async def stray_imports(self) -> dict[str, Path]:
        """The project's Python modules that a command would import from outside the workspace, and from where."""
        return await python_imports.strays(self.store, self._paths, self._files, self._run)

    async def _key_for(self, files: str) -> str | None:
        return self._dependencies.setup_key(await self.store.all_files(files)) if self.settings.setup else None

    async def _reset(self, commit: str, for_setup: bool = False) -> None:
        names, version = self._dependencies.names, self._dependencies.version
        hidden = self.settings.holdout_dir
        used = self._paths.folder / "setup-used"
        if version and (not used.exists() or used.read_text() != version):
            self._tree.forget()  # that set-up may have built other files than these, and later
            self._dependencies.distrust_copies()
            used.write_text(version)
        await self._tree.reset(commit, names)
        if await asyncio.to_thread(self._dependencies.provide, for_setup):
            await self._tree.restore(commit)  # a tracked file wins over a copy
        head = (await hide_holdout(self.store, self._head)).commit if hidden else self._head
        refs = await (shown_refs(self.store) if hidden else self.store.refs())
        await self._tree.write_git_dir(commit, head, refs, names, alone=bool(hidden))
        if not for_setup:
            await self._tree.seal(names)

    def _empty_side_folders(self) -> None:
        renew(self.scratch)
        renew(self._paths.tmp)
        renew(self._paths.commands)
        self._paths.build_cache.mkdir(parents=True, exist_ok=True)
        self._paths.blank.touch()

    async def _set_up(self, key: str, relock: bool) -> SetupFailure | None:
        """A set-up has the network. So it has the user's logins only on code that the user has written or approved."""
        inputs, trusted = await self._trust()
        if trusted is None:
            done = await self._run_setup(self._shown.commit, relock, logins=False)
        elif await self.store.tree(trusted) == await self.store.tree(self._files):
            done = await self._run_setup(self._shown.commit, relock, logins=True)
        else:
            relock = False
            done = await self._run_setup((await self._as_shown(trusted)).commit, relock, logins=True)
        if inputs and trusted and not done.code and setup_trust.is_building(self.settings):
            done = await self._build_without_logins()
        if done.code:
            self._dependencies.forget()
            return SetupFailure(**dict(done), unapproved=None if trusted else inputs)
        if relock and (tree := await self._tree.capture(self._dependencies.names, only=await self._lock_files())):
            self._files = await self._shown.real_tree(self.store, tree)
            self._shown, self._setup_key = self._shown._replace(commit=tree), await self._key_for(tree)
        self._dependencies.keep(key, await self._tree.untracked(self._dependencies.given))
        return None

    async def _trust(self) -> tuple[str, str | None]:
        """Return the digest of the set-up's inputs, and the commit on which it may have logins, if there is one.

        Where the user has no logins, the digest is empty and the commit is the one at hand.
        """
        if await asyncio.to_thread(setup_trust.has_logins, self.store, self.settings, self._launcher.named):
            return await setup_trust.look_up(self.store, self._dependencies, self._files)
        return "", self._files

    async def unapproved_setup(self, commit: str) -> SetupFailure | None:
        """Return the set-up's failure on `commit`, if it fails there and has had to go without the user's logins."""
        self._launcher.named, self._files = await named_variables(self.store, self.settings), commit
        if not self.settings.setup or (await self._trust())[1]:
            return None
        return await self.checkout(commit)

    async def _build_without_logins(self) -> Exit:
        """Run the set-up once more, on the work's own code, among the packages that it has just fetched."""
        assert self.settings.setup
        self._dependencies.remove_copies()
        await self._tree.restore(self._shown.commit)
        return await self._run(self.settings.setup, access=Access(network=True, setup=True))

    async def _run_setup(self, commit: str, relock: bool, logins: bool) -> Exit:
        assert self.settings.setup
        access = Access(network=True, setup=True, logins=logins)
        self._dependencies.copies_withheld = not logins
        try:
            await self._reset(commit, for_setup=True)
            if relock:
                done = await self._run(manifests.unlocked(self.settings.setup), manifests.UNLOCKED_VARIABLES, access)
            else:
                done = await self._run(self.settings.setup, access=access)
        finally:
            self._dependencies.copies_withheld = False
        return done if logins else done.but(output=setup_trust.WITHOUT_LOGINS + done.output)

    async def _lock_files(self) -> Callable[[str], object]:
        """Those beside the project's own files, and not those of the packages that were installed."""
        folders = {os.path.dirname(name) for name in await self.store.all_files(self._files)}
        return lambda name: os.path.dirname(name) in folders and manifests.LOCK_FILE.search(name)

    async def snapshot(self, base: Code) -> Code:
        """The files as they are now, ignored ones aside, as work on `base`."""
        return await self._save(await self._capture(), base)

    async def peek(self, base: Code) -> Code:
        """A snapshot that is safe while a program is at work. If files move under it, it gives the last one again."""
        stamp = await asyncio.to_thread(fingerprint, self._paths.tree, (*self._dependencies.names, ".git"))
        if stamp and self._peeked and self._peeked[:2] == (stamp, base) and self._peeked[2].commit == self._saved:
            return self._peeked[2]
        with self._tree.beside_program() as twin:
            try:
                tree = await twin.capture(self._dependencies.names)
            except GitError:
                return await self._save(await self.store.tree(self._saved or self._files), base)
        files = await self._shown.real_tree(self.store, tree) if tree else await self.store.tree(self._files)
        self._peeked = stamp, base, await self._save(files, base)
        return self._peeked[2]

    async def _save(self, tree: str, base: Code) -> Code:
        work = await self.store.work(tree, base, after=self._saved)
        self._saved = work.commit
        return work

    async def _capture(self) -> str:
        if tree := await self._tree.capture(self._dependencies.names):
            self._files = await self._shown.real_tree(self.store, tree)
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
        beside: Beside = "nothing",
    ) -> Exit:
        """Runs `command` with bash and `pipefail` in the project's folder.

        For the verifier, a service that fails raises ServiceFailed. An agent is told of it, and its command runs.
        If an agent has edited a manifest, the set-up runs first. Notes in brackets tell it what will not last.
        """
        if not self._for_agent:
            return await self._run(command, env, access, stdin, timeout, keep, beside)
        notes = await self._install_for_agent()
        wrapped, mark = command, self.scratch / "installed"
        if watched := not access.program and agent_shell.INSTALLS.search(command):
            remove(mark)
            wrapped = agent_shell.watching_packages(command, self._package_folders(), mark)
        if access.program or agent_shell.ASKS_FOR_DIFF.search(command):
            wrapped = agent_shell.SHOW_NEW_FILES + wrapped
        done = await self._run(wrapped, env, access, stdin, timeout, keep, beside)
        source, after = self.store.source, ""
        if not access.program and (watched or source.folder or source.encrypting):
            await self._capture()
            if watched and os.path.lexists(mark) and not self._setup_due:
                done, after = done.but(code=done.code or 1), agent_shell.does_not_last(self.settings.setup)
                await self._lasting.close()  # or the agent would go on with a package that the verifier lacks
            for name, why in list(self._tree.left_out.items())[:5]:
                after += f"\n[your change to {self.store.git.from_project(name)} will not be kept: {why}]"
        return done.but(output=notes + done.output + after)

    async def _install_for_agent(self) -> str:
        if failure := await self.install():
            output = clip(failure.output.strip(), 4000)
            return f"[a manifest changed, and the set-up now fails (exit {failure.code}):\n{output}]\n"
        return ""

    async def agents_app(self) -> tuple[RunningApp, str]:
        """Return the sandbox of the agent's turn, up to date with its edits, and any notes for the agent."""
        notes = await self._install_for_agent()
        app, note = await self._lasting.ready(set())
        return app, notes + note

    @contextlib.asynccontextmanager
    async def app(self, mentions: str = "", access: Access = Access()) -> AsyncIterator[RunningApp]:  # noqa: B008
        """A new sandbox that lasts as long as the context. The scripts that `mentions` names are shown in it."""
        around = await self._surroundings(access)
        async with running_app(self.settings, self._launcher, self.scratch, around, mentions) as app:
            yield app

    def _package_folders(self) -> list[Path]:
        """Where installers write, as a command sees it. Without a sandbox, what they write outside does last."""
        top = self._paths.checkout if self._confined else self._paths.tree
        prefixes = [Path.home() / ".local", *(Path(entry).parent for entry in os.get_exec_path())]
        own = [Path(self.seen_at, name) for name in (".venv", "node_modules")]
        return [*own, *(top / name for name in self._dependencies.package_folders), *prefixes * self._confined]

    async def _run(
        self,
        command: str,
        env: Mapping[str, str] = {},
        access: Access = Access(),  # noqa: B008 - it is frozen
        stdin: str = "",
        timeout: float | None = None,
        keep: int = KEPT_BYTES,
        beside: Beside = "nothing",
    ) -> Exit:
        seconds, fitted = timeout or self.settings.command_timeout, self._launcher.rewritten(command, access)
        try:
            if beside == "turn":
                app, note = await self._lasting.ready(self._launcher.scripts_on_request(command))
                done = await app.session.run(fitted, seconds, env, stdin, keep)
                return done.but(output=note + done.output)
            if beside == "services" and self.settings.services:
                async with self.app(command, access) as app:
                    return await self._run_served(app, fitted, seconds, env, stdin, keep)
            own, _, layered, limits = await self._surroundings(access)
            async with self._launcher.prepared(command, {**own, **env}, access, layered) as spec:
                return await run_process(spec, stdin, limits._replace(seconds=seconds), keep)
        finally:
            self._tree.mend_project_folder()

    async def _run_served(
        self, app: RunningApp, command: str, seconds: float, env: Mapping[str, str], stdin: str, keep: int
    ) -> Exit:
        try:
            await app.services.start()
        except ServiceFailed as failure:
            if not self._for_agent:
                raise
            stdin += f"\nOn the files as they are, {failure.with_log}\n"
        done = await app.session.run(command, seconds, env, stdin, keep)
        self.service_logs = "\n".join(app.services.complaints())
        return done

    async def _surroundings(self, access: Access) -> Surroundings:
        settings = self.settings
        own = {"GREENLINE_SLOT": str(self.slot), **service_variables.variables(settings)}
        offline = self._launcher.sandbox and not (access.network or settings.network)
        if offline and any(os.path.basename(name) == ".venv" for name in self._dependencies.names):
            own["UV_NO_SYNC"] = "1"  # `uv run` would build the project again, for which it needs its index
        layered = {} if access.setup else await asyncio.to_thread(self._dependencies.layered)
        limits = Limits(settings.command_timeout, settings.memory_mb, settings.max_processes)
        return Surroundings(own, access, layered, limits)


@contextlib.asynccontextmanager
async def borrow(store: Store, settings: Settings, pool: str) -> AsyncIterator[Workspace]:
    """A workspace that no other task on this node holds. Agents and the gate use separate pools."""
    with _free_slot(store.workspaces, pool) as slot:
        try:
            async with contextlib.aclosing(Workspace(store, settings, pool, slot)) as workspace:
                yield workspace
        except GitError:  # the next borrower starts afresh
            remove(store.workspaces / str(slot))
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
