"""What waits for a person's approval, laid out so that each thing to judge has its own heading."""

import re
from collections.abc import Collection

from greenline.bus.bus import Bus
from greenline.bus.events.task import Kept, Task
from greenline.bus.view import BatchView
from greenline.client.changes import ChangedFile, changed_files
from greenline.client.steering import describe, step_id
from greenline.git.store import Store
from greenline.record import Record

_EDITED = re.compile(r"\S.* was [a-z ]+:?")  # how the gate heads a test that it shows before and after
_PATCH = re.compile(r"(?m)^(?=diff --git )")


class Matter(Record):
    """One thing to judge."""

    heading: str
    text: str = ""
    files: list[ChangedFile] = []


class Approval(Record):
    """What a person is asked about."""

    task: str
    step: str
    text: str
    editable: str | None
    draft: str | None = None  # their version, which could not be used
    matters: list[Matter] = []  # `text` in parts, and then each changed test or image that it does not show
    changed_tests: list[str] = []  # the files of tests that existed


async def approval_of(view: BatchView, bus: Bus, step: Task | Kept) -> Approval:
    subject, dossier = await describe(view, bus, step), step.dossier
    files = []
    if dossier.base and dossier.work:
        store = Store(view.spec.source, bus)
        await store.fetch(dossier.base, dossier.work)
        files = await changed_files(store, dossier.base.commit, dossier.work.commit)
    if isinstance(step, Kept):
        parts = _parts(subject.text.removeprefix(step.summary).strip() or step.summary, dossier.review)
    else:
        parts = [("", subject.text)]
    matters = [_matter(heading, text, files) for heading, text in parts]

    shown = {file.path for matter in matters for file in matter.files}
    tests = [file for file in files if file.is_test and file.status != "added"]
    others = {
        "Tests that it changes": [file for file in tests if file.path not in shown],
        "Images that it changes": [
            f for f in files if (f.before or f.after) and f not in tests and f.path not in shown
        ],
    }
    return Approval(
        task=step_id(step),
        step=subject.step,
        text=subject.text,
        editable=subject.editable,
        draft=subject.draft,
        matters=matters + [Matter(heading=heading, files=rest) for heading, rest in others.items() if rest],
        changed_tests=[file.path for file in tests],
    )


def _parts(text: str, findings: Collection[str]) -> list[tuple[str, str]]:
    """Split the gate's text at each paragraph that starts with a finding. Return the headings, each with its text."""
    parts: list[tuple[str, str]] = []
    for paragraph in text.split("\n\n"):
        first, _, rest = paragraph.partition("\n")
        if not parts or first in findings or _EDITED.fullmatch(first):
            parts.append((first.removesuffix(":"), rest))
        else:
            parts[-1] = parts[-1][0], f"{parts[-1][1]}\n\n{paragraph}"
    return parts


def _matter(heading: str, text: str, files: list[ChangedFile]) -> Matter:
    """A patch in the text gives way to its file, which has a readable name, line counts and pictures."""
    by_header = {file.header: file for file in files}
    words, own = [], []
    for piece in _PATCH.split(text):
        if file := by_header.get(piece.partition("\n")[0]):
            own.append(file)
        else:
            words.append(piece)
    return Matter(heading=heading, text="".join(words).strip("\n"), files=own)
