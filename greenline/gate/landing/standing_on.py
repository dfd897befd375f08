"""Finds the commit that a batch stands on: the result branch, the user's HEAD, or both of them joined."""

from typing import NamedTuple

from greenline.errors import Refusal, named
from greenline.gate.context import GateContext
from greenline.gate.landing.commits import read_commits
from greenline.gate.landing.record import record_paths
from greenline.gate.landing.signing import delivered
from greenline.git import merging
from greenline.git.code import Code


class Base(NamedTuple):
    code: Code  # what the batch stands on
    joined: Code | None  # the branch's tip, if `code` joins it with new commits that should break none of its work
    branch: Code | None  # the branch's tip, if there is one
    restacked: dict[str, str] = {}  # the new ids of the branch's commits; empty for one that no longer applies


async def find_base(gate: GateContext) -> Base:
    """Raises Refusal if the user's new commits conflict with the branch."""
    view, store = gate.view, gate.store
    head, tip, shown = view.spec.source.head, view.head or view.spec.source.branch, view.spec.shown
    await store.fetch(head, tip)
    if tip is None:
        return Base(head, None, None)
    untaken = set((await store.git("rev-list", tip.commit, f"^{head.commit}")).split())
    if not untaken.isdisjoint(shown.left_out):
        return await _restacked(gate, tip, head)
    if await store.git.is_ancestor(head.commit, tip.commit):
        return Base(tip, None, tip)
    if not untaken:
        return Base(head, None, tip)
    # A revert is meant to break what it takes out.
    return Base(await _join(gate, tip, head), None if shown.reverted else tip, tip)


async def _join(gate: GateContext, tip: Code, head: Code) -> Code:
    store, branch = gate.store, gate.settings.branch
    tree = await _settled(gate, merge := await store.merge(tip.commit, head.commit), head.commit)
    if tree is None:
        conflicts = set(merge.conflicts) - record_paths(gate.view.project.list_path)
        raise Refusal(
            f"your new commits conflict with {branch} in {named(conflicts)}. "
            f"Run `git merge {branch}` and resolve them, or pass another --branch."
        )
    message = f"Merge {head.commit[:10]} into {branch}\n"
    return (await delivered(gate, [await store.commit(tree, [tip.commit, head.commit], message)], tip, head))[0]


async def _restacked(gate: GateContext, tip: Code, head: Code) -> Base:
    """The branch's commits one by one on `head`, without those that the user has taken or has taken out.

    A feature whose commit no longer applies is built again. A person's own commit is never left behind.
    """
    store, left_out = gate.store, set(gate.view.spec.shown.left_out)
    top, made, new_ids = head.commit, list[str](), dict[str, str]()
    for commit in reversed(await read_commits(store.git, "--no-merges", tip.commit, f"^{head.commit}")):
        if commit.id in left_out:
            continue
        tree = await _settled(gate, picked := await merging.pick(store.git, commit.id, top), top)
        if tree is None and not commit.trailer("Feature"):
            raise Refusal(
                f"the commit {commit.id[:10]} of {gate.settings.branch} conflicts with your branch as it is now, in "
                f"{named(picked.conflicts)}. Rebase {gate.settings.branch} yourself, or pass another --branch."
            )
        if tree is None:
            new_ids[commit.id] = ""
        elif tree != await store.tree(top):
            message = await store.git("rev-list", "-1", "--no-commit-header", "--format=%B", commit.id)
            top = new_ids[commit.id] = await store.commit(tree, [top], message)
            made.append(top)
    code, signed = await delivered(gate, made, head) if made else (head, {})
    return Base(code, None, tip, {old: signed.get(new, new) for old, new in new_ids.items()})


async def _settled(gate: GateContext, merge: merging.Merge, users: str) -> str | None:
    """The merged tree, if only files that the record writes are in conflict. Those are as in `users`."""
    if not record_paths(gate.view.project.list_path).issuperset(merge.conflicts):
        return None
    theirs = await gate.store.files(users) if merge.conflicts else {}
    return await gate.store.edit(merge.tree, {path: theirs.get(path) for path in merge.conflicts})
