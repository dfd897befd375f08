"""A command for tests that came without one. It starts the runner as the project's own commands do."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence

from greenline.gate.commands.manner import Manner
from greenline.gate.commands.starts import Usual, usual_starts
from greenline.gate.known_runners import RUNNERS
from greenline.gate.known_runners.runner import Runner, Wanted, folders_around, nearest
from greenline.git.tree import Tree

_MOST_CHARACTERS = 60_000  # of the names in one command; the kernel takes twice that


def joined(commands: Iterable[str | None]) -> str:
    """One command that passes if all do."""
    distinct = list(dict.fromkeys(filter(None, commands)))
    if len(distinct) == 1:
        return distinct[0]
    return " && ".join(f"( {each}\n)" if re.search(r"[#\n]", each) else f"( {each} )" for each in distinct)


async def command_for(
    tree: Tree, test_files: Sequence[str], usual: Iterable[str | None] = (), *, stop_early: bool = False
) -> str:
    """Runs just these files, with the launcher and flags of the `usual` commands. Empty if no runner is known.

    With `stop_early` it ends at the first failure, and takes the files in the given order where the runner does.
    """
    paths = test_files if stop_early else sorted(test_files)
    return await _command(tree, await _by_start(tree, dict.fromkeys(paths, ()), usual), stop_early)


async def command_for_tests(
    tree: Tree,
    test_ids: Iterable[str],
    usual: Iterable[str | None] = (),
    *,
    stop_early: bool = False,
    are_new: bool = False,
) -> str:
    """Runs these tests: by name where the runner can, or else their files. Empty unless it can run every one.

    An entry of a report's `broken` stands for its whole file. Tests with like names may run too. Of a whole file, only
    what the usual command's filter lets through is run, unless the tests `are_new`.
    """
    tests = sorted(test_ids)
    too_long = sum(map(len, tests)) > _MOST_CHARACTERS
    names: dict[str, list[str]] = defaultdict(list)
    for test in tests:
        scope, _, name = test.partition("::")
        if not (files := await _files_of(tree, scope, name)):
            return ""
        for path in files:
            names[path].append("" if too_long or name.endswith(" > ") else name)
    wanted = {path: each if all(each) else () for path, each in names.items()}
    groups = await _by_start(tree, wanted, usual, keeps_filters=not are_new)
    placed = {path for group in groups.values() for path in group}
    return await _command(tree, groups, stop_early) if placed == set(names) else ""


async def starts_as_usual(tree: Tree, command: str, usual: Iterable[str | None]) -> bool:
    """Whether each runner in a derived command is started as one of the `usual` commands does it, and not guessed."""
    known = {each.runner for each in await usual_starts(tree, usual)}
    needed = {each.runner for each in await usual_starts(tree, [command])}
    return bool(needed) and needed <= known


async def start_for(tree: Tree, path: str, starts: Sequence[Usual], by_name: bool = False) -> Usual | None:
    """The start that fits a file best. One whose operands take in the file is preferred, then the innermost."""
    runners = await _claimants(tree, path, by_name)
    fitting = [each for each in starts if each.runner in runners and each.start.folder in folders_around(path)]
    fitting.sort(key=lambda each: (not each.names(tree, path), -len(each.start.folder), runners.index(each.runner)))
    return _in_its_folder(tree, path, fitting[0]) if fitting else None


async def _files_of(tree: Tree, scope: str, name: str) -> list[str]:
    if scope in tree.files:
        return [scope]
    return [path for runner in RUNNERS.values() for path in await runner.files_of(tree, scope, name)]


async def _by_start(
    tree: Tree, wanted: Wanted, usual: Iterable[str | None], keeps_filters: bool = False
) -> dict[Usual, Wanted]:
    starts = await usual_starts(tree, usual) if wanted else []
    groups: dict[Usual, dict[str, Sequence[str]]] = defaultdict(dict)
    for path, names in wanted.items():
        if found := await start_for(tree, path, starts, bool(names)) or await _default(tree, path, bool(names)):
            groups[found.without(filters=bool(names) or not keeps_filters)][path] = names
    return dict(groups)


async def _command(tree: Tree, groups: dict[Usual, Wanted], stop_early: bool) -> str:
    commands = [each for usual, wanted in groups.items() for each in await usual.commands(tree, wanted, stop_early)]
    return Manner(stop_early=stop_early).before(joined(commands)) if commands else ""


async def _claimants(tree: Tree, path: str, by_name: bool) -> list[Runner]:
    text = await tree.text(path)
    return [runner for runner in RUNNERS.values() if runner.claims(path, text) or (by_name and runner.is_root(path))]


async def _default(tree: Tree, path: str, by_name: bool) -> Usual | None:
    """For a runner that no usual command starts. The package's own `test` script may still show how."""
    for runner in await _claimants(tree, path, by_name):
        if default := await runner.default(tree, path):
            folder, plain = default
            commands = [f"cd {shlex.quote(folder or '.')} && {each}" for each in ("npm test", plain)]
            starts = await usual_starts(tree, commands if runner.from_npm else commands[1:])
            return _in_its_folder(tree, path, next(each for each in starts if each.runner is runner))
    return None


def _in_its_folder(tree: Tree, path: str, usual: Usual) -> Usual:
    if not usual.runner.manifest:
        return usual
    return usual._replace(start=usual.start._replace(folder=nearest(tree, path, usual.runner.manifest)))
