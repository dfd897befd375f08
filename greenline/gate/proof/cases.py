"""Reads from a candidate all that the judge must be told of it."""

import re
from collections.abc import Iterable

from greenline.bus.dossier import Dossier
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.gate.commands.inferred import joined
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.judge.case import NOTHING, Case, Commands, Diff, EditedFile, Kind
from greenline.gate.judge.trials import Form
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.examining import examine
from greenline.gate.proof.kinds import kind_of, landed_proof
from greenline.gate.proof.new_tests import command_for_new_tests
from greenline.gate.proof.pinning import cases_behind, pins_of
from greenline.gate.proof.revert import commits_of
from greenline.gate.proof.tests import asserts_nothing
from greenline.gate.protection.doctests import gains_examples, may_hold_doctests
from greenline.gate.protection.edits import patches
from greenline.gate.protection.fields import only_gains_fields
from greenline.gate.protection.rust import is_rust_code
from greenline.git.tree import Tree
from greenline.project_files import holds_cases

_ASKS_FOR_A_SKIP = r"skip|xfail|todo|expectedFailure|runIf|\bx(it|test|describe)\b|\.only\b"


async def candidate_of(gate: GateContext, feature: Feature, dossier: Dossier) -> Candidate:
    await gate.store.fetch(dossier.base or gate.head, dossier.work, dossier.locked_at)
    return await Candidate.of(gate.store, gate.view, feature, dossier, await gate.latest_check())


def is_shared(gate: GateContext, feature: Feature) -> bool:
    """True if another feature has the same command."""
    words = (feature.verification or "").split()
    others = (other for other in gate.view.features.values() if other.id != feature.id)
    return bool(words) and any((other.verification or "").split() == words for other in others)


def batch_starts(gate: GateContext) -> tuple[str, ...]:
    return tuple(dict.fromkeys(base.commit for base in (gate.view.first_base, gate.view.base) if base))


async def case_of(gate: GateContext, candidate: Candidate, standing: Iterable[Feature] | None = None) -> Case:
    """Raises Refuse for what the diff alone rules out. `standing` are the features on its base, if those are known."""
    feature, dossier = candidate.feature, candidate.dossier
    kind = kind_of(gate.view, feature, dossier)
    findings = await examine(candidate, kind)
    commands = await _commands(gate, candidate, kind)
    diff = await _diff(gate, candidate, commands)
    await gate.store.fetch(gate.view.first_base, gate.view.base)
    commits = await commits_of(gate.store, candidate.base, feature) if kind.undoes else []
    others = (
        await _other_proofs(gate, candidate, standing) if diff.edits or kind.changes_behaviour or diff.settings else {}
    )
    deleted = {edit.path for edit in diff.edits if edit.path not in candidate.new.files}
    orphaned = [name for name, proof in others.items() if deleted & (await trace(candidate.old, proof.command)).judges]
    return Case(
        feature=feature.id,
        kind=kind,
        diff=diff,
        commands=commands,
        checked=await gate.accepted_check(diff.base),
        pins=await pins_of(gate, candidate, kind, diff.unaided_forms),
        findings=findings,
        approved=frozenset((dossier.approved or "").split()),
        by_tester=bool(dossier.locked),
        seen_red=bool(dossier.locked_at and dossier.seen_red == dossier.locked_at.commit),
        needs_test=dossier.needs_test,
        criteria=dossier.listed_criteria,
        starts=batch_starts(gate),
        landed=landed_proof(candidate),
        landed_on=await gate.store.git("rev-parse", f"{commits[-1]}^") if commits else None,
        others=others,
        orphaned=frozenset(orphaned),
    )


async def plain_commands(gate: GateContext) -> Commands:
    check = await gate.latest_check()
    return Commands(gate.settings.check, await gate.check_is_slow(), check_reports=bool(check and check.report))


async def _commands(gate: GateContext, candidate: Candidate, kind: Kind) -> Commands:
    feature, check, plain = candidate.feature, gate.settings.check, await plain_commands(gate)
    own, landed = feature.verification, landed_proof(candidate)
    if landed:
        given = joined(
            [None if landed.command == NOTHING else landed.command, own if own and own not in landed.command else None]
        )
        own = own if landed.command == own else None  # its proof may have followed its tests since
    else:
        given = joined([candidate.dossier.verification, own])
    kept = given if landed else own
    derived = await command_for_new_tests(candidate)
    further = (
        [derived, check] if candidate.written else [check] if candidate.tests.files or candidate.tests.data else []
    )
    if kind.shown_by == "new tests" and not (own or plain.check_waits):
        further.reverse()  # the check runs anyway, and shows that the project's own suite finds the new tests
    ways = [given, *(joined([each, kept]) for each in further if each and each not in (kept or ""))]
    ways = list(dict.fromkeys(filter(None, ways)))
    known = [*ways, *filter(None, [check, own])]
    return Commands(
        check=check,
        check_waits=plain.check_waits,
        check_reports=plain.check_reports,
        own=own,
        shared=is_shared(gate, feature),
        ways=tuple(ways),
        derived=frozenset(
            way for way in ways if way not in (check, kept) and not (check and check in way and way != derived)
        ),
        filtered=frozenset([command for command in known if (await trace(candidate.new, command)).filtered]),
        holdout=feature.holdout,
    )


async def _diff(gate: GateContext, candidate: Candidate, commands: Commands) -> Diff:
    tests, old, new = candidate.tests, candidate.old, candidate.new
    fresh = [
        (path, unit.name)
        for path in candidate.written
        for key, unit in tests.files[path].written.items()
        if unit.sort == "test" and key not in tests.files[path].old
    ]
    unaided = await _unaided_forms(candidate)
    documents = [path for path in candidate.paths if may_hold_doctests(path) and not path.endswith(".py")]
    return Diff(
        base=candidate.base.commit,
        work=candidate.work.commit,
        paths=tuple(candidate.paths),
        text=await candidate.diff(),
        written=tuple(candidate.written),
        extended=tuple(path for path in candidate.written if path in old.files),
        fresh_tests=tuple(fresh),
        # In Rust, the tests of a new module and the example of a new item cannot run without it.
        not_on_old_code=tuple(
            (p, n) for p, n in fresh if is_rust_code(p) and (p not in old.files or n.startswith("doc "))
        ),
        asserts_nothing=await asserts_nothing(candidate),
        edits=tuple(tests.edits),
        edited=tuple([await _edited_file(gate, candidate, path) for path in _edited_paths(candidate)]),
        permitted=frozenset({*candidate.permitted, *candidate.testers}),
        settings=tuple(candidate.settings),
        new_form=next(iter(await new_tests_form(candidate, joined(commands.ways))), None),
        data=tuple(tests.data),
        data_text=await candidate.diff(tests.data) if tests.data else "",
        old_forms=_old_forms(candidate, unaided),
        unaided_forms=unaided,
        testers_forms=tests.form(candidate.work.commit, candidate.testers),
        before_rewrites=tests.form(candidate.base.commit, await _rewritten_by_tester(candidate)),
        patching=tuple(
            path for form in unaided for path in form.files if path in tests.files and patches(tests.files[path])
        ),
        examples=tuple([path for path in documents if gains_examples(await old.text(path), await new.text(path))]),
        may_skip=await _files_that_may_skip(candidate),
    )


async def new_tests_form(candidate: Candidate, command: str) -> tuple[Form, ...]:
    """Return what the work did to the tests, and to the way from `command` to them."""
    asked_for = (await trace(candidate.old, command)).absent
    way = asked_for | (await trace(candidate.new, command)).judges if asked_for else set()
    scripts = [path for path in candidate.paths if path in way and not is_rust_code(path)]
    return candidate.tests.form(candidate.work.commit, [*candidate.tests.files, *scripts])


def _edited_paths(candidate: Candidate) -> list[str]:
    return [*(path for path, file in candidate.tests.files.items() if file.edits), *candidate.tests.data]


async def _edited_file(gate: GateContext, candidate: Candidate, path: str) -> EditedFile:
    old, new, file = candidate.old, candidate.new, candidate.tests.files.get(path)
    is_example = path in candidate.tests.inline and not is_rust_code(path)
    old_names = file.old_tests if file else []
    holds_tests = bool(old_names) or is_example or (path in old.files and holds_cases(path))
    cases = [path] if holds_tests else cases_behind(old, path)
    proofs = sorted({feature.proof.command for feature in gate.passing if feature.proof})
    known = dict.fromkeys(filter(None, [gate.settings.check, candidate.feature.verification, *proofs]))
    return EditedFile(
        path=path,
        holds_tests=holds_tests,
        test_names=tuple([edit.name for edit in file.edits if edit.name in old_names] or old_names if file else ()),
        old_command=await candidate.command_for(old, cases),
        new_command=await candidate.command_for(new, [case for case in cases if case in new.files]),
        named_by=tuple([command for command in known if path in (await trace(old, command)).judges]),
        is_example=is_example,
        existed=path in old.files and path not in candidate.tests.data,
        remains=path in new.files,
    )


async def _rewritten_by_tester(candidate: Candidate) -> list[str]:
    """Return the files in which the tester did more to what tests share than add fields, on its own authority."""
    paths = [path for path in candidate.testers if path not in candidate.permitted]
    return [path for path in paths if await _rewrites_shared_code(candidate, path)]


async def _rewrites_shared_code(candidate: Candidate, path: str) -> bool:
    if path in candidate.tests.data:
        return not only_gains_fields(path, await candidate.old.text(path), await candidate.new.text(path))
    file = candidate.tests.files[path]
    shared = [edit for edit in file.edits if edit.name not in file.old_tests]
    return not all(edit.how == "changed" and only_gains_fields(path, edit.before, edit.after) for edit in shared)


async def _unaided_forms(candidate: Candidate) -> tuple[Form, ...]:
    """Return what takes back the developer's changes to tests, unless there is permission for them."""
    tests, permitted = candidate.tests, candidate.permitted
    locked = [path for path in candidate.dossier.locked if path not in permitted]
    paths = [path for path in (*tests.files, *tests.data) if path not in permitted and path not in locked]
    if any(tests.files[path].edits for path in permitted if path in tests.files):
        # The edited tests may need the new helpers.
        paths = [path for path in paths if path in candidate.old.files or _can_aid(candidate, path)]
    if not (candidate.old.tests or locked or tests.edits):
        paths = []
    return (*_on_base(candidate, paths), *await _as_locked(candidate, locked))


def _can_aid(candidate: Candidate, path: str) -> bool:
    """A runner loads a new file of tests, or one that it knows by name, although no old test asks for it."""
    file = candidate.tests.files[path]
    return bool(file.edits) or any(unit.sort == "test" for unit in file.new.values())


def _on_base(candidate: Candidate, paths: list[str]) -> tuple[Form, ...]:
    # Rust's tests cannot reach into each other, so new ones are no aid to the old.
    if not any(edit.path in paths and edit.path.endswith(".rs") for edit in candidate.tests.edits):
        paths = [path for path in paths if not path.endswith(".rs")]
    return candidate.tests.form(candidate.base.commit, paths)


async def _as_locked(candidate: Candidate, paths: list[str]) -> tuple[Form, ...]:
    """Return the tester's form of the files that have changed since, with the work that has landed meanwhile."""
    if not (locked_at := candidate.dossier.locked_at):
        return ()
    store, then = candidate.store, await Tree.at(candidate.store, locked_at.commit)
    if not (changed := [path for path in paths if then.files.get(path) != candidate.new.files.get(path)]):
        return ()
    merge = await store.pick(locked_at.commit, candidate.base.commit)
    merged = await store.files(merge.tree)
    clean = [
        path for path in changed if path not in merge.conflicts and merged.get(path) != candidate.new.files.get(path)
    ]
    conflicting = [path for path in changed if path in merge.conflicts]
    return (*candidate.tests.form(merge.tree, clean), *candidate.tests.form(locked_at.commit, conflicting))


def _old_forms(candidate: Candidate, unaided: tuple[Form, ...]) -> tuple[Form, ...]:
    """Where no permitted change touches an old test, the unaided run shows the old tests too."""
    tests, allowed = candidate.tests, {*candidate.permitted, *candidate.dossier.locked}
    touches_old_tests = any(edit.path in allowed for edit in tests.edits) or not allowed.isdisjoint(tests.data)
    has_testers_form = any(form.commit != candidate.base.commit for form in unaided)
    if not (touches_old_tests or has_testers_form or candidate.settings):
        return unaided
    settings = (Form(candidate.base.commit, tuple(candidate.settings)),) if candidate.settings else ()
    return (*_on_base(candidate, [*tests.files, *tests.data]), *settings)


async def _files_that_may_skip(candidate: Candidate) -> frozenset[str] | None:
    if not candidate.new.tests:
        return None
    files = await candidate.store.files_holding(candidate.work.commit, "-iE", _ASKS_FOR_A_SKIP)
    return None if any(re.search(r"(^|/)conftest\.py$", path) for path in files) else frozenset(files)


async def _other_proofs(
    gate: GateContext, candidate: Candidate, standing: Iterable[Feature] | None
) -> dict[str, Proof]:
    """Return the proofs of the other features whose work the candidate's base holds."""
    if standing is None:
        standing = [feature for feature in gate.standing if await _is_on_base(gate, candidate, feature)]
    proofs = {feature.id: feature.standing_proof for feature in standing if feature.id != candidate.feature.id}
    return {
        name: proof for name, proof in proofs.items() if proof and (proof.tests or proof.command != gate.settings.check)
    }


async def _is_on_base(gate: GateContext, candidate: Candidate, feature: Feature) -> bool:
    landed = gate.view.progress[feature.id].commit if feature.id in gate.view.progress else None
    return not landed or await gate.store.git.is_ancestor(landed, candidate.base.commit)
