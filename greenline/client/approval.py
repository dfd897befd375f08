"""What a person is shown of a step that waits for approval."""

from typing import NamedTuple

from greenline.bus.bus import Bus
from greenline.bus.events.task import Task
from greenline.bus.view import BatchView
from greenline.git.store import Store
from greenline.sandbox.process import clip

_DIFF_CHARACTERS = 200_000
_SUFFIXES = {"planner": ".json"}


class Subject(NamedTuple):
    step: str  # spec, plan, tests, merge or a node's name
    text: str  # all that the person should read
    editable: str | None = None  # the part that they may change, and send back with their approval
    suffix: str = ".md"  # for a file that holds `editable`


async def describe(view: BatchView, bus: Bus, task: Task) -> Subject:
    dossier, author = task.dossier, task.options.get("author")
    step, note = task.options.get("step", task.node), dossier.notes.get(author or "")
    parts = [dossier.feedback]  # why an edit was not taken
    parts += [f"The {name} will be: {command}" for name, command in dossier.data.get("adopts", {}).items()]
    if command := dossier.verification or (task.feature and task.feature.verification):
        parts.append(f"The command: {command}")
    subject = Subject(step, "", note, _SUFFIXES.get(author or "", ".md"))
    if author in ("tester", "designer") or note is None:
        subject = Subject(step, "")
    shown = ""
    if dossier.base and dossier.work and (subject.editable is None or author == "architect"):
        store = Store(view.spec.source, bus)
        await store.fetch(dossier.base, dossier.work)
        shown = clip(await store.diff(dossier.base.commit, dossier.work.commit), _DIFF_CHARACTERS)
        if author == "tester" and len(dossier.locked) == 1:
            test = await store.git.read(dossier.work.commit, dossier.locked[0]) or b""
            subject = Subject(step, "", test.decode(errors="replace"), "." + dossier.locked[0].rpartition(".")[2])
    return subject._replace(text="\n\n".join(filter(None, [*parts, shown or note])))
