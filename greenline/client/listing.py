"""Finds the user's list. A project has one, and its branch's record says which file that is.

Where Greenline has never run, this imports nothing of the log or the gate, so that a first `plan` starts fast.
"""

import contextlib
import os
import subprocess
from dataclasses import replace
from pathlib import Path

from greenline.features.feature import LIST_PATH
from greenline.features.reading import FeatureList, read_list, source_of


def has_run(root: Path, branch: str) -> bool:
    """Whether there is a log, a result branch or a record."""
    with contextlib.suppress(OSError):
        asked = ["rev-parse", "--path-format=absolute", "--git-common-dir", "--verify", "-q", f"refs/heads/{branch}"]
        env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        found = subprocess.run(["git", "-C", root, *asked], capture_output=True, env=env)
        git_dir, *tip = os.fsdecode(found.stdout).splitlines() or [""]
        if not git_dir:
            return False
        return bool(tip) or Path(git_dir, "greenline").exists() or b'"proof"' in (root / LIST_PATH).read_bytes()
    return False


def the_list(given: Path | None, root: Path, branch: str) -> FeatureList:
    """The named file, or else the one that the project was last built from, or else one in a usual place."""
    if given or not has_run(root, branch):
        return read_list(given, root)
    import asyncio

    return asyncio.run(remembered_list(root, branch))


async def remembered_list(root: Path, branch: str) -> FeatureList:
    from greenline.gate.landing.commits import RECORD, read_commits
    from greenline.gate.landing.record import read_record
    from greenline.git.repository import Repository

    git = Repository(root).git
    remembered = source_of(await read_record(git, f"refs/heads/{branch}"))
    # A record of an earlier release names no list. It is known by this: nobody but the verifier has written it.
    writers = await read_commits(git, "HEAD", "--", LIST_PATH) if await git.resolve("HEAD") else []
    only_record = bool(writers) and all(commit.trailer(RECORD) for commit in writers)
    return read_list(None, root, remembered, only_record and not await git("status", "--porcelain", "--", LIST_PATH))


def as_far_as_built(listed: FeatureList, root: Path, branch: str) -> FeatureList:
    """The list as a run would take it up, with the states of the features that the project knows."""
    if not has_run(root, branch):
        return listed
    import asyncio

    return asyncio.run(_relisted(listed, root, branch))


async def _relisted(listed: FeatureList, root: Path, branch: str) -> FeatureList:
    from greenline.client.outlook import as_it_stands
    from greenline.client.session import NoBatch, local_session
    from greenline.git.repository import Repository

    repository, last = Repository(root), None
    with contextlib.suppress(NoBatch):
        async with local_session(repository, branch, None) as session:
            last = session.view
    return replace(listed, features=(await as_it_stands(repository, listed, last, branch)).features)
