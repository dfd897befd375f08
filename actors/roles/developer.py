"""The developer builds one feature with tools, and repairs it in the same conversation."""

from functools import partial

from greenline.actors.roles import prompt
from greenline.actors.roles.material import background, locked_tests, put, taken_names
from greenline.actors.roles.toolbox import BUILT_IN, plugins_of, tools_for
from greenline.agent import context
from greenline.agent.app_notes import app_notes
from greenline.agent.brief import brief, repair
from greenline.agent.closing import MAY_ADD, commit_style, with_closing_words
from greenline.agent.conversation import Conversation
from greenline.agent.head_start import head_start
from greenline.agent.job import Job
from greenline.agent.loop import CALL_A_TOOL, take_turn
from greenline.agent.outside import run_outside
from greenline.agent.project import project
from greenline.agent.screenshots import show_failure
from greenline.agent.text import paragraphs, shows_code
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.git.code import Code


async def developer(job: Job) -> Outcome:
    """Outcomes: pass (the turn ended), answered, gave_up, objects (to the tester's test), waits, stopped."""
    if taken := await taken_names(job):
        why = f"other work has landed a file at {named(taken)}, so this feature's test needs another name"
        turns = max(job.dossier.attempt, 1)  # a first turn that was cut short has left work to set aside, too
        return Outcome("objects", job.dossier.but(feedback=why, attempt=turns), why, "conflict")
    if code := job.dossier.saved_work:
        await _take_up(job, code)
        job.keep(saved_work=None)
    order, is_first_turn = job.feature.follow_up, not job.dossier.attempt
    outcome = await (_outside(job) if job.view.settings.outside_agent else _own(job))
    if order and order.may_decline and is_first_turn and outcome.name == "pass" and await _changed_nothing(job):
        return outcome._replace(name="answered")
    return outcome


async def _changed_nothing(job: Job) -> bool:
    await job.store.fetch(job.work)
    return await job.store.tree(job.work.commit) == await job.store.tree(job.base.commit)


async def _take_up(job: Job, saved: Code) -> None:
    """Joins the work that was set aside with the test as it now is. They may share a file, as in Rust."""
    await job.store.fetch(saved)
    merge, own = await job.store.merge(saved.commit, job.work.commit), await job.store.files(saved.commit)
    tests = await locked_tests(job)
    await put(job, {path: tests.get(path) or own.get(path) for path in merge.conflicts}, onto=merge.tree)


async def _outside(job: Job) -> Outcome:
    outcome = await run_outside(job, paragraphs(prompt("developer"), *await background(job)), builds=True)
    return outcome._replace(dossier=outcome.dossier.but(dispute=outcome.summary)) if _is_challenged(job) else outcome


def _is_challenged(job: Job) -> bool:
    """True while a challenger's test is waiting to be met."""
    challenge, ruling = job.dossier.challenge, job.dossier.ruling
    return challenge is not None and challenge.state in ("held", "disputed") and (ruling is None or ruling.upheld)


async def _own(job: Job) -> Outcome:
    if conversation := await Conversation.resume(job):
        _catch_up(job, conversation)
    else:
        conversation = await _opening(job)
    await show_failure(job, conversation)
    tools = await tools_for(job, [*BUILT_IN, *(await plugins_of(job)).of("tool")])
    with conversation.kept_if_cut_short(job):
        ending = await take_turn(job, conversation, tools, opening=partial(_opening, job))
    dossier = conversation.saved(job).but(attempt=job.dossier.attempt + 1, feedback="")
    if _is_challenged(job):
        dossier = dossier.but(dispute=ending.text)
    if not ending.gave_up:
        closed = with_closing_words(dossier, ending.text, conversation.brief)
        # Small models moralise after every feature. What one step did cost no time, and so taught nothing.
        at_once = not job.dossier.attempt and sum(bool(message.calls) for message in conversation.messages) < 2
        return Outcome("pass", closed.but(lesson="") if at_once else closed, ending.text)
    if _is_challenged(job):  # the verifier finds the test still red, and asks the tester
        return Outcome("pass", dossier, f"it disputes the challenge: {ending.text}")
    why = f"the developer gave up: {ending.text}"
    return Outcome("objects" if dossier.locked else "gave_up", dossier.but(feedback=why), why, "gave-up")


async def _opening(job: Job) -> Conversation:
    rules = paragraphs(prompt("developer"), prompt("developer-tools"), MAY_ADD, context.sandbox(job.view.settings))
    rules = paragraphs(rules, app_notes(job.view.settings))
    system = (rules, paragraphs(await project(job), await commit_style(job)), *await background(job))
    task = paragraphs(await context.surroundings(job), brief(job), repair(job))
    return await Conversation.begin(job, system, task, await head_start(job))


def _catch_up(job: Job, conversation: Conversation) -> None:
    last = conversation.messages[-1]
    conversation.catch_up(
        job,
        repair(job) or "Go on from here, and keep what works.",
        job.interrupted and context.INTERRUPTED,
        last.role == "assistant" and shows_code(last.text) and CALL_A_TOOL,
    )
