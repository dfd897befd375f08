"""The commits that the gate writes: one for each feature, and one that records states and evidence."""

from collections.abc import Sequence

from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import BACKLOG_PATH, LIST_PATH, Feature
from greenline.features.reading import parse_native
from greenline.features.writing import render_list
from greenline.git.command import Git
from greenline.git.store import Store

RECORD = "Record"  # the trailer that marks a commit of states and evidence
_SUBJECT = 72


def trailer_name(name: str) -> str:
    return f"Greenline-{name}"


def one_line_trailer(value: str) -> str:
    return " ".join(value.split())


def feature_message(feature: Feature) -> str:
    assert feature.proof
    subject = f"{feature.id}: {feature.title}"
    if len(subject) > _SUBJECT:
        subject = subject[: _SUBJECT - 1].rstrip() + "…"
    # Indented, so that no line of a user's text can read as a trailer.
    body = "".join(f"  {line}\n" for line in feature.behavior.strip().splitlines()) + "\n"
    body = "" if subject.endswith(feature.behavior.strip()) else body
    trailers = {
        "Feature": feature.id,
        "Command": feature.proof.command,
        "Proof": f"{feature.proof.kind}, {feature.proof.origin}",
    }
    lines = "".join(f"{trailer_name(name)}: {one_line_trailer(value)}\n" for name, value in trailers.items())
    return f"{subject}\n\n{body}{lines}"


async def record(store: Store, view: BatchView, commit: str, passing: Sequence[Feature], subject: str) -> str:
    """A commit on `commit` that touches only the list and the backlog; `commit` if they are up to date."""
    features = view.carried | view.features | {feature.id: feature for feature in passing}
    entries = [f.moved("not_started") if f.state == "active" else f for f in features.values()]
    files = {LIST_PATH: render_list(entries, view.spec.list_text).encode(errors="replace")}
    if view.backlog:
        text = await store.git.read(commit, BACKLOG_PATH) or b"# Backlog\n\n"
        for note in view.backlog:
            line = f"- {' '.join(note.text.split())} ({note.feature})\n".encode(errors="replace")
            if line not in text:
                text += (b"" if text.endswith(b"\n") else b"\n") + line
        files[BACKLOG_PATH] = text
    before = await store.tree(commit)
    tree = await store.edit(before, files)
    if tree == before:
        return commit
    return await store.commit(tree, [commit], f"{one_line_trailer(subject)}\n\n{trailer_name(RECORD)}: 1\n")


async def read_record(git: Git, commit: str) -> tuple[Feature, ...]:
    """The native list in a commit. A list in another dialect holds no record."""
    text = await git.read(commit, LIST_PATH)
    try:
        return parse_native(text.decode("utf-8-sig")) if text else ()
    except (Refusal, UnicodeDecodeError):
        return ()
