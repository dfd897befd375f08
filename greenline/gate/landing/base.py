"""Opens a batch: finds the commit that it stands on, and sees what already holds there."""

import asyncio
import contextlib

from greenline.bus.events.gate import Landed
from greenline.errors import Refusal, named
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate import context, runs
from greenline.gate.commands.selection import only_runs_tests
from greenline.gate.context import GateContext, together
from greenline.gate.faults import Inconclusive
from greenline.gate.flakiness import sometimes_failing
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.record import RECORD, newest_commit, shortened
from greenline.gate.landing.standing_on import find_base
from greenline.gate.proof.holdout import require_hideable
from greenline.gate.proof.rules import Rejected, proof_of
from greenline.gate.results import RunResult
from greenline.git.code import Code
from greenline.workspace.hidden import hidden_causes
from greenline.workspace.workspace import require_ready


async def open_batch(gate: GateContext, earlier: EarlierProofs | None = None) -> Landed:
    """Raises Refusal if nothing could land, and Inconclusive if that is the machine's doing."""
    view = gate.view
    if any(feature.holdout for feature in (*view.spec.features, *view.spec.carried)):
        require_hideable(gate.settings)
    base, joined, branch = await find_base(gate)
    await _require_ready(gate, base)
    check = await _baseline(gate, base, joined)

    claims = {f.id: f for f in (*view.spec.carried, *view.spec.features) if f.state == "passing" or f.follow_up}
    claims |= {f.id: f for f in gate.standing if f.id in claims or f.follow_up}
    standing = [f.but(proof=f.standing_proof) for f in claims.values() if f.standing_proof or f.verification]
    shown, _ = await (earlier or EarlierProofs()).shown(gate, base.commit, standing, check)
    opening = _Opening(gate, base, joined, branch or base)
    held = await together(opening.held(feature, shown.get(feature.id)) for feature in standing)
    holding = {feature.id: feature for feature in held if feature}
    return Landed(
        batch=view.id,
        turn=view.landings,
        head=base,
        opens=True,
        passing=tuple(feature for feature in holding.values() if not feature.follow_up),
        lapsed=tuple(name for name, feature in claims.items() if feature.follow_up and name not in holding),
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
    spent = "" if gate.view.usage.tokens != 0 else " No tokens were spent."
    try:
        result = await _best_run(gate, base, command)
    except Inconclusive as why:
        if why.result and why.result.fault and why.result.fault.tool and gate.view.head is None:
            raise Refusal(f"the check {why}{spent}\nIts output: greenline log --check") from None
        raise
    if not _is_usable(result):
        raise Refusal(
            f"the check `{command}` already fails (exit {result.exit_code}), so nothing could land.{spent}"
            f"{await hidden_causes(gate.store, gate.settings, result.output)}\n"
            "Its output: greenline log --check"
        )
    if joined:
        before = await gate.check_at(joined.commit)
        # The user may delete tests and add red ones. What passed on the branch and is still there must pass.
        if result.report and (broken := {test for test in before.passed if result.report.is_red(test)}):
            raise Refusal(_breaks(gate, f"the check ({named(broken)})"))
    return result


async def _best_run(gate: GateContext, base: Code, command: str) -> RunResult:
    """What is red here is tolerated from now on, and so is any step behind it. It should not be red by chance."""
    tries: list[RunResult] = []
    while len(tries) <= gate.settings.flaky_reruns:
        tries.append(result := await gate.run(base.commit, command, "check", rerun=len(tries)))
        failed = result.report and result.report.having("failed")
        dear = result.seconds > context.SLOW_SECONDS and only_runs_tests(command)
        if _is_usable(result) and (not failed or dear or len(tries) > 1):
            break
    await gate.report_flaky(command, None, sometimes_failing(tries))
    return min(tries, key=lambda each: (not _is_usable(each), len(each.failures)))


def _is_usable(check: RunResult) -> bool:
    return check.green or bool(check.report and check.report.awaits_work)


class _Opening:
    def __init__(self, gate: GateContext, base: Code, joined: Code | None, branch: Code) -> None:
        self._gate, self._base, self._joined, self._branch = gate, base.commit, joined, branch.commit

    async def held(self, feature: Feature, shown: RunResult | None) -> Feature | None:
        """The feature as it passes at the base. If it does not, it is built like any other."""
        gate, proof = self._gate, feature.proof
        if proof is None:
            return await self._inherited(feature, shown)
        try:
            if shown:
                await gate.require_holdout(self._base, feature)
            result = shown or await gate.require_holds(self._base, feature, "opening")
        except Rejected as refusal:
            await self._require_same_environment(feature)
            if self._joined:
                raise Refusal(_breaks(gate, f"{feature.id} ({refusal.summary})")) from None
            return None
        if not (proof.tests or proof.shared):  # it was read from trailers
            proof = proof.but(tests=tuple(sorted(result.passed)))
        return feature.but(proof=_kept(proof))

    async def _inherited(self, feature: Feature, shown: RunResult | None) -> Feature | None:
        """The list says that it passes, and the verifier has yet to see that."""
        gate, command = self._gate, feature.verification or ""
        try:
            for rerun in range(gate.settings.flaky_reruns + 1):
                result = shown or await gate.run(self._base, command, "probe", feature.id, rerun)
                if result.green or result.caused or (result.report and not result.report.having("failed")):
                    break
            if not (result.green and await gate.passes_holdout(self._base, feature)):
                return None
        except Inconclusive as why:
            if why.feature is None:
                raise
            return None  # its own probe will say why
        evidence = f"{self._base[:10]}: {result.last_line}"
        return feature.but(proof=_kept(proof_of(result, "inherited")), evidence=evidence, blocker=None)

    async def _require_same_environment(self, feature: Feature) -> None:
        """Raises Inconclusive if the proof also fails on code on which the verifier saw it hold."""
        gate, git = self._gate, self._gate.store.git
        witness = await newest_commit(git, self._branch, RECORD, "Feature", "Dropped", "Skeleton")
        order = feature.follow_up
        cited = ((order.evidence if order and order.action == "revise" else feature.evidence) or "").partition(":")[0]
        evidence = await git.resolve(cited) if cited.isalnum() else None
        if not (witness and evidence and await git.is_ancestor(evidence, witness)):
            return
        assert feature.proof
        try:
            await gate.require_holds(witness, feature.but(holdout=None), "opening")
        except Rejected as refusal:
            assert refusal.result
            what = f"{feature.id}'s command `{feature.proof.command}`"
            raise Inconclusive.changed(what, refusal.result, "or change its entry to have it built again") from None


def _kept(proof: Proof) -> Proof:
    return proof if proof.shared else shortened(proof)


def _breaks(gate: GateContext, what: str) -> str:
    branch = gate.settings.branch
    return f"your new commits, merged with {branch}, break {what}. Run `git merge {branch}` and mend that first."
