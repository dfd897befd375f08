"""What every job of the gate works with: the batch, its code, and runs whose faults are laid at the right door."""

import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from greenline.bus.bus import Bus
from greenline.bus.events.batch import Notice
from greenline.bus.events.gate import Flaky, Landed
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.proof import SuiteChange
from greenline.gate import observing
from greenline.gate.commands.splitting import Split
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.trials import Form, Seen, Trial
from greenline.gate.judge.verdicts import EnvironmentChanged, Refuse
from greenline.gate.landing.commit_rules import HOOK_FILES
from greenline.gate.landing.hooks import Hooks, rules_of
from greenline.gate.last_check import Kept, forget_check, last_kept
from greenline.gate.observing import Observer, together
from greenline.gate.proof.holdout import ATTACHMENT
from greenline.gate.results import RunResult
from greenline.gate.runs import CommandRunner, Control
from greenline.gate.spreading import as_one_run, parts_of
from greenline.git.code import Code
from greenline.git.store import Store
from greenline.sandbox import bubblewrap
from greenline.settings import Settings

T = TypeVar("T")

_SHARED_BY_ALL = ("check", "earlier", "opening")  # the purposes of runs that every feature needs
_REMEMBERED_CHECKS = 128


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
class Learned:
    """What the gate has found out in a batch. A verifier that starts again finds it out again."""

    unsteady: set[str] = field(default_factory=set)  # tests that have passed and failed on the branch's own code
    told_flaky: set[str] = field(default_factory=set)
    checks: dict[str, RunResult] = field(default_factory=dict)  # by commit: the check's run that was accepted
    weakened: dict[str, tuple[Form, ...]] = field(default_factory=dict)  # by commit: the tests before its edits
    weakened_in: dict[str, tuple[Form, ...]] = field(default_factory=dict)  # the same by range of commits
    hooks_left_out: set[str] = field(default_factory=set)
    unanswered: set[int] = field(default_factory=set)  # the revisions of the batch in which nobody came to sign

    def accept_check(self, commit: str, run: RunResult) -> None:
        self.checks[commit] = run
        if len(self.checks) > _REMEMBERED_CHECKS:
            del self.checks[next(iter(self.checks))]


@dataclass
class GateContext:
    bus: Bus
    view: BatchView
    store: Store
    runner: CommandRunner
    override: Settings | None = None  # for work that brings its own set-up and check
    landings: Landings = field(default_factory=Landings)
    learned: Learned = field(default_factory=Learned)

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

    @property
    def observer(self) -> Observer:
        return Observer(self.store, self._attempt, self.settings.flaky_reruns, self.learned.unsteady, self._tell_flaky)

    async def run(self, trial: Trial) -> RunResult:
        """Return a trial's first run, green or red. Raises Inconclusive if a fault lasts that is not the code's."""
        return await self.observer.run(trial)

    async def decide(self, rule: Callable[[Seen], T], stumbled: set[str] | None = None) -> T:
        """Apply a rule of the judge, with all the runs that it needs."""
        try:
            return await self.observer.decide(rule, stumbled)
        except EnvironmentChanged as changed:
            forget_check(self.store, self.settings)
            command, tests = changed.run.command, changed.failing - {changed.run.command}
            whose = f"{changed.feature}'s command `{command}`" if changed.feature else f"the check `{command}`"
            raise Inconclusive.changed(f"{whose} ({named(tests)})" if tests else whose, changed.run) from None

    async def _attempt(self, trial: Trial, which: Hashable) -> RunResult:
        if trial.purpose == "holdout":
            return await self._held_out(trial, which)
        is_first_check = trial.command == self.settings.check and which == observing.FIRST
        if is_first_check and (known := await self.accepted_check(trial.code)):
            return known
        if parts := await self._parts_of(trial):
            return await self._in_parts(trial, which, parts)
        return await self._conclusive(trial, which, self.settings)

    async def _parts_of(self, trial: Trial) -> Split | None:
        if not (self.settings.split_check and trial.command == self.settings.check):
            return None
        if latest := await self.latest_check():
            known: Kept | None = Kept(tree=await self.store.tree(self.head.commit), run=latest)
        else:
            known = await last_kept(self.store, self.settings)
        return await parts_of(self.store, trial.code, trial.command, known, self.runner.slots(self.settings))

    async def _in_parts(self, trial: Trial, which: Hashable, split: Split) -> RunResult:
        """The parts make one run of the check. Where a part cannot find its tests, the whole check is run instead."""
        shared = trial._replace(purpose="check", feature=None)
        commands = filter(None, [*split.parts, split.rest])
        runs = await together(
            self._conclusive(shared._replace(command=each), which, self.settings) for each in commands
        )
        if any(run.report.missing if run.report else run.command != split.rest for run in runs):
            return await self._conclusive(trial, which, self.settings)
        return as_one_run(trial.command, runs)

    async def _held_out(self, trial: Trial, which: Hashable) -> RunResult:
        """Without the files or a sandbox, nothing passes."""
        files = self.view.spec.attachments.get(ATTACHMENT)
        if files is None or not bubblewrap.confines(self.settings):
            return RunResult(command="", exit_code=1, output="")
        settings = self.settings.but(caches=())  # a shared folder would carry the files to the agents
        return await self._conclusive(trial, which, settings, files)

    async def _conclusive(
        self, trial: Trial, which: Hashable, settings: Settings, hidden: str | None = None
    ) -> RunResult:
        """Run a command, and decide whose doing a lasting fault is: the work's, an agent's or the machine's."""
        commit, command, purpose, feature = trial[:4]
        head = self.view.head
        control = Control(self.view.settings, head.commit) if head and commit != head.commit else None
        result = await self.runner.run(settings, commit, command, purpose, feature, which, hidden, control)
        if result.caused == "setup" and purpose in ("before", "probe"):  # there, red is evidence
            raise Refuse("setup", "the set-up fails, so the tests cannot be tried on the old code", result)
        if result.caused == "service" and purpose == "before":
            raise Refuse("setup", "a service does not start, so the tests cannot be tried on the old code", result)
        if (fault := result.fault) is None:
            return result
        if fault.tool and await self._may_bring(feature, fault.tool, commit):
            return result.but(fault=None, caused="tool")
        is_landed = any(each.id == feature for each in self.standing)
        is_shared = purpose in _SHARED_BY_ALL or command == settings.check
        is_own = fault.kind in ("tool", "limit") and not is_shared and not is_landed
        if is_own and not hidden and self._is_an_agents(command, feature):
            raise Refuse("command", f"`{command}` {fault.text}: give a command that can run here", result)
        raise Inconclusive.of(result, feature if is_own else None)

    def _is_an_agents(self, command: str, name: str | None) -> bool:
        """A tester's command is the tester's to mend."""
        feature = self.view.features.get(name or "")
        return bool(feature and not feature.parts and not (feature.verification and feature.verification in command))

    async def _may_bring(self, name: str | None, tool: str, commit: str) -> bool:
        """Tell whether a missing program is the feature's to write or to add, for the set-up to install."""
        feature = self.view.features.get(name or "")
        if not (feature and self.settings.setup) or feature.state == "passing":
            return False
        words = {*re.findall(r"\w+(?:[.+-]\w+)*", feature.behavior.lower())}
        words |= {part.partition(".")[0] for path in await self.store.files(commit) for part in path.split("/")[:2]}
        return not words.isdisjoint((tool.lower(), tool.replace("-", "_")))

    async def _tell_flaky(self, trial: Trial, tests: set[str]) -> None:
        if new := tests - self.learned.told_flaky:
            self.learned.told_flaky |= new
            names = tuple(sorted(new - {trial.command, ""})[:20])
            await self.bus.publish(Flaky(batch=self.view.id, command=trial.command, feature=trial.feature, tests=names))

    async def accepted_check(self, commit: str) -> RunResult | None:
        """Return the run of the check that a commit was accepted with, if it has been."""
        if commit not in self.learned.checks and (digest := self.view.checks.get(commit)):
            self.learned.accept_check(commit, RunResult.model_validate_json(await self.bus.get(digest)))
        run = self.learned.checks.get(commit)
        return run if run and run.command == self.settings.check else None

    async def latest_check(self) -> RunResult | None:
        return await self.accepted_check(self.view.head.commit) if self.view.head else None

    async def check_is_slow(self) -> bool:
        """A slow check runs on a train's tip, and not on each candidate or commit."""
        check = await self.latest_check()
        return check is not None and check.seconds > observing.SLOW_SECONDS and not self.settings.check_every_commit

    def stored(self, check: RunResult | None) -> str | None:
        """Return the blob for a landing's `check`."""
        return self.bus.put(check.model_dump_json().encode()) if check else None

    async def hooks(self) -> Hooks:
        rules, files = await rules_of(self.view.spec, self.bus), self.view.spec.attachments.get(HOOK_FILES)
        return Hooks(self.runner, self.store, self.settings, rules, files, self.tell, self.learned.hooks_left_out)

    async def tell(self, text: str) -> None:
        await self.bus.publish(Notice(batch=self.view.id, text=text, on_the_work=True))
