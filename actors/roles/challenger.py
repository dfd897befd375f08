"""The challenger takes a second look at verified work. It can object only with a test, which the gate then runs."""

import posixpath
import re

from pydantic import Field

from greenline.actors.roles import prompt
from greenline.actors.roles.material import background, change, put
from greenline.actors.roles.typed import Result, consult
from greenline.agent.app_notes import services_beside_probes
from greenline.agent.brief import command_of, words_of
from greenline.agent.conversation import Conversation
from greenline.agent.job import Asked, Job, Stopped
from greenline.agent.outside import run_outside
from greenline.agent.probing import probe
from greenline.agent.text import paragraphs
from greenline.bus.challenge import Objection
from greenline.bus.events.task import Outcome
from greenline.features.kinds import CHALLENGED_KINDS, given_kind
from greenline.flows.routing import needs_model

STEPS = 8
_TOOLS = ("read_file", probe.spec.name)
_QUOTE_LINE = re.compile(r"^\W*quote\W?:(.+)$", re.I | re.M)
_WHY_LINE = re.compile(r"^\W*why\W?:(.+)$", re.I | re.M)


class Answer(Result):
    path: str | None = Field(None, description="The file of tests that is your objection, as you last probed it.")
    why: str | None = Field(None, description="What is wrong, in one sentence.")
    quote: str | None = Field(None, description="If something is missing, the feature's exact words that ask for it.")


async def challenger(job: Job) -> Outcome:
    """Outcomes: pass, with or without an objection. The work leaves as it came, whatever happens."""
    arrived, given = job.dossier, given_kind(job.feature)
    kind = given.name if given else arrived.kind or "feature"
    if arrived.challenge or kind not in CHALLENGED_KINDS or job.work == job.base or not job.view.settings.challenge:
        return Outcome("pass", arrived, "it needs no second look")
    job.keep(feedback="")
    try:
        with job.discarding_files():
            objection = await (_own if needs_model("challenger", job.view.settings) else _outside)(job)
    except (Stopped, Asked) as why:
        return Outcome("pass", arrived, f"no objection, since it did not finish: {why}")
    return Outcome("pass", arrived.but(objection=objection), objection.why if objection else "no objection")


async def _task(job: Job) -> str:
    command = command_of(job) or job.view.settings.check
    how = command and f"The work has passed this command, which shows how tests are run here:\n    {command}"
    return paragraphs(how, await change(job), words_of(job))


async def _own(job: Job) -> Objection | None:
    instructions = paragraphs(prompt("challenger"), prompt("challenger-tools").format(steps=STEPS))
    instructions = paragraphs(instructions, services_beside_probes(job.view.settings))
    task = paragraphs(*await background(job), await _task(job))
    answer, dossier = await consult(
        job, Answer, task, instructions=instructions, tools=_TOOLS, default=Answer(), resumes=False, steps=STEPS
    )
    job.keep(threads=dossier.threads)
    path = posixpath.normpath(answer.path or "")
    if not (content := _probed_files(await Conversation.resume(job)).get(path)):
        return None
    await put(job, {path: content.encode(errors="replace")})
    return Objection(work=job.work, why=answer.why or "", quote=answer.quote or "")


def _probed_files(conversation: Conversation | None) -> dict[str, str]:
    """Return the latest text of each file that a probe has run with."""
    messages = conversation.messages if conversation else []
    ran = {result.call_id for message in messages for result in message.results if not result.failed}
    calls = [call for message in messages for call in message.calls if call.name == probe.spec.name and call.id in ran]
    given = [call.arguments for call in calls if call.arguments.get("path")]
    return {posixpath.normpath(each["path"]): each.get("content", "") for each in given}


async def _outside(job: Job) -> Objection | None:
    """Its reason and its quotation may stand in its answer, or in a comment of its test."""
    verified = job.work
    instructions = paragraphs(prompt("challenger"), prompt("challenger-outside"), *await background(job))
    outcome = await run_outside(job, instructions, task=await _task(job))
    if job.work.commit == verified.commit:
        return None
    diff = await job.store.diff(verified.commit, job.work.commit)
    said = "\n".join([outcome.summary, *(line for line in diff.splitlines() if line.startswith("+"))])
    why, quote = (found[1].strip() if (found := line.search(said)) else "" for line in (_WHY_LINE, _QUOTE_LINE))
    return Objection(work=job.work, why=why, quote=quote)
