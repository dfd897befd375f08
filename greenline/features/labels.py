"""Fields inside Markdown text: `**Depends on**: T001`, or a fenced block under the heading "Verify"."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from greenline.features.fields import meaning_of

FENCE = re.compile(r"\s*(```|~~~)(?!.*```)")
BULLET = re.compile(r"\s*(?:[-*+]|\d+[.)])\s+(?:\[.?\]\s*)?")

_LABEL = re.compile(r"[*_]{0,2}([A-Za-z][A-Za-z _-]{1,24}?)[*_]{0,2}\s?:(?:[*_]{1,2}(?=\s|$))?\s*(.*)")
_HEADING = re.compile(r"#{1,6}\s+(.{1,30}?):?|\*\*(.{1,30}?)\*\*")


class Labelled(NamedTuple):
    name: str
    values: list[str]
    start: int  # the lines that it takes up
    end: int


def labelled(lines: Sequence[str], meanings: Collection[str]) -> Iterator[Labelled]:
    """Each label that has one of the meanings. Its value follows it, on its line or as a block or bullets below."""
    at = 0
    while at < len(lines):
        start, at = at, _after(lines, at)
        line = _unbulleted(lines[start])
        if heading := _HEADING.fullmatch(line):
            name, value = (heading[1] or heading[2]).rstrip(":"), ""
        elif label := _LABEL.fullmatch(line):
            name, value = label[1], label[2].removesuffix("_") if line.startswith("_") else label[2]
        else:
            continue
        if meaning_of(name) in meanings:
            values, at = ([value], at) if value else _below(lines, start)
            yield Labelled(name, values, start, at)


def _below(lines: Sequence[str], label: int) -> tuple[list[str], int]:
    values: list[str] = []
    at = end = label + 1
    nested = _indent(lines[label]) if BULLET.match(lines[label]) else -1
    while at < len(lines):
        line, after = lines[at], _after(lines, at)
        if FENCE.match(line):
            inside = "\n".join(each[min(_indent(line), _indent(each)) :] for each in lines[at + 1 : after - 1])
            values.append(f"```\n{inside}\n```")
        elif (BULLET.match(line) and _indent(line) > nested) or (not values and line.strip().startswith("`")):
            values.append(_unbulleted(line))
        elif line.strip():
            # A sentence may lead up to the block, as in "Run this:".
            if values or _LABEL.fullmatch(_unbulleted(line)) or line.lstrip().startswith(("#", "-", "*")):
                break
            values.append(line.strip())
        at, end = after, after if line.strip() else end
    return values, end


def _after(lines: Sequence[str], at: int) -> int:
    """The next line, past the whole block if a fence opens here."""
    if fence := FENCE.match(lines[at]):
        closing = (end for end in range(at + 1, len(lines)) if lines[end].strip().startswith(fence[1]))
        return next(closing, len(lines)) + 1
    return at + 1


def _unbulleted(line: str) -> str:
    bullet = BULLET.match(line)
    return line[bullet.end() if bullet else 0 :].strip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
