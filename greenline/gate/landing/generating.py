"""Runs the programs that write some of a project's files: on new work, and to settle conflicts in those files."""

from collections.abc import Collection, Mapping

from pathspec import GitIgnoreSpec

from greenline.gate.context import GateContext
from greenline.git.code import Code
from greenline.git.store import Blob
from greenline.settings import Settings
from greenline.workspace.manifests import LOCK_FILE
from greenline.workspace.workspace import borrow

Written = dict[str, Blob | None]


def generator_of(settings: Settings, path: str) -> str | None:
    """Return the command of the setting `generated` that writes this file."""
    matching = (command for glob, command in settings.generated.items() if _matches(glob, path))
    return next(matching, None)


def _matches(glob: str, path: str) -> bool:
    return GitIgnoreSpec.from_lines([glob]).match_file(path)


async def written_again(gate: GateContext, tree: str, branch: str, conflicts: Collection[str]) -> str | None:
    """Return the merged tree with its conflicting files written anew, or None if a developer must settle them."""
    store, settings = gate.store, gate.settings
    generators = {path: command for path in conflicts if (command := generator_of(settings, path))}
    locks = [path for path in conflicts if path not in generators]
    if not all(map(LOCK_FILE.search, locks)):
        return None
    landed = await store.files(branch)
    tree = await store.edit(tree, {path: landed.get(path) for path in conflicts})
    if locks:
        written = await written_lock_files(gate, tree, branch)
        if not written.keys() >= set(locks):  # one that the set-up left alone would lose the work's side
            return None
        tree = await store.edit(tree, {path: written[path] for path in locks})
    for command in dict.fromkeys(generators.values()):
        if (output := await _written_by(gate, tree, branch, command)) is None:
            return None
        tree = await store.edit(tree, _generated_by(settings, command, output))
    return tree


async def outdated_files(gate: GateContext, work: Code) -> Written:
    """Return the generated files that the work's own sources would write differently.

    A generator that fails says nothing here. If that matters, the tests or the check fail too.
    """
    tree, outdated = await gate.store.tree(work.commit), Written()
    for command in dict.fromkeys(gate.settings.generated.values()):
        written = _generated_by(gate.settings, command, await _written_by(gate, tree, work.commit, command) or {})
        tree, outdated = await gate.store.edit(tree, written), outdated | written
    return outdated


def _generated_by(settings: Settings, command: str, written: Mapping[str, Blob | None]) -> Written:
    return {path: blob for path, blob in written.items() if generator_of(settings, path) == command}


async def written_lock_files(gate: GateContext, tree: str, parent: str) -> Written:
    """Return what the set-up writes for the tree's manifests, or nothing if it fails."""
    return (await _written_by(gate, tree, parent, None) or {}) if gate.settings.setup else {}


async def _written_by(gate: GateContext, tree: str, parent: str, command: str | None) -> Written | None:
    """Return the files that a command changes, or with none those that the set-up does. None stands for a failure."""
    store = gate.store
    commit = await store.commit(tree, [parent], "Trial\n", dated=False)
    async with borrow(store, gate.settings, "gate") as workspace:
        if await workspace.checkout(commit, relock=command is None):
            return None
        if command and (await workspace.run(command)).code:
            return None
        written = await workspace.snapshot(Code(commit=commit))
    return {change.path: change.new for change in await store.changes(commit, written.commit)}
