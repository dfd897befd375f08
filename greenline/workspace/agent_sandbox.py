"""The sandbox that lasts for an agent's turn, with services that follow the agent's edits."""

import contextlib
from collections.abc import Awaitable, Callable
from pathlib import Path

from greenline.git.store import Store
from greenline.project_files import is_test_file
from greenline.settings import Settings
from greenline.workspace.running_app import RunningApp, projects_own
from greenline.workspace.services import ServiceFailed

Open = Callable[[str], contextlib.AbstractAsyncContextManager[RunningApp]]


class AgentSandbox:
    def __init__(self, store: Store, settings: Settings, open_app: Open, files: Callable[[], Awaitable[str]]) -> None:
        """`open_app` takes the text whose scripts must be shown, and `files` gives the workspace as a git tree."""
        self._store, self._settings, self._open, self._files = store, settings, open_app, files
        self._held = contextlib.AsyncExitStack()
        self._app: RunningApp | None = None
        self._scripts: set[Path] = set()
        self._served = ""  # the files on which the services were last started

    async def close(self) -> None:
        self._app = None
        await self._held.aclose()

    async def ready(self, scripts: set[Path]) -> tuple[RunningApp, str]:
        """Return the app on the files as they are now, and a note for the agent if something happened on the way.

        `scripts` are those of the machine that the next command needs, and that only a new sandbox can be shown.
        """
        note = ""
        if self._app and not (self._app.session.is_alive and scripts <= self._scripts):
            await self.close()
            note = "[the sandbox was started afresh, so what you left running is gone]\n"
        self._scripts |= scripts
        if self._app is None:
            self._app = await self._held.enter_async_context(self._open("\n".join(map(str, self._scripts))))
            self._served = ""
        try:
            return self._app, note + await self._follow_edits(self._app)
        except ServiceFailed as failure:
            return self._app, f"{note}[on the files as they were before this call, {failure.with_log}]\n"

    async def _follow_edits(self, app: RunningApp) -> str:
        """A server on older code would tell the agent that its change did nothing."""
        own, before = projects_own(self._settings), self._served
        self._served = await self._files() if own else "any"
        if not before:
            await app.services.start()
        elif before != self._served:
            changes = await self._store.changes(before, self._served)
            if not all(is_test_file(change.path) for change in changes):
                await app.services.start(again=own)
                return f"[restarted on your changes: {', '.join(own)}]\n"
        return ""
