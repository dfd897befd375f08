"""Takes out of a command's output what would only cost a reader time or tokens."""

import re

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~])")
_RULE = re.compile(r"([=_⎯─━-])\1{9,}|(?:_ ){10,}")
# What runners print about themselves, about the build, and about tests that passed.
_BANNER = re.compile(
    r"(platform \w+ -- |(rootdir|configfile|plugins|cachedir|testpaths|benchmark|codspeed): |collect(ed|ing) [\d.])"
    r"|=+ test session starts|> \S+@\S+ \S+$| RUN  v\d|TAP version|=== RUN "
    r"| +(Compiling|Finished|Downloading|Downloaded) \S|\s*(✓|✔|--- PASS:|PASS ) ?\S"
    r"|.*(\[ *\d+%\]| \.\.\. ok)$"
)
_REPEAT = 4  # lines; a shorter run that comes again may well be meant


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
