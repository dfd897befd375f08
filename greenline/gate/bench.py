"""What every job of the gate works with."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from greenline.bus.bus import Bus
from greenline.bus.gate_events import Flaky
from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.gate.holdout import require_holdout
from greenline.gate.proof import Refused, require_no_loss, require_proof
from greenline.gate.report import Result
from greenline.gate.trials import Trials
from greenline.settings import Settings
from greenline.workspace.code import Code
from greenline.workspace.store import Store

T = TypeVar("T")


async def together(jobs: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Runs jobs side by side. The first failure in their order is raised, and stops the rest."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        return [await task for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


@dataclass
class Bench:
    bus: Bus
    view: BatchView
    store: Store
    trials: Trials
    override: Settings | None = None  # for work that brings its own set-up and check

    @property
    def settings(self) -> Settings:
        return self.override or self.view.settings

    @property
    def head(self) -> Code:
        assert self.view.head, "the conductor opens a batch before anything else"
        return self.view.head

    @property
    def passing(self) -> list[Feature]:
        """Every feature whose proof must go on holding."""
        return [f for f in (self.view.carried | self.view.features).values() if f.state == "passing" and f.proof]

    async def run(self, commit: str, command: str, purpose: str, feature: str | None = None, rerun: int = 0) -> Result:
        return await self.trials.run(self.settings, commit, command, purpose, feature, rerun)

    async def steady(
        self,
        commit: str,
        command: str,
        purpose: str,
        feature: str | None,
        judge: Callable[[Result], Awaitable[None]],
    ) -> Result:
        """For a command that was green: it fails only if it keeps failing, and is flaky if it does not."""
        rerun = 0
        while True:
            result = await self.run(commit, command, purpose, feature, rerun)
            try:
                await judge(result)
            except Refused:
                if (rerun := rerun + 1) > self.settings.flaky_reruns:
                    raise
                continue
            if rerun:
                await self.bus.publish(Flaky(batch=self.view.id, command=command, feature=feature))
            return result

    async def require_check(self, commit: str, before: Callable[[], Awaitable[Result]]) -> Result | None:
        """The project's check loses nothing against `before`."""

        async def judge(result: Result) -> None:
            require_no_loss(await before(), result, "check")

        return await self.steady(commit, self.settings.check, "check", None, judge) if self.settings.check else None

    async def check_at(self, commit: str) -> Result:
        """The check's result on a commit that the branch has been at."""
        assert self.settings.check
        if digest := self.view.checks.get(commit):
            result = Result.model_validate_json(await self.bus.get(digest))
            if result.command == self.settings.check:
                return result
        return await self.run(commit, self.settings.check, "check")

    async def require_holds(self, commit: str, feature: Feature, purpose: str) -> Result:
        """A proof that held elsewhere holds here."""
        proof = feature.proof
        assert proof

        async def judge(result: Result) -> None:
            require_proof(proof, result)

        result = await self.steady(commit, proof.command, purpose, feature.id, judge)
        await require_holdout(self.trials, self.view, commit, feature)
        return result
