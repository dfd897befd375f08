"""Finds out, on the user's own commit, whether a hook is deaf or does harm. Neither is ever the work's fault."""

import asyncio
from weakref import WeakKeyDictionary

from greenline.gate.commands.inferred import command_for_tests
from greenline.gate.commands.manner import Manner
from greenline.gate.commands.trace import trace
from greenline.gate.known_runners.runner import Hook
from greenline.gate.results import RunResult
from greenline.gate.runners import printed
from greenline.gate.runners.hooking import HOOKS
from greenline.gate.runners.listening import Run, listen
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.sandbox.process import OUT_OF_MEMORY, TIMED_OUT
from greenline.workspace.workspace import Workspace, borrow

_TRIALS = 2  # of each kind, so that an unsteady test is not taken for harm


class Trust:
    """What this process has seen of the hooks in one project."""

    def __init__(self) -> None:
        self.harmful: set[Hook] = set()  # these turn a green command red, and are left out
        self._working: set[Hook] = set()  # a test has passed under these
        self._deaf: set[frozenset[str]] = set()  # by the runners of a command
        self._examined: set[tuple[str, str]] = set()  # a commit of the user's, and a command
        self._examining = asyncio.Lock()  # a run waits for the answer that another is finding

    async def finds_harm(self, workspace: Workspace, tree: Tree, run: Run) -> bool:
        """Whether a hook that was not known to do harm has spoiled this run.

        A red check on the user's own commit is examined. Any other red run is, until a test has passed under its hooks.
        """
        result, store, check = run.result, workspace.store, workspace.settings.check
        suspects = run.hooked
        self._note(run)
        is_new = not suspects <= self._working
        if not suspects or not _is_spoiled(result) or not (is_new or result.command == check):
            return False
        start = store.source.head
        await store.fetch(start)
        base = await Tree.at(store, start.commit)
        on_base = base.files == tree.files
        probes = [result.command, check] if is_new else [check] if on_base else []
        for command in filter(None, probes):
            async with self._examining:
                if suspects.isdisjoint(self.harmful) and (start.commit, command) not in self._examined:
                    await self._examine(_Bench(workspace, base, start.commit), command, run, on_base)
                    self._examined.add((start.commit, command))
        return not suspects.isdisjoint(self.harmful)

    async def is_deaf(self, workspace: Workspace, run: Run) -> bool:
        """Whether the runners of an unheard run are unheard before the work too."""
        if run.runners in self._deaf:
            return True
        store = workspace.store
        await store.fetch(start := store.source.head)
        bench = _Bench(workspace, await Tree.at(store, start.commit), start.commit)
        for probe in dict.fromkeys(filter(None, [run.result.command, workspace.settings.check])):
            if run.runners == set((await trace(bench.tree, probe)).runners):
                tried = await bench.run(probe, self.harmful)
                if tried and tried.unheard:
                    self._deaf.add(run.runners)
                    return True
        return False

    def _note(self, run: Run) -> None:
        """In a red run under several hooks, a test that passed speaks for none of them in particular."""
        if run.result.passed and (run.result.green or len(run.hooks) == 1):
            self._working |= run.hooked

    async def _examine(self, bench: "_Bench", command: str, run: Run, on_base: bool) -> None:
        """Find out whether the hooks of a red run spoil a command on the user's commit, and note those that do."""
        suspects, is_same_command = run.hooked, command == run.result.command
        if is_same_command and (on_base or command == bench.check) and await bench.fails_without_hooks(run.result):
            return
        if not (is_same_command and on_base) and not await self._is_spoiled_on_base(bench, command, suspects):
            return
        for blamed in [{hook} for hook in sorted(suspects)] + [set(suspects)] * (len(suspects) > 1):
            if await self._makes_the_difference(bench, command, blamed):
                self.harmful |= blamed
                return

    async def _is_spoiled_on_base(self, bench: "_Bench", command: str, suspects: frozenset[Hook]) -> bool:
        """True if the command is red under the hooks on the user's commit, and its red tests do not explain that."""
        if suspects <= self._working or not (seen := await bench.run(command, self.harmful)):
            return False
        self._note(seen)
        return _is_spoiled(seen.result) and not await bench.fails_without_hooks(seen.result)

    async def _makes_the_difference(self, bench: "_Bench", command: str, blamed: set[Hook]) -> bool:
        for _ in range(_TRIALS):
            if not await bench.is_green(command, self.harmful | blamed) or await bench.is_green(command, self.harmful):
                return False
        return True


class _Bench:
    """Runs commands on the user's own commit, each in a fresh checkout."""

    def __init__(self, beside: Workspace, tree: Tree, commit: str) -> None:
        self._store, self._settings, self.tree, self._commit = beside.store, beside.settings, tree, commit
        self.check = beside.settings.check

    async def run(self, command: str, without: set[Hook]) -> Run | None:
        """None if the set-up fails."""
        async with borrow(self._store, self._settings, "gate") as workspace:
            if await workspace.checkout(self._commit):
                return None
            return await listen(workspace, self.tree, command, Manner(), without)

    async def is_green(self, command: str, without: set[Hook]) -> bool:
        """Without a report, a runner must say that it ran tests, and that none failed."""
        run = await self.run(command, without)
        if not run or not run.result.green:
            return False
        return bool(run.result.passed or printed.summary(run.output)) and not printed.tells_of_failure(run.output)

    async def fails_without_hooks(self, result: RunResult) -> bool:
        """True if some red tests of a run fail here with no hook too. They show that sooner than a whole run would."""
        red_tests = await command_for_tests(self.tree, result.failures, [result.command])
        run = await self.run(red_tests, set(HOOKS)) if red_tests else None
        return bool(run and printed.tells_of_failure(run.output))


def _is_spoiled(result: RunResult) -> bool:
    """Red in a way that a hook could cause. It makes no test vanish, and a limit of time or memory says nothing."""
    if result.report and (result.report.missing or result.report.doubts):
        return False
    in_tests = any(step.at_fault and step.runs_tests for step in result.steps)
    return result.exit_code not in (TIMED_OUT, OUT_OF_MEMORY) and (
        in_tests or bool(result.report and result.report.red)
    )


_trusts: WeakKeyDictionary[Store, Trust] = WeakKeyDictionary()


def trust_in(store: Store) -> Trust:
    return _trusts.setdefault(store, Trust())
