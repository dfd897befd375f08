"""One feature could weaken a test, and the next break the code. So old forms of tests run until the batch ends."""

from collections.abc import Sequence

from greenline.errors import named
from greenline.features.proof import OldForm, SuiteChange
from greenline.gate.context import GateContext, together
from greenline.gate.proof.candidate import mixed, tests_of
from greenline.gate.proof.rules import Rejected
from greenline.gate.protection.rust import is_rust_code
from greenline.gate.results import RunResult
from greenline.git.tree import Tree
from greenline.project_files import is_test_file

Failing = dict[str, tuple[OldForm, RunResult]]  # by test


async def require_old_forms(gate: GateContext, commit: str, changes: Sequence[SuiteChange]) -> None:
    """Raises Rejected if a test fails on `commit` in the form that it had before one of the changes."""
    if failing := await failing_forms(gate, commit, changes):
        why = (
            f"these tests must also pass as they were before this batch added to them or edited them: {named(failing)}"
        )
        raise Rejected("old-tests", why, next(iter(failing.values()))[1])


async def failing_forms(gate: GateContext, commit: str, changes: Sequence[SuiteChange]) -> Failing:
    """Each old form runs among the other tests of its day. Forms that one such suite holds share its run."""
    suites: list[tuple[OldForm, Tree, set[str]]] = []
    for at, change in enumerate(changes):
        # A form with no files only asks whether new tests aid the old, which its own train has answered.
        for form in (form for form in change.old_forms if form.files or change not in gate.landings.suite_changes):
            if not await gate.store.git.is_ancestor(form.base, commit):
                continue  # the work began before these tests were written, and meets them on the train
            tree = await Tree.at(gate.store, form.base)
            if any(other.command == form.command and _agree(tree, held, form.files) for other, held, _ in suites):
                continue
            own = tuple(f"{path}::" for path in form.files)
            released = {test for earlier in changes[:at] for test in earlier.released if not test.startswith(own)}
            suites.append((form, tree, released.union(form.red, *(later.released for later in changes[at:]))))
    found = await together(_failing(gate, commit, *suite) for suite in suites)
    return {test: where for failing in found for test, where in failing.items()}


def _agree(one: Tree, other: Tree, paths: Sequence[str]) -> bool:
    return all(one.files.get(path) == other.files.get(path) for path in paths)


async def _failing(gate: GateContext, commit: str, form: OldForm, then: Tree, excused: set[str]) -> Failing:
    changes = await gate.store.changes(form.base, commit)
    paths = [path for path, _, _ in changes if is_test_file(path) or is_rust_code(path) or path in form.files]
    trial = await mixed(gate.store, commit, await tests_of(then, then.changed(changes), paths))
    failing: set[str] | None = None
    for rerun in range(gate.settings.flaky_reruns + 1):
        result = await gate.run(trial, form.command, "earlier", None, rerun)
        now = {test for test in result.failures if not _is_excused(test, result, excused)} - gate.flaky
        if not (failing := now if failing is None else failing & now):
            break
    return dict.fromkeys(failing or (), (form, result))


def _is_excused(test: str, result: RunResult, excused: set[str]) -> bool:
    """What does not load is excused with any test inside it, and a test with the part that holds it."""
    if result.report and test in result.report.broken:
        return any(each.startswith(test) for each in excused)
    return test in excused or test.startswith(tuple(each for each in excused if each.endswith("::")))
