"""Takes a person's edit in place of a role's result. It calls no model."""

from importlib import import_module

from greenline.actors.roles.material import noted
from greenline.actors.roles.typed import Invalid
from greenline.agent.job import Job
from greenline.bus.events.task import Outcome
from greenline.flows.outcomes import AGENTS


async def amend(job: Job) -> Outcome:
    """Outcomes: pass; fail, which asks the person again. A role's module may have an `amend` of its own."""
    edit, role = job.dossier.edit, job.task.role
    if edit is None:
        return Outcome("pass", job.dossier, "approved as it was")
    own = getattr(import_module(f"{__package__}.{role}"), "amend", None) if role in AGENTS else None
    try:
        if not edit.strip():
            raise Invalid("it is empty")
        dossier = await own(job, edit) if own else noted(job, job.dossier, edit)
    except Invalid as invalid:
        why = f"your edit cannot be used: {invalid}"
        return Outcome("fail", job.task.dossier.but(feedback=why), why)
    return Outcome("pass", dossier.but(edit=None), "approved with an edit")
