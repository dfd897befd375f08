"""A feature's commit message: words for people, then trailers for Greenline."""

import hashlib
import json
import re

from greenline.features.feature import Feature
from greenline.features.proof import Proof

_SUBJECT = 72
_MOST_CHARACTERS = 8000
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
# Git and the forges give these lines a meaning: trailers, the start of a patch, comments and scissors.
_MEANINGFUL = re.compile(r"^(?=[\w-]+[ \t]*:|---|#|diff -)", re.M)


def trailer_name(name: str) -> str:
    return f"Greenline-{name}"


def one_line_trailer(value: str) -> str:
    return " ".join(_CONTROL.sub(" ", value).split())


def request_of(feature: Feature) -> str:
    """A short digest of what was asked for, by which a commit is matched with an entry of any list."""
    return hashlib.sha256(ascii((feature.behavior, feature.holdout)).encode()).hexdigest()[:12]


def feature_message(feature: Feature, proof: Proof, written: str = "", pattern: str | None = None) -> str:
    """`written` is the developer's message. Without one, the feature's own words serve."""
    order = feature.follow_up
    drops = order is not None and order.action == "drop"
    subject, _, body = _CONTROL.sub("", written).strip().partition("\n")
    if subject and not drops:
        pattern = pattern or "{subject}"
    else:
        verb = "" if order is None else f"{order.action.title()} "
        subject, pattern = verb + feature.title, pattern or "{id}: {subject}"
        body = order.comment if order else feature.behavior
    words = {"subject": subject, "id": feature.id, "kind": proof.work or feature.kind or "feature"}
    subject = one_line_trailer(re.sub(r"\{(subject|id|kind)\}", lambda found: words[found[1]], pattern))
    if len(subject) > _SUBJECT:
        body = body if words["subject"] in body else f"{words['subject']}\n\n{body.strip()}"
        subject = subject[: _SUBJECT - 1].rsplit(" ", 1)[0] + "…"
    paragraphs = ["" if subject.endswith(body.strip()) else body.strip()[:_MOST_CHARACTERS]]
    if not (proof.shows_change or drops):
        paragraphs.append("Its proof shows only that nothing broke.")
    if proof.approved:
        paragraphs.append("A person allowed what the verifier could not judge.")
    text = "".join(f"{_MEANINGFUL.sub('  ', _CONTROL.sub('', each))}\n\n" for each in paragraphs if each)
    lines = (f"{trailer_name(name)}: {one_line_trailer(value)}\n" for name, value in _trailers(feature, proof, drops))
    return f"{subject}\n\n{text}{''.join(lines)}"


def _trailers(feature: Feature, proof: Proof, drops: bool) -> list[tuple[str, str]]:
    """With the record commit still to come, these must be enough to go on from."""
    found = [
        ("Dropped" if drops else "Feature", feature.id),
        ("Request", request_of(feature)),
        ("Command", proof.command),
        ("Script", "" if one_line_trailer(proof.command) == proof.command else _spaceless(proof.command)),
        ("Proof", f"{proof.kind}, {proof.origin}"),
        ("Shared", _spaceless(proof.tests[:3]) if proof.shared else ""),
        ("Work", proof.work or ""),
        ("Approved", "1" if proof.approved else ""),
        *(("Review", line) for line in feature.review),
    ]
    return [(name, value) for name, value in found if value.strip()]


def _spaceless(value: object) -> str:
    """JSON with no two spaces in a row, which a trailer would not keep."""
    return json.dumps(value).replace("  ", " \\u0020").replace("\x7f", "\\u007f")
