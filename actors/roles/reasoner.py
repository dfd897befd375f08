"""The reasoner gives the approach and its cost, and no code."""

from pydantic import Field

from greenline.actors.roles.material import locked_tests, noted, put
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent.brief import brief
from greenline.agent.conversation import thread_name
from greenline.agent.job import Job
from greenline.bus.events.task import Outcome


class Approach(Result):
    approach: str = Field(min_length=1, description="The steps, in prose.")
    time: str = Field(description="Such as O(n log n).")
    space: str


async def reasoner(job: Job) -> Outcome:
    """With the option `restart`, work that comes back is dropped, so that the developer begins afresh."""
    restarts = job.task.options.get("restart") and job.dossier.attempt
    plan, dossier = await consult(job, Approach, brief(job), check=_no_code)
    if restarts:
        await put(job, await locked_tests(job), onto=job.base.commit)
        kept = {name: blob for name, blob in dossier.threads.items() if name in (thread_name(job), "tester")}
        dossier = dossier.but(work=job.work, threads=kept)
    note = f"{plan.approach}\n\nTime: {plan.time}. Space: {plan.space}."
    return Outcome("pass", noted(job, dossier, note), plan.approach)


def _no_code(plan: Approach) -> None:
    if "```" in plan.approach:
        raise Invalid("the approach holds code; say it in prose")
