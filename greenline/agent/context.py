"""What an agent is told of its feature, and of the work around it."""

import re
from collections.abc import Iterable

from pathspec import GitIgnoreSpec

from greenline.agent.job import Job
from greenline.agent.project import LINK, folders_with_rules, repository_map, rules
from greenline.agent.text import fenced, paragraphs, uncoloured
from greenline.features import kinds
from greenline.features.feature import LIST_PATH
from greenline.features.mapping import further_text
from greenline.sandbox.process import clip
from greenline.settings import Settings

INTERRUPTED = "You were interrupted. Your changes so far are in the files, and `git diff` shows them. Go on."

_NEIGHBOURS = 8
_TITLE_CHARACTERS = 200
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
    """Brings the shared map up to date."""
    first = job.view.first_base or job.base
    changes = await job.store.changes(first.commit, job.base.commit) if first.commit != job.base.commit else []
    added = repository_map([change.path for change in changes if change.old is None], _NEW_FILES_LINES)
    removed = repository_map([change.path for change in changes if change.new is None], _NEW_FILES_LINES)
    return paragraphs(
        added and f"# Files that have landed in this batch\n{added}",
        removed and f"# Files that this batch has removed\n{removed}",
    )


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
        f"- {name}: {job.view.features[name].title[:100]}"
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


def brief(job: Job) -> str:
    """The feature, its proof, its limits, and what earlier roles said of it."""
    feature, dossier = job.feature, job.dossier
    parts = [f"# Feature {feature.id}\n{feature.behavior.strip()}", *filter(None, [further_text(feature)])]
    parts += filter(None, [kinds.brief(feature, dossier.kind)])
    dropping = feature.follow_up is not None and feature.follow_up.action == "drop"
    if not dropping and (command := dossier.verification or feature.verification):
        parts.append(f"This command must pass:\n    {command}")
    if dossier.needs_test:
        parts.append("No test proves this feature yet. It needs a new test that fails without the change.")
    if check := job.view.settings.check:
        parts.append(f"Nothing that passes in the project's check may break:\n    {check}")
    if feature.scope:
        parts.append(f"Change only: {', '.join(feature.scope)}")
    if feature.may_edit:
        parts.append(f"You may also change these protected files: {', '.join(feature.may_edit)}")
    parts += [f"## From the {role}\n{note}" for role, note in dossier.notes.items()]
    return "\n\n".join(parts)


def call_to_act(job: Job, what: str) -> str:
    """Ends a message. After files and output, a small model would forget the task, or go on writing the document."""
    task = f"The feature is: {job.feature.title[:_TITLE_CHARACTERS]}"
    return f"{task}\nNow {what}, by calling a tool. Code in a reply changes no file."


def repair(job: Job) -> str:
    """The message that begins a later turn. The feedback may be the verifier's, a role's or a person's."""
    feedback = uncoloured(job.dossier.feedback)
    return f"Your work came back: {feedback}\n\nAct on that. Keep what works; do not start again."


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


async def files_shown(job: Job, paths: Iterable[str], room: int) -> str:
    """As many of the work's text files as fit in `room` characters. The list may hold hidden commands."""
    commit = job.work.commit
    known, parts = await job.store.files(commit), []
    for path in dict.fromkeys(path for path in paths if path != LIST_PATH):
        data = await job.store.git.read(commit, path) if path in known and known[path].mode != LINK else None
        if data and len(data) <= room and b"\0" not in data:
            room -= len(data)
            parts.append(f"## {path}\n{fenced(data.decode('utf-8-sig', errors='replace'))}")
    return paragraphs(*parts).encode(errors="replace").decode()
