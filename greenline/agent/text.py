"""Puts prompts together, and takes out of a command's output what would only cost tokens."""

import re
from typing import Literal

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~])")
_FENCE = re.compile(r"^[ \t]*`{3,}(\w*)(?=[^\n]*\n?[ \t]*(\{?))", re.M)
_RULE = re.compile(r"([=_⎯─━-])\1{9,}|(?:_ ){10,}")
# What runners print about themselves, about the build, and about tests that passed.
_BANNER = re.compile(
    r"(platform \w+ -- |(rootdir|configfile|plugins|cachedir|testpaths|benchmark|codspeed): |collect(ed|ing) [\d.])"
    r"|=+ test session starts|> \S+@\S+ \S+$| RUN  v\d|TAP version|=== RUN "
    r"| +(Compiling|Finished|Downloading|Downloaded) \S|\s*(✓|✔|--- PASS:|PASS ) ?\S"
    r"|.*(\[ *\d+%\]| \.\.\. ok)$"
)
_REPEAT = 4  # lines; a shorter run that comes again may well be meant


def paragraphs(*parts: str | Literal[False] | None) -> str:
    """Joins the parts that are not empty, with a blank line between them."""
    return "\n\n".join(part for part in parts if part)


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def shows_code(reply: str) -> bool:
    """True if a reply has a fenced block of anything but JSON or plain text."""
    openings = _FENCE.findall(reply)[::2]
    return any(language not in ("json", "text") and not brace for language, brace in openings)


def uncoloured(output: str) -> str:
    """Removes a terminal's escape codes."""
    return _ESCAPES.sub("", output)


def essentials(output: str) -> str:
    """A test run's output without colours, banners, or the passages that it prints again for each failure."""
    lines = [_RULE.sub(r"\1\1\1", line.rstrip()) for line in uncoloured(output).split("\n") if not _BANNER.match(line)]
    return "\n".join(_without_repeats(lines)).strip()


def _without_repeats(lines: list[str]) -> list[str]:
    first_at: dict[tuple[str, ...], int] = {}
    repeated: set[int] = set()
    for at in range(len(lines) - _REPEAT + 1):
        if first_at.setdefault(tuple(lines[at : at + _REPEAT]), at) + _REPEAT <= at:
            repeated.update(range(at, at + _REPEAT))
    return ["[as above]" if at in repeated else line for at, line in enumerate(lines) if not {at - 1, at} <= repeated]
