"""Reverts the commits that landed for a feature, on the branch's head."""

import contextlib
import re
from collections.abc import Iterable

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.landing.commits import OURS, landed_for, read_commits
from greenline.git import merging
from greenline.git.code import Code
from greenline.git.command import GitError
from greenline.git.store import Store

_MARKER = re.compile(rb"^<{7} [0-9a-f]{40,}", re.M)


async def commits_of(store: Store, head: Code, feature: Feature) -> list[str]:
    """Its first commit and its revisions, newest first. None if any is gone, as it may be long after a squash."""
    commits = feature.commits or landed_for(feature, await read_commits(store.git, *OURS, head.commit))
    if not store.source.travelled:  # after a squash they are on no branch, and the user's repository still has them
        with contextlib.suppress(GitError):
            missing = set(commits).difference(await store.git.present(commits))
            await store.fetch(*(Code(commit=commit) for commit in missing))
    present = await store.git.present(commits)
    return present[::-1] if len(present) == len(commits) else []


async def touched_by(store: Store, commits: Iterable[str]) -> set[str]:
    return {change.path for commit in commits for change in await store.changes(f"{commit}^", commit)}


async def revert(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: pass, with the revert as the work; conflict, which is for a developer to finish."""
    store, head = gate.store, gate.head
    commits, tree, conflicts = await commits_of(store, head, feature), await store.tree(head.commit), set[str]()
    for commit in commits:
        tree, more = await merging.undo(store.git, commit, tree)
        conflicts.update(more)
    work = await store.work(tree, head)
    dossier = dossier.but(base=head, work=work)
    if commits and not conflicts:
        return Outcome("pass", dossier, f"reverted {named([commit[:10] for commit in commits])}")
    if not commits:
        why = "the branch has no commit of this feature, as after a squash, so take out by hand what it added"
        return Outcome("conflict", dossier.but(feedback=why), why, "conflict")
    why = f"its revert conflicts with later work in {named(conflicts)}"
    bare = [path for path in conflicts if not _MARKER.search(await store.git.read(work.commit, path) or b"")]
    cure = "In each conflict the first side is the file as it is now, and the second is from before the feature."
    cure += f" These hold no markers, and are still as later work left them: {named(bare)}." if bare else ""
    feedback = f"{why}. {cure} Take out what the feature added, and keep the later work."
    return Outcome("conflict", dossier.but(feedback=feedback), why, "conflict")
