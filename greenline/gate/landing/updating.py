"""Moves saved work onto the branch's head before it goes on, so that nobody works on old code or verifies it."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome, Task
from greenline.errors import named
from greenline.gate.context import GateContext
from greenline.gate.landing.merging import Merger
from greenline.git.code import Code
from greenline.project_files import is_reserved

_SET_ASIDE = ("saved_work", "untested")  # a dossier's other states of the work, which must share its base


async def update(gate: GateContext, task: Task) -> Outcome:
    """Outcomes: pass; conflict, with the merged files.

    Work that conflicts stays on its base, unless the task's option `resolves` says that a developer comes next.
    """
    arrived, feature, merger = task.dossier, task.feature, Merger(gate)
    assert feature and arrived.base
    stays = Outcome("pass", arrived, "the work stays on its base, and is merged when it lands")
    head = gate.view.head_start(feature) if gate.view.unbuilt(feature) else gate.head
    if head is None or head.commit == arrived.base.commit:
        return stays
    await gate.store.fetch(head, arrived.base, arrived.work)
    set_aside = await _set_aside_on(gate, merger, head, arrived)
    if set_aside is None:
        return stays
    dossier = arrived.but(**set_aside, work=arrived.work or arrived.base, proof=None, suite=None)
    merged = await merger.merge(head.commit, dossier)
    dossier = dossier.but(settled=tuple(dict.fromkeys([*dossier.settled, *merged.review])))

    if not merged.unsettled:
        moved = dossier.but(base=head, work=await gate.store.work(merged.tree, head))
        news = await _what_has_landed(gate, arrived.base, head) if arrived.feedback else ""
        return Outcome("pass", moved.but(feedback=_before(news, arrived.feedback)), "the work is on the branch's head")
    if not task.options["resolves"]:
        return stays
    back = await merger.send_back(merged, head, dossier)
    return back._replace(dossier=back.dossier.but(feedback=_before(back.dossier.feedback, arrived.feedback)))


async def _set_aside_on(gate: GateContext, merger: Merger, head: Code, dossier: Dossier) -> dict[str, Code] | None:
    """Return the work that was set aside as it is on `head`, by field, or None if any of it conflicts there."""
    moved = {}
    for field in _SET_ASIDE:
        if code := getattr(dossier, field):
            await gate.store.fetch(code)
            merged = await merger.merge(head.commit, dossier.but(work=code))
            if merged.unsettled:
                return None
            moved[field] = await gate.store.work(merged.tree, head)
    return moved


async def _what_has_landed(gate: GateContext, base: Code, head: Code) -> str:
    """An agent that goes on with its conversation remembers the files as they were."""
    paths = [change.path for change in await gate.store.changes(base.commit, head.commit)]
    if not (paths := [path for path in paths if not is_reserved(path)]):
        return ""
    news = f"other work has landed meanwhile, and your files now hold it: {named(paths)}. Read again what you rely on."
    return news.encode(errors="replace").decode()


def _before(news: str, feedback: str) -> str:
    """A person's words stay last."""
    return "\n\n".join(filter(None, [news, feedback]))
