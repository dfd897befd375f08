"""The ways in which a project's commands start their runners, and new commands that start them alike."""

import fnmatch
import posixpath
import re
import shlex
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from greenline.gate.commands import programs
from greenline.gate.commands.trace import Invocation, Way, trace
from greenline.gate.known_runners.runner import Runner, Start, Wanted, folders_around, inside
from greenline.git.tree import Tree
from greenline.project_files import holds_cases


class Usual(NamedTuple):
    """A start of a runner in a command of the project."""

    runner: Runner
    start: Start
    way: Way

    def places(self, tree: Tree) -> list[str | None]:
        """What each of its operands names, where that is known."""
        operands = (each.words[0] for each in self.start.arguments if each.kind == "operand")
        return [self.runner.place(tree, self.start.folder, word) for word in operands if word not in ("$@", "$*")]

    def names(self, tree: Tree, path: str) -> bool:
        """Whether one of its operands takes in the file."""
        around = {path, posixpath.join(posixpath.dirname(path), "_"), *folders_around(path)}
        return not around.isdisjoint(self.places(tree))

    def without(self, *, filters: bool) -> "Usual":
        """It without the flags for coverage, and with `filters` also without those that pick tests by name."""
        kept = [each for each in self.start.arguments if each.flag not in self.runner.coverage]
        kept = [each for each in kept if not (filters and each.kind == "filter")]
        return self._replace(start=self.start._replace(arguments=tuple(kept)))

    async def commands(self, tree: Tree, wanted: Wanted, stop_early: bool = False) -> list[str]:
        """The commands that run the wanted tests."""
        start = self.start
        if stop_early:
            added = tuple(self.runner.argument((word,)) for word in self.runner.stop_early)
            start = start._replace(arguments=(*added, *start.arguments))
        return [self._command(arguments) for arguments in await self.runner.select(tree, start, wanted)]

    def command_for_share(self, number: int, count: int) -> str:
        """Return the command that runs one share of the tests that this start would run. The first is number 1."""
        own = [word for argument in self.start.arguments for word in argument.words]
        return self._command([f"{self.runner.share}={number}/{count}", *own])

    def _command(self, arguments: Sequence[str]) -> str:
        own = {word for argument in self.start.arguments for word in argument.words}
        words = [*map(_quoted, self.start.head), *(_quoted(w) if w in own else shlex.quote(w) for w in arguments)]
        prepared = [(folder, " ".join(map(_quoted, step))) for folder, step in self.way.prepared]
        steps, here = [], ""
        for folder, text in (*prepared, (self.start.folder, " ".join(words))):
            if folder != here:
                steps.append(f"cd {shlex.quote(posixpath.relpath(folder or '.', here or '.'))}")
            steps.append(text)
            here = folder
        return " && ".join(steps)


async def usual_starts(tree: Tree, commands: Iterable[str | None]) -> list[Usual]:
    """Those that can be repeated outside their script."""
    found = []
    for command in dict.fromkeys(filter(None, commands)):
        for invocation in (await trace(tree, command)).invocations:
            if invocation.runner and not invocation.way.guessed and not _substitutes(invocation):
                start = start_of(tree, invocation.runner, invocation)
                found.append(Usual(invocation.runner, start._replace(head=_head(invocation)), invocation.way))
    return found


def start_of(tree: Tree, runner: Runner, invocation: Invocation) -> Start:
    def names_tests(word: str) -> bool:
        path = inside(invocation.folder, word.removesuffix("...").partition("::")[0])
        place = (runner.place(tree, invocation.folder, word) or path).partition("::")[0]
        if word in ("$@", "$*") or holds_cases(place) or (path in tree.folders and tree.has_tests_under(path)):
            return True
        return "*" in word and any(map(holds_cases, fnmatch.filter(tree.tests, path.replace("**/", "*"))))

    head, arguments = invocation.words[: invocation.arguments_at], invocation.words[invocation.arguments_at :]
    return Start(invocation.folder, head, runner.arguments(arguments, names_tests))


def _head(invocation: Invocation) -> tuple[str, ...]:
    """Return the words that start its runner from outside its script."""
    head, runner = invocation.words[: invocation.arguments_at], invocation.runner
    if invocation.way.packaged and runner:
        head = programs.outside_package(head, [runner.name] if runner.from_npm else [])
    return programs.within(invocation.way.launchers, head)


def _substitutes(invocation: Invocation) -> bool:
    words = [*invocation.words, *(word for _, step in invocation.way.prepared for word in step)]
    return any("$(" in word or "`" in word for word in words)


def _quoted(word: str) -> str:
    """A variable stays one, and an assignment too."""
    name, value = (f"{given[1]}=", given[2]) if (given := programs.ASSIGNMENT.match(word)) else ("", word)
    expands = re.search(r"\$[\w{]", value) and not re.search(r'["`\\]', value)
    return name + (f'"{value}"' if expands else shlex.quote(value))
