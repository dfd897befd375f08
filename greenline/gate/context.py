"""What every job of the gate works with."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Notice
from greenline.bus.events.gate import Flaky, Landed
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.proof import SuiteChange
from greenline.gate.commands.selection import only_runs_tests
from greenline.gate.faults import Inconclusive
from greenline.gate.flakiness import always_failing, at_best, sometimes_failing
from greenline.gate.landing.commit_rules import HOOK_FILES
from greenline.gate.landing.hooks import Hooks, rules_of
from greenline.gate.proof.holdout import ATTACHMENT
from greenline.gate.proof.rules import Rejected, require_no_loss, require_proof
from greenline.gate.proof.standing import expected
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner, Control
from greenline.git.code import Code
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.settings import Settings

T = TypeVar("T")
Judge = Callable[[RunResult], Awaitable[None]]

FLAKY = "flaky"  # a refusal that is nobody's fault, so no developer is asked to mend it
SLOW_SECONDS = 5.0
_PATIENCE = 4  # times as many runs, where only flaky tests are in the way
_SLOW_PATIENCE = 2
_SHARED_BY_ALL = ("check", "earlier", "opening")  # the purposes of runs that every feature needs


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
class Landings:
    """What the batch's landings so far have left for the gate."""

    count: int = 0
    seq: int = 0
    tasks: set[str] = field(default_factory=set)  # those that ended in one
    suite_changes: list[SuiteChange] = field(default_factory=list)
    lessons: list[str] = field(default_factory=list)  # since the last record commit
    lapsed: tuple[str, ...] = ()  # follow-ups whose proof no longer held at the last opening

    async def catch_up(self, bus: Bus, view: BatchView) -> None:
        if self.count >= view.landings:
            return
        async for entry in bus.replay([Landed], view.id, after=self.seq):
            if isinstance(landed := entry.event, Landed) and self.seq < entry.seq <= view.seq:
                self.count, self.seq = landed.turn + 1, entry.seq
                self.tasks.update(landed.tasks)
                self.suite_changes += landed.suite_changes
                self.lessons = [] if landed.records else [*self.lessons, *landed.lessons]
                self.lapsed = landed.lapsed if landed.opens else self.lapsed


@dataclass
class GateContext:
    bus: Bus
    view: BatchView
    store: Store
    runner: CommandRunner
    override: Settings | None = None  # for work that brings its own set-up and check
    flaky: set[str] = field(default_factory=set)  # tests, and commands that name none
    landings: Landings = field(default_factory=Landings)
    hooks_left_out: set[str] = field(default_factory=set)
    unanswered: set[int] = field(default_factory=set)  # the revisions of the batch in which nobody came to sign
    check_seconds: dict[str, float] = field(default_factory=dict)  # by the blob of a landing's check

    @property
    def settings(self) -> Settings:
        return self.override or self.view.settings

    @property
    def head(self) -> Code:
        assert self.view.head, "the conductor opens a batch before anything else"
        return self.view.head

    @property
    def passing(self) -> list[Feature]:
        """Every feature whose proof must go on holding, with that proof."""
        return [f.but(proof=f.standing_proof) if f.follow_up else f for f in self.standing]

    @property
    def standing(self) -> list[Feature]:
        """The same features as they are."""
        features = (self.view.carried | self.view.features).values()
        return [f for f in features if f.standing_proof and not (f.follow_up and f.id in self.landings.lapsed)]

    async def run(
        self,
        commit: str,
        command: str,
        purpose: str,
        feature: str | None = None,
        rerun: int = 0,
        hidden: str | None = None,
    ) -> RunResult:
        """A green result or a red one. Raises Inconclusive if a fault lasts that is not the code's doing."""
        head, settings = self.view.head, self.settings
        control = Control(self.view.settings, head.commit) if head and commit != head.commit else None
        if hidden:
            settings = settings.but(caches=())  # a shared folder would carry the files to the agents
        result = await self.runner.run(settings, commit, command, purpose, feature, rerun, hidden, control)
        if result.caused == "setup" and purpose in ("before", "probe"):  # there, red is evidence
            raise Rejected("setup", "the set-up fails, so the tests cannot be tried on the old code", result)
        if (fault := result.fault) is None:
            return result
        if fault.tool and await self._may_bring(feature, fault.tool, commit):
            return result.but(fault=None, caused="tool")
        landed = any(each.id == feature for each in self.passing)
        own = fault.kind in ("tool", "limit") and purpose not in _SHARED_BY_ALL and command != settings.check
        if own and not landed and not hidden and self._is_an_agents(command, feature):
            raise Rejected("command", f"`{command}` {fault.text}: give a command that can run here", result)
        raise Inconclusive.of(result, feature if own and not landed else None)

    def _is_an_agents(self, command: str, name: str | None) -> bool:
        """A tester's command is the tester's to mend."""
        feature = self.view.features.get(name or "")
        return bool(feature and not feature.parts and not (feature.verification and feature.verification in command))

    async def _may_bring(self, name: str | None, tool: str, commit: str) -> bool:
        """Whether a missing program is the feature's to write or to add, for the set-up to install."""
        feature = self.view.features.get(name or "")
        if not (feature and self.settings.setup) or feature.state == "passing":
            return False
        words = {*re.findall(r"\w+(?:[.+-]\w+)*", feature.behavior.lower())}
        words |= {part.partition(".")[0] for path in await self.store.files(commit) for part in path.split("/")[:2]}
        return not words.isdisjoint((tool.lower(), tool.replace("-", "_")))

    async def steady(self, commit: str, command: str, purpose: str, feature: str | None, judge: Judge) -> RunResult:
        """A run that `judge` accepts. A test counts as failing only if it keeps failing, and is flaky if not."""
        runs: list[RunResult] = []

        async def accepted(most: int) -> RunResult | None:
            while len(runs) < most:
                runs.append(result := await self.run(commit, command, purpose, feature, len(runs)))
                refusal = await _objection(judge, result)
                if refusal and (result.green or result.caused or most == 1):
                    raise refusal
                # After a failed test, a further step may never have run. Only a whole run can speak for that.
                if refusal and len(runs) > 1 and only_runs_tests(command):
                    refusal = await _objection(judge, result := at_best(runs))
                await self.report_flaky(command, feature, sometimes_failing(runs))
                if not refusal:
                    return result
            return None

        tries = self.settings.flaky_reruns + 1
        if result := await accepted(tries):
            return result
        on_branch: list[set[str]] = []
        if await _objection(judge, at_best(runs, self.flaky)):
            if purpose not in ("proof", "opening"):
                on_branch = await self._lost_on_the_branch(command, purpose, feature)
            await judge(at_best(runs, self.flaky.union(*on_branch)))
        if result := await accepted(tries * (_SLOW_PATIENCE if runs[-1].seconds > SLOW_SECONDS else _PATIENCE)):
            return result
        whose = f"{feature}'s command `{command}`" if feature else f"the check `{command}`"
        if on_branch and (lost := always_failing(runs).intersection(*on_branch)):
            raise Inconclusive.changed(whose if command in lost else f"{whose} ({named(lost)})", runs[-1])
        await judge(at_best(runs))
        why = f"{whose} is flaky: each of its tests passes at times, and no run passed as a whole"
        raise Rejected(FLAKY, why, runs[-1])

    async def report_flaky(self, command: str, feature: str | None, tests: set[str]) -> None:
        if new := tests - self.flaky:
            self.flaky |= new
            names = tuple(sorted(new - {command, ""})[:20])
            await self.bus.publish(Flaky(batch=self.view.id, command=command, feature=feature, tests=names))

    async def _lost_on_the_branch(self, command: str, purpose: str, feature: str | None) -> list[set[str]]:
        """For each new run on the branch itself, what had passed there and fails now."""
        proof = next((each.proof for each in self.passing if each.id == feature), None)
        if self.view.head is None or command != (proof.command if proof else self.settings.check):
            return []
        then = None if proof else await self.check_at(self.head.commit)
        lost: list[set[str]] = []
        while len(lost) < self.settings.flaky_reruns:
            now = await self.run(self.head.commit, command, purpose, feature, rerun=-self.view.seq - len(lost))
            if then:
                red = then.failures
                lost.append({t for t in now.failures - red if not (then.report and then.report.is_red(t))})
            else:
                lost.append(now.failures.intersection(proof.tests) if proof and proof.shared else now.failures)
            if now.seconds > SLOW_SECONDS and not lost[-1]:
                break
        return lost

    async def check_is_slow(self) -> bool:
        """If so, it runs on a train's tip, and not on each candidate or commit."""
        return not self.settings.check_every_commit and await self.seconds_of_check() > SLOW_SECONDS

    async def seconds_of_check(self) -> float:
        """As it last ran on the branch."""
        digest = self.view.head and self.view.checks.get(self.view.head.commit)
        if not (digest and self.settings.check):
            return 0
        if digest not in self.check_seconds:
            self.check_seconds[digest] = RunResult.model_validate_json(await self.bus.get(digest)).seconds
        return self.check_seconds[digest]

    async def require_check(self, commit: str, before: Callable[[], Awaitable[RunResult]]) -> RunResult | None:
        """The project's check loses nothing against `before`. None if there is none, or it is left to the train."""
        return None if await self.check_is_slow() else await self.require_whole_check(commit, before)

    async def require_whole_check(self, commit: str, before: Callable[[], Awaitable[RunResult]]) -> RunResult | None:
        """The same, however slow it is."""

        async def judge(result: RunResult) -> None:
            require_no_loss(await before(), result, "check")

        return await self.steady(commit, self.settings.check, "check", None, judge) if self.settings.check else None

    async def hooks(self) -> Hooks:
        rules, files = await rules_of(self.view.spec, self.bus), self.view.spec.attachments.get(HOOK_FILES)
        return Hooks(self.runner, self.store, self.settings, rules, files, self.tell, self.hooks_left_out)

    async def tell(self, text: str) -> None:
        await self.bus.publish(Notice(batch=self.view.id, text=text))

    def stored(self, check: RunResult | None) -> str | None:
        """The blob for a landing's `check`."""
        return self.bus.put(check.model_dump_json().encode()) if check else None

    async def check_at(self, commit: str) -> RunResult:
        """The check's result on a commit that the branch has been at."""
        assert self.settings.check
        if digest := self.view.checks.get(commit):
            result = RunResult.model_validate_json(await self.bus.get(digest))
            if result.command == self.settings.check:
                return result
        return await self.run(commit, self.settings.check, "check")

    async def require_holds(
        self, commit: str, feature: Feature, purpose: str, changes: Sequence[SuiteChange] = ()
    ) -> RunResult:
        """A proof that held elsewhere holds here. `changes` are those that the branch does not have yet."""
        proof = feature.proof
        assert proof

        async def judge(result: RunResult) -> None:
            require_proof(proof, result)
            if proof.unnamed and purpose == "earlier" and any(each.id == feature.id for each in self.passing):
                # The branch's own run names the rest.
                then = await self.run(self.head.commit, proof.command, purpose, feature.id)
                if lost := expected(then, changes).passed - result.passed:
                    raise Rejected("tests", f"these tests must run and pass: {named(lost)}", result)

        result = await self.steady(commit, proof.command, purpose, feature.id, judge)
        await self.require_holdout(commit, feature)
        return result

    async def passes_holdout(self, commit: str, feature: Feature) -> bool:
        """Only pass or fail comes back. Without the files or a sandbox, nothing passes."""
        if not feature.holdout:
            return True
        files = self.view.spec.attachments.get(ATTACHMENT)
        if files is None or not bubblewrap.confines(self.settings):
            return False
        return (await self.run(commit, feature.holdout, "holdout", feature.id, hidden=files)).green

    async def require_holdout(self, commit: str, feature: Feature) -> None:
        if not await self.passes_holdout(commit, feature):
            why = "the held-out tests fail: build the whole behaviour, not just the cases that you see"
            raise Rejected("holdout", why)


async def _objection(judge: Judge, result: RunResult) -> Rejected | None:
    try:
        await judge(result)
    except Rejected as refusal:
        return refusal
    return None
