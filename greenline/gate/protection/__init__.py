"""The judge is not the agent's to change."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from pathspec import GitIgnoreSpec

from greenline.errors import named
from greenline.features.feature import LIST_PATH, Feature
from greenline.gate.commands.trace import Trace, json_object, trace
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.protection.edits import edits_of
from greenline.gate.protection.leaks import require_no_secret, require_small
from greenline.gate.protection.rules import Rules, forbidden, tools_in_use
from greenline.gate.protection.rust import is_rust_code
from greenline.git.store import Change, Store
from greenline.git.tree import LINK, Tree
from greenline.project_files import is_test_file, is_test_source
from greenline.settings import Settings

_MARKER = re.compile(r"^<{7} [0-9a-f]{40,}", re.M)
_SUBMODULE = "160000"
_SHOWN = 8


def freed(feature: Feature, settings: Settings) -> GitIgnoreSpec:
    """The protected files that this feature may change all the same."""
    return GitIgnoreSpec.from_lines([*feature.may_edit, *settings.unprotect, f"!/{LIST_PATH}"])


async def protected_edits(
    old: Tree,
    new: Tree,
    changes: Sequence[Change],
    tests: Collection[str],
    feature: Feature,
    settings: Settings,
    others: Iterable[Feature] = (),
    commands: Iterable[str | None] = (),
) -> dict[str, str]:
    """The changed files that have a say in the verdict, each with the rest of a sentence that says why.

    `tests` are the changed files that lie on the tests' side.

    What judges the `others` counts too, or one feature's agent could make the next feature pass. Raises Refuse
    for what nobody can allow: Greenline's own files, `protect`, the scope, links and unresolved conflicts.
    """
    free = freed(feature, settings)
    judged = [change.path for change in changes if not free.match_file(change.path)]
    if faults := [f"{path} {fault}" for path in judged if (fault := forbidden(path, settings))]:
        raise _must_stay(faults)

    scope = GitIgnoreSpec.from_lines(feature.scope)
    if paths := [path for path in judged if feature.scope and not (scope.match_file(path) or path in tests)]:
        raise Refuse("scope", f"these files are outside the scope {', '.join(feature.scope)}: {named(paths)}")
    for path, _, blob in changes:
        if blob and blob.mode == LINK and await new.resolve(path) is None:
            raise Refuse("link", f"{path} links to {await new.text(path)}, which is not in the commit")
        if blob and blob.mode == _SUBMODULE and not free.match_file(path):
            raise Refuse("link", f"{path} points at another repository's commit, which is not in this one")
        if _MARKER.search(await new.text(path)):
            raise Refuse("markers", f"{path} still holds conflict markers")
    rules = await _rules_for(old, new, tests, feature, settings, others, commands)
    return {change.path: fault for change in changes if (fault := await rules.fault(change))}


async def require_allowed(
    store: Store,
    base: str,
    changes: Sequence[Change],
    feature: Feature,
    settings: Settings,
    others: Iterable[Feature] = (),
) -> None:
    """For work that lands with no run of the old tests and no person, so that it may touch neither."""
    await require_small(store, changes, settings)
    old = await Tree.at(store, base)
    new, free = old.changed(changes), freed(feature, settings)
    await require_no_secret(store, base, changes, new, settings)
    tests = [change.path for change in changes if is_test_file(change.path)]
    faults = await protected_edits(old, new, changes, tests, feature, settings, others)
    for path, was, _ in changes:
        holds_tests = is_test_file(path) or is_rust_code(path)
        if holds_tests and edits_of(path, await old.text(path) if was else None, await new.text(path)).edits:
            faults.setdefault(path, "bears on existing tests")
    if lines := [f"{path} {fault}" for path, fault in faults.items() if not free.match_file(path)]:
        raise _must_stay(lines)


def _must_stay(faults: Sequence[str]) -> Refuse:
    more = f"; and {len(faults) - _SHOWN} more" if len(faults) > _SHOWN else ""
    return Refuse("protected", f"protected files must stay as they were: {'; '.join(faults[:_SHOWN])}{more}")


async def _rules_for(
    old: Tree,
    new: Tree,
    tests: Collection[str],
    feature: Feature,
    settings: Settings,
    others: Iterable[Feature],
    more_commands: Iterable[str | None] = (),
) -> Rules:
    """Takes the traces of all commands as one, in which each probable judge is settled one way or the other."""
    commands = {settings.check, settings.setup, *more_commands}
    for each in (feature, *others):
        proof = each.proof or each.standing_proof
        commands |= {each.verification, each.holdout, proof.command if proof else None}
    whole = Trace()
    for command in filter(None, commands):
        found = await trace(old, command)
        whole.goals |= found.goals
        whole.programs |= found.programs
        whole.scripts |= found.scripts
        whole.judges |= found.judges
        whole.absent |= found.absent | found.unbuilt
        whole.judges |= {path for path in found.probable_judges if not _is_subject(path, feature)}
    texts = [*filter(None, commands), *[await old.text(path) for path in whole.judges if not is_test_source(path)]]
    for path, script in whole.scripts:
        scripts = json_object(await old.text(path)).get("scripts")
        texts.append(str(scripts.get(script, "")) if isinstance(scripts, dict) else "")
    return Rules(old, new, tests, whole, tools_in_use(texts, whole.programs), feature)


def _is_subject(path: str, feature: Feature) -> bool:
    """The feature is about this file: its behaviour or its scope names it."""
    name = re.escape(posixpath.basename(path))
    return path in feature.scope or bool(re.search(rf"(?<![\w.-]){name}(?![\w-])", feature.trusted_words))
