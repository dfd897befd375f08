"""What roles are shown beyond their feature, and how they put files into the work."""

import re
from collections.abc import Iterable, Mapping

from pathspec import GitIgnoreSpec

from greenline.agent import context
from greenline.agent.brief import unseen_notes
from greenline.agent.job import Job
from greenline.agent.text import fenced, paragraphs
from greenline.bus.dossier import Dossier
from greenline.features.feature import Feature
from greenline.git.store import Blob
from greenline.project_files import is_empty
from greenline.sandbox.process import clip

_DIFF_CHARACTERS = 60_000
_FILES_CHARACTERS = 48_000


def request(job: Job) -> str:
    """The feature and the notes on it, for roles that come before any talk of tests."""
    scope = ", ".join(job.feature.scope)
    words = f"# Feature {job.feature.id}\n{job.feature.behavior.strip()}"
    return paragraphs(scope and f"Only these files may change: {scope}", words, unseen_notes(job, told=()))


def noted(job: Job, dossier: Dossier, text: str) -> Dossier:
    """Later roles read the note in their brief."""
    return dossier.but(notes=dossier.notes | {job.task.role: text.strip()})


def listed(heading: str, items: Iterable[str]) -> str:
    lines = [f"- {item}" for item in items]
    return "\n".join([f"\n\n{heading}:", *lines]) if lines else ""


def slug(feature: Feature) -> str:
    return re.sub(r"\W+", "_", feature.id.lower()).strip("_")[:60] or "feature"


async def change(job: Job) -> str:
    """The work so far, as a diff."""
    diff = await job.store.diff(job.base.commit, job.work.commit)
    return f"## The change\n{fenced(clip(diff, _DIFF_CHARACTERS))}"


async def shown(job: Job, paths: Iterable[str]) -> str:
    """As many of the work's text files as fit."""
    return await context.files_shown(job, paths, _FILES_CHARACTERS)


async def is_new_project(job: Job) -> bool:
    return is_empty(await job.store.files(job.base.commit))


def documents(feature: Feature, new_project: bool) -> tuple[str, str]:
    """Where the feature's spec and its manifest of assets go. In a project that exists, each has its own."""
    own = slug(feature)
    return ("spec.md", "assets/manifest.json") if new_project else (f"specs/{own}.md", f"assets/{own}/manifest.json")


def in_scope(feature: Feature, path: str) -> bool:
    return not feature.scope or GitIgnoreSpec.from_lines(feature.scope).match_file(path)


async def background(job: Job) -> tuple[str, ...]:
    """For a planner's part: the whole that it belongs to, with that one's spec and assets."""
    whole = next((other for other in job.view.features.values() if job.feature.id in other.parts), None)
    if whole is None:
        return ()
    known = await job.store.files(job.base.commit)
    own = documents(whole, new_project=False)
    paths = own if own[0] in known else documents(whole, new_project=True)
    about = f"# The whole, of which your feature is one part\n{whole.behavior.strip()}"
    return (paragraphs(about, await shown(job, paths)),)


async def put(job: Job, files: Mapping[str, Blob | bytes | None], onto: str | None = None) -> None:
    """The work becomes the commit `onto`, or itself, with these files. The same files give the same commit."""
    tree = await job.store.edit(await job.store.tree(onto or job.work.commit), files)
    job.work = await job.store.work(tree, job.base)


async def locked_tests(job: Job) -> dict[str, Blob]:
    """The tester's files as they were locked, merged with what has landed since, but for those that conflict."""
    dossier = job.dossier
    if not (dossier.locked and dossier.locked_at):
        return {}
    await job.store.fetch(dossier.locked_at)
    merge = await job.store.merge(job.base.commit, dossier.locked_at.commit)
    files = await job.store.files(merge.tree)
    return {path: files[path] for path in dossier.locked if path in files and path not in merge.conflicts}


async def taken_names(job: Job) -> set[str]:
    """The paths of the tester's new files at which other work has landed another file since."""
    if not (locked_at := job.dossier.locked_at):
        return set()
    await job.store.fetch(locked_at)
    now = await job.store.files(job.base.commit)
    changes = await job.store.changes(f"{locked_at.commit}^", locked_at.commit) if job.dossier.locked else []
    return {path for path, old, new in changes if path in job.dossier.locked and not old and now.get(path, new) != new}
