"""The built-in tools."""

import asyncio

from greenline.agent import files
from greenline.agent.browser import browser
from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.agent.tool import Output, Tool, ToolFailed
from greenline.bus.events.task import Noted
from greenline.models.pictures import is_picture
from greenline.project_files import is_source
from greenline.run_output import uncoloured
from greenline.sandbox.process import clip
from greenline.settings import Settings

_OUTPUT_CHARACTERS = 16_000


@Tool
async def read_file(job: Job, path: str, first_line: int = 1, last_line: int = 0) -> str | Output:
    """Read a text file or a range of its lines, look at a picture, or list a folder."""
    file = files.locate(await job.workspace(changes=False), path)
    if file.is_dir():
        names = sorted(entry.name + "/" * entry.is_dir() for entry in file.iterdir() if entry.name != ".git")
        return clip("\n".join(names), _OUTPUT_CHARACTERS)
    if is_picture(path):
        picture = await asyncio.to_thread(files.picture, file)
        return Output(f"{path}, shown at {picture.width}x{picture.height}", (picture,))
    whole, note = files.show(file)
    return note + files.lines_of(whole, first_line, last_line)


@Tool
async def write_file(job: Job, path: str, content: str) -> str:
    """Create a file, or replace all of one."""
    workspace = await job.workspace()
    file = files.locate(workspace, path)
    is_new = not file.exists()
    files.write(file, content)
    if is_new and is_source(path):
        await job.snapshot()
        if file.relative_to(workspace.path.resolve()).as_posix() not in await job.store.files(job.work.commit):
            return f"wrote {path}, but git ignores it, so it is no part of your work and the verifier will not have it"
    return f"wrote {path}"


@Tool
async def edit_file(job: Job, path: str, old: str, new: str) -> str:
    """Replace `old` with `new`. `old` must match exactly one place in the file."""
    files.edit(files.locate(await job.workspace(), path), old, new)
    return f"edited {path}"


@Tool
async def execute_code(job: Job, command: str) -> str:
    """Run a bash command at the repository's root. Each call gets a fresh shell; background jobs last your turn."""
    workspace = await job.workspace()
    async with job.busy(command.strip().partition("\n")[0][:200]):
        done = await workspace.run(command, beside="turn")
    return f"{clip(uncoloured(done.output).rstrip(), _OUTPUT_CHARACTERS)}\n[exit {done.code}]".lstrip("\n")


@Tool
async def check_rules(job: Job) -> str:
    """See whether the verifier's rules allow the files that you changed. It runs no test."""
    await job.snapshot()
    return await job.gate.complaint(job) or "The rules allow your changes."


@Tool
async def web_search(job: Job, query: str) -> str:
    """Search the web."""
    from ddgs import DDGS
    from ddgs.exceptions import DDGSException

    try:
        found = await asyncio.to_thread(DDGS(timeout=10).text, query, max_results=5, backend="duckduckgo")
    except DDGSException as error:
        raise ToolFailed(f"the search failed ({error}); go on without it") from None
    return paragraphs(*(f"{hit.get('title')}\n{hit.get('href')}\n{hit.get('body')}" for hit in found))


@Tool
async def note_backlog(job: Job, text: str) -> str:
    """Record something worth doing that is outside this feature."""
    await job.publish(Noted(batch=job.view.id, feature=job.feature.id, text=text[:1000]))
    return "noted"


@Tool
async def give_up(job: Job, reason: str) -> str:
    """Stop, because the task or its test is wrong or impossible. Say exactly why."""
    return "stopped"


@Tool
async def ask_user(job: Job, question: str) -> str:
    """Stop all work for hours, until the user says what an unclear feature means. Never to have work checked."""
    if not question.strip():
        raise ToolFailed("the question is empty")
    return "The user has been asked."


def standard_tools(settings: Settings) -> list[Tool]:
    search = [web_search] if settings.web_search else []
    return [
        read_file,
        write_file,
        edit_file,
        execute_code,
        browser,
        check_rules,
        *search,
        note_backlog,
        ask_user,
        give_up,
    ]
