"""Makes the user's refs match the log, and pushes the branch. The log is written first, so a crash loses nothing."""

import os
import subprocess
from pathlib import Path
from shlex import quote

from greenline.bus.view import BatchView
from greenline.client.refs import blocked_ref, waiting_ref
from greenline.errors import Refusal, suggestion
from greenline.features.feature import LIST_PATH
from greenline.gate.protection.leaks import without_secrets
from greenline.git.code import Blobs, Code
from greenline.git.command import clean_environment
from greenline.git.repository import IncompleteHistory, Repository
from greenline.git.store import Store


class BranchKeeper:
    def __init__(self, repository: Repository, blobs: Blobs) -> None:
        self._repository, self._blobs = repository, blobs
        self._set: dict[str, str] = {}
        self._said: set[str] = set()
        self._looked_at: str | None = None  # the user's HEAD
        self._stamps: object = None
        self.behind = False  # the branch is not where the log says, and a later `sync` must try again

    async def sync(self, view: BatchView, always: bool = False) -> list[str]:
        """Returns notices. With `always`, it looks at the branch even if the log has not moved it."""
        notices = []
        try:
            ref = f"refs/heads/{view.settings.branch}"
            if view.head and (always or self._set.get(ref) != view.head.commit):
                self.behind = True
                notices += await self._move_branch(view, view.head)
            for feature in view.features.values():
                progress = view.progress[feature.id]
                if feature.blocker and progress.base and progress.work and progress.work != progress.base:
                    await self._keep(view, blocked_ref(feature.id), progress.base, progress.work)
        except IncompleteHistory as refusal:
            if view.ended or view.paused:
                raise
            notices.append(f"{view.settings.branch} stays where it is: {refusal}")
        new = [notice for notice in notices if notice not in self._said]
        self._said.update(new)
        return new

    async def _move_branch(self, view: BatchView, head: Code) -> list[str]:
        repository, git, branch = self._repository, self._repository.git, view.settings.branch
        ref, waiting, notices = f"refs/heads/{branch}", waiting_ref(branch), []
        repository.reserve(branch, view.spec.source.folder)
        await repository.receive(head, self._blobs, view.spec.source)
        rows = await git("for-each-ref", "--format=%(refname) %(objectname)", ref, waiting)
        now, waited = map(dict(row.split(" ") for row in rows.split("\n") if row).get, (ref, waiting))
        taken = view.ended and waited and now and await git.is_ancestor(head.commit, now)
        if now != head.commit and not taken:
            if await repository.is_checked_out(branch):
                await git("update-ref", waiting, head.commit)
                return [
                    f"{branch} is checked out, so it moves only once you leave it. Until then the result is "
                    f"{waiting}; take it with `git merge {quote(waiting)}`"
                ]
            found = view.spec.source.branch
            ours = now in (None, self._set.get(ref), found and found.commit)
            if now and not ours and not await git.is_ancestor(now, head.commit):
                aside = f"refs/greenline/displaced/{now[:10]}"
                await git("update-ref", aside, now)
                notices.append(f"something else moved {branch}; its commit is kept as {aside}")
            await git("update-ref", "--create-reflog", "-m", "greenline", ref, head.commit, now or "")
        if waited:
            await git("update-ref", "-d", waiting)
        self._set[ref], self.behind = head.commit, False
        return notices

    async def _keep(self, view: BatchView, ref: str, base: Code, work: Code) -> None:
        """The gate has not passed this work, and `git push --mirror` would send it. So its secrets stay behind."""
        if self._set.get(ref) == work.commit:
            return
        repository = self._repository  # it may have moved since the batch began
        store = Store(view.spec.source.but(path=str(repository.top), git_dir=str(repository.git_dir)), self._blobs)
        await repository.receive(base, self._blobs, view.spec.source)
        await store.fetch(base, work)
        commit = await without_secrets(store, base.commit, work.commit, view.settings)
        await repository.git.copy_from(store.git, commit, base.commit)
        await repository.git("update-ref", ref, commit)
        self._set[ref] = work.commit

    async def list_has_changed(self, view: BatchView) -> bool:
        """Whether the user has committed another list since the batch began, in commits that can join the branch.

        The record would conflict with that list, unless the batch is revised with it. Each HEAD is reported once.
        """
        git, source = self._repository.git, view.spec.source
        if view.ended or view.paused or not view.head or not source.on_branch:
            return False
        if (stamps := self._repository.ref_stamps(f"refs/heads/{source.on_branch}")) == self._stamps:
            return False
        self._stamps, head = stamps, await git.resolve("HEAD")
        if not head or head in (self._looked_at, source.head.commit):
            return False
        self._looked_at = head
        if await self._repository.on_branch() != source.on_branch:
            return False
        if await git.read(head, LIST_PATH) in (None, await git.read(source.head.commit, LIST_PATH)):
            return False
        asked = ("--write-tree", "--name-only", "--no-messages", "-z", view.head.commit, head)
        merge = await git.run("merge-tree", *asked, ok=None)
        return bool(merge.stdout) and set(os.fsdecode(merge.stdout).split("\0")[1:]) <= {"", LIST_PATH}


_FOR_CREDENTIALS = ("GIT_ASKPASS", "GIT_TERMINAL_PROMPT", "GIT_CONFIG", "GIT_PROXY", "GIT_HTTP")


def push(root: Path, remote: str, branch: str) -> str:
    """Returns the commit that the remote's branch is now at. It never forces, and pushes nothing else."""
    ref = f"refs/heads/{branch}"
    tip = _git(root, "rev-parse", "--verify", "--quiet", ref).stdout.strip()
    if not tip:
        raise Refusal(f"there is no branch {branch} here, so there is nothing to push.")
    alone = ("--no-force", "--no-follow-tags", "--recurse-submodules=no")
    done = _git(root, "push", "--porcelain", *alone, "--", remote, f"{tip}:{ref}")
    if "\t[rejected]" in done.stdout:
        raise Refusal(
            f"{branch} on {remote} has commits that yours lacks, and Greenline never forces. Merge them into your "
            f"own branch and run again, or push under another name: git push {quote(remote)} {quote(branch)}:NAME"
        )
    if done.returncode:
        remotes = _git(root, "remote").stdout.split()
        said = [line for line in done.stdout.splitlines() if line.startswith("!")] + done.stderr.strip().splitlines()
        near = "" if remote in remotes else suggestion(remote, remotes)
        raise Refusal(f"git could not push {branch} to {remote}{near}:\n" + "\n".join(filter(None, said[-12:])))
    return tip


def _git(root: Path, *args: str) -> subprocess.CompletedProcess[str]:
    env = clean_environment() | {name: v for name, v in os.environ.items() if name.startswith(_FOR_CREDENTIALS)}
    del env["GIT_NO_LAZY_FETCH"]
    return subprocess.run(["git", *args], cwd=root, env=env, capture_output=True, text=True, errors="replace")
