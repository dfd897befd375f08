"""The refiner restates a task with its implicit needs and edge cases."""

from pydantic import Field

from greenline.actors.roles.material import listed, noted
from greenline.actors.roles.typed import Result, consult
from greenline.agent.brief import brief
from greenline.agent.job import Job
from greenline.bus.events.task import Outcome


class Refined(Result):
    task: str = Field(min_length=1)
    implicit_needs: list[str]
    edge_cases: list[str]


async def refiner(job: Job) -> Outcome:
    refined, dossier = await consult(job, Refined, brief(job))
    note = refined.task + listed("Implicit needs", refined.implicit_needs) + listed("Edge cases", refined.edge_cases)
    return Outcome("pass", noted(job, dossier, note), refined.task)
