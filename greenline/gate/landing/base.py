"""Opens a batch: finds the commit that it stands on, and sees what already holds there."""

import asyncio
import contextlib
from functools import partial

from greenline.bus.events.gate import Landed
from greenline.errors import Refusal, named
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate import observing, runs
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.comparing import failed_steps, is_red, proof_faults, red_tests, shown_names
from greenline.gate.judge.holding import baseline, hold_green, hold_holdout, hold_landed_proof, hold_proof, is_usable
from greenline.gate.judge.proving import proof_of
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.commits import RECORD, newest_commit
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.record import shortened
from greenline.gate.landing.standing_on import find_base
from greenline.gate.last_check import check_seen_on
from greenline.gate.proof.holdout import require_hideable
from greenline.gate.results import WHOLE_RUN, RunResult
from greenline.git.code import Code
from greenline.git.tree import Tree
from greenline.workspace.hidden import hidden_causes
from greenline.workspace.readiness import require_ready

_UNGUARDED = "What is red guards nothing yet. Its output: greenline log --check"


async def open_batch(gate: GateContext, earlier: EarlierProofs | None = None) -> Landed:
    """Raises Refusal if nothing could land, and Inconclusive if that is the machine's doing."""
    view = gate.view
    if any(feature.holdout for feature in (*view.spec.features, *view.spec.carried)):
        require_hideable(gate.settings)
    base, joined, branch, restacked = await find_base(gate)
    await _require_ready(gate, base)
    if check := await _baseline(gate, base, joined):
        await _tell_of_gaps(gate, base, check)

    claims = {feature.id: feature for feature in view.claims}
    standing = [f.but(proof=f.standing_proof) for f in claims.values() if f.standing_proof or f.verification]
    shown, _ = await (earlier or EarlierProofs()).shown(gate, base.commit, standing, check)
    witness = await newest_commit(gate.store.git, (branch or base).commit, RECORD, "Feature", "Dropped", "Skeleton")
    opening = _Opening(gate, base, joined, witness)
    async with gate.observer.ahead(opening.trial(feature) for feature in standing if feature.id not in shown):
        held = [await opening.held(feature, shown.get(feature.id)) for feature in standing]
    holding = {feature.id: feature for feature in held if feature}
    return Landed(
        batch=view.id,
        turn=view.landings,
        head=base,
        opens=True,
        passing=tuple(holding.values()),
        lapsed=tuple(name for name in claims if name not in holding),
        restacked=restacked,
        check=gate.stored(check),
    )


async def _require_ready(gate: GateContext, base: Code) -> None:
    for wait in runs.RETRY_WAITS:
        with contextlib.suppress(Refusal):
            return await require_ready(gate.store, gate.settings, base.commit)
        await asyncio.sleep(wait)
    return await require_ready(gate.store, gate.settings, base.commit)


async def _baseline(gate: GateContext, base: Code, joined: Code | None) -> RunResult | None:
    command = gate.settings.check
    if not command:
        return None
    if gate.view.head is None and (seen := await check_seen_on(gate.store, gate.settings, base.commit)):
        return seen
    spent = "" if gate.view.usage.tokens != 0 else " No tokens were spent."
    try:
        result = await gate.decide(partial(baseline, trial=Trial(base.commit, command, "check")))
    except Inconclusive as why:
        if why.result and why.result.fault and why.result.fault.tool and gate.view.head is None:
            raise Refusal(f"the check {why}{spent}\nIts output: greenline log --check") from None
        raise
    if not is_usable(result) or _is_broken_for_no_feature(gate, result):
        raise Refusal(
            f"the check `{command}` already fails (exit {result.exit_code}), so nothing could land.{spent}"
            f"{await hidden_causes(gate.store, gate.settings, result.output)}\n"
            "Its output: greenline log --check"
        )
    if joined and red_tests(result) and (broken := await _broken_since(gate, joined, result)):
        raise Refusal(_breaks(gate, f"the check ({named(broken)})"))
    return result


def _is_broken_for_no_feature(gate: GateContext, check: RunResult) -> bool:
    """Given tests can keep a whole suite from compiling. Where none is given, the runner itself cannot start."""
    is_broken = red_tests(check) == {WHOLE_RUN} and not check.passed
    return is_broken and not any(feature.verification for feature in gate.view.features.values() if not feature.done)


async def _broken_since(gate: GateContext, branch: Code, now: RunResult) -> set[str]:
    """The user may delete tests and add red ones. What passed on the branch and is still there must pass.

    A slow check is not run there if the red tests alone are red there too.
    """
    whole = Trial(branch.commit, now.command, "check")
    if now.seconds > observing.SLOW_SECONDS:
        alone = await gate.run(whole._replace(only=tuple(sorted(red_tests(now)))))
        if red_tests(now) <= red_tests(alone):
            return set()
    before = await gate.run(whole)
    return {test for test in before.passed - gate.learned.unsteady if is_red(now, test)}


async def _tell_of_gaps(gate: GateContext, base: Code, check: RunResult) -> None:
    """What is red from the start is tolerated, so the user must learn how much of the check that leaves out."""
    if check.green:
        return
    tree = await Tree.at(gate.store, base.commit)
    commands = [each.verification for each in gate.view.features.values() if each.verification]
    traces = [await trace(tree, command) for command in commands]
    to_be_built = {path for each in traces for path in each.judges}
    if red := {test for test in red_tests(check) if test.partition("::")[0] not in to_be_built}:
        skipped = len(check.report.having("skipped")) if check.report else 0
        unrun = f", and skips {skipped:,} more" if skipped else ""
        await gate.tell(f"the check is red from the start in {shown_names(red)}{unrun}. {_UNGUARDED}")
    if steps := failed_steps(check):
        shown = named([f"`{step}`" for step in steps])
        await gate.tell(
            f"beside its red tests, the check already fails in {shown}, which guards nothing until it passes"
        )


class _Opening:
    """Finds out which claims hold on the commit that the batch stands on."""

    def __init__(self, gate: GateContext, base: Code, joined: Code | None, witness: str | None) -> None:
        """`witness` is the newest commit of the branch that the verifier has seen."""
        self._gate, self._base, self._joined, self._witness = gate, base.commit, joined, witness

    def trial(self, feature: Feature) -> Trial:
        if feature.proof:
            return Trial(self._base, feature.proof.command, "opening", feature.id)
        return Trial(self._base, feature.verification or "", "probe", feature.id)

    async def held(self, feature: Feature, shown: RunResult | None) -> Feature | None:
        """Return the feature as it passes at the base. If it does not, it is built like any other."""
        gate, proof = self._gate, feature.proof
        if proof is None:
            return await self._inherited(feature, shown)
        try:
            result = shown or await self._run_proof(feature, proof)
            await gate.decide(lambda seen: hold_holdout(seen, self._base, feature.id, feature.holdout))
        except Refuse as refusal:
            if self._joined:
                raise Refusal(_breaks(gate, f"{feature.id} ({refusal.summary})")) from None
            return None
        if not (proof.tests or proof.shared):  # it was read from trailers
            proof = proof.but(tests=tuple(sorted(result.passed)))
        return feature.but(proof=_kept(proof))

    async def _run_proof(self, feature: Feature, proof: Proof) -> RunResult:
        """Raises Inconclusive if the proof also fails on code on which the verifier saw it hold."""
        gate, trial = self._gate, self.trial(feature)
        if not proof_faults(proof, await gate.run(trial)) or not (witness := await self._seen_to_hold_on(feature)):
            return await gate.decide(partial(hold_proof, trial=trial, proof=proof))
        try:
            return await gate.decide(partial(hold_landed_proof, trial=trial, proof=proof, held_on=witness))
        except Inconclusive as why:
            cure = "Or change its entry, to have it built again."
            raise Inconclusive(f"{why} {cure}", why.result) from None

    async def _seen_to_hold_on(self, feature: Feature) -> str | None:
        git, order = self._gate.store.git, feature.follow_up
        cited = ((order.evidence if order and order.action == "revise" else feature.evidence) or "").partition(":")[0]
        evidence = await git.resolve(cited) if cited.isalnum() else None
        return self._witness if self._witness and evidence and await git.is_ancestor(evidence, self._witness) else None

    async def _inherited(self, feature: Feature, shown: RunResult | None) -> Feature | None:
        """The list says that it passes, and the verifier has yet to see that."""
        gate = self._gate
        try:
            result = shown or await gate.decide(partial(hold_green, trial=self.trial(feature)))
            await gate.decide(lambda seen: hold_holdout(seen, self._base, feature.id, feature.holdout))
        except Refuse:
            return None
        except Inconclusive as why:
            if why.feature is None:
                raise
            return None  # its own probe will say why
        evidence = f"{self._base[:10]}: {result.last_line}"
        return feature.but(proof=_kept(proof_of(result, "inherited")), evidence=evidence, blocker=None)


def _kept(proof: Proof) -> Proof:
    return proof if proof.shared else shortened(proof)


def _breaks(gate: GateContext, what: str) -> str:
    branch = gate.settings.branch
    return f"your new commits, merged with {branch}, break {what}. Run `git merge {branch}` and mend that first."
