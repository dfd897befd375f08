"""Runs commands on commits as the verifier does, outside any batch."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.sqlite import SqliteLog
from greenline.gate.faults import Inconclusive
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner
from greenline.git.code import Code
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings

Try = Callable[[str, str], Awaitable[RunResult]]
"""Takes a commit of the user's repository, and a command."""


@contextlib.asynccontextmanager
async def scratch_runs(repository: Repository, settings: Settings) -> AsyncIterator[Try]:
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(SqliteLog(Path(folder) / "log.db")) as log:
        bus = Bus(log)
        store = Store(await repository.source(None), bus)
        runner = CommandRunner(bus, "", store)

        async def run(commit: str, command: str) -> RunResult:
            await store.fetch(Code(commit=commit))
            result = await runner.run(settings, commit, command, "probe")
            if result.fault and result.fault.kind not in ("tool", "limit"):
                raise Inconclusive.of(result)
            return result

        yield run
