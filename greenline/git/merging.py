"""Merges, picks and reverts commits without a checkout. No ref is moved."""

import os
from typing import NamedTuple

from greenline.git.command import Git

_SCRATCH = {
    f"GIT_{who}_{key}": value
    for who in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "Greenline"), ("EMAIL", "greenline@localhost"), ("DATE", "@1000000000 +0000"))
}


class Merge(NamedTuple):
    tree: str  # with conflict markers in `conflicts`
    conflicts: tuple[str, ...]


async def merge(git: Git, ours: str, theirs: str) -> Merge:
    arguments = ("--write-tree", "-z", "--name-only", "--no-messages", "--allow-unrelated-histories")
    done = await git.run("merge-tree", *arguments, ours, theirs, ok=(0, 1))
    tree, *conflicts = os.fsdecode(done.stdout).rstrip("\0").split("\0")
    return Merge(tree, tuple(map(git.from_project, conflicts)) or (("(a folder)",) if done.returncode else ()))


async def pick(git: Git, commit: str, onto: str) -> Merge:
    """`onto`, a commit or a tree, with the change of `commit` and none of its history."""
    return await merge(git, await scratch_commit(git, onto, f"{commit}^"), commit)


async def undo(git: Git, commit: str, onto: str) -> Merge:
    """`onto`, a commit or a tree, without the change of `commit`."""
    return await merge(git, await scratch_commit(git, onto, commit), await scratch_commit(git, f"{commit}^", commit))


async def scratch_commit(git: Git, files: str, parent: str) -> str:
    """The files of a commit or a tree on another parent. Git takes a common parent as the base of a merge."""
    return await git("commit-tree", "--no-gpg-sign", f"{files}^{{tree}}", "-p", parent, "-m", "Scratch", env=_SCRATCH)
