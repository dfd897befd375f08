"""The commits that the gate writes: one for each feature, and one that records states and evidence."""

from collections.abc import Sequence

from greenline.bus.view import BatchView
from greenline.features.feature import BACKLOG_PATH, LIST_PATH, Feature
from greenline.features.writing import render_list
from greenline.workspace.store import Store

_SUBJECT = 72


def feature_message(feature: Feature) -> str:
    assert feature.proof
    subject = f"{feature.id}: {feature.title}"
    if len(subject) > _SUBJECT:
        subject = subject[: _SUBJECT - 1].rstrip() + "…"
    # Indented, so that no line of a user's text can read as a trailer.
    body = "".join(f"  {line}\n" for line in feature.behavior.strip().splitlines())
    trailers = {
        "Feature": feature.id,
        "Command": feature.proof.command,
        "Proof": f"{feature.proof.kind}, {feature.proof.origin}",
    }
    lines = "".join(f"Greenline-{name}: {' '.join(value.split())}\n" for name, value in trailers.items())
    return f"{subject}\n\n{body}\n{lines}"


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
    return commit if tree == before else await store.commit(tree, [commit], f"{subject}\n\nGreenline-Record: 1\n")
