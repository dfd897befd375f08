"""A feature's commit message: words for people, then trailers for Greenline."""

import hashlib
import json
import re

from greenline.features.feature import Feature
from greenline.features.proof import Proof

_SUBJECT = 72
_MOST_CHARACTERS = 8000
_TRAILER_CHARACTERS = 200
_CONVENTIONAL = {"docs": "docs", "chore": "chore", "refactor": "refactor", "tests": "test", "drop": "revert"}
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029]")
# Git and the forges give these lines a meaning: trailers, the start of a patch, comments and scissors.
_MEANINGFUL = re.compile(r"^(?=[\w-]+[ \t]*:|---|#|diff -)", re.M)


def trailer_name(name: str) -> str:
    return f"Greenline-{name}"


def one_line_trailer(value: str) -> str:
    return " ".join(_CONTROL.sub(" ", value).split())


def short_trailer(value: str) -> str:
    """A trailer is read by people too. The record holds what is cut off."""
    line = one_line_trailer(value)
    return line if len(line) <= _TRAILER_CHARACTERS else line[: _TRAILER_CHARACTERS - 1].rstrip() + "…"


def request_of(feature: Feature) -> str:
    """A short digest of what was asked for, by which a commit is matched with an entry of any list."""
    return hashlib.sha256(ascii((feature.behavior, feature.holdout)).encode()).hexdigest()[:12]


def subject_from(pattern: str, **words: str) -> str:
    return one_line_trailer(re.sub(r"\{(\w+)\}", lambda found: words.get(found[1], found[0]), pattern))


def feature_message(feature: Feature, proof: Proof, written: str = "", pattern: str | None = None) -> str:
    lines = (f"{trailer_name(name)}: {one_line_trailer(value)}\n" for name, value in _trailers(feature, proof))
    return feature_words(feature, proof, written, pattern) + "".join(lines)


def feature_words(feature: Feature, proof: Proof, written: str = "", pattern: str | None = None) -> str:
    """The subject and the body. `written` is the developer's message; without one, the feature's own words serve."""
    order = feature.follow_up
    drops = order is not None and order.action == "drop"
    subject, _, body = _CONTROL.sub("", written).strip().partition("\n")
    if subject:
        pattern = pattern or "{subject}"
    else:
        verb = "" if order is None else f"{order.action.title()} "
        subject, pattern = verb + feature.title, pattern or "{id}: {subject}"
        body = order.comment if order else feature.behavior
    whole, subject = (
        subject,
        subject_from(pattern, subject=subject, id=feature.id, kind=proof.work or feature.kind or "feature"),
    )
    if len(subject) > _SUBJECT:
        body = body if whole in body else f"{whole}\n\n{body.strip()}"
        subject = subject[: _SUBJECT - 1].rsplit(" ", 1)[0] + "…"
    paragraphs = ["" if subject.endswith(body.strip()) else body.strip()[:_MOST_CHARACTERS]]
    if drops and feature.commits:
        paragraphs.append("\n".join(f"This reverts commit {commit}." for commit in reversed(feature.commits)))
    if not (proof.shows_change or drops):
        paragraphs.append("Its proof shows only that nothing broke.")
    if proof.approved:
        paragraphs.append("A person allowed what the verifier could not judge.")
    text = "".join(f"{_MEANINGFUL.sub('  ', _CONTROL.sub('', each))}\n\n" for each in paragraphs if each)
    return f"{subject}\n\n{text}"


def conventional(feature: Feature, proof: Proof, written: str) -> str:
    """The message in the form of Conventional Commits, which is what most commit-msg hooks ask for."""
    order = feature.follow_up
    subject, _, body = (written.strip() or (order and order.comment) or feature.behavior).strip().partition("\n")
    kind = _CONVENTIONAL.get(proof.work or "", "feat")
    return f"{kind}: {subject[:1].lower()}{subject[1:].rstrip('.')}\n{body}"


def _trailers(feature: Feature, proof: Proof) -> list[tuple[str, str]]:
    """With the record commit still to come, these must be enough to go on from."""
    drops = feature.follow_up and feature.follow_up.action == "drop"
    found = [
        ("Dropped" if drops else "Feature", feature.id),
        ("Request", request_of(feature)),
        ("Command", short_trailer(proof.command)),
        ("Script", "" if short_trailer(proof.command) == proof.command else _if_short(proof.command)),
        ("Proof", f"{proof.kind}, {proof.origin}" + ", shared" * proof.shared),
        ("Shared", _if_short(proof.tests[:3]) if proof.shared and proof.tests else ""),
        ("Work", proof.work or ""),
        ("Approved", "1" if proof.approved else ""),
        ("Risk", (feature.risk or "") if feature.review else ""),
        *(("Review", short_trailer(line)) for line in feature.review),
    ]
    return [(name, value) for name, value in found if value.strip()]


def _if_short(value: object) -> str:
    """JSON with no two spaces in a row, which a trailer would not keep. Empty if that is too long for one."""
    text = json.dumps(value).replace("  ", " \\u0020").replace("\x7f", "\\u007f")
    return text if len(text) <= _TRAILER_CHARACTERS else ""
