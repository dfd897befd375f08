"""Tests that the user gave as a feature's proof. Those that were red must pass in the form that they had then."""

from collections.abc import AsyncIterator, Collection

from pathspec import GitIgnoreSpec

from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.commands.trace import trace
from greenline.gate.context import GateContext
from greenline.gate.proof.candidate import Candidate, mixed, tests_of
from greenline.gate.proof.rules import Rejected, require_all_turned
from greenline.gate.protection.rust import inline_tests, is_rust_code
from greenline.gate.results import RunResult
from greenline.git.tree import Tree
from greenline.project_files import holds_cases, is_test_file

_CURE = "Put it back. If the test itself is wrong, say so: only `may_edit` or `unprotect` lets it change"


async def lacks_test(gate: GateContext, commit: str, result: RunResult) -> bool:
    if result.green:
        return False
    if report := result.report:
        return report.missing or (report.awaits_work and not report.red)
    return bool((await trace(await Tree.at(gate.store, commit), result.command)).absent)


async def was_red(gate: GateContext, feature: Feature, now: RunResult) -> bool:
    """Whether the command, green now, failed at the batch's base through tests that were there and now pass."""
    for base in dict.fromkeys(filter(None, (gate.view.first_base, gate.view.base))):
        await gate.store.fetch(base)
        then = await gate.run(base.commit, now.command, "probe", feature.id)
        if not then.green and not await lacks_test(gate, base.commit, then):
            try:
                require_all_turned(then, now)
            except Rejected:
                continue
            return True
    return False


async def hollowed(
    gate: GateContext, feature: Feature, whose: Feature, commit: str, now: str | None = None, also: Collection[str] = ()
) -> RunResult | None:
    """A run of `whose` given tests in their first form on `commit`, if one fails there that no longer does on `now`.

    Its report holds only those. `feature` is the one whose leave counts. `also` are further files with tests.
    """
    command, base = whose.verification, gate.view.base
    if not (command and base) or whose.follow_up:
        return None
    await gate.store.fetch(base)
    tree, free = await Tree.at(gate.store, commit), _free(gate, feature)

    async def edited_since(first: Tree) -> list[str]:
        paths = [path for path, blob in first.files.items() if blob != tree.files.get(path)]
        tests = [p for p in paths if is_test_file(p) or p in also or await _differs_inline(first, tree, p)]
        return await _reached(first, command, [path for path in tests if not free.match_file(path)])

    start = base.commit
    if paths := await edited_since(first := await Tree.at(gate.store, start)):  # or the work is older than the base
        start = (await gate.store.git.run("merge-base", start, commit, ok=(0, 1))).stdout.decode().strip() or start
        paths = await edited_since(first := await Tree.at(gate.store, start))
    if not paths and now in (None, commit):
        return None
    then = await gate.run(start, command, "probe", whose.id)
    if then.green or await lacks_test(gate, start, then):
        return None
    old = await gate.run(
        await mixed(gate.store, commit, await tests_of(first, tree, paths)), command, "proof", whose.id
    )
    after = await gate.run(now or commit, command, "proof", whose.id)
    if not (old.report and then.report and after.report):
        return old if after.green and not old.green else None
    released = tuple(test for change in gate.landings.suite_changes for test in change.released)
    lost = {test for test in old.failures if then.report.is_red(test) and not after.report.is_red(test)}
    lost = {test for test in lost if not test.startswith(released)}
    return old.but(report=old.report.but(tests=dict.fromkeys(lost, "failed"), broken=())) if lost else None


async def require_given(gate: GateContext, candidate: Candidate, others_too: bool) -> None:
    """Raises Rejected if a given test passes or is gone only because of what was done to tests."""
    feature, unaided = candidate.feature, await candidate.unaided()
    others = [whose async for whose in _givers(gate, candidate)] if others_too else []
    for whose in {each.verification: each for each in (*others, feature)}.values():
        if run := await hollowed(gate, feature, whose, unaided, candidate.work.commit, candidate.test_files):
            tests = named({test.removesuffix("::") for test in run.failures})
            why = f"{tests} was given as the proof of {whose.id}, and fails in the form that it had"
            raise Rejected("protected", f"{why}, without the test code that was added or changed. {_CURE}", run)


async def require_untouched(gate: GateContext, candidate: Candidate) -> None:
    """For a tester, since no developer could mend a locked edit of a given test."""
    assert gate.view.base
    async for whose in _givers(gate, candidate):
        then = await gate.run(gate.view.base.commit, whose.verification or "", "probe", whose.id)
        if then.green or await lacks_test(gate, gate.view.base.commit, then):
            continue
        judges = (await trace(candidate.old, then.command)).judges
        for edit in (edit for edit in candidate.edits if not candidate.free.match_file(edit.path)):
            in_report = any(edit.is_about(test) or test == f"{edit.path}::" for test in then.failures)
            if in_report if then.report else edit.path in judges:
                raise Rejected("protected", f"{edit.line}, and it was given as the proof of {whose.id}. {_CURE}")


async def _givers(gate: GateContext, candidate: Candidate) -> AsyncIterator[Feature]:
    """The features of this batch whose commands may reach a test that the work edits."""
    paths = {edit.path for edit in candidate.edits if not candidate.free.match_file(edit.path)}
    own = candidate.feature.follow_up and candidate.feature.verification
    listed = (each for each in gate.view.spec.features if each.state != "passing" and not each.follow_up)
    for command, whose in {each.verification: each for each in listed}.items() if paths else ():
        if command and command != own and await _reached(candidate.old, command, paths):
            yield whose


async def _reached(tree: Tree, command: str, paths: Collection[str]) -> list[str]:
    """A command that names its files of tests reaches no others, though it may use any helper or data."""
    if not paths:
        return []
    judges = (await trace(tree, command)).judges
    names_files = any(map(holds_cases, judges))
    return [path for path in paths if path in judges or not (names_files and holds_cases(path))]


async def _differs_inline(first: Tree, tree: Tree, path: str) -> bool:
    return is_rust_code(path) and inline_tests(await first.text(path)) != inline_tests(await tree.text(path))


def _free(gate: GateContext, feature: Feature) -> GitIgnoreSpec:
    """What this feature may change, and what those that have landed might."""
    landed = [each for each in gate.view.features.values() if each.state == "passing"]
    globs = [glob for each in (*landed, feature) for glob in each.may_edit]
    return GitIgnoreSpec.from_lines([*globs, *gate.settings.unprotect])
