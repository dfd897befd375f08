"""Makes the user's refs match the log. The log is written first, so a crash here loses nothing."""

import hashlib
import re

from greenline.bus.view import BatchView
from greenline.git.code import Blobs, Code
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
