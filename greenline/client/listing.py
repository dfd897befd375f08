"""Finds the user's list. A project has one, and its branch's record says which file that is."""

import asyncio
import contextlib
from dataclasses import replace
from pathlib import Path

from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.reading import FeatureList, read_list, source_of
from greenline.gate.landing.commits import RECORD, read_commits
from greenline.gate.landing.record import read_record
from greenline.git.repository import Repository


def the_list(given: Path | None, root: Path, branch: str) -> FeatureList:
    """The named file, or else the one that the project was last built from, or else one in a usual place."""
    return read_list(given, root) if given else asyncio.run(remembered_list(root, branch))


async def remembered_list(root: Path, branch: str) -> FeatureList:
    try:
        git = Repository(root).git
    except Refusal:  # `plan` needs no repository
        return read_list(None, root)
    remembered = source_of(await read_record(git, f"refs/heads/{branch}"))
    writers = await read_commits(git, "HEAD", "--", LIST_PATH) if await git.resolve("HEAD") else []
    is_untouched = bool(writers) and not await git("status", "--porcelain", "--", LIST_PATH)
    return read_list(None, root, remembered, is_untouched and all(commit.trailer(RECORD) for commit in writers))


async def as_far_as_built(listed: FeatureList, root: Path, branch: str) -> FeatureList:
    """The list as a run would take it up, with the states of the features that the project knows."""
    from greenline.client.outlook import as_it_stands
    from greenline.client.session import NoBatch, local_session

    try:
        repository = Repository(root)
    except Refusal:
        return listed
    last = None
    with contextlib.suppress(NoBatch):
        async with local_session(repository, branch, None) as session:
            last = session.view
    project = await as_it_stands(repository, listed, last, branch)
    is_new = last is None and not any(entry.has_landed for entry in project.entries)
    return listed if is_new else replace(listed, features=project.features)
