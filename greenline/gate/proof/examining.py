"""The gate's rules that read the diff, and run no command."""

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.judge.case import Kind
from greenline.gate.judge.verdicts import Doubt, Findings, Refuse
from greenline.gate.outcomes import feedback_on
from greenline.gate.proof.candidate import Candidate, test_changes
from greenline.gate.proof.kinds import examine_kind, freed_by_kind, kind_of
from greenline.gate.proof.undoing import examine_drop
from greenline.gate.protection import protected_edits
from greenline.gate.protection.edits import FileEdits, Unit, shadowed_tests
from greenline.gate.protection.leaks import keys_in
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.rust import is_rust_code
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.project_files import is_ci_file
from greenline.sandbox.process import clip

_PUT_BACK = "Put it back, unless the feature cannot be built without that."
_SHOWN_EDITS = 20
_SHOWN_PATCH = 16_000  # characters


async def quick_rules(store: Store, view: BatchView, feature: Feature, dossier: Dossier) -> str | None:
    """Return what the gate would say against the work before it runs anything, for its developer."""
    try:
        await store.fetch(dossier.base or view.head, dossier.work, dossier.locked_at)
        candidate = await Candidate.of(store, view, feature, dossier)
        findings = await examine(candidate, kind_of(view, feature, dossier))
    except Refuse as refusal:
        return f"{refusal.summary}\n{refusal.besides}".strip()
    said = [feedback_on(findings.doubts) if candidate.changes else "nothing was changed"]
    allowed = {*candidate.permitted, *dossier.locked}
    if lines := [edit.line for edit in candidate.tests.edits if edit.path not in allowed]:
        rule = "Such edits may land only if the old form of each test passes on your code too."
        said += ["", *lines[:_SHOWN_EDITS], rule]
    return "\n".join(said).strip() or None


async def examine(candidate: Candidate, kind: Kind) -> Findings:
    """Return the findings that need no run, and note the candidate's permissions and settings in it.

    Raises Refuse for what nobody can allow.
    """
    require_distinct_names(candidate)
    await _require_lock(candidate)
    findings, freed = Findings(), await freed_by_kind(kind, candidate)
    candidate.permitted |= freed & {*candidate.tests.files, *candidate.tests.data}
    await _note_protected_files(candidate, freed - candidate.tests.files.keys(), findings)
    await _note_keys(candidate, findings)
    await _note_conflicts(candidate, findings)
    for path in candidate.tests.data:
        findings.note("edited test", f"{path}, which tests read, was changed")
    await examine_kind(kind, candidate, findings)
    if kind.undoes:
        await examine_drop(candidate, findings)
    return findings


def require_distinct_names(candidate: Candidate) -> None:
    for path, file in candidate.tests.files.items():
        if names := shadowed_tests(file):
            why = f"{path} defines {named(names)} twice, so one of the two never runs"
            raise Refuse("tests", f"{why}: give yours a name of its own")


async def protected_edits_of(candidate: Candidate) -> dict[str, str]:
    view = candidate.view
    commands = [candidate.dossier.verification, await candidate.command_for(candidate.new, candidate.written)]
    others = (view.carried | view.features).values()
    tests = {*candidate.tests.files, *candidate.tests.data} - candidate.tests.inline
    old, new, changes = candidate.old, candidate.new, candidate.changes
    return await protected_edits(old, new, changes, tests, candidate.feature, view.settings, others, commands)


async def _note_protected_files(candidate: Candidate, freed: set[str], findings: Findings) -> None:
    for path, fault in (await protected_edits_of(candidate)).items():
        # The old form of these would lack the work's dependencies or its code.
        has_no_old_form = is_manifest(path) or is_ci_file(path) or path.endswith((".rs", ".go"))
        if path in candidate.old.files and not has_no_old_form:
            candidate.settings.append(path)
        if candidate.free.match_file(path) or path in freed:
            findings.review.append(f"{path} {fault}, and was changed with permission")
        else:
            line = f"{path} was changed, and {fault}"
            findings.doubts.append(Doubt("protected", line, _PUT_BACK, await candidate.shown(line, [path])))


async def _note_keys(candidate: Candidate, findings: Findings) -> None:
    for path in candidate.paths:
        keys = keys_in(await candidate.new.text(path))
        if keys and keys - keys_in(await candidate.old.text(path)) and await candidate.sides.of(path) != "tests":
            line = f"{path} holds what looks like a secret key"
            findings.doubts.append(Doubt("secret", line, "Take the key out.", covers=tuple(keys)))


async def _require_lock(candidate: Candidate) -> None:
    """A file that is the tester's alone stays as it was. One that others write to keeps what the tester wrote."""
    if not (locked_at := candidate.dossier.locked_at):
        return
    store, then = candidate.store, await Tree.at(candidate.store, locked_at.commit)
    moved = {path for path in candidate.dossier.locked if then.files.get(path) != candidate.new.files.get(path)}
    if not moved:
        return
    start = await store.git("rev-parse", f"{locked_at.commit}^")
    first, changes = await Tree.at(store, start), await store.changes(start, locked_at.commit)
    testers = await test_changes(candidate.sides, [change for change in changes if change.path in moved], first, then)

    def is_kept(path: str) -> bool:
        theirs, now = testers.files.get(path), candidate.tests.files.get(path)
        others_wrote = first.files.get(path) != candidate.old.files.get(path)
        if theirs and (theirs.old or is_rust_code(path) or (theirs.new and others_wrote)):
            return now is not None and _keeps(theirs, now)
        return others_wrote

    if touched := [path for path in moved if not is_kept(path)]:
        refusal = Refuse("protected", f"the feature's test is locked, so put it back: {named(touched)}")
        # The test is in no commit of the developer's workspace, so git cannot give it back there.
        patch = await store.git("diff-tree", "-p", candidate.work.commit, locked_at.commit, "--", *touched)
        refusal.besides = f"The lines marked + are the tester's, and your files lack them:\n{clip(patch, _SHOWN_PATCH)}"
        raise refusal


def _keeps(testers: FileEdits, work: FileEdits) -> bool:
    """True if each part that the tester wrote or removed is still so, unless other work has changed it since.

    A test may have been given another name, as it must be when other work has taken its own.
    """

    def code(units: dict[str, Unit], key: str) -> str | None:
        return units[key].code if key in units and units[key].sort != "import" else None

    keys = {*testers.written, *(testers.old.keys() - testers.new.keys())}
    unchanged = (key for key in keys if code(testers.old, key) == code(work.old, key))
    return all(code(testers.new, key) == code(work.new, key) for key in unchanged)


async def _note_conflicts(candidate: Candidate, findings: Findings) -> None:
    """A binary, deleted or renamed file shows no sign of a conflict, so one side of it can vanish unnoticed."""
    dossier = candidate.dossier
    if not (dossier.unmarked and dossier.unmarked_work):
        return
    await candidate.store.fetch(dossier.unmarked_work)
    own = await candidate.store.files(dossier.unmarked_work.commit)
    for path in dossier.unmarked:
        now, start = candidate.new.files.get(path), f"{path} conflicted with work that had landed, and"
        if now not in (own.get(path), candidate.old.files.get(path)):
            findings.review.append(f"{start} was merged by the developer")
        elif own.get(path) != candidate.old.files.get(path):
            line = f"{start} only {'this' if now == own.get(path) else 'the landed'} side of it is left"
            findings.doubts.append(Doubt("conflict", line, shown=await candidate.shown(line, [path])))
