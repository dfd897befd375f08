"""Which kind of work the user says that a feature is. The gate holds what each kind must show."""

import re
from typing import Literal, NamedTuple

from greenline.features.feature import Feature

KindName = Literal["feature", "change", "refactor", "tests", "docs", "chore"]

_WORDS: dict[KindName, str] = {
    "feature": "feature feat fix bug bugfix enhancement",
    "change": "change breaking breaking-change",
    "refactor": "refactor refactoring perf performance speed types typing style cleanup",
    "tests": "tests test testing",
    "docs": "docs doc documentation",
    "chore": "chore build ci deps dependencies",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_PREFIX = re.compile(r"(\w+)(?:\([^)]*\))?(!?): ")


class GivenKind(NamedTuple):
    name: KindName
    why: str


def given_kind(feature: Feature) -> GivenKind | None:
    """From the field, a label or a prefix such as `chore(ci):`. None leaves it to the tester."""
    if feature.kind:
        return GivenKind(_KINDS.get(feature.kind.strip().lower(), "feature"), f"its kind is `{feature.kind}`")
    if (prefix := _PREFIX.match(feature.title)) and (kind := _KINDS.get(prefix[1].lower())):
        return GivenKind("change" if prefix[2] else kind, f"it begins with `{prefix[0].strip()}`")
    return None
