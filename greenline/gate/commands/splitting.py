"""Cuts a check into parts that can run side by side: some test files each, and one part for all else."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from greenline.gate.commands.inferred import joined, start_for
from greenline.gate.commands.manner import Manner
from greenline.gate.commands.selection import only_runs_tests
from greenline.gate.commands.starts import Usual, usual_starts
from greenline.gate.commands.trace import trace
from greenline.gate.known_runners import RUNNERS
from greenline.gate.known_runners.runner import Runner, folders_around
from greenline.git.tree import Tree

_MEASURING_LAUNCHERS = {"coverage", "c8", "nyc"}
_THRESHOLD = re.compile(r"fail[-_]under|[tT]hreshold|test-coverage-")
_MAY_HOLD_THRESHOLD = re.compile(
    r"pyproject\.toml|setup\.cfg|tox\.ini|pytest\.\w+|\.coveragerc|\.simplecov|package\.json|bunfig\.toml"
    r"|(jest|vitest?)\.config\.\w+"
)


class Split(NamedTuple):
    parts: tuple[str, ...]  # one for each group, and empty for a group with no file for a runner that is split
    rest: str  # the check without the runners that are split. Empty if nothing is left of it.


async def split(tree: Tree, check: str, groups: Sequence[Sequence[str]]) -> Split | None:
    """None if no runner of the check can be split, so that the parts say what its one run would.

    The groups hold the test files of which the check's report tells, and no other. The files of a runner that
    cannot be split are left to `rest`, which needs the hooks of `run_reporting`.
    """
    starts = await usual_starts(tree, [check])
    known = {path for group in groups for path in group}
    splitting = {each.runner for each in await _splittable(tree, check) if not _may_load_more(tree, each, known)}
    by_group = [await _by_start(tree, group, starts) for group in groups]
    splitting &= {usual.runner for found in by_group for usual in found if usual}
    has_stray_file = any(None in found for found in by_group)
    if not splitting or has_stray_file:
        return None
    parts = []
    for found in by_group:
        commands = []
        for usual, paths in found.items():
            if usual and usual.runner in splitting:
                commands += await usual.without(filters=False).commands(tree, dict.fromkeys(paths, ()))
        parts.append(joined(commands))
    return Split(tuple(parts), _rest(check, splitting))


async def split_in_shares(tree: Tree, check: str, most: int) -> Split | None:
    """Split a check whose files are not known: each part has its runner find them all, and run one share."""
    parts, splitting = list[str](), set[Runner]()
    for usual in await _splittable(tree, check):
        if (count := min(most, _files_to_share(tree, usual))) > 1:
            plain = usual.without(filters=False)
            parts += [plain.command_for_share(number, count) for number in range(1, count + 1)]
            splitting.add(usual.runner)
    return Split(tuple(parts), _rest(check, splitting)) if parts else None


async def without_tests(tree: Tree, check: str) -> str:
    """Return the command for the check's other steps. It is empty if there are none, or if tests would still run."""
    runners = [RUNNERS[name] for name in (await trace(tree, check)).runners]
    can_leave_out = all(runner.splits and runners.count(runner) == 1 for runner in runners)
    return _rest(check, runners) if runners and can_leave_out else ""


def _may_load_more(tree: Tree, usual: Usual, known: set[str]) -> bool:
    """A file in which no test runs is in no report. The check still loads it, and fails if that fails."""
    return not usual.runner.times_every_file and not known.issuperset(_likely_files(tree, usual))


def _files_to_share(tree: Tree, usual: Usual) -> int:
    """A start has no files to share if one of its operands is unclear."""
    places, operands = usual.places(tree), [each for each in usual.start.arguments if each.kind == "operand"]
    is_clear = None not in places and len(places) == len(operands)
    return len(_likely_files(tree, usual)) if usual.runner.share and is_clear else 0


def _likely_files(tree: Tree, usual: Usual) -> list[str]:
    """Return the files that a start is likely to find, by their names."""
    pattern, places = usual.runner.collected, usual.places(tree)
    near = (path for path in tree.tests if usual.start.folder in folders_around(path))
    found = (path for path in near if pattern and re.search(pattern, path))
    return [path for path in found if not places or None in places or usual.names(tree, path)]


def _rest(check: str, splitting: Collection[Runner]) -> str:
    # `go test` also compiles and vets the packages that have no tests.
    if only_runs_tests(check) and all(runner.by_file for runner in splitting):
        return ""
    return Manner(without=tuple(sorted(runner.name for runner in splitting))).before(check)


async def _splittable(tree: Tree, check: str) -> list[Usual]:
    traced = await trace(tree, check)
    alone = [each for each in await usual_starts(tree, [check]) if traced.runners.count(each.runner.name) == 1]
    return [each for each in alone if await _can_split(tree, each, "coverage" in traced.programs)]


async def _by_start(tree: Tree, group: Sequence[str], starts: Sequence[Usual]) -> dict[Usual | None, list[str]]:
    found: dict[Usual | None, list[str]] = defaultdict(list)
    for path in sorted(group):
        found[await start_for(tree, path, starts)].append(path)
    return found


async def _can_split(tree: Tree, usual: Usual, reports_coverage: bool) -> bool:
    runner, start = usual.runner, usual.start
    words = [*start.head, *start.flags()]
    # Files cannot stand for a part of a file, a share of the suite, or tests that are found in other files.
    picks_otherwise = any("::" in each.words[0] for each in start.arguments if each.kind == "operand")
    picks_otherwise |= any(re.search(r"doctest|^--(shard|doc|changed|onlyChanged|lf)\b", word) for word in words)
    picks_otherwise |= not runner.by_file and any(each.kind == "filter" for each in start.arguments)
    if not runner.splits or picks_otherwise or usual.way.is_incomplete:
        return False
    # Coverage is judged on the whole run.
    if reports_coverage or _MEASURING_LAUNCHERS.intersection(start.head) or "-coverprofile" in " ".join(words):
        return False
    settings = [path for path in tree.files if _MAY_HOLD_THRESHOLD.fullmatch(posixpath.basename(path))]
    near = [path for path in settings if posixpath.dirname(path) in ("", start.folder)]
    texts = [" ".join(words), *[await tree.text(path) for path in near]]
    measures = any(each.flag in runner.coverage for each in start.arguments)
    measures |= any(
        re.search(r"--cov\b|collectCoverage\b|enabled: *true|SimpleCov|^coverage *=", t, re.M) for t in texts
    )
    return not (measures and any(map(_THRESHOLD.search, texts)))
