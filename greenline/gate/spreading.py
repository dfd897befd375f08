"""Spreads one run of the check over all slots, where the user has said that its files of tests are independent."""

import heapq
import posixpath
from collections.abc import Mapping, Sequence

from greenline.gate.commands.splitting import Split, split, split_in_shares
from greenline.gate.last_check import Kept
from greenline.gate.proof.side import Sides
from greenline.gate.protection.manifests import is_manifest
from greenline.gate.results import Report, RunResult, Step
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.project_files import holds_cases, is_test_source

_SHORTEST_PART = 2.0  # seconds; starting a runner costs about as much
_WORTH_SPREADING = 30.0  # seconds
_SHARE_WORTH_IT = 0.75  # of the check's time, at most, that is left once it is spread


async def parts_of(store: Store, commit: str, check: str, known: Kept | None, slots: int) -> Split | None:
    """Return commands that together run the check on `commit`, or None if they might not add up to it.

    `known` is an earlier run, which says where the tests are and how long they take. Where there is none, or the
    runner may now find other files, it is left to deal them out itself.
    """
    tree = await Tree.at(store, commit)
    if known is None:
        return await split_in_shares(tree, check, slots)
    report, seconds = known.run.report, known.run.seconds_by_file
    with_tests = set(report.files.values()) if report else set()
    count = min(slots, len(with_tests), int(known.run.seconds / _SHORTEST_PART))
    if count < 2 or not report or report.tests.keys() - report.files.keys():
        return None
    if (added := await _added_files(store, known.tree, commit, seconds)) is not None:
        usual = sum(seconds.values()) / len(seconds)
        files = {path: seconds.get(path, usual) for path in (*with_tests, *added) if path in tree.files}
        groups = balanced(files, count) or [[]]
        groups[0] += (seconds.keys() - with_tests) & tree.files.keys()  # alone, they would look like a run gone wrong
        if by_duration := await split(tree, check, groups):
            return by_duration
    return await split_in_shares(tree, check, count)


async def advice_to_split(store: Store, commit: str, known: RunResult, slots: int) -> str | None:
    """Return words for a user whose check is slow and could be spread. `known` is its run on the commit."""
    if known.seconds < _WORTH_SPREADING:
        return None
    if not await parts_of(store, commit, known.command, Kept(tree=commit, run=known), slots):
        return None
    by_file = known.seconds_by_file
    longest = max(sum(by_file[path] for path in group) for group in balanced(by_file, slots))
    spread = known.seconds - sum(by_file.values()) + longest
    if spread > known.seconds * _SHARE_WORTH_IT:
        return None
    return (
        f"the check takes {known.seconds:.0f} s, and would take about {spread:.0f} s over {slots} slots. "
        "If its files of tests do not depend on one another, set split_check = true."
    )


async def _added_files(store: Store, old: str, new: str, known: Mapping[str, float]) -> list[str] | None:
    """Return the further files that the runner would find. Where only the runner could tell, return None."""
    sides, folders = Sides(store, new, new, (), known), {posixpath.dirname(path) for path in known}
    added = []
    for path, was, blob in await store.changes(old, new):
        name = posixpath.basename(path)
        if is_manifest(path) or name == "conftest.py" or ".config." in name or name.endswith((".ini", ".toml")):
            return None
        if blob and path not in known and await sides.holds_tests(path):
            if not (holds_cases(path) and posixpath.dirname(path) in folders):
                return None
            added.append(path)
        elif not was and is_test_source(path):  # the runner may load it all the same
            return None
    return added


def balanced(seconds: Mapping[str, float], count: int) -> list[list[str]]:
    """Deal the files out, the longest first, each to the group that has least to do."""
    groups: list[tuple[float, int, list[str]]] = [(0, number, []) for number in range(count)]
    for path in sorted(seconds, key=lambda path: (-seconds[path], path)):
        spent, number, paths = groups[0]
        heapq.heapreplace(groups, (spent + seconds[path], number, [*paths, path]))
    return [paths for _, _, paths in sorted(groups, key=lambda group: group[1]) if paths]


def as_one_run(command: str, parts: Sequence[RunResult]) -> RunResult:
    """Return the run that the parts make up. Its time is their sum, which is what the check costs."""
    reports = [part.report for part in parts if part.report]
    # A step that is no test has the name that it has in the whole check, and a part's own text names nothing.
    steps = [step for part in parts for step in part.steps if not step.runs_tests and step.command in command]
    report = Report.joined(reports).but(missing=all(each.missing for each in reports)) if reports else None
    failed = [part for part in parts if part.exit_code or (part.report and part.report.red)]
    unexplained = [part for part in failed if part.other_failures - {step.command for step in steps}]
    if unexplained:
        steps.append(Step(command=command, exit_code=unexplained[0].exit_code, runs_tests=False, at_fault=True))
    return RunResult(
        command=command,
        exit_code=max((part.exit_code for part in parts), key=abs),
        output="\n".join(part.output for part in failed or parts),
        report=report,
        rewritten=tuple(path for part in parts for path in part.rewritten),
        summary=f"{len(report.having('passed'))} passed, in {len(parts)} parts" if report else None,
        seconds=sum(part.seconds for part in parts),
        caused=next((part.caused for part in parts if part.caused), None),
        steps=tuple(steps),
    )
