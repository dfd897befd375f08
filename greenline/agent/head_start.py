"""What an agent would spend its first calls on: its test, how that fails, and the files that matter."""

import contextlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from pathspec import GitIgnoreSpec

from greenline.agent.context import files_shown, paths_in
from greenline.agent.job import Job
from greenline.agent.text import fenced, paragraphs, uncoloured
from greenline.project_files import is_reserved, is_test_file
from greenline.sandbox.process import clip

_CHARACTERS = 32_000  # and at most about a quarter of the context
_OUTPUT_CHARACTERS = 3000
_MOST_FILES = 8
_IMPORTING = re.compile(r"^\s*(?:from|import|use|mod|#include)\b.*|.*\brequire\b.*|^\} from .*", re.M)


async def head_start(job: Job) -> str:
    if job.interrupted:  # the files have moved on
        return ""
    feature, dossier = job.feature, job.dossier
    room = _room(job)
    known = await job.store.files(job.work.commit)
    named = _named(f"{dossier.verification or ''} {feature.verification or ''}", known)
    changed = await _changed(job)
    tests = list(dict.fromkeys([*dossier.locked, *filter(is_test_file, [*named, *changed])]))
    test_text = await files_shown(job, tests[:_MOST_FILES], room // 2)
    untried = not (dossier.attempt or dossier.feedback or dossier.needs_test)
    output = uncoloured(await job.gate.failing_output(job)).strip() if untried else ""

    likely = [*_in_feature(job, known), *named, *changed, *await _read_by_tester(job), *_imported(test_text, known)]
    return paragraphs(
        output and f"# How the command fails now\n{fenced(clip(output, min(_OUTPUT_CHARACTERS, room // 8)))}",
        test_text and f"# The tests, which you need not read again\n\n{test_text}",
        await _code(job, likely, known, room - len(test_text)),
    )


async def testers_head_start(job: Job) -> str:
    """The files that the feature's words or its scope name, and the tests written so far."""
    known, room = await job.store.files(job.work.commit), _room(job) // 2
    tests = await files_shown(job, list(filter(is_test_file, await _changed(job)))[:_MOST_FILES], room)
    return paragraphs(
        await _code(job, _in_feature(job, known), known, room), tests and f"# Your tests as they are now\n\n{tests}"
    )


async def _changed(job: Job) -> list[str]:
    return [change.path for change in await job.store.changes(job.base.commit, job.work.commit)]


def _room(job: Job) -> int:
    return min(_CHARACTERS, job.view.settings.context_tokens)


async def _code(job: Job, likely: Iterable[str], known: Collection[str], room: int) -> str:
    paths = [path for path in dict.fromkeys(likely) if path in known and not (is_test_file(path) or is_reserved(path))]
    text = await files_shown(job, paths[:_MOST_FILES], room)
    return text and f"# The code as it is now, which you need not read again\n\n{text}"


def _in_feature(job: Job, known: Collection[str]) -> list[str]:
    scope = job.feature.scope
    scoped = list(GitIgnoreSpec.from_lines(scope).match_files(known)) if scope else []
    return [*_named(job.feature.behavior, known), *(scoped if len(scoped) <= _MOST_FILES else ())]


def _named(text: str, known: Collection[str]) -> list[str]:
    """Files that the text names by their path, as a module, or by a name that only one has."""
    found = []
    for word in dict.fromkeys(paths_in(text)):
        if word in known:
            found.append(word)
        elif "." in word:
            ends = (f"/{word}", f"{word.replace('.', '/')}.py")
            found += paths if len(paths := [path for path in known if path.endswith(ends)]) == 1 else ()
    return found


def _imported(tests: str, known: Collection[str]) -> list[str]:
    """Files whose name, or whose package's name, stands in one of the tests' imports."""
    words = dict.fromkeys(re.findall(r"[\w-]+", " ".join(_IMPORTING.findall(tests))))
    paths = defaultdict(list)
    for path in known if words else ():
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        paths[folder.rpartition("/")[2] if name in ("__init__", "index", "mod") else name].append(path)
    return [path for word in words if len(paths[word]) <= 2 for path in paths[word]]


async def _read_by_tester(job: Job) -> list[str]:
    with contextlib.suppress(KeyError):  # there was no tester, or it was an outside program
        messages = json.loads(await job.bus.get(job.dossier.threads["tester"]))["messages"]
        calls = [call for message in messages for call in message["calls"] if call["name"] == "read_file"]
        return [posixpath.normpath(str(call["arguments"].get("path"))) for call in calls]
    return []
