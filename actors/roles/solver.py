"""The solver needs no tool calls: it is shown the files, and answers with whole files."""

import re
from collections.abc import Collection, Iterator
from functools import partial

from pathspec import GitIgnoreSpec

from greenline.actors.roles import prompt
from greenline.agent import context, files
from greenline.agent.brief import brief, repair
from greenline.agent.conversation import Conversation
from greenline.agent.job import Job
from greenline.agent.outside import run_outside
from greenline.agent.project import project
from greenline.agent.text import fenced, paragraphs
from greenline.agent.tool import ToolFailed
from greenline.bus.events.task import Outcome
from greenline.models.model import Message

_SHOWN_CHARACTERS = 60_000
_BLOCK = re.compile(r"^(?P<fence>`{3,})(?P<info>[^`\n]*)\n(?P<code>.*?)^(?P=fence)[ \t]*$", re.M | re.S)
_PATH = re.compile(r"[\w.-]+(?:/[\w.-]+)*")


async def solver(job: Job) -> Outcome:
    if job.view.settings.outside_agent:
        return await run_outside(job, prompt("developer"), builds=True)
    known = await job.store.files(job.work.commit)
    scoped = list(GitIgnoreSpec.from_lines(job.feature.scope).match_files(known))
    scoped += [glob for glob in job.feature.scope if _PATH.fullmatch(glob) and "." in glob and glob not in scoped]
    conversation = await Conversation.resume(job)
    if conversation is None:
        system = (prompt("solver"),) if scoped else (prompt("solver"), await project(job))
        mentioned = _PATH.findall(f"{job.feature.behavior} {job.feature.verification or ''}")
        shown = await _show(job, scoped or [*mentioned, *known])
        conversation = await Conversation.begin(
            job, system, paragraphs(shown, await context.surroundings(job), brief(job))
        )
    if job.dossier.feedback:
        # After a merge the files are no longer as the solver wrote them.
        merged = job.base.commit != job.dossier.data.get("solver_base", job.base.commit)
        changed = [change.path for change in await job.store.changes(job.base.commit, job.work.commit)]
        conversation.catch_up(job, await _show(job, changed if merged else []), repair(job))
    with conversation.kept_if_cut_short(job):
        reply = await conversation.ask(job)
    answer = dict(answered_files(reply.text, known, scoped[0] if len(scoped) == 1 else None))
    written = await job.step("tools", Message, partial(_write, job, answer))
    dossier = conversation.saved(job)
    data = dossier.data | {"solver_base": job.base.commit}
    return Outcome("pass", dossier.but(attempt=dossier.attempt + 1, feedback="", data=data), written.text)


def answered_files(text: str, known: Collection[str], only: str | None) -> Iterator[tuple[str, str]]:
    """Each fenced block that names a file. Small models leave the name out, so a first block is `only`."""
    end, named = 0, False
    blocks = list(_BLOCK.finditer(text))
    for block in blocks:
        heading = text[end : block.start()].strip().rpartition("\n")[2]
        words = [word.rstrip(".") for word in _PATH.findall(f"{heading} {block['info']}")]
        alone = heading.strip("#*`: ").removeprefix("File: ").strip("`")
        fresh = alone if _PATH.fullmatch(alone) and re.search(r"\.\w+$", alone) else None
        if path := fresh or next((word for word in reversed(words) if word in known and "." in word), None):
            named = True
            yield path, block["code"]
        end = block.end()
    if blocks and only and not named:
        yield only, blocks[0]["code"]


async def _show(job: Job, paths: list[str]) -> str:
    known, room, shown = await job.store.files(job.work.commit), _SHOWN_CHARACTERS, []
    for path in [path for path in dict.fromkeys(paths) if path in known and not path.startswith(".")][:200]:
        data = await job.store.git.read(job.work.commit, path) or b""
        if len(data) <= room and b"\0" not in data:
            room -= len(data)
            text = data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").rstrip()
            shown.append(f"{path}\n{fenced(text)}")
    return paragraphs(*shown)


async def _write(job: Job, answer: dict[str, str]) -> Message:
    lines = []
    for path, text in answer.items():
        try:
            files.write(files.locate(await job.workspace(), path), text)
            lines.append(f"wrote {path}")
        except (ToolFailed, NotADirectoryError, FileExistsError) as error:
            lines.append(f"{path} was not written: {error}")
    await job.install()
    return Message(role="tool", text="\n".join(lines) or "the reply held no file")
