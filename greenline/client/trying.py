"""Runs commands on commits as the verifier does, outside any batch."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.sqlite import SqliteLog
from greenline.gate.report import Result
from greenline.gate.trials import Trials
from greenline.git.code import Code
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings

Try = Callable[[str, str], Awaitable[Result]]
"""Takes a commit of the user's repository, and a command."""


@contextlib.asynccontextmanager
async def trying(repository: Repository, settings: Settings) -> AsyncIterator[Try]:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(SqliteLog(Path(folder) / "log.db")) as log:
        bus = Bus(log)
        store = Store(await repository.source(None), bus)
        trials = Trials(bus, "", store)

        async def run(commit: str, command: str) -> Result:
            await store.fetch(Code(commit=commit))
            return await trials.run(settings, commit, command, "probe")

        yield run
