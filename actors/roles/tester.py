"""The tester turns a behaviour into a test and a command. The verifier confirms and locks them."""

import re
from collections.abc import Iterable

from pydantic import Field

from greenline.actors.roles import prompt
from greenline.actors.roles.browser_tests import browser_advice
from greenline.actors.roles.material import background, locked_tests, noted, put
from greenline.actors.roles.ruling import rule
from greenline.actors.roles.typed import Invalid, Result, consult
from greenline.agent import context
from greenline.agent.app_notes import app_notes
from greenline.agent.brief import TESTERS_COMMAND, brief, decides_kind
from greenline.agent.closing import caveat_in, with_caveat
from greenline.agent.head_start import testers_head_start
from greenline.agent.job import Job
from greenline.agent.outside import run_outside
from greenline.agent.text import paragraphs
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.features.kinds import KindName, kind_named
from greenline.features.review import Criterion
from greenline.flows.routing import needs_model
from greenline.git.code import Code
from greenline.project_files import is_test_file

_TOOLS = ("read_file", "write_file", "edit_file", "execute_code", "browser", "give_up", "ask_user")
_NAME_THE_KIND = "End your answer with a line that names the kind, such as `kind: feature`."
_KIND_LINE = re.compile(r"^\W*kind\W*:\W*(\w+)\W*$", re.I | re.M)
_LIST_THE_CRITERIA = (
    "In your answer, or in the file that $GREENLINE_MESSAGE_FILE names, give one line for each thing that the "
    "feature's words ask for, with the names of its tests: `Criterion: it rounds down => test_half; test_negative`. "
    "If a reviewer should know of a weakness in your tests, add a line that begins with `Caveat:`."
)
_CRITERION_LINE = re.compile(r"^\W*criterion\W*:(.+?)(?:=>(.*))?$", re.I | re.M)
_MOST_CRITERIA = 30


class Requirement(Result):
    text: str
    tests: list[str] = []


class Written(Result):
    command: str | None = Field(
        None, description="Runs only your test. Null if the feature's own command runs it, or if you wrote none."
    )
    remark: str = Field("", description="What the developer must know, such as names that you chose.")
    kind: KindName | None = Field(None, description="The kind of work, if you were asked to decide it.")
    criteria: list[Requirement] = Field(
        [],
        description="Each thing that the feature's words ask for, even if you could not test it, as "
        '[{"text": "a few words", "tests": ["test_name"]}].',
    )
    caveat: str | None = Field(None, description="A weakness of your tests that a reviewer should know, if any.")


async def tester(job: Job) -> Outcome:
    """With the option `after`, the code exists already, and the test must fail on the code before it.

    With the option `rules`, the tester only decides a disputed challenge.
    """
    if job.task.options.get("rules"):
        return await rule(job)
    arrived, after = job.dossier, bool(job.task.options.get("after"))
    if after and not arrived.needs_test and not (arrived.locked and arrived.feedback):
        return Outcome("pass", arrived, "the feature has its test")
    job.keep(**await _make_room(job, after))
    outcome = await (_own if needs_model("tester", job.view.settings) else _outside)(job, after)
    dossier = outcome.dossier.but(attempt=arrived.attempt)
    if dossier.saved_work:
        changed = "is as it was" if dossier.work == arrived.locked_at else "has changed, so read it again"
        dossier = noted(job, dossier, f"The test was looked at again, and {changed}. {outcome.summary}")
    return outcome._replace(dossier=dossier.but(needs_test=True))


async def _make_room(job: Job, after: bool) -> dict[str, object]:
    """Leaves in the work what the tester should see, and returns what the dossier must remember."""
    dossier, own = job.dossier, await locked_tests(job)
    base = await job.store.files(job.base.commit)
    if after:
        await put(job, {path: base.get(path) for path in dossier.locked if path not in own})
        return {"untested": dossier.untested or job.work}
    if dossier.saved_work or not (dossier.locked_at and dossier.attempt):
        return {}
    # The test must be seen to fail without the developer's work.
    aside, then = await _without_tests(job, dossier.locked_at), await job.store.files(dossier.locked_at.commit)
    await put(job, {**dict.fromkeys(set(dossier.locked) - then.keys()), **own}, onto=job.base.commit)
    return {"saved_work": aside}


async def _without_tests(job: Job, locked_at: Code) -> Code:
    """The developer's work, with the tester's taken out. They may share a file."""
    store, tester, base = job.store, locked_at.commit, await job.store.files(job.base.commit)
    both = await store.commit(await store.tree(job.work.commit), [tester], "Both\n", dated=False)
    neither = await store.commit(await store.tree(f"{tester}^"), [tester], "Neither\n", dated=False)
    merge, work = await store.merge(both, neither), await store.files(job.work.commit)
    settled = {path: (base if is_test_file(path) else work).get(path) for path in merge.conflicts}
    return await store.work(await store.edit(merge.tree, settled), job.base)


def _instructions(job: Job, after: bool) -> str:
    timing = prompt("tester-after" if after else "tester-before")
    return paragraphs(prompt("tester"), decides_kind(job) and prompt("tester-kinds"), timing)


async def _own(job: Job, after: bool) -> Outcome:
    """A tester that names no command leaves it to the verifier, which knows the usual runners."""
    task = paragraphs(*await background(job), brief(job))
    material = "" if after else await testers_head_start(job)
    surroundings = paragraphs(context.sandbox(job.view.settings), app_notes(job.view.settings))
    instructions = paragraphs(_instructions(job, after), surroundings, await browser_advice(job))
    silent = Written(command=job.dossier.verification)
    written, dossier = await consult(
        job, Written, task, material=material, instructions=instructions, tools=_TOOLS, default=silent
    )
    command = (written.command or "").strip()
    own = command.split() not in ([], (job.feature.verification or "").split())
    notes = {role: note for role, note in dossier.notes.items() if role != "tester"}
    dossier = dossier.but(verification=command if own else None, named_kind=written.kind, notes=notes)
    dossier = dossier.but(data=dossier.data | {TESTERS_COMMAND: dossier.verification})
    dossier = _with_criteria(dossier, written.criteria, written.caveat or "")
    return Outcome("pass", noted(job, dossier, written.remark) if written.remark else dossier, written.remark)


async def _outside(job: Job, after: bool) -> Outcome:
    instructions = paragraphs(_instructions(job, after), decides_kind(job) and _NAME_THE_KIND, _LIST_THE_CRITERIA)
    outcome = await run_outside(job, paragraphs(instructions, await browser_advice(job), *await background(job)))
    kind = next((kind_named(word) for word in reversed(_KIND_LINE.findall(outcome.summary))), None)
    asked = [Requirement(text=text, tests=tests.split(";")) for text, tests in _CRITERION_LINE.findall(outcome.summary)]
    dossier = _with_criteria(outcome.dossier, asked, caveat_in(outcome.summary))
    return outcome._replace(dossier=dossier.but(verification=None, named_kind=kind))


def _with_criteria(dossier: Dossier, asked: Iterable[Requirement], caveat: str) -> Dossier:
    """A later answer that lists nothing leaves the earlier list."""
    tests = {" ".join(each.text.split()): [name.strip(" `") for name in each.tests] for each in asked}
    listed = [Criterion(text=text, tests=tuple(filter(None, tests[text])), proved=False) for text in tests if text]
    dossier = with_caveat(dossier, "tester", caveat)
    return dossier.but(listed_criteria=tuple(listed[:_MOST_CRITERIA]) or dossier.listed_criteria)


async def amend(job: Job, text: str) -> Dossier:
    dossier = job.dossier
    if len(dossier.locked) != 1:
        raise Invalid("only a test of one file can be edited; reject it with a comment instead")
    untested = job.work if job.task.options.get("after") else None
    await put(job, {dossier.locked[0]: text.encode(errors="replace")})
    return job.dossier.but(untested=untested)
