"""The page without a service: of one `greenline run --ui`, or of what earlier runs left in the log."""

import contextlib
from collections.abc import AsyncIterator, Callable

from greenline.bus.bus import Bus
from greenline.bus.log import LogLocation
from greenline.client.run import Fleet
from greenline.client.session import Session
from greenline.git.repository import Repository
from greenline.settings import Settings
from greenline.web.batches import Batches
from greenline.web.intake import Intake
from greenline.web.server import Listener, serving


def with_page(fleet: Fleet, repository: Repository, tell: Callable[[str], None]) -> Fleet:
    """The same fleet, with the page served on a free port of loopback for as long as it works."""

    @contextlib.asynccontextmanager
    async def beside(place: LogLocation, settings: Settings) -> AsyncIterator[Bus]:
        listener = Listener("127.0.0.1", 0)
        with listener.socket:
            async with (
                fleet(place, settings) as bus,
                serving(listener, Intake(Batches(bus), settings, repository, None)),
            ):
                tell(f"the live page is at {listener.page_url}")
                yield bus

    return beside


@contextlib.asynccontextmanager
async def page_of(session: Session, repository: Repository) -> AsyncIterator[str]:
    """Serves the session's log on a free port of loopback, and yields the address of its batch. Nothing is built."""
    listener = Listener("127.0.0.1", 0)
    with listener.socket:
        async with serving(listener, Intake(Batches(session.bus), session.view.settings, repository, None)):
            yield f"{listener.page_url}#batch={session.view.id}"
