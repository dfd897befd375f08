"""Reads a command that only selects tests, so that another run of the same runner can answer for it.

Two commands have the same `way` if they differ in nothing that could change a test's result. A word that is not
understood stays in the way, so its command is taken to be like no other.
"""

import posixpath
import shlex
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from greenline.gate.commands import programs, shell
from greenline.gate.commands.starts import start_of
from greenline.gate.commands.trace import Invocation, json_object, trace
from greenline.gate.known_runners import RUNNERS
from greenline.gate.known_runners.runner import Runner, inside
from greenline.git.tree import Tree

BY_PACKAGE = tuple(name for name, runner in RUNNERS.items() if not runner.by_file)  # their tests' ids name no file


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
            return Invocation.of("", words)
        case [["cd", folder], words] if not folder.startswith(("/", "-")):
            return Invocation.of(inside("", folder), words)
    return None


def only_runs_tests(command: str) -> bool:
    found = _invocation(command)
    return bool(found and found.runner)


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
    scripted = found.runner is None
    runner = found.runner or await _runner_of_script(tree, found)
    if runner is None:
        return None
    if scripted:
        at = found.words.index("test") + 1
        passed_on = found.words[at + (found.words[at : at + 1] == ("--",)) :]
        found = found._replace(words=(*found.words[:at], "--", *passed_on), arguments_at=at + 1)
    start = start_of(tree, runner, found)
    shaping: list[str] = []
    operands: dict[str, str] = {}
    for argument in start.arguments:
        word = argument.words[0]
        if argument.kind == "operand" and (place := runner.place(tree, found.folder, word)) is not None:
            operands[word] = place
        elif argument.kind in ("operand", "other"):
            shaping += argument.words
    if not operands and runner.default_operand:
        operands[runner.default_operand] = runner.place(tree, found.folder, runner.default_operand) or found.folder
    head = ["python" if word == "python3" else word for word in start.head]
    return Selection(
        runner=runner.name,
        folder=found.folder,
        way=(*head, *shaping),
        start=(*start.head, *(word for word in start.flags() if word in runner.needed), *shaping),
        operands=tuple(operands),
        places=tuple(operands.values()),
        filtered=any(argument.kind == "filter" for argument in start.arguments),
        by_file=runner.by_file and not scripted,
    )


async def _runner_of_script(tree: Tree, found: Invocation) -> Runner | None:
    """For `npm test`, where that script is one runner and nothing else."""
    manager, *words = programs.launched(found.words) or [""]
    if manager not in programs.PACKAGE_MANAGERS or (words[:1] != ["test"] and words[:2] != ["run", "test"]):
        return None
    scripts = json_object(await tree.text(posixpath.join(found.folder, "package.json"))).get("scripts")
    if not isinstance(scripts, dict) or "pretest" in scripts or "posttest" in scripts:
        return None
    script = _invocation(str(scripts.get("test")))
    return script.runner if script else None
