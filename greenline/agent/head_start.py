"""What an agent would spend its first calls on: its test, how that fails, and the code that matters.

All of it is sent again with every call of the conversation, so a large file is shown only in its relevant parts.
"""

import contextlib
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from pathspec import GitIgnoreSpec

from greenline.agent.brief import command_of
from greenline.agent.context import files_named, readable_files, request_words
from greenline.agent.excerpts import Span
from greenline.agent.job import Job
from greenline.agent.selection import MOST_FILES, WORD, Selection, is_code
from greenline.agent.text import fenced, paragraphs
from greenline.project_files import is_reserved, is_source, is_test_file
from greenline.run_output import essentials
from greenline.sandbox.process import clip

_CHARACTERS = 32_000  # and at most about a quarter of the context
_OUTPUT_CHARACTERS = 4000
_SMALL_PROJECT = 60  # source files; in a larger one, nearly every plain word is the name of something
_SURE_NAME = re.compile(r"(?<=`)\w+(?=[`(])|\b[^\W_]\w*_\w+|\b\w*[a-z][A-Z]\w*", re.A)
_LIKELY_NAME = re.compile(rf"{_SURE_NAME.pattern}|(?<=[`.])\w+|\w+(?=[`(])|\b_\w+", re.A)
_CALLED = re.compile(r"\b([A-Za-z_]\w{2,})\(", re.A)
_ROUTE = re.compile(r"(?<![\w/.<*>:])/[A-Za-z][\w-]*", re.A)
_QUOTED = re.compile(r'["“]([^"“”\n]{4,60})["”]')
_DIFF_HEADER = re.compile(r"^((diff --git|index|new file mode) .*|--- /dev/null)\n", re.M)
_IMPORTING = re.compile(r"^\+?\s*(?:from|import|use|mod|#include)\b.*|.*\brequire\b.*|^\+?\} from .*", re.M)


async def head_start(job: Job) -> str:
    """For a developer."""
    if job.interrupted:  # the files have moved on
        return ""
    dossier, room = job.dossier, _room(job)
    untried = not (dossier.attempt or dossier.feedback or dossier.needs_test)
    failure = essentials(await job.gate.failing_output(job, command_of(job))) if untried else ""
    in_command = files_named(command_of(job) or "", await readable_files(job))

    changed = await _changed(job)
    changed_tests = [path for path in changed if path in dossier.locked or is_test_file(path)]
    tests = await _diff(job, changed_tests, room // 2) or await _given_tests(job, in_command, failure)
    own_work = await _diff(job, [path for path in changed if path not in changed_tests], room // 4)

    code = await _named_code(job, tests)
    for path in in_command:
        code.add_file(path)
    for path, span in await _read_by_tester(job, code.known):
        code.add_read(path, span)
    if not code.paths:
        for path in _imported(tests, code.known):
            code.add_read(path, None)
    source = await code.text(room - len(tests) - len(own_work))
    return paragraphs(
        source and f"# The code as it is now, which you need not read again\n\n{source}",
        own_work and f"# Your work so far\n{own_work}",
        tests and f"# The tests, which you need not read again\n{tests}",
        failure and f"# How the command fails now\n{fenced(clip(failure, min(_OUTPUT_CHARACTERS, room // 8)))}",
    )


async def testers_head_start(job: Job) -> str:
    """For a tester: the code that the feature names, and the tests written so far or else those named after it."""
    room = _room(job) // 2
    code = await _named_code(job, "")
    source = await code.text(room)
    own = await _diff(job, list(filter(is_test_file, await _changed(job))), room)
    existing = "" if own else await _tests_named_after(job, code.names)
    return paragraphs(
        source and f"# The code as it is now, which you need not read again\n\n{source}",
        existing and f"# Tests that are named after that code\n\n{existing}",
        own and f"# Your tests as they are now\n{own}",
    )


def _room(job: Job) -> int:
    return min(_CHARACTERS, job.view.settings.context_tokens)


async def _changed(job: Job) -> list[str]:
    return [change.path for change in await job.store.changes(job.base.commit, job.work.commit)]


async def _diff(job: Job, paths: Sequence[str], room: int) -> str:
    if not paths:
        return ""
    store = job.store
    inside = [f"--relative={store.source.folder}/"] if store.source.folder else []
    chosen = [store.git.from_top(path) for path in paths[:100]]
    done = await store.git.run("diff-tree", "-p", *inside, job.base.commit, job.work.commit, "--", *chosen)
    return fenced(clip(_DIFF_HEADER.sub("", done.stdout.decode(errors="replace")), room))


async def _given_tests(job: Job, in_command: Iterable[str], failure: str) -> str:
    """The tests that the user's command runs. Of a large file, only those that the command or the failure names."""
    tests = Selection(job, set(filter(is_test_file, in_command)))
    words = WORD.findall(f"{command_of(job)} {failure}") if tests.known else []
    await tests.add_definitions([word for word in words if word.lower().startswith("test")])
    for path in sorted(tests.known):
        tests.add_read(path, None)
    return await tests.text(_room(job) // 2)


async def _tests_named_after(job: Job, names: Sequence[str]) -> str:
    tests = Selection(job, set(filter(is_test_file, await readable_files(job))))
    await tests.add_definitions(form for name in names for form in (f"test_{name}", f"Test{name[0].upper()}{name[1:]}"))
    return await tests.text(_room(job) // 4)


async def _named_code(job: Job, tests: str) -> Selection:
    """The code that the feature's words name, or else what the tests call. In a small project, any word may count."""
    known = await readable_files(job)
    code = Selection(job, {path for path in known if not (is_test_file(path) or is_reserved(path))})
    words, scope = request_words(job), job.feature.scope
    is_small = sum(map(is_source, code.known)) <= _SMALL_PROJECT
    await code.add_definitions((_LIKELY_NAME if is_small else _SURE_NAME).findall(words))
    await code.add_strings([*_ROUTE.findall(f"{words} {tests}"), *_QUOTED.findall(words)])
    scoped = sorted(GitIgnoreSpec.from_lines(scope).match_files(code.known)) if scope else []
    for path in [*files_named(words, code.known), *(scoped if len(scoped) <= MOST_FILES else ())]:
        code.add_file(path)
    if not code.paths:
        await code.add_definitions([*_CALLED.findall(tests), *(WORD.findall(words) if is_small else ())])
    return code


def _imported(tests: str, known: Collection[str]) -> list[str]:
    """Files whose name, or whose package's name, stands in one of the tests' imports."""
    words = dict.fromkeys(re.findall(r"[\w-]+", " ".join(_IMPORTING.findall(tests))))
    paths = defaultdict(list)
    for path in sorted(known) if words else ():
        folder, _, name = path.rpartition(".")[0].rpartition("/")
        paths[folder.rpartition("/")[2] if name in ("__init__", "index", "mod") else name].append(path)
    return [path for word in words if len(paths[word]) <= 2 for path in paths[word]]


async def _read_by_tester(job: Job, known: Collection[str]) -> list[tuple[str, Span | None]]:
    """Each file that the tester read, with the range if it asked for one, and the code that its commands name."""
    with contextlib.suppress(KeyError):  # there was no tester, or it was an outside program
        messages = json.loads(await job.bus.get(job.dossier.threads["tester"]))["messages"]
        calls = [call for message in messages for call in message["calls"]]
        reads = [call["arguments"] for call in calls if call["name"] == "read_file"]
        commands = " ".join(str(call["arguments"].get("command", "")) for call in calls)
        ranges = [(posixpath.normpath(str(read.get("path"))), _range_of(read)) for read in reads]
        return [*ranges, *((path, None) for path in files_named(commands, known) if is_code(path))]
    return []


def _range_of(read: dict[str, object]) -> Span | None:
    first, last = read.get("first_line", 1), read.get("last_line")
    return (first, last) if isinstance(first, int) and isinstance(last, int) and 0 < first <= last else None
