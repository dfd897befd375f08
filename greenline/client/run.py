"""Runs a batch from this machine: the work of `greenline run`."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Protocol

from greenline.bus.bus import Bus, Entry
from greenline.bus.events.batch import BatchRevised, BatchSpec, Notice
from greenline.bus.log import LogLocation, open_log, shown
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.client.notify import Notifier
from greenline.client.session import Session, choose_log, find_log, mark_delivered, was_delivered
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.reading import FeatureList, read_list
from greenline.git.repository import Repository
from greenline.settings import Settings

Fleet = Callable[[LogLocation, Settings], contextlib.AbstractAsyncContextManager[Bus]]
Orders = Callable[[Session], Awaitable[object]]
"""Gives a batch its orders, before any work starts."""


class Watcher(Protocol):
    def begin(self, view: BatchView) -> None:
        """The view is kept up to date from here on."""
        ...

    def seen(self, view: BatchView, entry: Entry) -> None: ...

    async def paused(self, session: Session) -> bool:
        """Returns True if it has done something that lets the batch go on."""
        ...


@contextlib.asynccontextmanager
async def opened(repository: Repository, branch: str) -> AsyncIterator[tuple[Bus, BatchView]]:
    """The branch's log and its latest batch, whether or not a run is using them."""
    if place := find_log(repository.state_dir(branch)):
        async with open_log(place) as log:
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
    repository: Repository,
    listed: FeatureList,
    settings: Settings,
    fleet: Fleet,
    watcher: Watcher,
    amend: Callable[[BatchSpec], BatchSpec] = lambda spec: spec,
    orders: Orders | None = None,
) -> BatchView:
    """Starts or resumes the branch's batch, and follows it until it ends or pauses."""
    from greenline.actors.worker import disk_pause
    from greenline.client.steering import give
    from greenline.client.submission import prepare, submit
    from greenline.gate.landing.signing import sign_for

    folder = repository.state_dir(settings.branch)
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(exclusive(repository, settings.branch))
        place = await choose_log(folder, settings.bus)
        own = Bus(await stack.enter_async_context(open_log(place)))
        if settings.metrics_port:
            from greenline.actors.metrics.exporter import exporting

            await stack.enter_async_context(exporting(own, settings))
        keeper = BranchKeeper(repository, own)
        last = await BatchView.load(own)
        if last and not was_delivered(folder, last.id):
            await keeper.sync(last)
        public = settings.but(bus=settings.bus and shown(place))
        travels = bool(settings.address)
        submission = await prepare(repository, listed, public, last, own, travels)
        submission = replace(submission, spec=amend(submission.spec))
        view = await _caught_up(own, await submit(own, submission, last), last)
        if orders:
            await orders(Session(own, view, True, partial(give, own, view)))
        watcher.begin(view)
        checked_out = await repository.git.resolve("HEAD")

        async def take_new_list() -> None:
            if (
                listed.path.resolve() == repository.root / LIST_PATH
                and not view.stopped
                and await repository.git.resolve("HEAD") != checked_out
            ):
                now = public.but(workers=view.settings.workers)
                again = await prepare(repository, read_list(listed.path, repository.root), now, view, own, travels)
                said = Notice(batch=view.id, text="you committed a new list, so the batch goes on with it")
                await own.publish(BatchRevised(batch=view.id, spec=amend(again.spec)), said)

        signing = asyncio.create_task(sign_for(view, repository, own, view.seq))
        stack.callback(signing.cancel)
        try:
            async with fleet(place, settings) as bus:
                session = Session(bus, view, True, partial(give, bus, view))
                await follow(session, keeper, watcher, settings.notify, take_new_list)
            if view.ended and not keeper.behind:
                mark_delivered(folder, view.id)
        except Exception as error:
            if not (paused := disk_pause(view.id, error)):
                raise
            view.paused = paused  # the log may have no room to say so
            with contextlib.suppress(OSError):
                await own.publish(paused)
        return view


async def _caught_up(bus: Bus, batch: str, last: BatchView | None) -> BatchView:
    """The batch's view, without a second replay of one that goes on."""
    view = last if last and last.id == batch else await BatchView.load(bus, batch)
    assert view
    async for entry in bus.replay(batch=batch, after=view.seq):
        view.apply(entry)
    return view


async def follow(
    session: Session,
    keeper: BranchKeeper,
    watcher: Watcher,
    notify: Sequence[str] = (),
    take_new_list: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """Until the batch ends, or pauses for good."""
    view = session.view

    def tell(text: str) -> None:
        watcher.seen(view, Entry(view.seq, view.time, Notice(batch=view.id, text=text)))

    notifier = Notifier(notify, tell)
    notifier.begin(view)
    async for page in session.bus.follow(batch=view.id, after=view.seq):
        for entry in page:
            view.apply(entry)
            watcher.seen(view, entry)
        for text in await keeper.sync(view, always=view.stopped):
            tell(text)
        if take_new_list and await keeper.list_has_changed(view):
            try:
                await take_new_list()
            except Refusal as refusal:
                tell(f"the list that you committed is left for the next run: {refusal}")
        await notifier.look(view)
        if view.ended or (view.stopped and not await watcher.paused(session)):
            return
