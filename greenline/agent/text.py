"""Puts prompts together, and finds blocks of code in replies."""

import re
from typing import Literal

_FENCE = re.compile(r"^[ \t]*`{3,}(\w*)(?=[^\n]*\n?[ \t]*(\{?))", re.M)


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
