"""The refs in which the user finds results, and the commands that take them."""

import hashlib
import re
from shlex import quote

from greenline.bus.view import BatchView
from greenline.features.feature import LIST_PATH
from greenline.git.repository import Repository


def blocked_ref(feature: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "-", feature)[:80]
    suffix = "" if name == feature else f"-{hashlib.sha256(feature.encode(errors='replace')).hexdigest()[:6]}"
    return f"refs/greenline/blocked/{name}{suffix}"


def waiting_ref(branch: str) -> str:
    """It holds the result for as long as the branch is checked out, and so cannot be moved."""
    return f"refs/greenline/waiting/{branch}"


async def how_to_take(repository: Repository, view: BatchView, git: str = "git") -> list[tuple[str, str]]:
    """The commands with which the user takes all of the result, each with what it is for."""
    branch, source = view.settings.branch, view.project.list_path
    is_behind = view.head and view.head.commit != await repository.git.resolve(f"refs/heads/{branch}")
    waits = await repository.git.resolve(waiting_ref(branch)) or (is_behind and await repository.is_checked_out(branch))
    result = quote(waiting_ref(branch) if waits else branch)
    steps, uncommitted = [(f"{git} log --stat ..{result}", "review what landed")], await repository.uncommitted()
    if LIST_PATH in uncommitted:
        listed = quote(repository.git.from_top(LIST_PATH))
        steps.append((f"{git} stash -u -- :/{listed}", "make way for the branch's list"))
    keep_edits = "--autostash " * (source != LIST_PATH and source in uncommitted)
    return [*steps, (f"{git} merge {keep_edits}{result}", "take it")]
