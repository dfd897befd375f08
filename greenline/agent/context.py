"""What an agent is told of the work around its feature, and the files that the feature's words name."""

import asyncio
import contextlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from pathspec import GitIgnoreSpec

from greenline.agent.job import Job
from greenline.agent.project import LINK, folders_with_rules, repository_map, rules
from greenline.agent.text import fenced, paragraphs
from greenline.features.feature import LIST_PATH
from greenline.features.mapping import further_text
from greenline.models.pictures import Picture, is_picture, scaled
from greenline.sandbox.process import clip
from greenline.settings import Settings
from greenline.shortening import shortened

INTERRUPTED = "You were interrupted. Your changes so far are in the files, and `git diff` shows them. Go on."

_NEIGHBOURS = 8
_MOCK_UPS = 4
_NEW_LESSONS = 5
_NEW_FILES_LINES = 80
_FIRST_COMMIT_CHARACTERS = 16_000
_PATH = re.compile(r"[\w@+.-]+(?:/[\w@+.-]+)*")


async def surroundings(job: Job) -> str:
    """What differs from one feature to the next, and is not its own words. It stands before those."""
    text = paragraphs(
        await _landed_since(job),
        await _nested_rules(job),
        _new_lessons(job),
        _neighbours(job),
        await _first_commit(job),
        job.interrupted and INTERRUPTED,
    )
    return text.encode(errors="replace").decode()


async def _landed_since(job: Job) -> str:
    """Say how the work's base differs from the shared map, which may be the older or the newer of the two."""
    store, first, base = job.store, (job.view.first_base or job.base).commit, job.base.commit
    if first == base:
        return ""
    changes, shared = await store.changes(first, base), await store.files(await store.fork_point(first, base))
    absent = [change.path for change in changes if change.new is None]
    lists = {
        "that have landed in this batch": [path for path, old, _ in changes if old is None and path not in shared],
        "that this batch has removed": [path for path in absent if path in shared],
        "that landed before this batch, which your files do not hold yet": [p for p in absent if p not in shared],
    }
    maps = {heading: repository_map(paths, _NEW_FILES_LINES) for heading, paths in lists.items()}
    return paragraphs(*(f"# Files {heading}\n{listing}" for heading, listing in maps.items() if listing))


async def _nested_rules(job: Job) -> str:
    """Of the folders that the feature's scope or words lead into."""
    files = await job.store.files(job.base.commit)
    if not (folders := folders_with_rules(files)):
        return ""
    scope = job.feature.scope
    paths = [*GitIgnoreSpec.from_lines(scope).match_files(files), *scope, *paths_in(job.feature.behavior)]
    entered = [folder for folder in folders if any(f"{path.lstrip('/')}/".startswith(f"{folder}/") for path in paths)]
    return paragraphs(*[await rules(job, job.base.commit, folder) for folder in entered[:_NEIGHBOURS]])


def _new_lessons(job: Job) -> str:
    lines = [f"- {lesson}" for lesson in job.gate.lessons(job)[:_NEW_LESSONS]]
    return "\n".join(["# What agents learned in this batch", *lines]) if lines else ""


def _neighbours(job: Job) -> str:
    """As they were when the task became ready, so that a role that runs again sends the same prompt."""
    lines = [
        f"- {name}: {shortened(job.view.features[name].title, 100)}"
        for name, each in job.view.progress.items()
        if name != job.feature.id and name in job.view.features and each.started is not None
        if each.started <= job.ready_at and (each.ended is None or each.ended > job.ready_at)
    ]
    heading = "# Others are building these meanwhile, so leave them alone"
    return "\n".join([heading, *lines[:_NEIGHBOURS]]) if lines else ""


async def _first_commit(job: Job) -> str:
    order = job.feature.follow_up
    named = re.match(r"[0-9a-f]{7,64}\b", order.evidence or "") if order else None
    if not (named and (commit := await job.store.git.resolve(named[0]))):
        return ""
    shown = await job.store.git.run("diff-tree", "-p", "-M", "--format=%B", commit)
    text = clip(shown.stdout.decode(errors="replace"), _FIRST_COMMIT_CHARACTERS)
    return f"# The commit that first built your feature ({commit[:10]})\n{fenced(text)}"


def sandbox(settings: Settings) -> str:
    """What a model's commands can do."""
    network = "" if settings.network else "Commands have no network. "
    if not settings.setup:
        return f"{network}The project has no set-up command, so no package can be added: use what is installed."
    return (
        f"{network}What a command installs does not last. To add a package, name it in the project's manifest: "
        f"the set-up (`{settings.setup}`) then runs before your next command, and writes the lock file."
    )


def paths_in(text: str) -> list[str]:
    """The words that could be paths."""
    return [word.removeprefix("./").rstrip(".") for word in _PATH.findall(text)]


def request_words(job: Job) -> str:
    """The words that say what is wanted. In a revision, the comment comes first."""
    order = job.feature.follow_up
    said = job.dossier.notes.get("user")
    return paragraphs(order.comment if order else "", job.feature.behavior, further_text(job.feature), said)


async def readable_files(job: Job) -> set[str]:
    """The work's files that an agent may be shown. The list is not one, since it may hold hidden commands."""
    files = await job.store.files(job.work.commit)
    return {path for path, blob in files.items() if blob.mode != LINK and path != LIST_PATH}


def files_named(text: str, known: Collection[str]) -> list[str]:
    """Files that the text names by their path, as a module, or by a name that only one has."""
    by_name = defaultdict(list)
    for path in known:
        by_name[posixpath.basename(path)].append(path)
    found = []
    for word in dict.fromkeys(paths_in(text)):
        if word in known:
            found.append(word)
        elif "." in word:
            ends = (word, f"{word.replace('.', '/')}.py")
            alike = [path for end in ends for path in by_name[posixpath.basename(end)]]
            paths = [path for path in alike if f"/{path}".endswith(tuple(f"/{end}" for end in ends))]
            found += paths if len(paths) == 1 else ()
    return found


async def mock_ups(job: Job) -> dict[str, Picture]:
    """The pictures in the repository that the feature's words name, by their paths."""
    names = " ".join(filter(is_picture, paths_in(request_words(job))))
    pictures = {}
    for path in files_named(names, await readable_files(job))[:_MOCK_UPS] if names else ():
        with contextlib.suppress(ValueError):  # `read_file` tells an agent why
            pictures[path] = await asyncio.to_thread(scaled, await job.store.git.read(job.work.commit, path) or b"")
    return pictures


async def files_shown(job: Job, paths: Iterable[str], room: int) -> str:
    """As many of the work's text files as fit in `room` characters."""
    known, parts = await readable_files(job), []
    for path in dict.fromkeys(path for path in paths if path in known):
        data = await job.store.git.read(job.work.commit, path)
        if data and len(data) <= room and b"\0" not in data:
            room -= len(data)
            parts.append(f"## {path}\n{fenced(data.decode('utf-8-sig', errors='replace'))}")
    return paragraphs(*parts).encode(errors="replace").decode()
