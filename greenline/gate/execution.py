"""One run of one command, in a clean checkout on this node."""

import asyncio
import contextlib
import errno
import io
import shlex
import shutil
import time
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Ran
from greenline.bus.timing import busy
from greenline.gate import camera
from greenline.gate.faults import Room, fault_of
from greenline.gate.results import Fault, RunResult
from greenline.gate.runners import run_reporting
from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.record import Record
from greenline.sandbox import bubblewrap
from greenline.sandbox.process import CANNOT_RUN, clip
from greenline.settings import Settings
from greenline.shortening import shortened
from greenline.workspace.services import ServiceFailed
from greenline.workspace.workspace import Workspace, borrow

_KEPT_OUTPUT = 32_000
_KEPT_COMMAND = 4000
_LOOK_SECONDS = 0.2


class Staged(Record):
    """For a commit hook. To git in the checkout, the commit has yet to be made."""

    parent: Code
    hooks: str | None = None  # a blob: a zip of the installed hooks


class RunRequest(Record):
    settings: Settings
    commit: str
    command: str
    purpose: str
    feature: str | None = None
    hidden: str | None = None  # a blob: a zip of files to lay over the checkout. Only the verdict comes back.
    staged: Staged | None = None


async def execute(bus: Bus, batch: str, store: Store, request: RunRequest) -> RunResult:
    """The result has a `fault` if the run is inconclusive. Either way the log is told."""
    if request.hidden and (why := bubblewrap.why_unconfined(request.settings)):
        return unable(request, Fault(kind="machine", text=f"needs the sandbox, and {why}"))
    start = time.monotonic()
    try:
        async with borrow(store, request.settings, "holdout" if request.hidden else "gate") as workspace:
            result = await _in_workspace(bus, batch, workspace, request)
    except (OSError, GitError) as error:
        result = unable(request, _fault_of_error(error))
    result = _verdict_only(result) if request.hidden else result.but(output=clip(result.output, _KEPT_OUTPUT))
    await bus.publish(
        Ran(
            batch=batch,
            purpose=request.purpose,
            command=clip(result.command, _KEPT_COMMAND),
            commit=request.commit,
            feature=request.feature,
            exit_code=result.exit_code,
            seconds=result.seconds,
            output=bus.put(result.output.encode(errors="replace")) if result.output else None,
            setup_seconds=max(0, time.monotonic() - start - result.seconds),
            fault=result.fault and result.fault.text,
            shots=result.shots,
        )
    )
    return result


def unable(request: RunRequest, fault: Fault) -> RunResult:
    return RunResult(command="" if request.hidden else request.command, exit_code=CANNOT_RUN, output="", fault=fault)


async def _in_workspace(bus: Bus, batch: str, workspace: Workspace, request: RunRequest) -> RunResult:
    setup, staged = request.settings.setup, request.staged
    if staged:
        await workspace.store.fetch(staged.parent)
    async with busy(bus, batch, request.feature, f"the set-up {_shown(setup)}" if setup else "a checkout"):
        failure = await workspace.checkout(request.commit, staged.parent.commit if staged else None)
    if failure:
        said = failure.output.strip().rpartition("\n")[2][:200]
        fault = Fault(kind="setup", text=f"cannot run, since the set-up fails (exit {failure.code}): {said or '-'}")
        output = f"{failure.output}\nThe set-up fails (exit {failure.code})."
        return RunResult(command=request.command, exit_code=failure.code, output=output, fault=fault)
    tree = await Tree.at(workspace.store, request.commit)
    free = [_free(workspace.path)]
    hidden = _laid_over(workspace.path, await bus.get(request.hidden)) if request.hidden else contextlib.nullcontext()
    if request.purpose in camera.FILMED:
        camera.set_up_camera(workspace.scratch)
    watching = asyncio.create_task(_watch_disk(workspace.path, free))
    try:
        async with busy(bus, batch, request.feature, _described(request)):
            with hidden:
                result, seconds = await (
                    _run_hook(bus, workspace, request, staged)
                    if staged
                    else run_reporting(workspace, tree, request.command)
                )
    except ServiceFailed as why:
        fault = Fault(kind="service", text=f"cannot run, since {why}")
        return RunResult(command=request.command, exit_code=1, output=why.with_log, fault=fault)
    finally:
        watching.cancel()
    if request.purpose == "leftovers":
        left = await workspace.snapshot(Code(commit=request.commit))
        changes = await workspace.store.changes(request.commit, left.commit)
        result = result.but(wrote={path: new.id for path, _, new in changes if new})
    result, room = result.but(seconds=seconds), Room(free[0], min(*free, _free(workspace.path)))
    if not request.hidden:
        shots = await asyncio.to_thread(camera.shots_of, workspace.scratch, workspace.path, not result.green)
        result = result.but(shots=camera.stored(shots, bus.put))
    result = result.but(fault=await fault_of(result, tree, request.settings, room, partial(_is_installed, workspace)))
    if result.fault and room.least < room.before:  # what it wrote must not starve the next run, or the log
        with contextlib.suppress(OSError, GitError):
            await workspace.checkout(request.commit)
    if workspace.service_logs and not result.green:
        result = result.with_logs(workspace.service_logs)
    return result


async def _is_installed(workspace: Workspace, program: str) -> bool:
    return (await workspace.run(f"command -v {shlex.quote(program)}")).code == 0


async def _run_hook(bus: Bus, workspace: Workspace, request: RunRequest, staged: Staged) -> tuple[RunResult, float]:
    (folder := workspace.scratch / "git-hooks").mkdir()
    with _laid_over(folder, await bus.get(staged.hooks)) if staged.hooks else contextlib.nullcontext():
        done = await workspace.run(request.command, env={"GREENLINE_GIT_HOOKS": str(folder)})
    store, left = workspace.store, await workspace.snapshot(staged.parent)
    same = await store.tree(left.commit) == await store.tree(request.commit)
    result = RunResult(command=request.command, exit_code=done.code, output=done.output)
    return result if same else result.but(left=left.model_dump_json()), done.seconds


def _shown(command: str) -> str:
    return f"`{shortened(command, 80)}`"


def _described(request: RunRequest) -> str:
    if request.hidden:
        return "the held-out tests"
    if request.staged:
        return "a commit hook"
    if request.command == request.settings.check:
        return f"the check {_shown(request.command)}"
    if request.purpose == "check":
        return "a part of the check"
    return _shown(request.command) if request.feature else "the commands of several features"


def _free(folder: Path) -> int:
    disk = shutil.disk_usage(folder)
    return disk.free if disk.total else 2**62  # some file systems do not say


async def _watch_disk(folder: Path, free: list[int]) -> None:
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        free[1:] = [min(*free, _free(folder))]


def _fault_of_error(error: OSError | GitError) -> Fault:
    """Files that cannot be checked out may be the work's doing, as a set-up that fails may."""
    text = f"cannot run: {' '.join(str(error).split())[:300]}"
    if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT) or "No space left" in text:
        return Fault(kind="disk", text=text)
    of_files = isinstance(error, GitError) or error.errno == errno.ENAMETOOLONG
    return Fault(kind="setup" if of_files else "machine", text=text)


def _verdict_only(result: RunResult) -> RunResult:
    code = result.exit_code or int(not result.green)
    return RunResult(command="", exit_code=code, output="", seconds=result.seconds, fault=result.fault)


@contextlib.contextmanager
def _laid_over(root: Path, packed: bytes) -> Iterator[None]:
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        try:
            for entry in archive.infolist():
                file = _cleared(root, entry.filename)
                file.write_bytes(archive.read(entry))
                file.chmod(entry.external_attr >> 16)
            yield
        finally:
            for name in archive.namelist():
                _cleared(root, name)


def _cleared(root: Path, name: str) -> Path:
    """A free place for the file, in real folders. A link of the candidate's must not lead it elsewhere."""
    *folders, last = (part for part in name.split("/") if part not in ("", ".", ".."))
    for part in folders:
        root /= part
        if root.is_symlink() or root.is_file():
            root.unlink()
        root.mkdir(exist_ok=True)
    file = root / last
    if file.is_dir() and not file.is_symlink():
        shutil.rmtree(file)
    file.unlink(missing_ok=True)
    return file
