"""The tester decides, by the feature's words, whether a challenge that the developer disputes must be met."""

from pydantic import Field

from greenline.actors.roles import prompt
from greenline.actors.roles.material import background, change, shown
from greenline.actors.roles.typed import Result, consult
from greenline.agent.brief import words_of
from greenline.agent.job import Asked, Job, Stopped
from greenline.agent.outside import run_outside
from greenline.agent.text import fenced, paragraphs
from greenline.bus.challenge import Challenge, Ruling
from greenline.bus.events.task import Outcome
from greenline.flows.routing import needs_model

_HOW_TO_RULE = "If the test is wrong, delete its file. If it is right, change nothing. Then say why in one sentence."


class Decision(Result):
    why: str = Field(description="One sentence, for the person who reviews the work.")
    test_is_right: bool


async def rule(job: Job) -> Outcome:
    """Outcomes: pass. If the tester cannot decide, there is no ruling, and the dispute is left to a person."""
    arrived, challenge = job.dossier, job.dossier.challenge
    if not challenge or challenge.state != "disputed":
        return Outcome("pass", arrived, "nothing is disputed")
    task = paragraphs(
        *await background(job),
        await change(job),
        f"# The challenge\nThe challenger showed that {challenge.line}.",
        await shown(job, challenge.files),
        fenced(arrived.feedback),
        f"# The developer's answer\n{arrived.dispute or 'It left the test failing, and gave no reason.'}",
        words_of(job),
    )
    job.keep(feedback="")
    try:
        with job.discarding_files():
            ruling = await (_own(job, task) if needs_model("tester", job.view.settings) else _outside(job, task))
    except (Stopped, Asked) as why:
        return Outcome("pass", arrived.but(feedback=""), f"no ruling, since it did not finish: {why}")
    said = f"the challenge is {'upheld' if ruling.upheld else 'set aside'}: {ruling.why}"
    return Outcome("pass", arrived.but(ruling=ruling, feedback=""), said)


async def _own(job: Job, task: str) -> Ruling:
    decision, _ = await consult(job, Decision, task, instructions=prompt("tester-ruling"), resumes=False)
    return Ruling(upheld=decision.test_is_right, why=decision.why)


async def _outside(job: Job, task: str) -> Ruling:
    before, challenge = job.work, job.dossier.challenge or Challenge()
    outcome = await run_outside(job, paragraphs(prompt("tester-ruling"), _HOW_TO_RULE), task=task)
    changed = {each.path for each in await job.store.changes(before.commit, job.work.commit)}
    return Ruling(upheld=changed.isdisjoint(challenge.files), why=outcome.summary.strip().rpartition("\n")[2])
