"""Makes the runs that the judge asks for. No other code runs a test, or runs one again."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from greenline.gate.commands.inferred import command_for_tests
from greenline.gate.commands.trace import trace
from greenline.gate.forms import laid_over
from greenline.gate.judge.trials import Need, Observation, Seen, Trial
from greenline.gate.results import RunResult
from greenline.git.store import Store
from greenline.git.tree import Tree

T = TypeVar("T")

Attempt = Callable[[Trial, Hashable], Awaitable[RunResult]]
"""Runs a trial's command on its `code` as they stand. Each value of the second argument is a run of its own."""

SLOW_SECONDS = 5.0
FIRST = ("", 0)  # names the first run of a trial


@dataclass
class Observer:
    store: Store
    attempt: Attempt
    reruns: int
    unsteady: set[str] = field(default_factory=set)  # tests that have both passed and failed on the branch's code
    tell_flaky: Callable[[Trial, set[str]], Awaitable[None]] | None = None

    async def observe(self, trial: Trial, runs: int = 1) -> Observation:
        """Return the trial's first runs. Those that were made before, for any feature, are not made again."""
        commit = await laid_over(self.store, trial.code, trial.forms)
        command = trial.command
        if trial.only:
            command = (
                await command_for_tests(
                    await Tree.at(self.store, commit), trial.only, [command], stop_early=trial.stops_early
                )
                or command
            )
        plain = trial._replace(code=commit, command=command, forms=(), only=())
        attempts = [await self.attempt(plain, (trial.beside, number)) for number in range(runs)]
        return Observation(tuple(attempts), await self._names_no_test(commit, attempts[0]))

    async def run(self, trial: Trial) -> RunResult:
        return (await self.observe(trial)).attempts[0]

    @contextlib.asynccontextmanager
    async def ahead(self, trials: Iterable[Trial]) -> AsyncIterator[None]:
        """Make first runs side by side while the block judges them one after another, and stops at a failure."""
        tasks = [asyncio.create_task(self.observe(trial)) for trial in trials]
        try:
            yield
        finally:
            await stop(tasks)

    async def _names_no_test(self, commit: str, run: RunResult) -> bool:
        if run.green:
            return False
        if report := run.report:
            return report.missing or (report.awaits_work and not report.red)
        return bool((await trace(await Tree.at(self.store, commit), run.command)).absent)

    async def decide(self, rule: Callable[[Seen], T], stumbled: set[str] | None = None) -> T:
        """Apply a rule of the judge, and make each run that it needs until it has an answer.

        `stumbled` holds the tests that the work has failed once before, and gains those that it fails once now.
        """
        observations: dict[Trial, Observation] = {}
        running: dict[asyncio.Task[Observation], tuple[Trial, int]] = {}
        try:
            while True:
                seen = Seen(observations, self.reruns, SLOW_SECONDS, self.unsteady, stumbled or ())
                try:
                    answer = rule(seen)
                except Need as need:
                    for wanted in (each for each in need.wanted.items() if each not in running.values()):
                        running[asyncio.create_task(self.observe(*wanted))] = wanted
                except Exception:
                    await self._learn(seen)
                    raise
                else:
                    await self._learn(seen)
                    if stumbled is not None:
                        stumbled |= seen.stumbled
                    return answer
                done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                for task in done:
                    observations[running.pop(task)[0]] = task.result()
        finally:
            await stop(running)

    async def _learn(self, seen: Seen) -> None:
        self.unsteady |= seen.unsteady
        if self.tell_flaky:
            for trial, tests in seen.flaky.items():
                await self.tell_flaky(trial, tests)


async def together(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run jobs side by side. The first failure in their order is raised, and stops the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        return [await task for task in tasks]
    finally:
        await stop(tasks)


async def stop(tasks: Collection[asyncio.Task[T]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
