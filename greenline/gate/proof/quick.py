"""The gate's rules that run no command."""

from greenline.bus.dossier import Dossier
from greenline.bus.view import BatchView
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.proof.candidate import Candidate, changed_tests
from greenline.gate.proof.findings import Doubt, Findings
from greenline.gate.proof.kinds import Kind, kind_of
from greenline.gate.proof.rules import Rejected
from greenline.gate.protection import protected_edits
from greenline.gate.protection.edits import FileEdits, Unit
from greenline.gate.protection.leaks import keys_in
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.rust import is_rust_code
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.project_files import is_ci_file, is_test_file

_PUT_BACK = "Put it back, unless the feature cannot be built without that."


async def quick_rules(store: Store, view: BatchView, feature: Feature, dossier: Dossier) -> str | None:
    """What the gate would say against the work before it runs anything, for its developer."""
    try:
        candidate, _, findings = await examine(store, view, feature, dossier)
    except Rejected as refusal:
        return refusal.summary
    said = [findings.feedback if candidate.changes else "nothing was changed"]
    allowed = {*candidate.leave, *dossier.locked}
    if lines := [edit.line for edit in candidate.edits if edit.path not in allowed]:
        said += ["", *lines[:20], "Such edits may land only if the old form of each test passes on your code too."]
    return "\n".join(said).strip() or None


async def examine(
    store: Store, view: BatchView, feature: Feature, dossier: Dossier
) -> tuple[Candidate, Kind, Findings]:
    """Raises Rejected for what nobody can allow."""
    candidate, kind = await Candidate.of(store, view, feature, dossier), kind_of(view, feature, dossier)
    await _require_lock(candidate)
    findings, allowed = Findings(), await kind.frees(candidate)
    candidate.leave |= allowed & candidate.test_files.keys()
    for path, fault in (await protected_edits_of(candidate)).items():
        # The old form of these would lack the work's dependencies or its code.
        if path in candidate.old.files and not (is_manifest(path) or is_ci_file(path) or path.endswith((".rs", ".go"))):
            candidate.settings.append(path)
        if candidate.free.match_file(path) or path in allowed - candidate.test_files.keys():
            findings.review.append(f"{path} {fault}, and was changed with leave")
        else:
            line = f"{path} was changed, and {fault}"
            findings.doubts.append(Doubt("protected", line, _PUT_BACK, await candidate.shown(line, [path])))
    for path in (path for path in candidate.paths if not is_test_file(path)):
        if (keys := keys_in(await candidate.new.text(path))) and keys - keys_in(await candidate.old.text(path)):
            findings.doubts.append(Doubt("secret", f"{path} holds what looks like a secret key", "Take the key out."))
    await _note_conflicts(candidate, findings)
    await kind.examine(candidate, findings)
    return candidate, kind, findings


async def protected_edits_of(candidate: Candidate) -> dict[str, str]:
    view = candidate.view
    commands = [candidate.dossier.verification, await candidate.command_for(candidate.new, candidate.tests)]
    others = (view.carried | view.features).values()
    old, new, changes = candidate.old, candidate.new, candidate.changes
    return await protected_edits(old, new, changes, candidate.feature, view.settings, others, commands)


async def _require_lock(candidate: Candidate) -> None:
    """A file that is the tester's alone stays as it was. One that others write to keeps what the tester wrote."""
    if not (locked_at := candidate.dossier.locked_at):
        return
    store, then = candidate.store, await Tree.at(candidate.store, locked_at.commit)
    moved = {path for path in candidate.dossier.locked if then.files.get(path) != candidate.new.files.get(path)}
    if not moved:
        return
    start = await store.git("merge-base", locked_at.commit, candidate.base.commit)
    first, changes = await Tree.at(store, start), await store.changes(start, locked_at.commit)
    testers = await changed_tests([change for change in changes if change.path in moved], first, then)

    def is_kept(path: str) -> bool:
        theirs, now = testers.get(path), candidate.test_files.get(path)
        if path not in first.files or not (theirs and (theirs.old or is_rust_code(path))):
            return path in first.files and first.files[path] != candidate.old.files.get(path)
        return now is not None and _keeps(theirs, now)

    if touched := [path for path in moved if not is_kept(path)]:
        raise Rejected("protected", f"the feature's test is locked, so put it back: {named(touched)}")


def _keeps(testers: FileEdits, work: FileEdits) -> bool:
    """Each part that the tester wrote or removed is still so, unless other work has changed it since."""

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
