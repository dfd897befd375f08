"""Keeps the `holdout` commands of a committed feature list out of workspaces, and out of their history."""

import contextlib
import json
from typing import NamedTuple

from greenline.features.feature import LIST_PATH
from greenline.git.store import Blob, Store


class ShownCommit(NamedTuple):
    """A commit as a workspace shows it."""

    commit: str
    lists: tuple[Blob, Blob] | None = None  # the list that is shown and the real one, if they differ

    async def real_tree(self, store: Store, tree: str) -> str:
        """A tree from the workspace, with the real list again unless somebody edited it."""
        if self.lists and (await store.files(tree)).get(LIST_PATH) == self.lists[0]:
            return await store.edit(tree, {LIST_PATH: self.lists[1]})
        return tree


async def hide_holdout(store: Store, commit: str) -> ShownCommit:
    """The commit's files with no parent, as any earlier commit may hold the commands."""
    tree, lists = await store.tree(commit), None
    if (shown := _without_holdout(await store.git.read(commit, LIST_PATH) or b"")) is not None:
        tree = await store.edit(tree, {LIST_PATH: shown})
        (change,) = await store.changes(commit, tree)
        assert change.new and change.old
        lists = (change.new, change.old)
    return ShownCommit(await store.commit(tree, [], "The project so far\n", dated=False), lists)


async def shown_refs(store: Store) -> dict[str, str]:
    """The user's branch and their newest tag, both on the commit that stands for the whole history."""
    refs = list(await store.refs())
    commit = (await hide_holdout(store, store.source.head.commit)).commit if refs else ""
    tags = [ref for ref in refs if ref.startswith("refs/tags/")]
    return {ref: commit for ref in refs if ref not in tags[:-1]}


def _without_holdout(text: bytes) -> bytes | None:
    if b"holdout" not in text:
        return None
    with contextlib.suppress(ValueError):
        entries = json.loads(text, object_hook=lambda entry: {k: v for k, v in entry.items() if k != "holdout"})
        return None if entries == json.loads(text) else json.dumps(entries, indent=2).encode() + b"\n"
    return b"[]\n"
