"""Conflicts that need no developer: both sides only add whole entries at one place. Nothing here runs git."""

import posixpath
import re
from typing import NamedTuple

from greenline.project_files import is_test_source

_CHANGELOG = re.compile(r"(change-?log|changes|history|news|release[-_]?notes)(\.(md|rst|txt|adoc))?", re.I)
_IMPORTS = {
    r"pyi?": r"""import\ [\w., ]+ | from\ [\w.]+\ import\ ([\w, ]+|\([\w,\s]+\))
                 | __all__(\ \+=\ [\[(][\w"', ]+[\])] | \.(append|extend)\([\w"', \[\]]+\))""",
    r"[cm]?[jt]sx?": r"""(import|export)\ (type\ )?([\w$*, ]*(\{[\w$,\s]*\})?\ from\ )?["'][^"'\n]+["'];?
                 | export\ (type\ )?\{[\w$,\s]*\};?
                 | (const\ [\w$, {}:]+|(module\.)?exports\.[\w$]+)\ =\ require\(["'][^"'\n]+["']\)(\.[\w$]+)?;?""",
    r"rs": r"(pub(\(\w+\))?\ )?(use\ [\w:{},*\s]+|mod\ \w+);",
    r"go": r"""import\ (\w+\ )?"[^"\n]+" """,
    r"java|kt": r"import\ (static\ )?[\w.*]+;?",
}
_LIST_START = r"__all__(: [^=\n]+)? \+?= [\[(]|from [\w.]+ import \(?|(import|export) (type )?[({]|module\.exports = \{"
_OPEN_LIST = re.compile(rf"^({_LIST_START})[ \t]*\r?\n(?:[^\])}}\n]*\n)*\Z", re.M)
_ITEM = r"""(?:["']?[\w$./-]+["']?(?: as [\w$]+)?)"""
_ITEM_LINE = re.compile(rf"""\s*({_ITEM},|(\w+ )?"[\w./-]+"(?#go))\s*""")
_ONE_LINE = re.compile(rf"((?:{_LIST_START}) ?)((?:{_ITEM}, )*{_ITEM}?)(,? ?(?:[\])}}].*)?\r?\n)")
_TEST_START = re.compile(r"\s*(@|#\[|(async )?def test|class \w*Test|func (Test|Example)|(test|it|describe)[.(])")
_TEST_NAME = re.compile(r"""^\s*(?:(?:async |pub )?(?:def|class|func|fn) (\w+)|(?:test|it|describe)\((.*?),)""", re.M)


class Hunk(NamedTuple):
    before: str  # the file's text above it
    ours: str
    base: str
    theirs: str
    after: str


def is_changelog(path: str) -> bool:
    return bool(_CHANGELOG.fullmatch(posixpath.basename(path)))


def both(path: str, hunk: Hunk) -> str | None:
    """The text that keeps both sides. None where someone must look."""
    if hunk.base:
        return _one_line_list(hunk)
    if is_changelog(path):
        return _entries(hunk)
    if _are_imports(path, hunk) or _are_items(path, hunk):
        known = hunk.ours.splitlines(keepends=True)
        several = any(line.rstrip().endswith(("(", "{")) for line in known)
        lines = hunk.theirs.splitlines(keepends=True)
        return hunk.ours + "".join(line for line in lines if several or line not in known)
    return hunk.ours + hunk.theirs if _are_last_tests(path, hunk) else None


def _entries(hunk: Hunk) -> str:
    """A heading that both have added stands once."""
    ours, theirs = hunk.ours.splitlines(keepends=True), hunk.theirs.splitlines(keepends=True)
    start = next((at for at, pair in enumerate(zip(ours, theirs, strict=False)) if len(set(pair)) > 1), 0)
    while start and ours[start][:1] in " \t" and theirs[start][:1] in " \t":  # inside an entry
        start -= 1
    if start and not ours[-1].strip() and not theirs[-1].strip():
        ours.pop()
    return "".join([*ours, *theirs[start:]])


def _are_imports(path: str, hunk: Hunk) -> bool:
    kind = path.rpartition(".")[2]
    statement = next((each for kinds, each in _IMPORTS.items() if re.fullmatch(kinds, kind)), None)
    # An attribute or a comment just above would pass from one side's first line to the other's.
    if statement is None or hunk.before.rstrip().rpartition("\n")[2].lstrip().startswith("#["):
        return False
    lines = re.compile(rf"(?:\s*?^(?:{statement})[ \t]*\r?\n)++\s*", re.X | re.M)
    return all(lines.fullmatch(side) for side in (hunk.ours, hunk.theirs))


def _are_items(path: str, hunk: Hunk) -> bool:
    lines = [*hunk.ours.splitlines(), *hunk.theirs.splitlines()]
    whole = all(_ITEM_LINE.fullmatch(line) and (path.endswith(".go") or "," in line) for line in lines)
    return whole and bool(_OPEN_LIST.search(hunk.before[-20_000:]))


def _one_line_list(hunk: Hunk) -> str | None:
    ours, base, theirs = (_ONE_LINE.fullmatch(side) for side in (hunk.ours, hunk.base, hunk.theirs))
    if not (ours and base and theirs) or len({(each[1], each.groups()[-1]) for each in (ours, base, theirs)}) > 1:
        return None
    mine, old, other = ([item for item in each.groups()[-2].split(", ") if item] for each in (ours, base, theirs))
    if not set(old) <= set(mine) & set(other):
        return None
    items = list(dict.fromkeys([*mine, *other]))
    in_order = len(old) > 1 and mine == sorted(mine) and other == sorted(other)
    return ours[1] + ", ".join(sorted(items) if in_order else items) + ours.groups()[-1]


def _are_last_tests(path: str, hunk: Hunk) -> bool:
    """With different names, or one would take the other's place."""
    sides = (hunk.ours, hunk.theirs)
    if not (is_test_source(path) and re.fullmatch(r"[\s});]*", hunk.after) and all(map(_TEST_START.match, sides))):
        return False
    ours, theirs = (set(_TEST_NAME.findall(side)) for side in sides)
    indents = {re.findall(r"^[ \t]*(?=\S)", side, re.M)[0] for side in sides}
    balanced = all(side.count("{") == side.count("}") or path.endswith(".py") for side in sides)
    return bool(ours and theirs) and ours.isdisjoint(theirs) and len(indents) == 1 and balanced
