"""What a developer would spend its first calls on: its test, how that fails, and the files that matter."""

import contextlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection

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
    room = min(_CHARACTERS, job.view.settings.context_tokens)
    known = await job.store.files(job.work.commit)
    named = _named(f"{dossier.verification or ''} {feature.verification or ''}", known)
    tests = [path for path in dict.fromkeys([*dossier.locked, *named]) if path in dossier.locked or is_test_file(path)]
    test_text = await files_shown(job, tests[:_MOST_FILES], room // 2)
    untried = not (dossier.attempt or dossier.feedback or dossier.needs_test)
    output = uncoloured(await job.gate.failing_output(job)).strip() if untried else ""

    scoped = list(GitIgnoreSpec.from_lines(feature.scope).match_files(known)) if feature.scope else []
    likely = [
        *_named(feature.behavior, known),
        *(scoped if len(scoped) <= _MOST_FILES else ()),
        *named,
        *await _read_by_tester(job),
        *_imported(test_text, known),
    ]
    code = [path for path in dict.fromkeys(likely) if path in known and not (is_test_file(path) or is_reserved(path))]
    files = paragraphs(test_text, await files_shown(job, code[:_MOST_FILES], room - len(test_text)))
    return paragraphs(
        output and f"# How the command fails now\n{fenced(clip(output, min(_OUTPUT_CHARACTERS, room // 8)))}",
        files and f"# Files as they are now, which you need not read again\n\n{files}",
    )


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
