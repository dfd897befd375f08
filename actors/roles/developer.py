"""The developer builds one feature with tools, and repairs it in the same conversation."""

from greenline.actors.roles import prompt
from greenline.actors.roles.material import background, locked_tests, put
from greenline.actors.roles.toolbox import BUILT_IN, plugins_of, tools_for
from greenline.agent import context
from greenline.agent.conversation import Conversation
from greenline.agent.job import Job
from greenline.agent.loop import take_turn
from greenline.agent.outside import run_outside
from greenline.bus.events.task import Outcome
from greenline.errors import named


async def developer(job: Job) -> Outcome:
    """Outcomes: pass (the turn ended), gave_up, objects (to the tester's test), stopped."""
    tests = await locked_tests(job)
    if taken := set(job.dossier.locked) - set(tests):
        why = f"other work has landed a file at {named(taken)}, so this feature's test needs another name"
        return Outcome("objects", job.dossier.but(feedback=why), why, "conflict")
    if code := job.dossier.saved_work:
        await job.store.fetch(code)
        await put(job, tests, onto=code.commit)
    outcome = await (_outside(job) if job.view.settings.outside_agent else _own(job))
    return outcome._replace(dossier=outcome.dossier.but(saved_work=None))


async def _outside(job: Job) -> Outcome:
    return await run_outside(job, "\n\n".join([prompt("developer"), *await background(job)]))


async def _own(job: Job) -> Outcome:
    if conversation := await Conversation.resume(job):
        conversation.say(_news(job, conversation))
    else:
        system = (prompt("developer"), await context.project(job), *await background(job))
        conversation = Conversation.begin(system, context.brief(job))
        if job.dossier.feedback:
            conversation.say(context.repair(job))
    tools = await tools_for(job, [*BUILT_IN, *(await plugins_of(job)).of("tool")])
    ending = await take_turn(job, conversation, tools)
    dossier = conversation.saved(job).but(attempt=job.dossier.attempt + 1, feedback="")
    if not ending.gave_up:
        return Outcome("pass", dossier, ending.text)
    why = f"the developer gave up: {ending.text}"
    return Outcome("objects" if dossier.locked else "gave_up", dossier.but(feedback=why), why, "gave-up")


def _news(job: Job, conversation: Conversation) -> str:
    """Why the work is back, and the notes that the conversation has not seen."""
    told = [message.text for message in conversation.messages if message.role == "user"]
    notes = [f"## From the {role}\n{note}" for role, note in job.dossier.notes.items()]
    fresh = [note for note in notes if not any(note in text for text in told)]
    closing = context.repair(job) if job.dossier.feedback else "Go on from here, and keep what works."
    return "\n\n".join([*fresh, closing])
