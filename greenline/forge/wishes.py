"""What a pull request asks of Greenline, and how the forge remembers what has been answered.

Each of our comments begins with a hidden marker for each cause, so a fresh clone answers nothing twice.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from greenline.client.steering import Order
from greenline.forge.protocol import Comment, PullRequest

_MARKER = re.compile(r"<!-- greenline answers (\S+) -->")
_MARKERS = re.compile(rf"(?:{_MARKER.pattern}\s*)+")


class Wish(NamedTuple):
    """It has an order, or else the answer that it gets at once."""

    key: str
    comment: Comment | None
    order: Order | None = None
    answer: str = ""
    after: frozenset[str] = frozenset()  # the causes of our comments that stood above it when it was written


def marker(key: str) -> str:
    return f"<!-- greenline answers {key} -->"


def causes_of(comment: Comment) -> list[str]:
    """The keys in the markers with which the comment begins."""
    found = _MARKERS.match(comment.body)
    return _MARKER.findall(found[0]) if found else []


def answered(request: PullRequest, comments: Iterable[Comment], may_write: Callable[[str], bool]) -> frozenset[str]:
    """The account that opened the request may be a bot, which has no rights of its own to ask about."""
    marked = ((comment.author, key) for comment in comments for key in causes_of(comment))
    return frozenset(key for author, key in marked if author == request.author or may_write(author))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def shown_key(step: str) -> str:
    """The cause of the comment which says that the description now shows this waiting step."""
    return f"shown/{digest(step)}"
