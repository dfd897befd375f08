"""Gathers what a person should know of a candidate beyond its proof: signs in its diff, and what its agents said."""

import asyncio
import posixpath
import re

from greenline.errors import named
from greenline.gate.judge.case import Kind
from greenline.gate.judge.signs import ChangedFile, public_names, signs_in
from greenline.gate.judge.verdicts import Findings
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.kinds import beyond_prose
from greenline.project_files import is_source

_MOST_FILES = 300
_MOST_NAMES = 20
_MAY_BE_CALLED_UNNAMED = re.compile(r"\s|class \w+\(|func \(|export default")


async def note_for_review(candidate: Candidate, kind: Kind, findings: Findings) -> None:
    """A drop only takes back what was reviewed when it landed."""
    if kind.undoes:
        return
    files = [await _changed_file(candidate, path) for path in candidate.paths[:_MOST_FILES]]
    for sort, line in await asyncio.to_thread(signs_in, files):
        findings.note(sort, line)
    if kind.name == "refactor" and not await beyond_prose(candidate):
        findings.note("no code", f"its kind is `refactor`, and it changes only prose, in {named(candidate.paths)}")
    if kind.shown_by == "a red test":
        await _note_unreached_names(candidate, files, findings)
    for role, caveat in candidate.dossier.caveats.items():
        findings.note("caveat", f"the {role} warns: {caveat}")
    if needed := relied_on(candidate):
        findings.note("relies on", f"it turned out to need {', '.join(needed)}")


def relied_on(candidate: Candidate) -> tuple[str, ...]:
    """Return the features that the developer has named, less those that do not exist or that the list names anyway."""
    feature, view = candidate.feature, candidate.view
    known = {*view.features, *view.carried} - {feature.id, *feature.depends_on}
    return tuple(name for name in candidate.dossier.said_to_need if name in known)


async def _changed_file(candidate: Candidate, path: str) -> ChangedFile:
    before, after = await candidate.old.text(path), await candidate.new.text(path)
    return ChangedFile(path, before, after, await candidate.sides.of(path) == "tests")


async def _note_unreached_names(candidate: Candidate, files: list[ChangedFile], findings: Findings) -> None:
    """A red test shows that the tests reach some of the work. A new function that nothing names is not reached."""
    for file in (file for file in files if is_source(file.path) and not file.is_test):
        new = public_names(file.path, file.after) - public_names(file.path, file.before)
        alone = sorted(name for name in new if _is_only_defined(file, name))[:_MOST_NAMES]
        if unreached := [f"`{name}`" for name in alone if not await _is_named_elsewhere(candidate, file.path, name)]:
            findings.note("unreached", f"{file.path} gains {named(unreached)}, which no test or other code names")


def _is_only_defined(file: ChangedFile, name: str) -> bool:
    """A framework may call a method, a subclass or a decorated function without naming it."""
    lines = file.after.splitlines()
    places = [at for at, line in enumerate(lines) if re.search(rf"(?<![\w$]){re.escape(name)}(?![\w$])", line)]
    if len(places) != 1 or _MAY_BE_CALLED_UNNAMED.match(lines[places[0]]):
        return False
    above = lines[places[0] - 1].strip() if places[0] else ""
    is_found_by_place = posixpath.basename(file.path).startswith(("page.", "route.", "layout.", "+"))
    return not (above.startswith(("@", "#[", ")")) or is_found_by_place)


async def _is_named_elsewhere(candidate: Candidate, path: str, name: str) -> bool:
    holding = await candidate.store.files_holding(candidate.work.commit, "-wFe", name)
    return any(other != path and not other.endswith((".md", ".rst")) for other in holding)
