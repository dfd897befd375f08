"""What every job of the gate works with."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Flaky
from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.gate.proof.holdout import require_holdout
from greenline.gate.proof.rules import Rejected, require_no_loss, require_proof
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner
from greenline.git.code import Code
from greenline.git.store import Store
from greenline.settings import Settings

T = TypeVar("T")
Judge = Callable[[RunResult], Awaitable[None]]

FLAKY = "flaky"  # a refusal that is nobody's fault, so no developer is asked to mend it
_PATIENCE = 4  # times as many runs, for a command that is known to be flaky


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
class GateContext:
    bus: Bus
    view: BatchView
    store: Store
    runner: CommandRunner
    override: Settings | None = None  # for work that brings its own set-up and check
    flaky: set[str] = field(default_factory=set)  # commands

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

    async def run(
        self, commit: str, command: str, purpose: str, feature: str | None = None, rerun: int = 0
    ) -> RunResult:
        return await self.runner.run(self.settings, commit, command, purpose, feature, rerun)

    async def steady(self, commit: str, command: str, purpose: str, feature: str | None, judge: Judge) -> RunResult:
        """For a command that was green: it fails only if it keeps failing, and is flaky if it does not."""
        reruns = self.settings.flaky_reruns

        async def first_pass(attempts: range) -> RunResult:
            for rerun in attempts:
                result = await self.run(commit, command, purpose, feature, rerun)
                try:
                    await judge(result)
                    break
                except Rejected:
                    if rerun == attempts[-1]:
                        raise
            if rerun:
                await self._report_flaky(command, feature)
            return result

        try:
            return await first_pass(range(reruns + 1))
        except Rejected:
            blameless = purpose != "proof" and await self._fails_on_the_branch(command, purpose, feature)
            if not (blameless or command in self.flaky):
                raise
        await self._report_flaky(command, feature)
        try:
            return await first_pass(range(reruns + 1, _PATIENCE * (reruns + 1)))
        except Rejected as refusal:
            if not blameless:
                raise
            whose = f"{feature}'s command" if feature else "the check"
            why = f"{whose} `{command}` is flaky: it fails on the branch too, so nothing can be verified until it holds"
            raise Rejected(FLAKY, why, refusal.result) from None

    async def _report_flaky(self, command: str, feature: str | None) -> None:
        self.flaky.add(command)
        await self.bus.publish(Flaky(batch=self.view.id, command=command, feature=feature))

    async def _fails_on_the_branch(self, command: str, purpose: str, feature: str | None) -> bool:
        """Whether what held on the branch now fails there too, so that no candidate is to blame."""
        proof = next((each.proof for each in self.passing if each.id == feature), None)
        if self.view.head is None or (feature and not proof):
            return False
        for rerun in range(1, self.settings.flaky_reruns + 1):
            result = await self.run(self.head.commit, command, purpose, feature, rerun)
            try:
                if proof:
                    require_proof(proof, result)
                else:
                    require_no_loss(await self.check_at(self.head.commit), result, "check")
            except Rejected:
                return True
        return False

    async def require_check(self, commit: str, before: Callable[[], Awaitable[RunResult]]) -> RunResult | None:
        """The project's check loses nothing against `before`."""

        async def judge(result: RunResult) -> None:
            require_no_loss(await before(), result, "check")

        return await self.steady(commit, self.settings.check, "check", None, judge) if self.settings.check else None

    async def check_at(self, commit: str) -> RunResult:
        """The check's result on a commit that the branch has been at."""
        assert self.settings.check
        if digest := self.view.checks.get(commit):
            result = RunResult.model_validate_json(await self.bus.get(digest))
            if result.command == self.settings.check:
                return result
        return await self.run(commit, self.settings.check, "check")

    async def require_holds(self, commit: str, feature: Feature, purpose: str) -> RunResult:
        """A proof that held elsewhere holds here."""
        proof = feature.proof
        assert proof

        async def judge(result: RunResult) -> None:
            require_proof(proof, result)

        result = await self.steady(commit, proof.command, purpose, feature.id, judge)
        await require_holdout(self.runner, self.view, commit, feature)
        return result
