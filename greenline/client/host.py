"""Whoever builds a project's batches: this machine, or a service. Every command drives a batch through one."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from greenline.bus.bus import Bus, Entry
from greenline.bus.events.batch import HandedIn, Notice
from greenline.bus.view import BatchView
from greenline.client.branch import BranchKeeper
from greenline.client.notify import Notifier
from greenline.client.session import Session
from greenline.client.steering import Order, Receipt
from greenline.client.wire import Accepted
from greenline.errors import Refusal
from greenline.features.reading import FeatureList


class Watcher(Protocol):
    def begin(self, view: BatchView) -> None:
        """The view is kept up to date from here on."""
        ...

    def seen(self, view: BatchView, entry: Entry) -> None: ...

    async def paused(self, session: Session) -> bool:
        """Returns True if it has done something that lets the batch go on."""
        ...


class Host(Protocol):
    """It is bound to one repository and one result branch. Each method may raise Refusal."""

    bus: Bus

    async def latest(self) -> BatchView | None:
        """The branch's latest batch as it stands now. Its `project` holds all that the branch knows."""
        ...

    async def submit(self, listed: FeatureList, head: str | None = None, work: HandedIn | None = None) -> Accepted:
        """Starts a batch, or goes on with the open one. It builds on `head`, or else on the user's HEAD.

        With `work`, the batch builds nothing and only judges that.
        """
        ...

    async def steer(self, order: Order) -> Receipt:
        """Gives the project an order. One that comes between `submit` and `follow` is carried out by that batch."""
        ...

    async def follow(self, watcher: Watcher) -> BatchView:
        """Moves the branch as work lands, until the latest batch ends or pauses for good."""
        ...


class Unwatched:
    """The `Watcher` of a batch that nobody looks at."""

    def begin(self, view: BatchView) -> None:
        pass

    def seen(self, view: BatchView, entry: Entry) -> None:
        pass

    async def paused(self, session: Session) -> bool:
        return False


async def follow(
    session: Session,
    keeper: BranchKeeper,
    watcher: Watcher,
    notify: Sequence[str] = (),
    take_new_list: Callable[[], Awaitable[None]] | None = None,
) -> None:
    """The loop of every host's `follow`."""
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
