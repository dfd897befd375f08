"""An outside coding program as the developer, the tester or the challenger."""

import asyncio
import contextlib
import re
import shlex
import time
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path

from greenline.agent import context
from greenline.agent.app_notes import app_notes
from greenline.agent.brief import brief, persons_words, repair, what_must_pass
from greenline.agent.closing import MAY_ADD, commit_style, question_in, with_closing_words
from greenline.agent.conversation import thread_name
from greenline.agent.head_start import head_start
from greenline.agent.job import Asked, Job, NoProgress, Stopped
from greenline.agent.outside_bills import Session, bills, settled
from greenline.agent.outside_programs import Launch, Program, chosen_program
from greenline.agent.outside_reports import Hindrance, Report, hindrance, is_context_full
from greenline.agent.project import RULES_FILES, lessons, project
from greenline.agent.screenshots import save_failure
from greenline.agent.text import paragraphs
from greenline.bus.events.batch import Paused
from greenline.bus.events.task import Outcome
from greenline.git.command import GitError
from greenline.models.providers import PROVIDERS, Choice, choose
from greenline.models.resets import reset_time
from greenline.models.usage import Usage
from greenline.record import Record
from greenline.run_output import uncoloured
from greenline.sandbox.bubblewrap import Access
from greenline.sandbox.process import TIMED_OUT, Exit, clip
from greenline.sandbox.status import require_sandbox
from greenline.secrets.mask import mask
from greenline.settings import RoleSettings

_CANNOT_RUN = (126, 127)
_AT_A_LIMIT = 75  # EX_TEMPFAIL
_FRUITLESS_RUNS = 2  # that fail and change nothing, before the feature is blocked
_SAVE_SECONDS = (1.0, 15.0)  # between saves, as a run begins and at most
_LAST_WORDS = 600
_NOTE_BYTES = 20_000

_HOW_TO_ASK = (
    "To ask the user, write the question to the file that $GREENLINE_QUESTION_FILE names, and end. "
    "You are started again with the answer. Ask only where a wrong guess would waste the work."
)
_HOW_TO_CLOSE = (
    "Do not commit. Write the commit message of the whole feature to the file that $GREENLINE_MESSAGE_FILE names: "
    "a short subject, a blank line, and a body that says why. If something about this project cost you time and "
    "would cost the next developer too, add a last line that begins with `Lesson:`."
)


class _Run(Exit):
    session: Session | None = None
    hindrance: Hindrance | None = None
    lost: bool = False  # the program cannot go on with the conversation: it is full, or on another node
    failed: bool = False
    question: str = ""
    message: str = ""


async def run_outside(job: Job, instructions: str, builds: bool = False, task: str = "") -> Outcome:
    """Whatever the program leaves in the workspace is the candidate. Raises Asked or Stopped.

    A program that `builds` the feature is shown its test, and gives the commit's message. A `task` takes the
    place of the usual brief, for a role that only judges and so may not ask the user.
    """
    program = chosen_program(job.view.settings)
    prompt = paragraphs(
        instructions,
        app_notes(job.view.settings, is_outside=True),
        not task and _HOW_TO_ASK,
        builds and f"{_HOW_TO_CLOSE} {MAY_ADD}",
        await _project(job, program),
        builds and await commit_style(job),
        builds and await head_start(job),
        await context.surroundings(job),
        task or brief(job),
        repair(job),
    )
    run = await _converse(job, program, prompt)
    dossier = job.dossier.but(attempt=job.dossier.attempt + 1, feedback="")
    said = clip(run.output, 1000) if program and run.code == 0 else ""
    summary = said or paragraphs(f"the program ended with exit {run.code}", _last_words(run))
    if builds:
        answer = job.work == job.base and run.message.strip()  # with no change, it is no commit's message
        return Outcome("pass", with_closing_words(dossier, run.message, prompt), answer or summary)
    return Outcome("pass", dossier, paragraphs(summary, run.message not in summary and run.message))


async def _project(job: Job, program: Program | None) -> str:
    """A known program explores by itself, and would pay twice for rules that it reads anyway."""
    if program is None:
        return await project(job)
    files = await job.store.files(job.base.commit)
    name = None if program.rules_file in files else next((name for name in RULES_FILES if name in files), None)
    return paragraphs(name and f"Read the project's rules in {name}.", await lessons(job))


async def _converse(job: Job, program: Program | None, prompt: str) -> _Run:
    """Runs the program until it has had its turn. A limit, a lost session or a fruitless run uses no round."""
    key, name = f"session/{thread_name(job)}", job.view.settings.agent
    saved = job.dossier.data.get(key) if job.dossier.feedback else None
    session, begun_with, fruitless = Session.model_validate(saved) if saved else None, job.work, 0
    # The program may have summarised the command or a person's words away, so they are said again.
    why = repair(job) if saved else context.INTERRUPTED
    news, fresh = paragraphs(bool(saved) and what_must_pass(job), persons_words(job), why), list[_Run]()

    async def once(session: Session | None) -> _Run:
        if job.progress and job.progress != b"{}":
            session = Session.model_validate_json(job.progress)
        session = session if session and session.program == name else None
        go_on = context.INTERRUPTED if job.work != begun_with and not job.interrupted else ""
        await job.admit()
        if program is None:
            fresh.append(await _run_command(job, paragraphs(prompt, go_on)))
        else:
            fresh.append(await _run_program(job, program, session, news if session else paragraphs(prompt, go_on)))
        await job.install()
        return fresh[0]

    while True:
        fresh.clear()
        run = await job.step("program", _Run, partial(once, session))
        session, words = run.session, _last_words(run)
        job.keep(data=job.dossier.data | {key: session.model_dump() if session else None})
        if run.hindrance and fresh:  # the pause of a run that the journal replays is over
            reason = f"{name or 'the agent command'}: {' '.join(words.split()) or 'it has met a limit'}"
            until = reset_time(words, time.time())
            await job.pause(Paused(batch=job.view.id, cause=run.hindrance, reason=reason, until=until))
        if run.hindrance or run.lost:
            continue
        if run.question:
            raise Asked(run.question)
        if not (run.failed or run.code) or job.work.commit != begun_with.commit:
            return run
        if run.code in _CANNOT_RUN:
            raise Stopped(f"the agent command could not run: {words}")
        if (fruitless := fruitless + 1) >= _FRUITLESS_RUNS or run.code == TIMED_OUT:
            said = f"Its last words: {words}" if words else "It printed nothing."
            raise Stopped(f"the agent's program failed (exit {run.code}) and changed nothing. {said}")


def _last_words(run: _Run) -> str:
    return uncoloured(run.output).strip()[-_LAST_WORDS:]


async def _run_command(job: Job, prompt: str) -> _Run:
    command, access = job.view.settings.agent_cmd or "", Access(network=True, program=True)
    run = await _start(job, command, prompt, access, NoProgress)
    await job.publish(settled(job, Choice("command", "agent-cmd"), Usage.unknown(), run.seconds))
    return run.but(hindrance="quota") if run.code == _AT_A_LIMIT else run


async def _run_program(job: Job, program: Program, session: Session | None, prompt: str) -> _Run:
    settings, model, folders = job.view.settings, _model(job, program), program.folders()
    with contextlib.suppress(OSError):  # the sandbox keeps writes only to a folder that exists
        Path(folders[0]).expanduser().mkdir(mode=0o700, exist_ok=True)
    scratch, new_id = (await job.workspace()).scratch, str(uuid.uuid4())
    launch = Launch(model, session.id if session else None, new_id, bool(require_sandbox(settings)), scratch)
    command, printed = program.command(launch), scratch / "printed"
    if program.session_known == "printed":
        command = f"{command} | tee {shlex.quote(str(printed))}"

    def named(identifier: str | None, usage: dict[str, Usage]) -> Session | None:
        if not (identifier and re.fullmatch(r"\w[\w-]*", identifier)):  # it becomes an argument
            return session
        return Session(program=str(settings.agent), id=identifier, usage=usage or (session.usage if session else {}))

    def so_far() -> Session | None:
        given = new_id if program.session_known == "given" else None
        return session or named(given or (_read(program, _note(printed)) or Report()).session, {})

    access = Access(network=True, program=True, env=program.variables(), folders=(*folders, *program.cloud_logins()))
    run = await _start(job, command, prompt, access, lambda: so_far() or NoProgress())
    report = _read(program, run.output)
    if report is None and run.code not in (0, TIMED_OUT) and run.code < 128:  # it did not get as far as a model
        why = hindrance(run.output[-1000:])
        if session and why != "quota":
            return run.but(lost=True)
        return run.but(session=session, hindrance=why or "setup")
    report = report or Report()
    await job.publish(*bills(job, program, model, report, session, run.seconds))
    if is_context_full(report.error):
        return run.but(output=report.error, session=None, lost=session is not None, failed=True)
    closing = report.answer if program.closes and not report.error else ""
    return run.but(
        output=report.error or report.answer or run.output,
        session=named(report.session, report.usage) or so_far(),
        hindrance=hindrance(report.error),
        failed=bool(report.error),
        question=run.question or question_in(closing),
        message=run.message or closing,
    )


async def _start(job: Job, command: str, prompt: str, access: Access, progress: Callable[[], Record]) -> _Run:
    """One run. Its files and `progress` are saved as it goes, and once more if it is stopped."""
    settings, workspace, ended = job.view.settings, await job.workspace(), asyncio.Event()
    question, message, printed = (workspace.scratch / name for name in ("question", "message", "printed"))
    for file in (question, message, printed):
        file.unlink(missing_ok=True)
    env = {
        "GREENLINE_FEATURE": job.feature.id,
        "GREENLINE_ATTEMPT": str(job.dossier.attempt + 1),
        "GREENLINE_ROLE": job.task.role,
        "GREENLINE_QUESTION_FILE": str(question),
        "GREENLINE_MESSAGE_FILE": str(message),
    }
    access = access if settings.share_keys else Access(network=True)
    stdin = f"{mask(prompt)}\n{await save_failure(job, workspace.scratch)}"
    saving = asyncio.create_task(_keep_saving(job, progress, ended))
    try:
        done = await workspace.run(
            command,
            env=env,
            stdin=stdin,
            timeout=settings.agent_timeout,
            access=access,
            beside="services",
        )
    except asyncio.CancelledError:
        ended.set()
        await saving
        with contextlib.suppress(OSError, GitError):
            await job.save(progress())
        raise
    finally:
        ended.set()
        await saving
    if settings.setup:  # which comes next, and may take minutes
        await job.save(progress())
    return _Run(**dict(done), question=_note(question), message=_note(message))


async def _keep_saving(job: Job, progress: Callable[[], Record], ended: asyncio.Event) -> None:
    began, took = time.monotonic(), 0.0
    while True:
        # A stop loses little of the run's time, and a large tree is not scanned all the while.
        gap = max(_SAVE_SECONDS[0], min((time.monotonic() - began) / 20, _SAVE_SECONDS[1]), 10 * took)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(ended.wait(), gap)
            return
        start = time.monotonic()
        with contextlib.suppress(OSError, GitError):  # files change under the scan; the step's own snapshot follows
            await job.save(progress())
        took = time.monotonic() - start


def _note(file: Path) -> str:
    """What a program wrote there. A link could lead to any file of this machine."""
    if file.is_symlink() or not file.is_file():
        return ""
    with file.open(encoding="utf-8-sig", errors="replace") as text:
        return mask(text.read(_NOTE_BYTES).strip())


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
