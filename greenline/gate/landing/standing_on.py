"""Finds the commit that a batch stands on: the result branch, the user's HEAD, or both of them joined."""

from typing import NamedTuple

from greenline.errors import Refusal, named
from greenline.gate.context import GateContext
from greenline.gate.landing.record import RECORD_PATHS
from greenline.gate.landing.signing import delivered
from greenline.git.code import Code
from greenline.git.store import Store

_SEARCHED_COMMITS = 200


class Base(NamedTuple):
    code: Code  # what the batch stands on
    joined: Code | None  # the branch's tip, if `code` joins its work with new commits of the user's
    branch: Code | None  # the branch's tip, if there is one


async def find_base(gate: GateContext) -> Base:
    """Raises Refusal if the user's new commits conflict with the branch."""
    view, store = gate.view, gate.store
    head, tip = view.spec.source.head, view.head or view.spec.source.branch
    await store.fetch(head, tip)
    if tip and await store.git.is_ancestor(head.commit, tip.commit):
        return Base(tip, None, tip)
    if tip is None or await holds_work(store, head.commit, tip.commit):
        return Base(head, None, tip)
    return Base(await _join(gate, tip, head), tip, tip)


async def holds_work(store: Store, head: str, tip: str) -> bool:
    """Whether the user has merged, rebased or squashed the branch's work into `head`."""
    if await store.git.is_ancestor(tip, head):
        return True
    # Later edits may hide a squash, so any commit since the fork will do.
    since = (await store.git("rev-list", "--first-parent", "--reverse", head, f"^{tip}")).split()
    for commit in dict.fromkeys([head, *since[:_SEARCHED_COMMITS]]):
        merge = await store.merge(commit, tip)
        if RECORD_PATHS.issuperset([*merge.conflicts, *(c.path for c in await store.changes(commit, merge.tree))]):
            return True
    return False


async def _join(gate: GateContext, tip: Code, head: Code) -> Code:
    store, branch = gate.store, gate.settings.branch
    merge = await store.merge(tip.commit, head.commit)
    if conflicts := set(merge.conflicts) - RECORD_PATHS:
        raise Refusal(
            f"your new commits conflict with {branch} in {named(conflicts)}. "
            f"Run `git merge {branch}` and resolve them, or pass another --branch."
        )
    theirs = await store.files(head.commit)
    tree = await store.edit(merge.tree, {path: theirs.get(path) for path in merge.conflicts})
    message = f"Merge {head.commit[:10]} into {branch}\n"
    return (await delivered(gate, [await store.commit(tree, [tip.commit, head.commit], message)], tip, head))[0]
