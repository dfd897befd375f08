"""Makes the user's refs match the log, and pushes the branch. The log is written first, so a crash loses nothing."""

import hashlib
import os
import re
import subprocess
from pathlib import Path
from shlex import quote

from greenline.bus.view import BatchView
from greenline.errors import Refusal, suggestion
from greenline.git.code import Blobs, Code
from greenline.git.command import clean_environment
from greenline.git.repository import Repository


def blocked_ref(feature: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]", "-", feature)[:80]
    suffix = "" if name == feature else f"-{hashlib.sha256(feature.encode(errors='replace')).hexdigest()[:6]}"
    return f"refs/greenline/blocked/{name}{suffix}"


class BranchKeeper:
    def __init__(self, repository: Repository, blobs: Blobs) -> None:
        self._repository, self._blobs = repository, blobs
        self._set: dict[str, str] = {}

    async def sync(self, view: BatchView, always: bool = False) -> list[str]:
        """Returns notices. With `always`, it looks at the branch even if the log has not moved it."""
        notices = []
        for feature in view.features.values():
            if feature.state == "blocked":
                progress = view.progress[feature.id]
                if progress.work and progress.work != progress.base:
                    await self._keep(blocked_ref(feature.id), progress.work)
        ref = f"refs/heads/{view.settings.branch}"
        if view.head and (always or self._set.get(ref) != view.head.commit):
            git, found = self._repository.git, view.spec.source.branch
            await self._repository.receive(view.head, self._blobs)
            now = await git.resolve(ref)
            if now != view.head.commit:
                await self._repository.require_not_checked_out(view.settings.branch)
                ours = now in (None, self._set.get(ref), found and found.commit)
                if now and not ours and not await git.is_ancestor(now, view.head.commit):
                    aside = f"refs/greenline/displaced/{now[:10]}"
                    await git("update-ref", aside, now)
                    notices.append(f"something else moved {view.settings.branch}; its commit is kept as {aside}")
                await git("update-ref", "--create-reflog", "-m", "greenline", ref, view.head.commit, now or "")
            self._set[ref] = view.head.commit
        return notices

    async def _keep(self, ref: str, code: Code) -> None:
        if self._set.get(ref) != code.commit:
            await self._repository.receive(code, self._blobs)
            await self._repository.git("update-ref", ref, code.commit)
            self._set[ref] = code.commit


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
    return subprocess.run(["git", *args], cwd=root, env=env, capture_output=True, text=True, errors="replace")
