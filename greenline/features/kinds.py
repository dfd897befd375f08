"""Which kind of work the user says that a feature is. The gate holds what each kind must show."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from greenline.features.feature import Feature

KindName = Literal["feature", "change", "refactor", "tests", "docs", "chore"]
CHALLENGED_KINDS = ("feature", "change", "refactor")  # those whose work gets a second look

# Where labels disagree, the earlier kind wins: it is the one that must show more.
_WORDS: dict[KindName, str] = {
    "change": "change breaking breaking-change",
    "feature": "feature feat fix bug bugfix enhancement",
    "refactor": "refactor refactoring perf performance speed types typing style cleanup",
    "chore": "chore build ci deps dependencies maintenance",
    "tests": "tests test testing",
    "docs": "docs doc documentation",
}
_KINDS = {word: kind for kind, words in _WORDS.items() for word in words.split()}
_PREFIX = re.compile(r"(\w+)(?:\([^)]*\))?(!?): ")
_LABEL_FIELDS = ("labels", "label", "tags", "type", "issue_type", "issuetype")
_AROUND_A_LABEL = re.compile(r"^\W*((kind|type|t|c)\s*[:/-]+\s*)?|\W+$", re.I)
_CI = re.compile(
    r"\b(ci|continuous integration|(github|gh)[ _-]?(actions?|workflows?)|pre-commit|husky|jenkins|travis|circleci"
    r"|buildkite|appveyor|codeql|(build|release|publish|test|lint|deploy)\w* (workflow|pipeline|job|matrix)s?)\b",
    re.I,
)
_CI_IN_A_CHORE = re.compile(r"\b(workflows?|pipelines?|actions?|matrix)\b", re.I)
_PLAINLY: dict[KindName, re.Pattern[str]] = {
    "docs": re.compile(
        r"^(document|explain|describe) (the|how|why|what|all|each|`)"
        r"|\b(in|to|update|rewrite|write|fix|improve|expand) (the |an? |our )?"
        r"(readme|changelog|docs|documentation|docstrings?|contributing|\S+\.(md|rst))\b",
        re.I,
    ),
    "chore": re.compile(
        r"^(bump|upgrade|update|pin|unpin) (\S+ ){1,3}(to|from|at) v?\d|^(bump|upgrade|update) (the |all )?dependencies"
        r"|\b(in|to) (the )?(ci|\.gitignore|\.editorconfig)\b",
        re.I,
    ),
}
_JOINS_TWO_WISHES = re.compile(r"\b(and|then|also)\b|;", re.I)

_BRIEFS: dict[str, str] = {
    "change": "This changes existing behaviour. Update or remove the tests that expect the old one, and no others.",
    "refactor": "This is a refactoring: behaviour stays as it is, and the old tests must pass on your code.",
    "tests": "This work adds or improves tests. Change no other code, and see that the new tests pass.",
    "docs": "This is documentation. Change only prose, pictures, comments and docstrings. It needs no test.",
    "chore": "This is a chore of the build, the dependencies, the settings or CI. It needs no new test.",
    "revise": "This feature has landed, and a person asks for a change to it. You may change its own tests, and no "
    "others. Where behaviour changes, add a test that fails without your change.",
    "drop": "This feature has landed, and a person wants it taken out. Undo its change and nothing else. Its own "
    "tests may go, and all others must keep passing.",
}
_MAY_DECLINE = (
    "If what follows calls for no change, as praise or a question does, change no file. "
    "Then give a short answer in place of the commit message: it is posted as the reply."
)


class GivenKind(NamedTuple):
    name: KindName
    why: str


def kind_named(word: str) -> KindName | None:
    return _KINDS.get("-".join(word.lower().split()))


def given_kind(feature: Feature) -> GivenKind | None:
    """From the field, a prefix such as `chore(ci):` or a label. None leaves it to the tester."""
    if feature.kind:
        return GivenKind(kind_named(feature.kind) or "feature", f"its kind is `{feature.kind}`")
    if (prefix := _PREFIX.match(feature.trusted_words.strip().partition("\n")[0])) and (kind := kind_named(prefix[1])):
        return GivenKind("change" if prefix[2] else kind, f"it begins with `{prefix[0].strip()}`")
    labelled = {kind_named(_AROUND_A_LABEL.sub("", label)): label for label in _labels(feature)}
    return next((GivenKind(kind, f"it has the label `{labelled[kind]}`") for kind in _WORDS if kind in labelled), None)


def _labels(feature: Feature) -> Iterator[str]:
    """Trackers give a list of names, a list of objects, or one text with commas."""
    for field, value in (feature.model_extra or {}).items():
        if re.sub(r"\W+", "_", field.lower()) in _LABEL_FIELDS:
            for each in value if isinstance(value, list | tuple) else [value]:
                name = each.get("name") if isinstance(each, dict) else each
                yield from (label.strip() for label in re.split(r"[,;\n]", name)) if isinstance(name, str) else ()


def plain_kind(feature: Feature) -> KindName | None:
    """Return the kind that the title plainly speaks of. It counts only where the diff then bears it out."""
    title = feature.trusted_words.strip().partition("\n")[0]
    if given_kind(feature) or feature.follow_up or _JOINS_TWO_WISHES.search(title):
        return None
    return next((kind for kind, words in _PLAINLY.items() if words.search(title)), None)


def needs_red_test(feature: Feature) -> bool:
    """False where the user's kind shows only that nothing broke."""
    given = given_kind(feature)
    return not feature.follow_up and (given is None or given.name in ("feature", "change"))


def speaks_of_ci(feature: Feature, path: str) -> bool:
    """Whether the feature's words, its labels or its scope are about this file of CI."""
    words, given = " ".join([feature.trusted_words, feature.kind or "", *_labels(feature)]), given_kind(feature)
    if _CI.search(words) or (given and given.name == "chore" and _CI_IN_A_CHORE.search(words)):
        return True
    globs = [glob.strip("/") for glob in feature.scope if re.match(r"/?[\w.]", glob)]
    return path.rpartition("/")[2] in words or any(fnmatchcase(path, f"{glob}*") for glob in globs)


def brief(feature: Feature, fixed: str | None) -> str:
    """What a developer must know of the feature's kind. `fixed` is the dossier's. Empty for a plain feature."""
    if order := feature.follow_up:
        task = f"{_BRIEFS[order.action]} {_MAY_DECLINE}" if order.may_decline else _BRIEFS[order.action]
        return "\n".join(filter(None, [task, order.comment and f"They say: {order.comment}"]))
    if given := given_kind(feature):
        return _BRIEFS.get(given.name, "")
    return "" if fixed == "change" else _BRIEFS.get(fixed or "", "")
