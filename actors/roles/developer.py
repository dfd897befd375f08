"""The developer builds one feature with tools, and repairs it in the same conversation."""

from greenline.actors.roles import prompt
from greenline.agent import context
from greenline.agent.conversation import Conversation
from greenline.agent.job import Job
from greenline.agent.loop import take_turn
from greenline.agent.outside import run_outside
from greenline.agent.tools import standard_tools
from greenline.bus.task_events import Outcome


async def developer(job: Job) -> Outcome:
    """Outcomes: pass (the turn ended), gave_up, stopped."""
    if job.view.settings.outside_agent:
        return await run_outside(job, prompt("developer"))
    conversation = await Conversation.resume(job) or Conversation.begin(
        (prompt("developer"), await context.project(job)), context.brief(job)
    )
    if job.dossier.feedback:
        conversation.say(context.repair(job))
    ending = await take_turn(job, conversation, standard_tools(job.view.settings))
    dossier = conversation.saved(job).but(attempt=job.dossier.attempt + 1, feedback="")
    if ending.gave_up:
        return Outcome("gave_up", dossier.but(feedback=ending.text), f"the developer gave up: {ending.text}", "gave-up")
    return Outcome("pass", dossier, ending.text)
