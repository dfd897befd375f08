"""A request's title, description and draft state. Greenline rewrites its own part, and what people set stays."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from greenline.errors import named
from greenline.features.feature import Feature
from greenline.forge.protocol import PullRequest
from greenline.forge.wishes import digest
from greenline.gate.landing.message import subject_from

_DRAFTED = "<!-- greenline made this a draft -->"
_PART = re.compile(
    r"<!-- greenline begins (?P<title>\w+) (?P<text>\w+)\..*?-->\n(?P<part>.*?)\n<!-- greenline ends -->", re.S
)
# A description from before the part had markers.
_UNMARKED = re.compile(rf"## Greenline: .*goes through the gate\.(\s+Closes #\d+)*(\s+{_DRAFTED})?", re.S)
_TITLE_CHARACTERS = 200


class Description(NamedTuple):
    title: str
    body: str
    draft: bool


def title_for(features: Sequence[Feature], pattern: str | None) -> str:
    """A squash merge makes the title a commit's subject, so it follows `commit_pattern`."""
    subject = named([feature.title for feature in features]) or "work that waits for you"
    kinds = {feature.kind or "feature" for feature in features}
    ids, kind = ",".join(feature.id for feature in features), kinds.pop() if len(kinds) == 1 else "feature"
    title = subject_from(pattern or "Greenline: {subject}", subject=subject, id=ids or "record", kind=kind)
    return re.sub(r"@|[#!](?=\d)", "", title)[:_TITLE_CHARACTERS].strip()


def peoples_words(request: PullRequest, written: str) -> tuple[str, str]:
    """What people have put above and below our part. `written` is that part as we last wrote it.

    Lines that they added inside the part count as above it.
    """
    body = request.body.replace("\r\n", "\n")
    if not (ours := _PART.search(body) or _UNMARKED.search(body)):
        return body.strip(), ""
    added = []
    if ours.groupdict().get("text") == digest(written):
        known = {line.strip() for line in (*_inert(written).splitlines(), _DRAFTED, "")}
        added = [line for line in ours["part"].splitlines() if line.strip() not in known]
    return "\n".join([body[: ours.start()], *added]).strip(), body[ours.end() :].strip()


def described(request: PullRequest | None, title: str, part: str, waits: bool, written: str = "") -> Description:
    """The request as it should be now. It is a draft while something `waits`, unless a person has said otherwise."""
    begins = f"<!-- greenline begins {digest(title)} {digest(part)}. Write your own notes above or below this part. -->"
    above, below, draft, is_our_draft = "", "", waits, waits
    if request:
        above, below = peoples_words(request, written)
        ours = _PART.search(request.body.replace("\r\n", "\n"))
        if not (ours["title"] == digest(request.title) if ours else request.title.startswith("Greenline: ")):
            title = request.title
        if _DRAFTED in request.body:
            draft = waits and request.draft
        elif request.draft:
            draft, is_our_draft = True, False
    lines = [begins, _inert(part), *[_DRAFTED] * is_our_draft, "<!-- greenline ends -->"]
    return Description(title, "\n\n".join(filter(None, [above, "\n".join(lines), below])), draft)


def _inert(part: str) -> str:
    """A diff in the part may hold anything, our markers too."""
    return part.replace("\r\n", "\n").replace("<!-- greenline", "<!--\u200b greenline")
