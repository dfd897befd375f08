"""The challenger's tool, which runs one probe on the old code and on the new."""

import difflib

from greenline.agent import files
from greenline.agent.job import Job
from greenline.agent.tool import Tool, ToolFailed
from greenline.run_output import uncoloured
from greenline.sandbox.process import clip

_OUTPUT_CHARACTERS = 8000
_CONTEXT_LINES = 30


@Tool
async def probe(job: Job, command: str, path: str = "", content: str = "") -> str:
    """Run a bash command on the old code and on the new, and see how the output differs.

    With `path`, a new file of the repository with `content` is there for this call alone.
    """
    workspace = await job.workspace(changes=False)
    written = {}
    if path:
        path = files.locate(workspace, path).relative_to(workspace.path.resolve()).as_posix()
        if any(f"{name}/".startswith(f"{path}/") for name in await job.store.files(job.work.commit)) or path == ".":
            raise ToolFailed(f"{path} exists already, so give your probe a file of its own")
        written[path] = content.encode(errors="replace")
    async with job.busy(command.strip().partition("\n")[0][:200]):
        old = await _output(job, job.base.commit, written, command)
        new = await _output(job, job.work.commit, written, command)  # last, since `read_file` reads the workspace
    if old == new:
        return f"The old code and the new give the same:\n{clip(new, _OUTPUT_CHARACTERS)}"
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), "old", "new", n=_CONTEXT_LINES, lineterm="")
    return clip("\n".join(lines), _OUTPUT_CHARACTERS)


async def _output(job: Job, code: str, written: dict[str, bytes], command: str) -> str:
    store, workspace = job.store, await job.workspace(changes=False)
    if written:
        code = await store.commit(await store.edit(await store.tree(code), written), [code], "Probe\n", dated=False)
    if failure := await workspace.checkout(code, job.base.commit):
        raise ToolFailed(f"the set-up fails: {clip(failure.output.strip(), 500)}")
    done = await workspace.run(command, beside="turn")
    return f"{uncoloured(done.output).rstrip()}\n[exit {done.code}]".lstrip("\n")
