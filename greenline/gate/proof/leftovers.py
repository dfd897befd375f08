"""Takes out of the work what nobody meant to commit: files that a test run wrote, and names that break a checkout."""

import posixpath
import re
from collections.abc import Collection, Iterable

from greenline.bus.dossier import Dossier
from greenline.errors import named
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Findings
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.new_tests import command_for_new_tests
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.protection.prose import is_prose
from greenline.git.code import Code
from greenline.project_files import is_page, is_source

_RECORDED_ON_PURPOSE = re.compile(r"snapshots?(__)?/|cassettes?/|golden|\.(snap|ambr)$|approved\.|proptest-regressions")
_UNPORTABLE = re.compile(r'[<>:"|?*\\\x00-\x1f]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d)(\.[^/]*)?(/|$)', re.I)


async def without_leftovers(gate: GateContext, candidate: Candidate, findings: Findings) -> Dossier:
    """Return the candidate's dossier without such files in its work, and note those that were taken out."""
    unasked = [path for path, old, _ in candidate.changes if not old and not _is_asked_for(candidate, path)]
    if unportable := unportable_names(unasked, candidate.old.files.keys() & candidate.new.files.keys()):
        findings.note("left out", f"{named(unportable)} cannot be checked out on Windows or macOS, and was left out")
    if written := await _written_by_tests(gate, candidate, findings):
        findings.note("left out", f"running the tests writes {named(written)}, so that change was left out")
    return candidate.dossier.but(work=await _work_without(candidate, [*unportable, *written]))


def unportable_names(added: Iterable[str], kept: Collection[str]) -> list[str]:
    """Return the new paths that Windows forbids, or that differ from another only in case.

    A project that has forbidden names already is not meant for Windows, and may gain more.
    """
    if not (added := sorted(added)):
        return []
    is_for_windows = not any(map(_UNPORTABLE.search, kept))
    taken, found = {path.casefold() for path in kept}, []
    for path in added:
        if path.casefold() in taken or (is_for_windows and _UNPORTABLE.search(path)):
            found.append(path)
        taken.add(path.casefold())
    return found


async def _written_by_tests(gate: GateContext, candidate: Candidate, findings: Findings) -> list[str]:
    """Run the feature's tests without the work's files of data, and see which of those they write themselves."""
    suspects = [path for path, _, new in candidate.changes if new and _may_be_left_over(candidate, path)]
    if not suspects:
        return []
    feature = candidate.feature
    command = candidate.dossier.verification or feature.verification or await command_for_new_tests(candidate)
    if not command or not (await trace(candidate.new, command)).runners:
        return []
    bare = await _work_without(candidate, suspects)
    wrote = (await gate.run(Trial(bare.commit, command, "leftovers", feature.id, beside="leftovers"))).wrote
    written = [path for path in suspects if path in wrote]
    # In a file that existed, only the very same content shows that the agent changed nothing more.
    edited = [path for path in written if path in candidate.old.files and wrote[path] != candidate.new.files[path].id]
    if edited:
        findings.note("other", f"the tests write to {named(edited)}, so part of its change may be theirs")
    if not (written := [path for path in written if path not in edited]):
        return []
    cleaned = await _work_without(candidate, written)
    return written if (await gate.run(Trial(cleaned.commit, command, "proof", feature.id))).green else []


def _may_be_left_over(candidate: Candidate, path: str) -> bool:
    is_work = is_source(path) or is_prose(path) or is_manifest(path) or _RECORDED_ON_PURPOSE.search(path)
    return not (is_work or _is_among_pages(candidate, path) or _is_asked_for(candidate, path))


def _is_among_pages(candidate: Candidate, path: str) -> bool:
    """A page in a folder that has pages already is the app's own. Elsewhere it may be a runner's report."""
    folder = posixpath.dirname(path)
    return is_page(path) and any(is_page(old) and posixpath.dirname(old) == folder for old in candidate.old.files)


def _is_asked_for(candidate: Candidate, path: str) -> bool:
    """True if the tester wrote the file, or the user names it in the feature's words or its command."""
    feature = candidate.feature
    return path in candidate.dossier.locked or path in feature.trusted_words or path in (feature.verification or "")


async def _work_without(candidate: Candidate, paths: Collection[str]) -> Code:
    """Return the work with these files as the base has them."""
    if not paths:
        return candidate.work
    store, old = candidate.store, {path: candidate.old.files.get(path) for path in paths}
    tree = await store.edit(await store.tree(candidate.work.commit), old)
    return await store.work(tree, candidate.base, after=candidate.work.commit)
