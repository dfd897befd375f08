"""The host on this machine, which builds a batch for as long as a command follows it."""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial

from greenline.bus.bus import Bus
from greenline.bus.events.batch import HandedIn
from greenline.bus.log import LogLocation, open_log, shown
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.client.host import Watcher, follow
from greenline.client.session import NoBatch, Session, choose_log, find_log, mark_delivered, was_delivered
from greenline.client.steering import Order, Receipt, give
from greenline.client.submission import Submission, prepare, submit
from greenline.client.wire import Accepted
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.reading import FeatureList, read_list
from greenline.git.repository import Repository
from greenline.settings import Settings

Fleet = Callable[[LogLocation, Settings], contextlib.AbstractAsyncContextManager[Bus]]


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


class LocalHost:
    """A `Host`. Its fleet works only while `follow` runs."""

    def __init__(self, repository: Repository, settings: Settings, fleet: Fleet, place: LogLocation, bus: Bus) -> None:
        self.bus, self._repository, self._settings, self._fleet, self._place = bus, repository, settings, fleet, place
        self._folder, self._keeper = repository.state_dir(settings.branch), BranchKeeper(repository, bus)
        self._view: BatchView | None = None
        self._listed: FeatureList | None = None

    async def latest(self) -> BatchView | None:
        if self._view:
            await self._view.catch_up(self.bus)
        else:
            self._view = await BatchView.load(self.bus)
        return self._view

    async def submit(self, listed: FeatureList, head: str | None = None, work: HandedIn | None = None) -> Accepted:
        last = await self.latest()
        if last and not was_delivered(self._folder, last.id):
            await self._keeper.sync(last)
        batch = await submit(self.bus, await self._prepared(listed, self._settings, last, head, work), last)
        self._view, self._listed = last if last and last.id == batch else None, None if work else listed
        return Accepted(batch=batch)

    async def steer(self, order: Order) -> Receipt:
        return await give(self.bus, await self._batch(), order)

    async def follow(self, watcher: Watcher) -> BatchView:
        from greenline.actors.worker import disk_pause
        from greenline.gate.landing.signing import sign_for

        watcher.begin(view := await self._batch())
        take_new_list = partial(self._take_new_list, view, await self._repository.git.resolve("HEAD"))
        signing = asyncio.create_task(sign_for(view, self._repository, self.bus, view.seq))
        try:
            async with self._fleet(self._place, self._settings) as bus:
                session = Session(bus, view, True, partial(give, bus, view))
                await follow(session, self._keeper, watcher, self._settings.notify, take_new_list)
            if view.ended and not self._keeper.behind:
                mark_delivered(self._folder, view.id)
        except Exception as error:
            if not (paused := disk_pause(view.id, error)):
                raise
            view.paused = paused  # the log may have no room to say so
            with contextlib.suppress(OSError):
                await self.bus.publish(paused)
        finally:
            signing.cancel()
        return view

    async def _batch(self) -> BatchView:
        if view := await self.latest():
            return view
        raise NoBatch(f"no batch has run for {self._settings.branch}. Start one with `greenline run`.")

    async def _prepared(
        self,
        listed: FeatureList,
        settings: Settings,
        last: BatchView | None,
        head: str | None = None,
        work: HandedIn | None = None,
    ) -> Submission:
        public = settings.but(bus=settings.bus and shown(self._place))
        return await prepare(self._repository, listed, public, last, self.bus, bool(settings.address), head, work)

    async def _take_new_list(self, view: BatchView, checked_out: str | None) -> None:
        """The user has committed another native list in mid-run, with which the record would conflict."""
        root, listed = self._repository.root, self._listed
        is_native = listed and listed.path.resolve() == root / LIST_PATH
        if is_native and not view.stopped and await self._repository.git.resolve("HEAD") != checked_out:
            settings = self._settings.but(**view.project.chosen)
            again = await self._prepared(read_list(root / LIST_PATH, root), settings, view)
            await submit(
                self.bus, Submission(again.spec, ("you committed a new list, so the batch goes on with it",)), view
            )


@contextlib.asynccontextmanager
async def local_host(repository: Repository, settings: Settings, fleet: Fleet) -> AsyncIterator[LocalHost]:
    """No other run can build the branch meanwhile."""
    async with contextlib.AsyncExitStack() as stack:
        stack.enter_context(exclusive(repository, settings.branch))
        place = await choose_log(repository.state_dir(settings.branch), settings.bus)
        bus = Bus(await stack.enter_async_context(open_log(place)))
        if settings.metrics_port:
            from greenline.actors.metrics.exporter import exporting

            await stack.enter_async_context(exporting(bus, settings))
        yield LocalHost(repository, settings, fleet, place, bus)


async def run_batch(
    repository: Repository, listed: FeatureList, settings: Settings, fleet: Fleet, watcher: Watcher
) -> BatchView:
    """Starts or resumes the branch's batch, and follows it until it ends or pauses."""
    async with local_host(repository, settings, fleet) as host:
        await host.submit(listed)
        return await host.follow(watcher)


@contextlib.asynccontextmanager
async def fleet_in_process(place: LogLocation, settings: Settings) -> AsyncIterator[Bus]:
    """The actors as tasks of this process. A batch with no agents is spared Ray's start."""
    from greenline.actors.runtime.supervisor import build, staff

    async with open_log(place) as log, asyncio.TaskGroup() as group:
        staffing = group.create_task(staff(Bus(log), settings, lambda post: build(post, Bus(log)).run()))
        yield Bus(log)
        staffing.cancel()
