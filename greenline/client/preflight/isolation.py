"""Checks that workspaces can hold the repository, and that commands can be confined as the settings ask."""

import glob
import shutil
from collections.abc import Iterator
from pathlib import Path

from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal, named
from greenline.git.store import cache_root
from greenline.sandbox import bubblewrap, host_tools
from greenline.workspace.dependencies import copied_files

_LOWEST_PORT = 1024


async def prepare(draft: Draft) -> None:
    if faults := [*_setting_faults(draft), *_lfs_faults(draft), *await _submodule_faults(draft)]:
        raise Refusal(*faults)
    if draft.travels:
        if left := [*draft.spec.source.lent, *draft.spec.settings.copy_files]:
            draft.notices.append(f"only commits are sent, so {named(left)} stay here; --setup can make what tests need")
        return
    await _bring_agent_scripts(draft)
    if why := bubblewrap.why_unconfined(draft.spec.settings):
        draft.notices.append(
            f"{why}, so commands run without a sandbox: they can reach the network and all of your files"
        )


def _setting_faults(draft: Draft) -> Iterator[str]:
    settings, root = draft.spec.settings, draft.repository.root
    for pattern in settings.copy_files:
        if not copied_files(root, [pattern]):
            yield f"copy_files names {pattern}, which matches no file inside {root}. Create it, or take it out."
    for port in settings.forward_ports:
        if port < _LOWEST_PORT:
            yield f"forward_ports names {port}, and a sandbox has no port below {_LOWEST_PORT}. Set network = true."
    for name in settings.caches:
        if host_tools.resolve(name, root) in (root, Path("/")):
            yield f"caches names {name!r}, which is no cache. Name the folder that your tools write to."
    if not draft.travels and cache_root().is_relative_to(root):
        yield f"workspaces would lie in {cache_root()}, inside the repository. Set GREENLINE_CACHE_DIR elsewhere."


def _lfs_faults(draft: Draft) -> Iterator[str]:
    if draft.spec.source.lfs and draft.travels:
        yield "the repository uses Git LFS, whose files cannot be sent to other machines. Use a plain `greenline run`."
    elif draft.spec.source.lfs and not shutil.which("git-lfs"):
        yield "the repository uses Git LFS, and git-lfs is not on the PATH. Install it, and run `git lfs pull`."


async def _submodule_faults(draft: Draft) -> list[str]:
    """Workspaces copy a submodule's files from the checkout, so those must be the committed ones."""
    names, root = draft.spec.source.submodules, draft.repository.root
    if not names:
        return []
    if draft.travels:
        return [f"the submodule {names[0]} cannot be sent to other machines. Use a plain `greenline run`."]
    for name in names:
        if not (root / name / ".git").exists():
            draft.notices.append(f"the submodule {name} is not checked out, so it is empty in workspaces too")
    asked = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=none", "--", *names)
    rows = (await draft.repository.git(*asked, env={"GIT_WORK_TREE": str(root)})).split("\0")
    return [
        f"the submodule {row[3:]} differs from what is committed. Commit it, or run `git submodule update`."
        for row in rows
        if row
    ]


async def _bring_agent_scripts(draft: Draft) -> None:
    """A workspace takes the checkout's place, so an untracked script that --agent-cmd runs is copied into it."""
    settings, repository = draft.spec.settings, draft.repository
    lent = [repository.root / name for name in draft.spec.source.lent]
    for script in host_tools.started_by(settings.agent_cmd or "", repository.root).values():
        if not script.is_relative_to(repository.root) or any(map(script.is_relative_to, lent)):
            continue
        name = str(script.relative_to(repository.root))
        if await repository.git.read(draft.spec.source.head.commit, name) is None:
            settings = settings.but(copy_files=(*settings.copy_files, glob.escape(name)))
    draft.spec = draft.spec.but(settings=settings)
