"""Compares a drop with the commits that it undoes: whatever else it removes, or leaves in, is a finding."""

from collections import Counter

from greenline.gate.judge.verdicts import Doubt, Findings
from greenline.gate.proof.candidate import Candidate
from greenline.gate.proof.revert import commits_of
from greenline.git.tree import Tree

_QUOTED_CHARACTERS = 80


async def examine_drop(candidate: Candidate, findings: Findings) -> None:
    added = await _lines_added_by_feature(candidate)
    for path, own in added.items():
        before, after = await _lines(candidate.old, path), await _lines(candidate.new, path)
        removed = before - after
        if left := (own & before) - removed:
            findings.review.append(f"{path} keeps lines that the feature added, such as {_quoted(left)}")
        # A line that is replaced by another may only have lost the feature's part, as an import does.
        if (others := removed - own) and others.total() > (after - before).total():
            line = f"the drop also removes lines of {path} that the feature did not add, such as {_quoted(others)}"
            cure = "Take out only what the feature added, and keep the later work."
            findings.doubts.append(Doubt("kind", line, cure, await candidate.shown(line, [path])))


async def _lines_added_by_feature(candidate: Candidate) -> dict[str, Counter[str]]:
    store, added = candidate.store, dict[str, Counter[str]]()
    for commit in reversed(await commits_of(store, candidate.base, candidate.feature)):
        changes = await store.changes(f"{commit}^", commit)
        old = await Tree.at(store, await store.tree(f"{commit}^"))
        new = old.changed(changes)
        for path, _, _ in changes:
            before, after = await _lines(old, path), await _lines(new, path)
            added[path] = added.get(path, Counter()) - (before - after) + (after - before)
    return added


async def _lines(tree: Tree, path: str) -> Counter[str]:
    """Count a file's lines, without those that are only brackets or blank, and so belong to nobody."""
    text = await tree.text(path)
    return Counter(line.strip() for line in text.splitlines() if any(map(str.isalnum, line)) and "\0" not in text)


def _quoted(lines: Counter[str]) -> str:
    return f"`{next(iter(lines))[:_QUOTED_CHARACTERS]}`"
