"""What proves each kind of work. One object holds a kind's whole policy: its bounds, its leave and its proof."""

import asyncio
from dataclasses import dataclass, replace
from typing import ClassVar

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import joined
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.findings import Doubt, Findings
from greenline.gate.proof.proving import NoRedTest, prove_change, prove_new_tests, prove_nothing_broke
from greenline.gate.proof.revert import commits_of, touched_by
from greenline.gate.proof.standing import NOTHING, stem
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.prose import differs_in_prose_only, is_prose
from greenline.gate.protection.rust import is_rust_code, with_tests_of
from greenline.project_files import is_source, is_test_file


@dataclass(frozen=True)
class Kind:
    """A new feature or a bug fix: a test of its own is red on the old code, and green on the new."""

    name: ClassVar[str] = "feature"
    starts_red: ClassVar[bool] = True  # so it may need a tester
    undoes: ClassVar[bool] = False  # it takes a feature out, whose tests and holdout then count no more
    named_by: str | None = None  # the role that chose it, if the user did not

    @property
    def may_lose_tests(self) -> bool:
        """Whether tests may vanish with the code that they are made from, although nobody edits them."""
        return self.undoes

    async def frees(self, candidate: Candidate) -> set[str]:
        """The tests and the protected files that the developer may change."""
        return set()

    def excuses(self, candidate: Candidate, test: str) -> bool:
        """Whether leave for a file extends to this test."""
        return True

    async def may_fail(self, gate: GateContext, candidate: Candidate) -> set[str]:
        """The tests that the work may leave red."""
        return set()

    async def outside(self, candidate: Candidate) -> list[str]:
        """The changed files that are beyond this kind."""
        return []

    async def examine(self, candidate: Candidate, findings: Findings) -> None:
        """Notes what can be said without running a command."""
        if self.named_by and self.name != "feature":
            findings.review.append(
                f"the {self.named_by} named its kind `{self.name}`; it changes {named(candidate.paths)}"
            )
        if paths := await self.outside(candidate):
            line = f"its kind is `{self.name}`, and it changes more than that allows in {named(paths)}"
            findings.doubts.append(Doubt("kind", line, "Put those changes back.", await candidate.shown(line, paths)))

    async def prove(self, gate: GateContext, candidate: Candidate, findings: Findings) -> Proof:
        try:
            return await prove_change(gate, candidate)
        except NoRedTest as lack:
            proof = await prove_nothing_broke(gate, candidate, lack.command)
            line = f"no test shows the change to {named(candidate.paths)}: {lack}"
            findings.doubts.append(Doubt("not-red", line, lack.cure, await candidate.shown(line)))
            return proof


class Change(Kind):
    """The same, and it may change or remove what existing tests expect. Only the user can give that leave."""

    name = "change"

    @property
    def may_lose_tests(self) -> bool:
        return not self.named_by

    async def frees(self, candidate: Candidate) -> set[str]:
        return set() if self.named_by else {path for path in candidate.test_files if path in candidate.old.files}


class Refactor(Kind):
    """The old tests pass on the new code."""

    name = "refactor"
    starts_red = False

    async def examine(self, candidate: Candidate, findings: Findings) -> None:
        await super().examine(candidate, findings)
        if not (candidate.view.settings.check or candidate.feature.verification):
            line = f"with no check and no command, nothing can be shown of its change to {named(candidate.paths)}"
            findings.doubts.append(Doubt("unshown", line, shown=await candidate.shown(line)))

    async def prove(self, gate: GateContext, candidate: Candidate, findings: Findings) -> Proof:
        return await prove_nothing_broke(gate, candidate, candidate.feature.verification)


class Chore(Refactor):
    """The build, dependencies, settings or CI. Code may have to follow them, which a person should know."""

    name = "chore"

    async def examine(self, candidate: Candidate, findings: Findings) -> None:
        await super().examine(candidate, findings)
        if code := [path for path in await _beyond_prose(candidate) if is_source(path) and not is_test_file(path)]:
            findings.review.append(f"its kind is `chore`, and it changes code in {named(code)}")


class Docs(Refactor):
    """Only prose changes, and the check holds."""

    name = "docs"

    async def outside(self, candidate: Candidate) -> list[str]:
        return await _beyond_prose(candidate)


class Tests(Refactor):
    """Only tests change, and the new ones pass."""

    name = "tests"

    async def examine(self, candidate: Candidate, findings: Findings) -> None:
        await super().examine(candidate, findings)
        if manifests := [path for path in candidate.paths if is_manifest(path) and not is_test_file(path)]:
            findings.review.append(f"its kind is `tests`, and it also changes {named(manifests)}")

    async def outside(self, candidate: Candidate) -> list[str]:
        return [path for path in await _beyond_prose(candidate) if not await is_test_work(candidate, path)]

    async def prove(self, gate: GateContext, candidate: Candidate, findings: Findings) -> Proof:
        try:
            return await prove_new_tests(gate, candidate)
        except NoRedTest as lack:
            findings.doubts.append(Doubt("kind", f"its kind is `tests`, but {lack}", lack.cure))
            return await prove_nothing_broke(gate, candidate, lack.command)


class Revise(Kind):
    """A change to a landed feature. It may change that feature's own tests, and the rest of its proof still holds."""

    name = "revise"
    starts_red = False

    async def frees(self, candidate: Candidate) -> set[str]:
        proof = _landed_proof(candidate)
        files = await touched_by(candidate.store, await commits_of(candidate.store, candidate.base, candidate.feature))
        files |= {test.partition("::")[0] for test in proof.tests} | (await trace(candidate.old, proof.command)).judges
        return files & candidate.test_files.keys()

    def excuses(self, candidate: Candidate, test: str) -> bool:
        proof = _landed_proof(candidate)
        if proof.tests and not proof.unnamed:
            return stem(test) in map(stem, proof.tests)
        return not _proves_another(candidate, test)

    async def prove(self, gate: GateContext, candidate: Candidate, findings: Findings) -> Proof:
        old, own = _landed_proof(candidate), candidate.feature.verification
        command = joined([None if old.command == NOTHING else old.command, None if (own or "") in old.command else own])
        try:
            return await prove_change(gate, candidate, command, old)
        except NoRedTest:
            return await prove_nothing_broke(gate, candidate, command, old)


class Drop(Kind):
    """The work is a revert. The feature's own tests may go or turn red, and all else holds."""

    name = "drop"
    starts_red = False
    undoes = True

    async def frees(self, candidate: Candidate) -> set[str]:
        store = candidate.store
        commits = await commits_of(store, candidate.base, candidate.feature)
        first = await store.files(f"{commits[-1]}^") if commits else {}
        touched = await touched_by(store, commits)
        restored = {path for path in touched if first.get(path) == candidate.new.files.get(path)}
        own = {test.partition("::")[0] for test in _landed_proof(candidate).tests}
        return restored | ((touched | own) & candidate.test_files.keys())

    def excuses(self, candidate: Candidate, test: str) -> bool:
        return not _proves_another(candidate, test)

    async def may_fail(self, gate: GateContext, candidate: Candidate) -> set[str]:
        """Those of its proof that it turned green."""
        proof, name = _landed_proof(candidate), candidate.feature.id
        if proof.kind == "exit-code" or not (proof.tests and proof.shows_change):
            return set()
        own = set(proof.tests)
        if proof.unnamed:
            own |= (await gate.run(candidate.base.commit, proof.command, "proof", name)).passed
        if commits := await commits_of(candidate.store, candidate.base, candidate.feature):
            start = await candidate.store.git("rev-parse", f"{commits[-1]}^")
            own -= (await gate.run(start, proof.command, "proof", name)).passed
        return own

    async def outside(self, candidate: Candidate) -> list[str]:
        store = candidate.store
        touched = await touched_by(store, await commits_of(store, candidate.base, candidate.feature))
        return [p for p in await _beyond_prose(candidate) if p not in touched and p not in candidate.test_files]

    async def prove(self, gate: GateContext, candidate: Candidate, findings: Findings) -> Proof:
        return await prove_nothing_broke(gate, candidate, None)


KINDS = {kind.name: kind for kind in (Kind(), Change(), Refactor(), Chore(), Docs(), Tests())}
_FOLLOW_UPS = {kind.name: kind for kind in (Revise(), Drop())}


def kind_of(view: BatchView, feature: Feature, dossier: Dossier) -> Kind:
    """The user's, or else the one that was fixed before the developer started. It never comes from the diff."""
    if feature.follow_up:
        return _FOLLOW_UPS[feature.follow_up.action]
    whole = next((other for other in view.features.values() if feature.id in other.parts), None)
    given, of_whole = given_kind(feature), whole and given_kind(whole)
    if of_whole and of_whole.name != "feature":
        return KINDS[of_whole.name]
    if given:
        return replace(KINDS[given.name], named_by="planner" if whole else None)
    return replace(KINDS[dossier.kind], named_by="tester") if dossier.kind in KINDS else KINDS["feature"]


async def is_test_work(candidate: Candidate, path: str) -> bool:
    """A test, its data, a manifest that may name what it needs, or Rust's code where only its tests differ."""
    if is_rust_code(path) and path in candidate.test_files:
        old, new = [with_tests_of(await tree.text(path), "", docs=False) for tree in (candidate.old, candidate.new)]
        return differs_in_prose_only(path, old, new)
    return is_test_file(path) or is_manifest(path)


async def _beyond_prose(candidate: Candidate) -> list[str]:
    found = []
    for path, old, new in candidate.changes:
        if is_prose(path) and (new is None or new.mode == "100644"):
            continue
        texts = await candidate.old.text(path), await candidate.new.text(path)
        if not (old and new and old.mode == new.mode and await asyncio.to_thread(differs_in_prose_only, path, *texts)):
            found.append(path)
    return found


def _landed_proof(candidate: Candidate) -> Proof:
    """As it stands now, since it may have followed its tests while the order waited."""
    current = candidate.view.features.get(candidate.feature.id, candidate.feature)
    order = current.follow_up or candidate.feature.follow_up
    assert order
    return order.proof


def _proves_another(candidate: Candidate, test: str) -> bool:
    features = (candidate.view.carried | candidate.view.features).values()
    proofs = (other.standing_proof for other in features if other.id != candidate.feature.id)
    return test not in _landed_proof(candidate).tests and any(proof and test in proof.tests for proof in proofs)
