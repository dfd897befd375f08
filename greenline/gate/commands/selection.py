"""Reads a command that only selects tests, so that another run of the same runner can answer for it.

Two commands have the same `way` if they differ in nothing that could change a test's result. A word that is not
understood stays in the way, so its command is taken to be like no other.
"""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from greenline.gate.commands import programs, shell
from greenline.gate.commands.trace import Invocation, json_object, trace
from greenline.git.tree import Tree

_QUIET = r"-[qv]+|--quiet|--verbose|--(no-)?colou?rs?(=\w+)?"
_HARMLESS = {  # flags that change only what is printed, or how soon a red run stops
    "pytest": rf"{_QUIET}|-[qvxsl]+|-r[a-zA-Z]+|--(tb|durations|maxfail|junit-?xml|cov-report)=\S*|--cov(=\S+)?"
    r"|--no-header|--exitfirst|--disable-warnings|-n(\d+|auto)",
    "unittest": rf"{_QUIET}|-[bf]|--buffer|--failfast|discover",
    "jest": rf"{_QUIET}|--silent|--ci|--bail",
    "vitest": rf"{_QUIET}|--silent|--run|run",
    "mocha": rf"{_QUIET}|--bail|--reporter=\w+",
    "node": r"--test-reporter=(spec|tap|dot)",
    "go": r"-v|-count=1|-failfast",
    "cargo": rf"{_QUIET}|--no-fail-fast",
}
_HARMLESS_PAIR = re.compile(r"-p no:cacheprovider|(-n|--tb|--durations|--maxfail|--cov|--cov-report) [^-].*")
_FILTERS = {
    "pytest": ("-k",),
    "unittest": ("-k",),
    "jest": ("-t", "--testNamePattern"),
    "vitest": ("-t", "--testNamePattern"),
    "mocha": ("-g", "--grep", "-f", "--fgrep"),
    "node": ("--test-name-pattern",),
    "go": ("-run",),
    "cargo": ("--test",),
}
_SWITCHES = re.compile(r"--test|--strict-\w+|--doctest-modules|--exit|--runInBand|-race|-short|--locked|--offline|--")
BY_PACKAGE = ("go", "cargo")  # their tests' ids name no file


class Selection(NamedTuple):
    runner: str
    folder: str
    way: tuple[str, ...]  # the variables, launchers and flags
    start: tuple[str, ...]  # the words, without those that select
    operands: tuple[str, ...]  # the words that name files, folders, packages or tests
    places: tuple[str, ...]  # the same from the repository's root, as the tests' ids begin
    filtered: bool  # it also picks tests by name
    by_file: bool  # its `places` say which tests of a report it would run

    @property
    def family(self) -> tuple[str, tuple[str, ...]]:
        return self.folder, self.way


@lru_cache(maxsize=8192)
def _invocation(command: str) -> Invocation | None:
    match shell.literal_commands(command):
        case [words]:
            return Invocation("", tuple(words))
        case [["cd", folder], words] if not folder.startswith(("/", "-")):
            return Invocation(_path("", folder), tuple(words))
    return None


def only_runs_tests(command: str) -> bool:
    found = _invocation(command)
    words = programs.launched(found.words) if found else []
    return bool(words and programs.runner(words))


async def selection(tree: Tree, command: str) -> Selection | None:
    """None if the command does anything else."""
    found = _invocation(command)
    return await _read(tree, found) if found else None


async def selections_in(tree: Tree, command: str) -> list[Selection]:
    """The runs of tests on a command's way, where nothing but their own words shapes them."""
    traced = await trace(tree, command)
    found = [] if traced.exports else [await _read(tree, each) for each in traced.invocations]
    return list(filter(None, found))


def union(selections: Sequence[Selection]) -> tuple[str, Selection]:
    """One command that runs the tests of all, which are of one family."""
    first = selections[0]
    pairs = {pair for each in selections for pair in zip(each.places, each.operands, strict=True)}
    places = {place for place, _ in pairs}
    # pytest drops a folder or a file from the run if something inside it is named too.
    outer = {place: word for place, word in sorted(pairs) if places.isdisjoint(list(enclosing(place))[1:])}
    if not all(each.places for each in selections):
        outer = {}
    command = shlex.join([*first.start, *outer.values()])
    whole = first._replace(operands=tuple(outer.values()), places=tuple(outer), filtered=False)
    return (f"cd {shlex.quote(first.folder)} && {command}" if first.folder else command), whole


def enclosing(place: str) -> Iterator[str]:
    """A test's id or a place, then each class, file and folder around it, out to the root."""
    yield place
    path, *names = place.partition("[")[0].split("::")
    yield from filter(place.__ne__, ("::".join([path, *names[:count]]) for count in range(len(names), -1, -1)))
    while path.strip("/"):
        yield (path := posixpath.dirname(path))


async def _read(tree: Tree, found: Invocation) -> Selection | None:
    folder, words = found.folder, list(found.words)
    if not (launched := programs.launched(words)):
        return None
    scripted = launched[0] in programs.PACKAGE_MANAGERS
    runner = await _runner_of_script(tree, folder, launched) if scripted else programs.runner(launched)
    if runner is None:
        return None
    names = ("test",) if scripted or runner in BY_PACKAGE else (runner, "py.test", "test", "tsx")
    if (at := next((at for at, word in enumerate(words) if programs.program(word) in names), None)) is None:
        return None
    start, rest = words[: at + 1], words[at + 1 :]
    if scripted:
        start, rest = [*start, "--"], rest[rest[:1] == ["--"] :]
    way = ["python" if word == "python3" else word for word in start]
    operands: dict[str, str] = {}
    filtered = takes_value = False
    while rest:
        word = rest.pop(0)
        if runner == "pytest" and rest and _HARMLESS_PAIR.fullmatch(f"{word} {rest[0]}"):
            del rest[0]
            continue
        if word.partition("=")[0] in _FILTERS[runner]:
            filtered, takes_value, rest = True, False, rest["=" not in word :]
        elif not takes_value and (place := _place(tree, runner, folder, word)) is not None:
            operands[word] = place
        elif not takes_value and runner == "cargo" and word[:1] != "-":
            filtered = True
        elif re.fullmatch(_HARMLESS[runner], word) and not (takes_value and word[:1] != "-"):
            start += [word] if word in ("run", "--run") else []  # or vitest would watch
            takes_value = False
        else:
            start.append(word)
            way.append(word)
            takes_value = word[:1] == "-" and "=" not in word and not _SWITCHES.fullmatch(word)
    if runner == "go" and not operands:
        operands["."] = posixpath.join(folder, "_")
    by_file = not scripted and runner not in BY_PACKAGE
    places = tuple(operands.values())
    return Selection(runner, folder, tuple(way), tuple(start), tuple(operands), places, filtered, by_file)


async def _runner_of_script(tree: Tree, folder: str, words: Sequence[str]) -> str | None:
    """For `npm test`, where that script is one runner and nothing else."""
    scripts = json_object(await tree.text(posixpath.join(folder, "package.json"))).get("scripts")
    if not isinstance(scripts, dict) or "pretest" in scripts or "posttest" in scripts:
        return None
    script = str(scripts.get("test"))
    if (list(words[1:2]) != ["test"] and list(words[1:3]) != ["run", "test"]) or not only_runs_tests(script):
        return None
    found = _invocation(script)
    return programs.runner(programs.launched(found.words)) if found else None


def _place(tree: Tree, runner: str, folder: str, word: str) -> str | None:
    if word[:1] in "-/" or runner == "cargo":
        return None
    if runner == "go":  # a package alone stands for its folder's own files, and `...` for all below
        path = _path(folder, word.removesuffix("..."))
        known = word[0] == "." and path in tree.folders
        return None if not known else path if word.endswith("...") else posixpath.join(path, "_")
    name, mark, test = word.partition("::")
    path = _path(folder, name)
    if path in tree.files or (path in tree.folders and runner != "unittest"):
        return path + mark + test
    parts = word.split(".") if runner == "unittest" else []
    for count in range(len(parts), 0, -1):
        if (path := _path(folder, "/".join(parts[:count]) + ".py")) in tree.files:
            return "::".join([path, *parts[count:]])
    return None


def _path(folder: str, name: str) -> str:
    path = posixpath.normpath(posixpath.join(folder, name))
    return "" if path == "." else path
