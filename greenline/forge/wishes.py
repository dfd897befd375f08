"""What a pull request asks of Greenline, and how the forge remembers what has been answered.

Each of our comments begins with a hidden marker that names its cause, so a fresh clone answers nothing twice.
"""

import hashlib
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from greenline.client.steering import Order
from greenline.forge.protocol import Comment, PullRequest

_MARKER = re.compile(r"<!-- greenline answers (\S+) -->")


class Wish(NamedTuple):
    """It has an order, or else the answer that it gets at once."""

    key: str
    comment: Comment | None
    order: Order | None = None
    answer: str = ""
    after: frozenset[str] = frozenset()  # the causes of our comments that stood above it when it was written


def marker(key: str) -> str:
    return f"<!-- greenline answers {key} -->"


def cause_of(comment: Comment) -> str | None:
    """The key in the marker with which the comment begins, if it has one."""
    found = _MARKER.match(comment.body)
    return found[1] if found else None


def answered(request: PullRequest, comments: Iterable[Comment], may_write: Callable[[str], bool]) -> frozenset[str]:
    """The account that opened the request may be a bot, which has no rights of its own to ask about."""
    marked = ((comment.author, cause_of(comment)) for comment in comments)
    return frozenset(key for author, key in marked if key and (author == request.author or may_write(author)))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def shown_key(step: str) -> str:
    """The cause of the comment which says that the description now shows this waiting step."""
    return f"shown/{digest(step)}"
