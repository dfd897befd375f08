"""The judge is not the agent's to change."""

import posixpath
import re
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from greenline.errors import named
from greenline.features.feature import LIST_PATH, Feature
from greenline.gate.commands.trace import Trace, trace
from greenline.gate.proof.rules import Rejected
from greenline.gate.protection.rules import Rules
from greenline.git.store import Change, Store
from greenline.git.tree import LINK, Tree
from greenline.project_files import is_test_file
from greenline.settings import Settings

_MARKER = re.compile(r"^<{7} [0-9a-f]{40,}", re.M)
_SUBMODULE = "160000"
_SHOWN = 8


def freed(feature: Feature, settings: Settings) -> GitIgnoreSpec:
    """The protected files that this feature may change all the same."""
    return GitIgnoreSpec.from_lines([*feature.may_edit, *settings.unprotect, f"!/{LIST_PATH}"])


async def require_allowed(
    store: Store,
    base: str,
    changes: Sequence[Change],
    feature: Feature,
    settings: Settings,
    others: Iterable[Feature] = (),
) -> None:
    """Refuses changes to protected files or outside the scope, links out of the tree, and unresolved conflicts.

    What judges the `others` is protected too, or one feature's agent could make the next feature pass.
    """
    old = await Tree.at(store, base)
    new = old.changed(changes)
    free = freed(feature, settings)
    judged = [change for change in changes if not free.match_file(change.path)]
    rules = Rules(old, new, await _judges(old, feature, others, settings), feature, settings)
    faults = [f"{change.path} {fault}" for change in judged if (fault := await rules.fault(change))]
    if faults:
        more = f"; and {len(faults) - _SHOWN} more" if len(faults) > _SHOWN else ""
        raise Rejected("protected", f"protected files must stay as they were: {'; '.join(faults[:_SHOWN])}{more}")

    scope = GitIgnoreSpec.from_lines(feature.scope)
    if paths := [c.path for c in judged if feature.scope and not (scope.match_file(c.path) or is_test_file(c.path))]:
        raise Rejected("scope", f"these files are outside the scope {', '.join(feature.scope)}: {named(paths)}")
    for path, _, blob in changes:
        if blob and blob.mode == LINK and await new.resolve(path) is None:
            raise Rejected("link", f"{path} links to {await new.text(path)}, which is not in the commit")
        if blob and blob.mode == _SUBMODULE and not free.match_file(path):
            raise Rejected("link", f"{path} points at another repository's commit, which is not in this one")
        if _MARKER.search(await new.text(path)):
            raise Rejected("markers", f"{path} still holds conflict markers")


async def _judges(tree: Tree, feature: Feature, others: Iterable[Feature], settings: Settings) -> Trace:
    """The traces of all commands as one, in which each probable judge is settled one way or the other."""
    features = [feature, *others]
    commands = {settings.check, settings.setup}
    for each in features:
        commands |= {each.verification, each.holdout, each.proof.command if each.proof else None}
    whole = Trace()
    for command in filter(None, commands):
        found = await trace(tree, command)
        whole.goals |= found.goals
        whole.programs |= found.programs
        whole.scripts |= found.scripts
        whole.judges |= found.judges
        whole.absent |= found.absent | found.unbuilt
        whole.judges |= {path for path in found.probable_judges if not _is_subject(path, feature)}
    return whole


def _is_subject(path: str, feature: Feature) -> bool:
    """The feature is about this file: its behaviour or its scope names it."""
    name = re.escape(posixpath.basename(path))
    return path in feature.scope or bool(re.search(rf"(?<![\w.-]){name}(?![\w-])", feature.behavior))
