"""An outside coding program as the developer."""

import contextlib
import re
from functools import partial
from pathlib import Path

from greenline.agent import context
from greenline.agent.conversation import thread_name
from greenline.agent.job import Job
from greenline.agent.outside_programs import Launch, Program, chosen_program
from greenline.agent.outside_reports import UNNAMED, Hindrance, Report, hindrance
from greenline.bus.events.batch import Paused
from greenline.bus.events.calls import CallSettled
from greenline.bus.events.task import Outcome
from greenline.models.prices import cost, saving
from greenline.models.providers import PROVIDERS, Choice, choose
from greenline.models.usage import Usage
from greenline.record import Record
from greenline.sandbox import bubblewrap
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.process import TIMED_OUT, Exit, clip
from greenline.settings import RoleSettings

_CANNOT_RUN = (126, 127)
_GO_ON = "You were interrupted. Your changes so far are in the files. Go on."


class _Session(Record):
    """A program's own conversation."""

    program: str
    id: str
    usage: dict[str, Usage] = {}  # as last reported


class _Run(Exit):
    session: _Session | None = None
    hindrance: Hindrance | None = None
    lost: bool = False  # the program did not find the conversation, as on another node


async def run_outside(job: Job, instructions: str) -> Outcome:
    """Whatever the program leaves in the workspace is the candidate."""
    program, dossier = chosen_program(job.view.settings), job.dossier
    parts = [instructions, await _project(job, program), context.brief(job), dossier.feedback and context.repair(job)]
    prompt = "\n\n".join(filter(None, parts))
    if program:
        done, kept = await _converse(job, program, prompt)
        dossier = job.dossier.but(data=job.dossier.data | kept)
    else:
        done = await job.step("program", Exit, partial(_run_command, job, prompt))
        dossier = job.dossier
    dossier = dossier.but(attempt=dossier.attempt + 1, feedback="")
    if done.code in _CANNOT_RUN and job.work == job.base:
        return Outcome("stopped", dossier, f"the agent command could not run: {clip(done.output.strip(), 300)}")
    if program and done.code == 0 and done.output:
        return Outcome("pass", dossier, clip(done.output, 1000))
    return Outcome("pass", dossier, f"the program ended with exit {done.code}")


async def _project(job: Job, program: Program | None) -> str:
    """A known program explores by itself, and would pay twice for rules that it reads anyway."""
    if program is None:
        return await context.project(job)
    files = await job.store.files(job.base.commit)
    if program.rules_file in files:
        return ""
    name = next((name for name in context.RULES_FILES if name in files), None)
    return f"Read the project's rules in {name}." if name else ""


async def _start(job: Job, command: str, prompt: str, access: Access) -> Exit:
    settings = job.view.settings
    return await (await job.workspace()).run(
        command,
        env={
            "GREENLINE_FEATURE": job.feature.id,
            "GREENLINE_ATTEMPT": str(job.dossier.attempt + 1),
            "GREENLINE_ROLE": job.task.role,
        },
        stdin=prompt + "\n",
        timeout=settings.agent_timeout,
        access=access if settings.share_keys else Access(network=True),
    )


async def _run_command(job: Job, prompt: str) -> Exit:
    await job.admit()
    done = await _start(job, job.view.settings.agent_cmd or "", prompt, Access(network=True, program=True))
    await job.publish(_settled(job, Choice("command", "agent-cmd"), Usage.unknown(), done.seconds))
    return done


async def _converse(job: Job, program: Program, prompt: str) -> tuple[Exit, dict[str, object]]:
    """Runs the program until nothing hinders it. Returns its last run, and what the dossier must keep."""
    key = f"session/{thread_name(job)}"
    session = _Session.model_validate(saved) if (saved := job.dossier.data.get(key)) else None
    if not (session and session.program == job.view.settings.agent and job.dossier.feedback):
        session = None
    news, fresh = context.repair(job), list[_Run]()

    async def once(session: _Session | None, text: str) -> _Run:
        fresh.append(await _run_program(job, program, session, text))
        return fresh[0]

    while True:
        fresh.clear()
        run = await job.step("program", _Run, partial(once, session, news if session else prompt))
        if not (run.lost or run.hindrance):
            return run, {key: run.session.model_dump() if run.session else None}
        if session is None:
            news = _GO_ON
        session = run.session
        if run.hindrance and fresh:  # the pause of a run that the journal replays is over
            reason = f"{job.view.settings.agent}: {clip(' '.join(run.output.split()), 400)}"
            await job.pause(Paused(batch=job.view.id, cause=run.hindrance, reason=reason))


async def _run_program(job: Job, program: Program, session: _Session | None, prompt: str) -> _Run:
    await job.admit()
    settings, model, folders = job.view.settings, _model(job, program), program.folders()
    with contextlib.suppress(OSError):  # the sandbox keeps writes only to a folder that exists
        Path(folders[0]).expanduser().mkdir(mode=0o700, exist_ok=True)
    scratch = (await job.workspace()).scratch
    command = program.command(Launch(model, session.id if session else None, bubblewrap.confines(settings), scratch))
    done = await _start(job, command, prompt, Access(network=True, program=True, env=program.secrets, folders=folders))
    report = _read(program, done.output)
    if report is None and done.code not in (0, TIMED_OUT) and done.code < 128:  # it did not get as far as a model
        why = hindrance(done.output[-1000:])
        if session and why != "quota":
            return _Run(**dict(done), lost=True)
        return _Run(**dict(done), session=session, hindrance=why or "setup")
    report = report or Report()
    await job.publish(*_bills(job, program, model, report, session, done.seconds))
    if report.session and re.fullmatch(r"\w[\w-]*", report.session):  # it becomes an argument
        earlier = session.usage if session else {}
        session = _Session(program=str(settings.agent), id=report.session, usage=report.usage or earlier)
    said = report.error or report.answer or done.output
    return _Run(code=done.code, output=said, seconds=done.seconds, session=session, hindrance=hindrance(report.error))


def _read(program: Program, output: str) -> Report | None:
    try:
        return program.read(output)
    except (LookupError, TypeError, ValueError, AttributeError):  # a release that prints another shape
        return Report()


def _model(job: Job, program: Program) -> Choice | None:
    """The model that the user named for this work, if the program can run it. Otherwise it picks its own."""
    settings, role = job.view.settings, job.task.role
    if not (job.feature.model or settings.roles.get(role, RoleSettings()).model or settings.model):
        return None
    choice = choose(settings, role, job.feature.model)
    own_address = choice.base_url == PROVIDERS[choice.provider].base_url
    return choice if own_address and program.provider in (None, choice.provider) else None


def _bills(
    job: Job, program: Program, asked: Choice | None, report: Report, session: _Session | None, seconds: float
) -> list[CallSettled]:
    """One for each model that the run used."""
    settings = job.view.settings
    unnamed = asked or Choice(program.provider or str(settings.agent), UNNAMED)
    earlier = session.usage if session and report.running_total else {}
    bills: list[CallSettled] = []
    for name, total in report.usage.items():
        choice = unnamed if name == UNNAMED else Choice(unnamed.provider, name)
        usage = _since(total, earlier.get(name, Usage()))
        if usage.cost_usd is None and (dollars := cost(choice, usage, settings.prices)) is not None:
            usage = usage.but(cost_usd=float(dollars))
        saved = saving(choice, usage, settings.prices)
        bill = _settled(job, choice, usage, 0 if bills else seconds)
        bills.append(bill.but(saved_usd=None if saved is None else float(saved)))
    if bills:
        return bills
    if cause := hindrance(report.error):
        return [_settled(job, unnamed, Usage(), seconds).but(fault=cause, error=clip(report.error, 400), cut_off=True)]
    return [_settled(job, unnamed, Usage.unknown(), seconds)]


def _since(total: Usage, earlier: Usage) -> Usage:
    if (total.tokens or 0) < (earlier.tokens or 0):  # the program began to count again
        return total
    return Usage(**{name: value and max(value - (getattr(earlier, name) or 0), 0) for name, value in total})


def _settled(job: Job, choice: Choice, usage: Usage, seconds: float) -> CallSettled:
    return CallSettled(
        batch=job.view.id,
        call=f"{job.task.id}/{job.lease.number}/{job.steps}/{choice.name}",
        feature=job.feature.id,
        role=job.task.role,
        provider=choice.provider,
        model=choice.name,
        usage=usage,
        seconds=seconds,
    )
