"""How the check and the proofs of landed features follow work that changes tests. Nothing here runs a command."""

import re
from collections.abc import Iterable, Sequence

from greenline.features.feature import Feature
from greenline.features.proof import Proof, SuiteChange
from greenline.gate.proof.rules import Rejected
from greenline.gate.results import RunResult

NOTHING = "true"  # the command of a proof that has nothing to run


def stem(test: str) -> str:
    """A test's id without its parameters."""
    return re.sub(r"\[.*\]$|(?<=::)(Test\w*)/.*", r"\1", test, flags=re.S)


def expected(before: RunResult, changes: Iterable[SuiteChange]) -> RunResult:
    """A result from before the changes, without the passes that they were allowed to take away."""
    for change in changes:
        if not (report := before.report) or not (change.retired or change.reddened):
            continue
        gone = {*change.retired, *change.reddened}
        tests = {test: status for test, status in report.tests.items() if test not in gone}
        report = report.but(tests=tests, broken=(*report.broken, *change.reddened), missing=report.missing or not tests)
        before = before.but(report=report, exit_code=before.exit_code or int(bool(change.reddened)))
    return before


def followed(feature: Feature, changes: Iterable[SuiteChange]) -> Feature:
    """A landed feature, with its standing proof as the changes leave it."""
    old = proof = feature.standing_proof
    if old is None or proof is None:
        return feature
    for change in changes:
        proof = _without_lost(change.proofs.get(feature.id, proof), change)
    if proof == old:
        return feature
    if proof.command == NOTHING:
        feature = feature.but(review=(*feature.review, f"later work left its proof `{old.command}` with no test"))
    if feature.follow_up:
        return feature.but(follow_up=feature.follow_up.but(proof=proof))
    return feature.but(proof=proof)


def _without_lost(proof: Proof, change: SuiteChange) -> Proof:
    """A proof keeps at least one test, unless the verifier has seen it and decided otherwise."""
    gone = {*change.retired, *change.reddened}
    kept = tuple(test for test in proof.tests if test not in gone)
    return proof.but(tests=kept) if kept else proof


def own_proof(
    feature: Feature, before: Sequence[Feature], batch: Iterable[Feature], changes: Iterable[SuiteChange] = ()
) -> Proof:
    """What a candidate must show as merged, after the features `before` it and their `changes`.

    Features that share a command each need a test that nobody has claimed, and the last needs them all.
    """
    proof = feature.proof
    assert proof
    for change in changes:
        proof = _without_lost(proof, change.but(reddened=()))
    if not proof.shared or feature.follow_up:
        return proof
    claimed = {test for other in before if other.proof and _claims(other.proof) for test in other.proof.tests}
    if proof.shows_change and claimed.issuperset(proof.tests):
        raise Rejected("no-proof", "other work already turned the same tests green; add a test of your own")
    done = {feature.id, *(other.id for other in before)}
    sharers = [other for other in batch if other.verification == feature.verification]
    is_last = feature.verification == proof.command and all(other.id in done for other in sharers)
    return proof.but(shared=not is_last)


def _claims(proof: Proof) -> bool:
    return proof.shared and proof.shows_change
