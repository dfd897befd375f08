"""Ticks the boxes of a user's checklist, and changes no other byte of it."""

import re
from collections.abc import Iterable

from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.features.reading import read_content

_BOX = re.compile(rb"\[[ xX]\]")
_BOX_AT_START = re.compile(rb"(?:\xef\xbb\xbf)?[\s>#]*(?:[-*+]|\d+[.)])?\s*\[[ xX]\]")


def ticked(name: str, data: bytes, features: Iterable[Feature]) -> bytes:
    """The file with the boxes of landed features ticked, and those of dropped ones cleared."""
    try:
        listed = read_content(name, data)
    except Refusal:  # it is left for the user to mend
        return data
    boxes = {f.behavior: b"[ ]" if f.dropped else b"[x]" for f in features if f.standing_proof or f.dropped}
    lines = data.split(b"\n")
    for item in listed.features:
        at, box = listed.lines.get(item.id, 0) - 1, boxes.get(item.behavior)
        is_done = item.state == "passing"
        if box and is_done != (box == b"[x]") and 0 <= at < len(lines) and _BOX_AT_START.match(lines[at]):
            lines[at] = _BOX.sub(box, lines[at], count=1)
    return b"\n".join(lines)
