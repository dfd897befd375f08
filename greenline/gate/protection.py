"""The judge is not the agent's to change."""

import re

from pathspec import GitIgnoreSpec

from greenline.features.feature import Feature
from greenline.gate.proof import Refused, named
from greenline.gate.runners import is_test_file
from greenline.settings import Settings
from greenline.workspace.store import Change, Store

_ALWAYS = ("/.agent/", "/greenline.toml", "/.github/", "/.ci/", "conftest.py", "pytest.ini", "Makefile")
_MARKER = re.compile(rb"^<{7} [0-9a-f]{40,}", re.M)


async def require_allowed(store: Store, base: str, changes: list[Change], feature: Feature, settings: Settings) -> None:
    """Refuses changes to protected files, changes outside the scope, and unresolved conflicts."""
    protected = GitIgnoreSpec.from_lines([*_ALWAYS, *settings.protect])
    allowed = GitIgnoreSpec.from_lines([*feature.may_edit, *settings.unprotect])
    scope = GitIgnoreSpec.from_lines(feature.scope)
    judged = [change for change in changes if not allowed.match_file(change.path)]
    if paths := [c.path for c in judged if protected.match_file(c.path) or (c.old and is_test_file(c.path))]:
        raise Refused("protected", f"these files judge the work, so put them back as they were: {named(paths)}")
    if paths := [c.path for c in judged if feature.scope and not (scope.match_file(c.path) or is_test_file(c.path))]:
        raise Refused("scope", f"these files are outside the scope {', '.join(feature.scope)}: {named(paths)}")
    for change in changes:
        if change.new and _MARKER.search((await store.git.run("cat-file", "blob", change.new.id)).stdout):
            raise Refused("markers", f"{change.path} still holds conflict markers")
