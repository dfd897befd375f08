"""The reviewer reads the diff, and lists issues by severity."""

from typing import Literal, get_args

from pydantic import Field

from greenline.actors.roles.material import change, noted
from greenline.actors.roles.typed import Result, consult
from greenline.agent.brief import brief
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.bus.events.task import Outcome

Severity = Literal["critical", "major", "minor"]


class Issue(Result):
    severity: Severity
    kind: Literal["bug", "placeholder", "beyond_feature", "fitted_to_tests", "other"]
    where: str = Field(description="The file, and the line or function.")
    what: str


class Review(Result):
    issues: list[Issue]


async def reviewer(job: Job) -> Outcome:
    """Outcomes: pass; issues, if one is more than minor."""
    review, dossier = await consult(job, Review, paragraphs(await change(job), brief(job)), resumes=False)
    issues = sorted(review.issues, key=lambda issue: get_args(Severity).index(issue.severity))
    lines = [f"- {issue.severity} ({issue.kind}) in {issue.where}: {issue.what}" for issue in issues]
    dossier = noted(job, dossier, "\n".join(lines) or "No issues.")
    if not issues or issues[0].severity == "minor":
        return Outcome("pass", dossier, dossier.notes["reviewer"])
    why = f"the reviewer found {lines[0].removeprefix('- ')}"
    return Outcome("issues", dossier.but(feedback=why), why, "review")
