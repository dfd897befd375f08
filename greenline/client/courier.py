"""Carries a batch to a service, and its branch back: the work of `greenline submit`."""

import asyncio
import fcntl

from greenline import __version__
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.client.local import Watcher, follow
from greenline.client.remote import Remote
from greenline.client.submission import prepare
from greenline.client.wire import Accepted, Handover
from greenline.features.reading import FeatureList
from greenline.git.code import Blobs
from greenline.git.repository import Repository
from greenline.settings import Settings


class SharedKeeper(BranchKeeper):
    """Several may bring one branch back at once, such as two terminals and the service itself."""

    def __init__(self, repository: Repository, blobs: Blobs) -> None:
        super().__init__(repository, blobs)
        self.repository = repository

    async def sync(self, view: BatchView, always: bool = False) -> list[str]:
        folder = self.repository.state_dir(view.settings.branch)
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "fetched", "a") as record:
            await asyncio.to_thread(fcntl.flock, record, fcntl.LOCK_EX)
            if not view.ended and await self._is_ahead_of(view):
                return []
            notices = await super().sync(view, always)
            if view.ended:
                record.truncate(0)
                record.write(view.id)
            return notices

    async def catch_up(self, view: BatchView) -> list[str]:
        """Does nothing for a batch whose end has come back before: since then the branch is the user's."""
        record = self.repository.state_dir(view.settings.branch) / "fetched"
        return [] if record.exists() and record.read_text() == view.id else await self.sync(view)

    async def _is_ahead_of(self, view: BatchView) -> bool:
        git, tip = self.repository.git, await self.repository.git.resolve(f"refs/heads/{view.settings.branch}")
        if not (view.head and tip) or tip == view.head.commit:
            return False
        return (await git.run("merge-base", "--is-ancestor", view.head.commit, tip, ok=None)).returncode == 0


async def send(remote: Remote, repository: Repository, listed: FeatureList, settings: Settings) -> Accepted:
    """Starts a batch, or goes on with the branch's open one."""
    latest = await remote.latest(repository, settings.branch)
    last = await remote.view(latest) if latest else None
    notices = await SharedKeeper(repository, remote.bus).catch_up(last) if last else []
    submission = await prepare(repository, listed, settings.but(address=None, bus=None), last, remote.bus, travels=True)
    handover = Handover(
        version=__version__,
        spec=submission.spec,
        notices=(*notices, *submission.notices),
        after=latest,
        after_ended=bool(last and last.ended),
    )
    return await remote.hand_over(handover)


async def bring_back(remote: Remote, repository: Repository, view: BatchView, watcher: Watcher) -> BatchView:
    """Follows the batch until it ends or pauses, and moves the branch as it lands."""
    keeper = SharedKeeper(repository, remote.bus)
    view.notices += await keeper.sync(view)
    watcher.begin(view)
    if not view.ended and (not view.paused or await watcher.paused(view, remote.bus)):
        await follow(remote.bus, view, keeper, watcher)
    return view
