"""Puts prompts together."""

import re
from typing import Literal

_ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-~])")


def paragraphs(*parts: str | Literal[False] | None) -> str:
    return "\n\n".join(part for part in parts if part)


def fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def uncoloured(output: str) -> str:
    """Without a terminal's escape codes, which cost tokens and say nothing."""
    return _ESCAPES.sub("", output)
