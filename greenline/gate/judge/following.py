"""The proofs of landed features follow their tests when later work renames, moves or changes them."""

import re
from collections.abc import Collection, Iterable, Sequence

from greenline.features.proof import Proof, SuiteChange
from greenline.gate.judge.case import NOTHING, Case
from greenline.gate.judge.comparing import stem
from greenline.gate.judge.edits import is_about
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.judge.verdicts import Findings, Refuse


def follow_proofs(
    case: Case, seen: Seen, change: SuiteChange, added: Collection[str], findings: Findings
) -> dict[str, Proof]:
    """Return, by feature, the new form of each proof that names a test or a file which the work takes away."""
    gone, followed = {*change.retired, *change.reddened}, {}
    for name, proof in case.others.items():
        if gone.isdisjoint(proof.tests) and name not in case.orphaned:
            continue
        new = _follow(case, seen, name, proof, change, added)
        if new != proof:
            followed[name] = new
        if new != proof and new.command == NOTHING:
            findings.note("changed expectation", f"the proof of {name}, `{proof.command}`, is left with no test")
    return followed


def _follow(case: Case, seen: Seen, name: str, proof: Proof, change: SuiteChange, added: Collection[str]) -> Proof:
    lost = set(proof.tests).intersection(change.retired)
    tests = set(proof.tests).difference(lost, change.reddened)
    if not tests and not set(proof.tests).isdisjoint(change.reddened):
        return proof  # the work breaks it, and the train will say so
    tests |= {heir for test in lost for heir in _heirs(case, test, added)}
    if tests:
        trial = Trial(case.diff.work, proof.command, "earlier", name)
        if not tests & seen.run(trial).passed or seen.names_no_test(trial):
            trial = trial._replace(command=case.commands.check or proof.command, only=tuple(sorted(tests)))
        run = seen.run(trial)
        if kept := tests & (run.passed | set(proof.tests)):
            return proof.but(command=run.command, tests=tuple(sorted(kept)), shared=proof.shared or not run.green)
    return proof.but(kind="exit-code", origin="refactor", command=NOTHING, tests=(), shared=False, unnamed=0)


def _heirs(case: Case, test: str, added: Collection[str]) -> set[str]:
    """Return the new tests that take an old one's place: its other rows, its new name, or its name elsewhere."""
    rows = {new for new in added if stem(new) == stem(test)}
    renames = [edit for edit in case.diff.edits if edit.how == "renamed" and edit.is_about(test)]
    renamed = {new for new in added for edit in renames if is_about(new, edit.path, edit.new_name)}
    return rows or renamed or {new for new in added if _own_name(new) == _own_name(test)}


def _own_name(test: str) -> str:
    return re.split(r"::| > ", stem(test))[-1]


def after_changes(name: str, proof: Proof, changes: Iterable[SuiteChange]) -> Proof:
    """Return a landed feature's proof as the changes leave it."""
    for change in changes:
        proof = _without(change.proofs.get(name, proof), {*change.retired, *change.reddened})
    return proof


def _without(proof: Proof, gone: set[str]) -> Proof:
    """A proof keeps at least one test, unless the verifier has seen it and decided otherwise."""
    kept = tuple(test for test in proof.tests if test not in gone)
    return proof.but(tests=kept) if kept and kept != proof.tests else proof


def as_merged(proof: Proof, changes: Iterable[SuiteChange], ahead: Sequence[Proof], is_last: bool) -> Proof:
    """Return what a candidate must show on the train, behind the proofs `ahead` of it and their `changes`.

    Features that share a command each need a test that nobody has claimed, and the last needs them all.
    """
    for change in changes:
        proof = _without(proof, set(change.retired))
    if not proof.shared:
        return proof
    claimed = {test for other in ahead if other.shared and other.shows_change for test in other.tests}
    if proof.shows_change and claimed.issuperset(proof.tests):
        raise Refuse("no-proof", "other work already turned the same tests green; add a test of your own")
    return proof.but(shared=not is_last)
