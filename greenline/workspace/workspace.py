"""A folder in which one agent or one trial works.

Its `.git` is for the commands that run in it. Greenline's own git never reads that folder, so nothing
planted there runs outside the sandbox.
"""

import contextlib
import fcntl
import hashlib
import itertools
import json
import re
import shutil
from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from greenline.settings import Settings
from greenline.workspace import sandbox
from greenline.workspace.code import Code
from greenline.workspace.git import GitError
from greenline.workspace.process import KEPT_BYTES, Exit, run_process
from greenline.workspace.sandbox import Access
from greenline.workspace.store import Store

_MANIFEST = re.compile(r"(^|/)(pyproject\.toml|setup\.(py|cfg)|requirements.*\.txt|package\.json|.*[.-]lock.*)$")


class Workspace:
    def __init__(self, store: Store, settings: Settings, home: Path, slot: int) -> None:
        self.store, self.settings, self.slot = store, settings, slot
        self.path = home / "tree"
        self.scratch = home / "scratch"  # emptied by `checkout`; writable, and at this same path, for commands
        self._index, self._prepared = home / "index", home / "prepared.json"
        self._env = {"GIT_WORK_TREE": str(self.path), "GIT_INDEX_FILE": str(self._index)}

    @property
    def seen_at(self) -> str:
        """The workspace's path as its commands see it."""
        return self.store.source.path if sandbox.confines(self.settings) else str(self.path)

    async def checkout(self, commit: str, head: str | None = None) -> Exit | None:
        """Leaves exactly the commit's files and what `setup` made. Returns the failure of `setup`, if any.

        To git inside the workspace, `head` is the last commit, and the difference is staged.
        """
        for folder in (self.path / ".git", self.scratch):
            shutil.rmtree(folder, ignore_errors=True)
        self.path.mkdir(parents=True, exist_ok=True)
        self.scratch.mkdir(exist_ok=True)
        self._index.with_suffix(".lock").unlink(missing_ok=True)
        await self.store.git("read-tree", "--reset", "-u", commit, env=self._env)
        wanted = await self._setup_key(commit)
        key, made = json.loads(self._prepared.read_text()) if self._prepared.exists() else (None, [])
        kept = [f"--exclude=/{path}" for path in made if key == wanted]
        await self.store.git("clean", "-ffdxq", *kept, env=self._env)
        self._write_git_dir(head or commit)
        if key == wanted:
            return None
        self._prepared.unlink(missing_ok=True)
        if not self.settings.setup:
            return None
        done = await self.run(self.settings.setup, access=Access(network=True, setup=True))
        if done.code:
            return done
        await self.store.git("read-tree", "--reset", "-u", commit, env=self._env)
        made = (await self.store.git("ls-files", "-o", "--directory", "-z", env=self._env)).split("\0")[:-1]
        self._prepared.write_text(json.dumps([wanted, made]))
        return None

    async def _setup_key(self, commit: str) -> str | None:
        if not self.settings.setup:
            return None
        manifests = [item for item in (await self.store.files(commit)).items() if _MANIFEST.search(item[0])]
        return hashlib.sha256(repr((self.settings.setup, manifests)).encode()).hexdigest()

    def _write_git_dir(self, head: str) -> None:
        git_dir, source = self.path / ".git", self.store.source
        for folder in ("objects/info", "refs/heads", "info"):
            (git_dir / folder).mkdir(parents=True)
        (git_dir / "objects/info/alternates").write_text(f"{self.store.git.git_dir / 'objects'}\n")
        (git_dir / "HEAD").write_text("ref: refs/heads/work\n")
        (git_dir / "refs/heads/work").write_text(f"{head}\n")
        (git_dir / "config").write_text(
            f"[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = {source.object_format}\n"
            "[user]\nname = Greenline\nemail = greenline@localhost\n"
        )
        shutil.copy2(self._index, git_dir / "index")
        for name in ("shallow", "info/exclude"):
            with contextlib.suppress(FileNotFoundError):
                shutil.copy(self.store.git.git_dir / name, git_dir / name)

    async def snapshot(self, base: Code) -> Code:
        """The files as they are now, ignored ones aside, as work on `base`."""
        git = self.store.git
        made = json.loads(self._prepared.read_text())[1] if self._prepared.exists() else []
        others = await git("ls-files", "-oz", "--exclude-standard", env=self._env)
        for path in others.split("\0"):
            if path.endswith("/"):  # a nested repository; its files count, and its .git does not
                shutil.rmtree(self.path / path / ".git", ignore_errors=True)
        await git("add", "--all", env=self._env)
        if made:
            await git("rm", "-rfq", "--cached", "--ignore-unmatch", "--", *made, env=self._env)
        return await self.store.work(await git("write-tree", env=self._env), base)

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
        """Runs `command` with bash and `pipefail` at the workspace's root."""
        argv = ["bash", "-o", "pipefail", "-c", command]
        if sandbox.confines(self.settings):
            readable = [self.store.git.git_dir / "objects"]
            argv = sandbox.wrap(self.path, self.seen_at, readable, [self.scratch], self.settings, access) + argv
        variables = sandbox.environment(self.settings, access) | {"GREENLINE_SLOT": str(self.slot), **env}
        return await run_process(argv, self.path, variables, timeout or self.settings.command_timeout, stdin, keep)


@contextlib.asynccontextmanager
async def borrow(store: Store, settings: Settings, pool: str) -> AsyncIterator[Workspace]:
    """A workspace that no other task on this node holds. Agents and the gate use separate pools."""
    folder = store.root / "workspaces"
    folder.mkdir(parents=True, exist_ok=True)
    for slot in itertools.count():
        with open(folder / f"{slot}.lock", "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            home = folder / f"{pool}-{slot}"
            try:
                yield Workspace(store, settings, home, slot)
            except GitError:
                shutil.rmtree(home, ignore_errors=True)
                raise
            return
