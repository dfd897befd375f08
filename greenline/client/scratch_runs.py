"""Runs commands on commits as the verifier does, outside any batch."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Hashable
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.sqlite import SqliteLog
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.trials import Trial
from greenline.gate.observing import Observer
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner
from greenline.git.code import Code
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Settings


@contextlib.asynccontextmanager
async def scratch_runs(repository: Repository, settings: Settings) -> AsyncIterator[Observer]:
    """The observer takes commits of the user's repository."""
    with tempfile.TemporaryDirectory() as folder, contextlib.closing(SqliteLog(Path(folder) / "log.db")) as log:
        bus = Bus(log)
        store = Store(await repository.source(None), bus)
        runner = CommandRunner(bus, "", store)

        async def attempt(trial: Trial, which: Hashable) -> RunResult:
            await store.fetch(Code(commit=trial.code))
            result = await runner.run(settings, trial.code, trial.command, trial.purpose, which=which)
            if result.fault and result.fault.kind not in ("tool", "limit"):
                raise Inconclusive.of(result)
            return result.but(fault=None, caused=result.fault.kind) if result.fault else result

        await store.fetch()
        yield Observer(store, attempt, settings.flaky_reruns)
