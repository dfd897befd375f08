"""Shows with few runs that the proofs of earlier features hold on a commit.

A run that answers for several commands can only show that they pass. Any that it does not show is run as it is.
"""

import math
import re
import shlex
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial

from greenline.features.feature import Feature
from greenline.features.proof import Proof, SuiteChange
from greenline.gate.commands.selection import BY_PACKAGE, Selection, enclosing, selection, selections_in, union
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.case import NOTHING
from greenline.gate.judge.comparing import proof_faults
from greenline.gate.judge.holding import hold_holdout, hold_landed_proof, hold_proof
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.known_runners import RUNNERS
from greenline.gate.observing import together
from greenline.gate.results import Report, RunResult, Status
from greenline.git.tree import Tree

_MOST_CHARACTERS = 60_000  # of one command; the kernel takes twice that
_MOST_SMALL = 200
_SMALL_SECONDS = 1
_PART_SECONDS = 5  # a shared run is split over the free slots, into parts no shorter than this

# What one command leaves behind could help the next, so they count only if no file was touched. Greenline's cache
# may lie in the temporary folder, and all other work writes to it meanwhile, so it is not looked at.
_UNTOUCHING = """( stamp=$(mktemp -d); touch "$stamp"; sleep 0.011; cache=${{GREENLINE_HOOKS%/workspaces/*}}
{commands} &&
test -z "$(find . "${{TMPDIR:-/tmp}}" -path "$cache" -prune -o -cnewer "$stamp" -print -quit 2>/dev/null)"
)"""


class Coverage:
    """What one run's report says of commands that select some of its tests."""

    def __init__(self, tree: Tree, ran: Sequence[Selection], result: RunResult) -> None:
        self._result, self._report = result, result.report or Report()
        self._ran = [(each.family, set(each.places)) for each in ran if not each.filtered]
        self._inside: dict[str, dict[str, Status]] = defaultdict(dict)
        for test, status in self._report.tests.items():
            for place in enclosing(test):
                self._inside[place][test] = status
        collected = [pattern for each in ran if (pattern := RUNNERS[each.runner].collected)]
        unseen = (p for p in tree.tests if p not in self._inside and any(re.search(each, p) for each in collected))
        named = {place for each in ran for place in each.places}  # there the runner chose as it would alone
        self._incomplete = {place for path in unseen for place in enclosing(path)} - named
        self._incomplete |= {place for part in self._report.broken for place in enclosing(part.removesuffix("::"))}

    def result_of(self, command: str, asked: Selection) -> RunResult | None:
        """With all the tests that the command would run, and perhaps more. None if the run may have left some out."""
        report = self._report
        if report.doubts or report.missing or not any(_reaches(*ran, asked) for ran in self._ran):
            return None
        if asked.runner not in BY_PACKAGE and any(map(self._lacks, asked.places)):
            return None
        if asked.by_file and asked.places:
            report = Report(tests={t: status for place in asked.places for t, status in self._inside[place].items()})
        elif self._result.exit_code and not report.red:
            return None
        output = f"{len(report.having('passed'))} passed within `{self._result.command[:60]}`"
        return RunResult(command=command, exit_code=int(report.red), output=output, report=report)

    def _lacks(self, place: str) -> bool:
        return place not in self._inside or place in self._incomplete or place.startswith(self._report.broken)


def _reaches(family: object, places: set[str], asked: Selection) -> bool:
    if family != asked.family:
        return False
    if not places:  # the runner's own choice, which only its report shows
        return True
    return bool(asked.places) and all(places.intersection(enclosing(place)) for place in asked.places)


class EarlierProofs:
    def __init__(self) -> None:
        self._alone: set[str] = set()  # commands that are slow, or write files, or spoil a shared run
        self._shares: dict[str, float] = {}  # each command's part of the seconds of its last shared run

    async def require(
        self,
        gate: GateContext,
        head: str,
        commit: str,
        features: Sequence[Feature],
        check: RunResult | None,
        changes: Sequence[SuiteChange] = (),
        stumbled: set[str] | None = None,
    ) -> None:
        """Raises Refuse unless each feature's proof holds on `commit`. `check` is the check's accepted run there."""
        shown, doubted = await self.shown(gate, commit, features, check)
        on_head = {feature.id for feature in gate.standing}

        def holds(seen: Seen, feature: Feature) -> None:
            proof = feature.proof
            if proof and feature.id not in shown:
                trial = Trial(commit, proof.command, "earlier", feature.id)
                if feature.id in on_head:
                    hold_landed_proof(seen, trial, proof, head, changes)
                else:
                    hold_proof(seen, trial, proof, head)
            hold_holdout(seen, commit, feature.id, feature.holdout)

        left = [feature for feature in features if feature.holdout or feature.id not in shown]
        left.sort(key=lambda feature: feature.id not in doubted)
        unshown = [Trial(commit, f.proof.command, "earlier", f.id) for f in left if f.proof and f.id not in shown]
        async with gate.observer.ahead(unshown):
            for feature in left:
                try:
                    await gate.decide(partial(holds, feature=feature), stumbled)
                except Refuse as why:
                    raise Refuse("earlier", f"it breaks {feature.id}: {why.summary}", why.run, why.failing) from None

    async def within_check(
        self, gate: GateContext, commit: str, proof: Proof, check: RunResult | None
    ) -> RunResult | None:
        """Return the part of the check's run that shows the proof, if there is one."""
        tree = await Tree.at(gate.store, commit)
        if not (check and check.report and (asked := await selection(tree, proof.command))):
            return None
        part = Coverage(tree, await selections_in(tree, check.command), check).result_of(proof.command, asked)
        return part if part and _shows(proof, part, _is_exact(asked), guarded=True) else None

    async def shown(
        self, gate: GateContext, commit: str, features: Sequence[Feature], check: RunResult | None
    ) -> tuple[dict[str, RunResult], set[str]]:
        """The features whose commands need no run of their own, with results, and those that were seen to fail.

        A feature with no proof yet is shown if its `verification` is.
        """
        shown: dict[str, RunResult] = {}
        doubted: set[str] = set()
        waiting: dict[str, list[Feature]] = defaultdict(list)  # by command
        for feature in features:
            waiting[feature.proof.command if feature.proof else feature.verification or ""].append(feature)

        def weigh(result: RunResult | None, exact: bool = True, guarded: bool = False) -> None:
            if result is None:
                return
            for feature in (each := waiting.pop(result.command, [])):
                if _shows(feature.proof, result, exact, guarded):
                    shown[feature.id] = result
                elif not result.green:
                    doubted.add(feature.id)
            if rest := [feature for feature in each if feature.id not in shown and feature.id not in doubted]:
                waiting[result.command] = rest

        weigh(RunResult(command=NOTHING, exit_code=0, output=""))
        weigh(check, guarded=True)
        if not waiting:
            return shown, doubted
        tree = await Tree.at(gate.store, commit)
        selected = {command: found for command in waiting if (found := await selection(tree, command))}
        if check and check.report and selected:
            covered = Coverage(tree, await selections_in(tree, check.command), check)
            for command, asked in selected.items():
                weigh(covered.result_of(command, asked), _is_exact(asked), guarded=True)

        async def share(commands: list[str]) -> None:
            command, whole = union([selected[each] for each in commands])
            if result := await self._try(gate, commit, command, commands):
                self._shares |= dict.fromkeys(commands, result.seconds / len(commands))
                covered = Coverage(tree, [whole], result)
                for each in commands:
                    weigh(covered.result_of(each, selected[each]), _is_exact(selected[each]))

        async def small(commands: list[str]) -> None:
            for command in await self._passing_together(gate, commit, commands):
                weigh(RunResult(command=command, exit_code=0, output=""))

        families: dict[object, list[str]] = defaultdict(list)
        for command in (command for command in waiting if command not in self._alone):
            if command in selected:
                families[selected[command].family].append(command)
            elif gate.runner.seconds.get(command, 0) <= _SMALL_SECONDS:
                families[None] += [] if await _starts_a_runner(tree, command, waiting[command]) else [command]
        jobs = [small(group) for group in _groups(families.pop(None, []), _MOST_SMALL)]
        await together([*jobs, *(share(group) for each in families.values() for group in self._parts(gate, each))])
        return shown, doubted

    def _parts(self, gate: GateContext, commands: Sequence[str]) -> list[list[str]]:
        seconds = sum(self._shares.get(command, gate.runner.seconds.get(command, 0)) for command in commands)
        count = max(1, min(gate.runner.slots(gate.settings), int(seconds / _PART_SECONDS)))
        return _groups(commands, math.ceil(len(commands) / count))

    async def _try(self, gate: GateContext, commit: str, command: str, parts: Collection[str]) -> RunResult | None:
        """Together, commands may pass a limit that none does alone."""
        try:
            result = await gate.run(Trial(commit, command, "earlier"))
        except Inconclusive as why:
            if not (why.result and why.result.fault and why.result.fault.kind in ("limit", "tool")):
                raise
            result = None
        if result is None or result.caused:
            self._alone.update(parts)
            return None
        return result

    async def _passing_together(self, gate: GateContext, commit: str, commands: list[str]) -> list[str]:
        """Return those that pass in one sandbox. Where they do not, each half is tried, down to the cause."""
        if len(commands) == 1:
            self._alone.update(commands)
            return []
        chain = " && ".join(f"bash -o pipefail -c {shlex.quote(command)}" for command in commands)
        result = await self._try(gate, commit, _UNTOUCHING.format(commands=chain), commands)
        if result and result.green and result.report is None:
            if result.seconds > max(_SMALL_SECONDS, len(commands) * _SMALL_SECONDS / 10):
                self._alone.update(commands)  # side by side they are quicker
            return commands
        halves = (commands[: len(commands) // 2], commands[len(commands) // 2 :]) if result else ()
        return [
            each for found in await together(self._passing_together(gate, commit, h) for h in halves) for each in found
        ]


async def _starts_a_runner(tree: Tree, command: str, features: Sequence[Feature]) -> bool:
    kinds = [feature.proof.kind for feature in features if feature.proof]
    return "tests" in kinds if kinds else bool((await trace(tree, command)).runners)


def _is_exact(asked: Selection) -> bool:
    return asked.by_file and bool(asked.places) and not asked.filtered


def _shows(proof: Proof | None, result: RunResult, exact: bool, guarded: bool) -> bool:
    """`exact`: the result holds just the command's tests. `guarded`: it comes from a run that may lose no test."""
    if proof is None:
        return exact and result.green
    if (proof.unnamed and not guarded) or not (exact or proof.tests):
        return False
    return not (result.report and result.report.doubts) and not proof_faults(proof, result)


def _groups(commands: Sequence[str], most: int) -> list[list[str]]:
    """Those with something to share."""
    groups: list[list[str]] = [[]]
    size = 0
    for command in sorted(commands):
        if len(groups[-1]) >= most or size + len(command) > _MOST_CHARACTERS:
            groups, size = [*groups, []], 0
        groups[-1].append(command)
        size += len(command)
    return [group for group in groups if len(group) > 1]
