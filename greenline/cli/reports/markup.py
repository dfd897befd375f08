"""Words of users and models as Markdown in which they can do nothing, and which reads well unrendered too.

A word that Markdown or a forge would act on becomes a code span, so no backslash or entity is needed.
"""

import re
from collections.abc import Sequence

from greenline.cli.text import abridged

_WORD = re.compile(r"(?:`[^`]+`|\[[^][`\n]+\]|\S)+")  # What stands in backticks or brackets is kept in one piece.
_IN_PUNCTUATION = re.compile(r"""([("'“]*)(.+?)((?:['’]s)?[)"'”.,:;?!]*)""")
_QUOTED = re.compile(r"`([^`]+)`")
# Beyond markup: a mention would notify someone, "fixes #1" would close an issue, and an address would become a link.
_ACTS = re.compile(r"[\\`*\[\]|~$<>@]|&.|(?<![^\W_])_|_(?![^\W_])|://|www\.|(?:[#!]|\bGH-)\d", re.I)
_STARTS_A_BLOCK = re.compile(r"[-+=#]+|\d+[.)]|/\w+")  # the last is one of GitLab's quick actions


def text(words: object, most: int = 1500) -> str:
    """Return the words on one line. What their author put in backticks stays code."""
    return _WORD.sub(_harmless, abridged(str(words), most))


def _harmless(found: re.Match[str]) -> str:
    word = found[0]
    if found.start() == 0 and _STARTS_A_BLOCK.fullmatch(word):
        return _span(word)
    parts = _IN_PUNCTUATION.fullmatch(word)
    if not (parts and _ACTS.search(word)):
        return word
    before, core, after = parts.groups()
    if quoted := _QUOTED.fullmatch(core):
        return before + _span(quoted[1]) + after
    return before + _span(core) + after if core.count("(") == core.count(")") else _span(word)


def code(words: str, most: int = 1500) -> str:
    line = abridged(words, most)
    return _span(line) if line else ""


def _span(line: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line else ""
    # Greenline knows its own marks on a pull request by the raw text of their comments.
    return f"{fence}{padding}{line.replace('<!--', '<! --')}{padding}{fence}"


def table_row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
