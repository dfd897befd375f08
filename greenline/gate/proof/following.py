"""The proofs of landed features follow their tests when later work renames, moves or changes them."""

import re
from collections.abc import Collection

from greenline.features.proof import Proof, SuiteChange
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.findings import Findings
from greenline.gate.proof.given import lacks_test
from greenline.gate.proof.standing import NOTHING, stem
from greenline.gate.protection.edits import is_about


async def follow_proofs(
    gate: GateContext, candidate: Candidate, change: SuiteChange, added: Collection[str], findings: Findings
) -> dict[str, Proof]:
    """By feature, each proof that the work would otherwise break. One that it breaks all the same is left as it is."""
    edited, gone = {edit.path for edit in candidate.edits}, {*change.retired, *change.reddened}
    followed = {}
    for feature in gate.passing if edited or gone else ():
        proof = feature.proof
        if (
            not proof
            or feature.id == candidate.feature.id
            or (proof.command == gate.settings.check and not proof.tests)
        ):
            continue
        deleted = {path for path in edited if path not in candidate.new.files}
        if gone.isdisjoint(proof.tests) and not (
            deleted and deleted & (await trace(candidate.old, proof.command)).judges
        ):
            continue
        landed = gate.view.progress[feature.id].commit if feature.id in gate.view.progress else None
        if landed and not await gate.store.git.is_ancestor(landed, candidate.base.commit):
            continue
        if (new := await _follow(gate, candidate, feature.id, proof, change, added)) == proof:
            continue
        followed[feature.id] = new
        if new.command == NOTHING:
            findings.review.append(f"the proof of {feature.id}, `{proof.command}`, is left with no test")
    return followed


async def _follow(
    gate: GateContext, candidate: Candidate, name: str, proof: Proof, change: SuiteChange, added: Collection[str]
) -> Proof:
    lost = set(proof.tests).intersection(change.retired)
    tests = set(proof.tests).difference(lost, change.reddened)
    if not tests and not set(proof.tests).isdisjoint(change.reddened):
        return proof
    tests |= {heir for test in lost for heir in _heirs(candidate, test, added)}
    if tests:
        result = await gate.run(candidate.work.commit, proof.command, "earlier", name)
        if not tests & result.passed or await lacks_test(gate, candidate.work.commit, result):
            files = [path for path in candidate.new.files if any(test.startswith(f"{path}::") for test in tests)]
            command = await candidate.command_for(candidate.new, files or candidate.tests) or gate.settings.check
            result = await gate.run(candidate.work.commit, command or proof.command, "earlier", name)
        kept = tuple(sorted(tests & (result.passed | set(proof.tests))))
        if kept:
            return proof.but(command=result.command, tests=kept, shared=proof.shared or not result.green)
    return proof.but(kind="exit-code", origin="refactor", command=NOTHING, tests=(), shared=False, unnamed=0)


def _heirs(candidate: Candidate, test: str, added: Collection[str]) -> set[str]:
    """The new tests that take an old one's place: its other rows, its new name, or the same name elsewhere."""
    renamed = [edit for edit in candidate.edits if edit.how == "renamed" and edit.is_about(test)]
    last = re.split(r"::| > ", stem(test))[-1]
    for heirs in (
        {new for new in added if stem(new) == stem(test)},
        {new for new in added for edit in renamed if is_about(new, edit.path, edit.new_name)},
        {new for new in added if re.split(r"::| > ", stem(new))[-1] == last},
    ):
        if heirs:
            return heirs
    return set()
