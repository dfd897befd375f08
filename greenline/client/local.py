"""Runs a batch from this machine: the work of `greenline run`."""

import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import Protocol

from greenline.bus.batch_events import Notice
from greenline.bus.bus import Bus, Entry
from greenline.bus.sqlite import SqliteLog
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.errors import Refusal
from greenline.features.reading import FeatureList
from greenline.settings import Settings
from greenline.workspace.repository import Repository

Fleet = Callable[[Path, Settings], contextlib.AbstractAsyncContextManager[Bus]]


class Watcher(Protocol):
    def begin(self, view: BatchView) -> None:
        """The view is kept up to date from here on."""
        ...

    def seen(self, view: BatchView, entry: Entry) -> None: ...

    async def paused(self, view: BatchView, bus: Bus) -> bool:
        """Returns True if it has done something that lets the batch go on."""
        ...


def log_path(repository: Repository, branch: str) -> Path:
    return repository.state_dir(branch) / "log.db"


@contextlib.asynccontextmanager
async def opened(repository: Repository, branch: str) -> AsyncIterator[tuple[Bus, BatchView]]:
    """The branch's log and its latest batch, whether or not a run is using them."""
    path = log_path(repository, branch)
    if path.exists():
        with contextlib.closing(SqliteLog(path)) as log:
            if view := await BatchView.load(bus := Bus(log)):
                yield bus, view
                return
    raise Refusal(f"no batch has run for {branch} in {repository.root}. Start one with `greenline run`.")


@contextlib.contextmanager
def exclusive(repository: Repository, branch: str) -> Iterator[None]:
    folder = repository.state_dir(branch)
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.seek(0)
            raise Refusal(
                f"another run (process {lock.read() or '?'}) is building {branch}. "
                "Follow it with `greenline status`, or pass another --branch."
            ) from None
        lock.truncate(0)
        lock.write(str(os.getpid()))
        lock.flush()
        yield


async def run_batch(
    repository: Repository, listed: FeatureList, settings: Settings, fleet: Fleet, watcher: Watcher
) -> BatchView:
    """Starts or resumes the branch's batch, and follows it until it ends or pauses."""
    from greenline.client.submission import prepare, submit

    path = log_path(repository, settings.branch)
    with exclusive(repository, settings.branch), contextlib.closing(SqliteLog(path)) as log:
        own = Bus(log)
        keeper = BranchKeeper(repository, own)
        last = await BatchView.load(own)
        delivered = path.with_name("delivered")  # names the last batch whose end has reached the branch
        if last and not (delivered.exists() and delivered.read_text() == last.id):
            await keeper.sync(last)
        submission = await prepare(repository, listed, settings, last, own, travels=bool(settings.address))
        view = await BatchView.load(own, await submit(own, submission, last))
        assert view
        watcher.begin(view)
        async with fleet(path, settings) as bus:
            await follow(bus, view, keeper, watcher)
        if view.ended:
            delivered.write_text(view.id)
        return view


async def follow(bus: Bus, view: BatchView, keeper: BranchKeeper, watcher: Watcher) -> None:
    async for page in bus.follow(batch=view.id, after=view.seq):
        for entry in page:
            view.apply(entry)
            watcher.seen(view, entry)
        for text in await keeper.sync(view, always=bool(view.ended or view.paused)):
            notice = Notice(batch=view.id, text=text)
            watcher.seen(view, Entry(view.seq, view.time, notice))
        if view.ended or (view.paused and not await watcher.paused(view, bus)):
            return
