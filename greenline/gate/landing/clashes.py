"""Finds where two changes do not fit together although git merges them without a conflict."""

import asyncio
from collections.abc import Collection, Iterable

from pathspec import GitIgnoreSpec

from greenline.errors import named
from greenline.gate.landing.bindings import faults_of_merge
from greenline.git.store import Change, Store
from greenline.git.tree import Tree
from greenline.project_files import is_source


async def clashes_of(
    store: Store, sequential: Collection[str], base: str, branch: str, work: str, tree: str, conflicts: Collection[str]
) -> dict[str, str]:
    """Return, by file or folder, what the developer must be told. `tree` is the merge of `branch` and `work`."""
    own = await store.changes(base, work)
    folders = _added_by_folder(own, sequential)
    if not folders and not any(is_source(change.path) for change in own):
        return {}
    landed = await store.changes(base, branch)
    clashes = {}
    for folder, theirs in _added_by_folder(landed, sequential).items():
        if mine := folders.get(folder, set()) - theirs:
            clashes[folder] = (
                f"{folder}: other work has added {named(theirs)}, and the files there must follow one another. "
                f"Make {named(mine)} come after that: give it the next number, or name the other as its parent."
            )
    shared = {change.path for change in own} & {change.path for change in landed}
    if paths := sorted(filter(is_source, shared.difference(conflicts))):
        trees = [await Tree.at(store, each) for each in (tree, branch, work)]
        for path in paths:
            merged, *sides = [await each.text(path) for each in trees]
            if faults := await asyncio.to_thread(faults_of_merge, path, merged, sides):
                clashes[path] = f"Git has merged {path}, and it now {' and '.join(faults)}."
    return clashes


def _added_by_folder(changes: Iterable[Change], sequential: Collection[str]) -> dict[str, set[str]]:
    """Group the added files by the outermost folder that one of the globs matches, or else by their own."""
    globs, added = GitIgnoreSpec.from_lines(sequential), dict[str, set[str]]()
    for path, old, _ in changes:
        if old is None and globs.match_file(path):
            parts = path.split("/")
            folders = ["/".join(parts[:depth]) + "/" for depth in range(1, len(parts))] or ["./"]
            added.setdefault(next(filter(globs.match_file, folders), folders[-1]), set()).add(path)
    return added
