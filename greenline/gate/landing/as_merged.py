"""Judges one car of the train: what lands is the merge, so the merge is what must hold."""

from dataclasses import replace
from functools import partial

from greenline.features.proof import Proof, SuiteChange
from greenline.gate.context import GateContext
from greenline.gate.judge import stumble_line, verdict_on
from greenline.gate.judge.case import NOTHING
from greenline.gate.judge.following import as_merged
from greenline.gate.judge.holding import hold_holdout, hold_no_worse, hold_proof
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Ask, Findings
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.riders import Rider, changes_of, standing_after
from greenline.gate.outcomes import review_lines
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.cases import case_of
from greenline.git.code import Code


async def judge_as_merged(gate: GateContext, earlier: EarlierProofs, rider: Rider) -> Ask | None:
    """Note in the rider what was seen. Raises Refuse, or returns the new doubts that a person must judge."""
    dossier, check = rider.ticket.dossier, None if await gate.check_is_slow() else gate.settings.check
    is_moved = not dossier.base or await gate.store.tree(dossier.base.commit) != await gate.store.tree(rider.parent)
    stumbled = set(dossier.stumbled if is_moved else ())
    # Cars are judged in turn. Their runs are made side by side, or each would wait for a slot behind all other work.
    if check:
        await gate.run(Trial(rider.commit, check, "check"))
    elif rider.proof.command not in (NOTHING, gate.settings.check):
        await gate.run(Trial(rider.commit, rider.proof.command, "proof", rider.id))
    if rider.ahead:
        await rider.ahead.judged.wait()

    if is_moved and await _may_have_new_findings(gate, rider):
        if asked := await _judge_again(gate, rider, stumbled):
            return asked
    elif check:
        trial, base = Trial(rider.commit, check, "check"), Trial(rider.parent, check, "check")
        rule = partial(hold_no_worse, trial=trial, base=base, reason="check", changes=changes_of([rider]))
        rider.check = await gate.decide(rule, stumbled)
    if rider.check:
        gate.learned.accept_check(rider.commit, rider.check)
    await _hold_own_proof(gate, earlier, rider, is_moved, stumbled)
    rider.review = review_lines(Findings(review=list(map(stumble_line, sorted(stumbled)))), rider.review)
    return None


async def _may_have_new_findings(gate: GateContext, rider: Rider) -> bool:
    """Work that had no finding, and shares no file with what landed meanwhile, has the same diff as before."""
    dossier = rider.ticket.dossier
    if dossier.suite or dossier.review:
        return True
    if not (dossier.base and dossier.work):
        return False
    own = await gate.store.changes(dossier.base.commit, dossier.work.commit)
    return own != await gate.store.changes(rider.parent, rider.commit)


async def _judge_again(gate: GateContext, rider: Rider, stumbled: set[str]) -> Ask | None:
    """The work keeps its proof. Everything else is judged as if it had been done on the car ahead."""
    ticket = rider.ticket
    dossier = ticket.dossier.but(base=Code(commit=rider.parent), work=Code(commit=rider.commit))
    await gate.store.fetch(dossier.locked_at)
    candidate = await Candidate.of(gate.store, gate.view, ticket.feature, dossier, await gate.latest_check())
    case = await case_of(gate, candidate, standing_after(gate, rider.line[:-1]).values())
    verdict = await gate.decide(partial(verdict_on, replace(case, claim=rider.proof, pins=())), stumbled)
    if isinstance(verdict, Ask) and not gate.settings.review_later:
        return verdict
    land = verdict.then if isinstance(verdict, Ask) else verdict
    rider.review, rider.check = review_lines(land.findings, rider.review), land.check
    rider.suite = _both(rider.suite, land.suite)
    if land.findings.doubts:
        rider.proof = rider.proof.but(approved=not isinstance(verdict, Ask))
    return None


def _both(alone: SuiteChange | None, merged: SuiteChange | None) -> SuiteChange | None:
    if not (alone and merged):
        return alone or merged
    return alone.but(
        retired=tuple(sorted({*alone.retired, *merged.retired})),
        reddened=tuple(sorted({*alone.reddened, *merged.reddened})),
        released=tuple(sorted({*alone.released, *merged.released})),
        proofs=alone.proofs | merged.proofs,
    )


async def _hold_own_proof(
    gate: GateContext, earlier: EarlierProofs, rider: Rider, is_moved: bool, stumbled: set[str]
) -> None:
    feature, check, proof = rider.ticket.feature, gate.settings.check, _proof_to_show(gate, rider)
    rider.proof = rider.proof.but(tests=proof.tests)
    if not (feature.follow_up and feature.follow_up.action == "drop"):
        await gate.decide(lambda seen: hold_holdout(seen, rider.commit, feature.id, feature.holdout))
    if proof.command == NOTHING or (proof.command == check and proof.shared and not proof.tests):
        return
    if proof.command == check and rider.check is None:
        rider.at_tip, rider.evidence = proof, "the check holds"
        return
    run = await earlier.within_check(gate, rider.commit, proof, rider.check) if is_moved else None
    trial = Trial(rider.commit, proof.command, "proof", feature.id)
    run = run or await gate.decide(partial(hold_proof, trial=trial, proof=proof, base=rider.parent), stumbled)
    rider.evidence = run.last_line


def _proof_to_show(gate: GateContext, rider: Rider) -> Proof:
    feature, ahead = rider.ticket.feature, rider.line[:-1]
    changes = [*gate.landings.suite_changes, *changes_of(ahead)]
    if feature.follow_up or not rider.proof.shared:
        return as_merged(rider.proof.but(shared=False), changes, (), True).but(shared=rider.proof.shared)
    before = standing_after(gate, ahead)
    proofs = [other.proof for other in before.values() if other.proof and other.id != feature.id]
    sharers = [other.id for other in gate.view.features.values() if other.verification == feature.verification]
    is_last = feature.verification == rider.proof.command and {feature.id, *before}.issuperset(sharers)
    return as_merged(rider.proof, changes, proofs, is_last)
