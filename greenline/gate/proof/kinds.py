"""What each kind of work may change, as far as its diff can tell. `judge/proving.py` holds what it must show."""

import asyncio

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind, plain_kind
from greenline.features.proof import Proof
from greenline.gate.commands.trace import trace
from greenline.gate.judge.case import FOLLOW_UPS, KINDS, Kind
from greenline.gate.judge.verdicts import Doubt, Findings
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.revert import commits_of, touched_by
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.prose import differs_in_prose_only, is_prose
from greenline.gate.protection.rust import is_rust_code, with_tests_of
from greenline.project_files import is_source


def kind_of(view: BatchView, feature: Feature, dossier: Dossier) -> Kind:
    """Return the user's kind, or else the one that was fixed before the developer started."""
    if feature.follow_up:
        return FOLLOW_UPS[feature.follow_up.action]
    whole = next((other for other in view.features.values() if feature.id in other.parts), None)
    given, of_whole = given_kind(feature), whole and given_kind(whole)
    if of_whole and of_whole.name != "feature":
        return KINDS[of_whole.name]
    if given:
        return KINDS[given.name]._replace(named_by="planner" if whole else None)
    if dossier.kind not in KINDS:
        return KINDS["feature"]
    return KINDS[dossier.kind]._replace(named_by=None if dossier.kind == plain_kind(feature) else "tester")


async def kind_without_tester(candidate: Candidate) -> str | None:
    """Return the kind of work that nobody has named, if its words and its diff agree that it is docs or a chore."""
    kind = plain_kind(candidate.feature)
    if not (kind and candidate.changes and candidate.dossier.needs_test) or candidate.dossier.kind:
        return None
    if not await beyond_prose(candidate):
        return kind
    return kind if kind == "chore" and not await changed_code(candidate) else None


def landed_proof(candidate: Candidate) -> Proof | None:
    """Return the proof that a revision or a drop starts from. It may have followed its tests while the order waited."""
    if candidate.feature.follow_up is None:
        return None
    current = candidate.view.features.get(candidate.feature.id, candidate.feature)
    return (current.follow_up or candidate.feature.follow_up).proof


async def freed_by_kind(kind: Kind, candidate: Candidate) -> set[str]:
    """Return the tests and the protected files that the kind lets the developer change."""
    store, tests = candidate.store, {*candidate.tests.files, *candidate.tests.data}
    if (proof := landed_proof(candidate)) is None:
        return tests & candidate.old.files.keys() if kind.changes_behaviour else set()
    commits = await commits_of(store, candidate.base, candidate.feature)
    touched = await touched_by(store, commits)
    own = touched | {test.partition("::")[0] for test in proof.tests}
    if not kind.undoes:
        return tests & (own | (await trace(candidate.old, proof.command)).judges)
    first = await store.files(f"{commits[-1]}^") if commits else {}
    return (tests & own) | {path for path in touched if first.get(path) == candidate.new.files.get(path)}


async def examine_kind(kind: Kind, candidate: Candidate, findings: Findings) -> None:
    """Note where the work goes beyond its kind, or can show nothing of it."""
    paths = candidate.paths
    if kind.named_by and kind.name not in ("feature", "docs"):
        findings.note("remark", f"the {kind.named_by} named its kind `{kind.name}`; it changes {named(paths)}")
    if outside := await _outside(kind, candidate):
        line = f"its kind is `{kind.name}`, and it changes more than that allows in {named(outside)}"
        findings.doubts.append(Doubt("kind", line, "Put those changes back.", await candidate.shown(line, outside)))
    has_command = candidate.view.settings.check or candidate.feature.verification
    if kind.shown_by != "a red test" and not kind.undoes and not has_command:
        line = f"with no check and no command, nothing can be shown of its change to {named(paths)}"
        findings.doubts.append(Doubt("unshown", line, shown=await candidate.shown(line)))
    if kind.name == "chore" and (code := await changed_code(candidate)):
        findings.review.append(f"its kind is `chore`, and it changes code in {named(code)}")
    if kind.name == "tests" and (manifests := [p for p in paths if is_manifest(p) and p not in candidate.tests.files]):
        findings.review.append(f"its kind is `tests`, and it also changes {named(manifests)}")


async def _outside(kind: Kind, candidate: Candidate) -> list[str]:
    if kind.name == "docs":
        return await beyond_prose(candidate)
    if kind.name == "tests":
        return [path for path in await beyond_prose(candidate) if not await is_test_work(candidate, path)]
    if kind.undoes:
        touched = await touched_by(
            candidate.store, await commits_of(candidate.store, candidate.base, candidate.feature)
        )
        return [path for path in await beyond_prose(candidate) if path not in {*touched, *candidate.tests.files}]
    return []


async def is_test_work(candidate: Candidate, path: str) -> bool:
    """True for a test, its data, a manifest that may name what it needs, or Rust's code where only tests differ."""
    if is_rust_code(path) and path in candidate.tests.files:
        old, new = [with_tests_of(await tree.text(path), "", docs=False) for tree in (candidate.old, candidate.new)]
        return differs_in_prose_only(path, old, new)
    return await candidate.sides.of(path) != "product" or is_manifest(path)


async def changed_code(candidate: Candidate) -> list[str]:
    """Return the product's source files in which more than comments and docstrings change."""
    return [
        path for path in await beyond_prose(candidate) if is_source(path) and not await is_test_work(candidate, path)
    ]


async def beyond_prose(candidate: Candidate) -> list[str]:
    found = []
    for path, old, new in candidate.changes:
        if is_prose(path) and (new is None or new.mode == "100644") and await candidate.sides.of(path) != "tests":
            continue
        texts = await candidate.old.text(path), await candidate.new.text(path)
        if not (old and new and old.mode == new.mode and await asyncio.to_thread(differs_in_prose_only, path, *texts)):
            found.append(path)
    return found
