"""The tester turns a behaviour into a test and a command. The verifier confirms and locks them."""

from pydantic import Field

from greenline.actors.roles import prompt
from greenline.actors.roles.material import background, locked_tests, noted, put, slug
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent import context
from greenline.agent.job import Job
from greenline.agent.outside import run_outside
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.flows.routing import needs_model

_TOOLS = ("read_file", "write_file", "edit_file", "execute_code", "give_up")


class Written(Result):
    command: str | None = Field(description="Runs only your test. Null if the feature's own command runs it.")
    remark: str = Field("", description="What the developer must know, such as names that you chose.")


async def tester(job: Job) -> Outcome:
    """With the option `after`, the code exists already, and the test must fail on the code before it."""
    arrived, after = job.dossier, bool(job.task.options.get("after"))
    if after and not arrived.needs_test and not (arrived.locked and arrived.feedback):
        return Outcome("pass", arrived, "the feature has its test")
    kept = await _make_room(job, after)
    outcome = await (_own if needs_model("tester", job.view.settings) else _outside)(job, after)
    dossier = outcome.dossier.but(attempt=arrived.attempt, **kept)
    if dossier.saved_work:
        changed = "is as it was" if dossier.work == arrived.locked_at else "has changed, so read it again"
        command = dossier.verification or job.feature.verification
        dossier = noted(job, dossier, f"The test (`{command}`) was looked at again, and {changed}. {outcome.summary}")
    if not after:
        dossier = dossier.but(locked=(), locked_at=None)
    return outcome._replace(dossier=dossier.but(needs_test=True))


async def _make_room(job: Job, after: bool) -> dict[str, object]:
    """Leaves in the work what the tester should see, and returns what the dossier must remember."""
    dossier, own = job.dossier, await locked_tests(job)
    base = await job.store.files(job.base.commit)
    if after:
        await put(job, {path: base.get(path) for path in dossier.locked if path not in own})
        return {"untested": dossier.untested or job.work}
    if not (dossier.locked and dossier.attempt):
        return {}
    # The test must be seen to fail without the developer's work.
    await put(job, {path: base.get(path) for path in dossier.locked})
    aside = job.work
    await put(job, own, onto=job.base.commit)
    return {"saved_work": aside}


def _instructions(after: bool) -> str:
    return f"{prompt('tester')}\n\n{prompt('tester-after' if after else 'tester-before')}"


async def _setting(job: Job) -> list[str]:
    naming = f"Put `{slug(job.feature)}` in the name of your test file, unless the feature's command names the file."
    return [naming, *await background(job)]


async def _own(job: Job, after: bool) -> Outcome:
    """A tester that names no command leaves it to the verifier, which knows the usual runners."""
    task = "\n\n".join([context.brief(job), *await _setting(job)])
    silent = Written(command=job.dossier.verification)
    written, dossier = await consult(
        job, Written, task, instructions=_instructions(after), tools=_TOOLS, default=silent
    )
    command = (written.command or "").strip()
    own = command.split() not in ([], (job.feature.verification or "").split())
    notes = {role: note for role, note in dossier.notes.items() if role != "tester"}
    dossier = dossier.but(verification=command if own else None, notes=notes)
    return Outcome("pass", noted(job, dossier, written.remark) if written.remark else dossier, written.remark)


async def _outside(job: Job, after: bool) -> Outcome:
    outcome = await run_outside(job, "\n\n".join([_instructions(after), *await _setting(job)]))
    return outcome._replace(dossier=outcome.dossier.but(verification=None))


async def amend(job: Job, text: str) -> Dossier:
    dossier = job.dossier
    if len(dossier.locked) != 1:
        raise Invalid("only a test of one file can be edited; reject it with a comment instead")
    untested = job.work if job.task.options.get("after") else None
    await put(job, {dossier.locked[0]: text.encode(errors="replace")})
    return job.dossier.but(untested=untested)
