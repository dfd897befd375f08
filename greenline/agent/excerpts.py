"""Finds the part of a source file that belongs to a name or a line. It goes by indentation, so any language will do."""

import re
from collections.abc import Iterable, Sequence

from greenline.agent.text import fenced, paragraphs

Span = tuple[int, int]  # the first and the last line, counted from 1

_LONGEST = 150  # lines
_MOST_ABOVE = 40  # lines of decorators and comments
_AROUND = 5  # lines on each side of one that no definition holds
_LONGEST_HEAD = 300  # characters
_CLOSER = re.compile(r"\s*([)\]}{]|end\b|</)")
_NO_DEFINITION = re.compile(r"\s*(#|//|/?\*|(} )?(if|else|for|while|switch|match|catch|return)\b)")
_KEYWORDS = "def|class|function|func|fn|struct|enum|trait|interface"


def definition_of(names: Iterable[str]) -> str:
    """A pattern for the lines that may define one of the names. Python and `git grep -E` read it alike."""
    name = f"({'|'.join(names)})"
    after_keyword = rf"(^|[^A-Za-z0-9_])({_KEYWORDS})[ *]+(\([^)]*\) *)?{name}([^A-Za-z0-9_]|$)"
    at_top_level = rf"^(export )?((const|let|var|type) )?{name} *(:[^=]*)?=[^=]"
    method = rf"^[^=(.]* {name}\(.*\).*[{{]$"
    return f"{after_keyword}|{at_top_level}|{method}"


def defines(line: str, name: str = r"\w+") -> bool:
    """True if the line begins a definition of the name, or of any name if none is given."""
    return not _NO_DEFINITION.match(line) and bool(re.search(definition_of([name]), line[:_LONGEST_HEAD]))


def span_around(lines: Sequence[str], number: int) -> Span:
    """The definition that holds the line or that the line decorates, with the comments above it."""
    head = _head(lines, number - 1)
    if head is None:
        return max(number - _AROUND, 1), min(number + _AROUND, len(lines))
    first, depth = head, _depth(lines[head])
    while first > max(head - _MOST_ABOVE, 0) and lines[first - 1].strip() and _depth(lines[first - 1]) >= depth:
        first -= 1
    last = head
    for at in range(head + 1, min(len(lines), head + _LONGEST)):
        if not lines[at].strip():
            continue
        if _depth(lines[at]) < depth or (_depth(lines[at]) == depth and not _CLOSER.match(lines[at])):
            break
        last = at
    return first + 1, max(last + 1, number)


def _head(lines: Sequence[str], at: int) -> int | None:
    """The index of the line that begins the definition."""
    if lines[at].lstrip().startswith(("@", "#[")):
        below = range(at, min(at + _MOST_ABOVE, len(lines)))
        return next((each for each in below if defines(lines[each])), None)
    depth = _depth(lines[at]) + 1
    for above in range(at, max(at - _LONGEST, -1), -1):
        if lines[above].strip() and _depth(lines[above]) < depth and not _CLOSER.match(lines[above]):
            if defines(lines[above]):
                return above
            depth = _depth(lines[above])
    return None


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())


def shown(path: str, lines: Sequence[str], spans: Iterable[Span]) -> str:
    """The spans under headings that say where they lie. Spans that touch become one."""
    merged: list[Span] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 3:
            merged[-1] = merged[-1][0], max(merged[-1][1], last)
        else:
            merged.append((first, last))
    parts = []
    for first, last in merged:
        where = "" if (first, last) == (1, len(lines)) else f", lines {first} to {last} of {len(lines)}"
        parts.append(f"## {path}{where}\n" + fenced("\n".join(lines[first - 1 : last])))
    return paragraphs(*parts)
