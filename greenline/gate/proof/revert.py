"""Finds a landed feature's commits by their trailers, and reverts them on the branch's head."""

import re
from collections.abc import Iterable

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.landing.message import one_line_trailer, trailer_name
from greenline.git.code import Code
from greenline.git.store import Store

_MARKER = re.compile(rb"^<{7} [0-9a-f]{40,}", re.M)


async def commits_of(store: Store, head: Code, feature: Feature) -> list[str]:
    """Its first commit and its revisions, newest first. What an earlier drop took out does not count."""
    name = one_line_trailer(feature.id)
    trailers = [
        f"%(trailers:key={trailer_name(key)},valueonly,unfold,separator=%x2C)" for key in ("Feature", "Dropped")
    ]
    search = ("--no-merges", "--topo-order", "--fixed-strings", f"--grep=: {name}")
    shape = "--format=" + "%x00".join(["%H", *trailers])
    commits = []
    for row in (await store.git("rev-list", "--no-commit-header", *search, shape, head.commit)).splitlines():
        commit, whose, dropped = row.split("\0")
        if dropped == name:
            break
        commits += [commit] if whose == name else []
    return commits


async def touched_by(store: Store, commits: Iterable[str]) -> set[str]:
    return {change.path for commit in commits for change in await store.changes(f"{commit}^", commit)}


async def revert(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """Outcomes: pass, with the revert as the work; conflict, which is for a developer to finish."""
    store, head = gate.store, gate.head
    commits, tree, conflicts = await commits_of(store, head, feature), await store.tree(head.commit), set[str]()
    for commit in commits:
        # On a common parent, the merge of these two takes the commit's change out of the tree.
        now = await store.commit(tree, [commit], "As it is\n", dated=False)
        without = await store.commit(await store.tree(f"{commit}^"), [commit], "Without it\n", dated=False)
        tree, more = await store.merge(now, without)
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
