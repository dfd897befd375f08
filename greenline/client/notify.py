"""Tells a person, through Apprise, that a batch has stopped or waits for them.

A notice holds only names and counts. A blocker, a question or a provider's words might quote code or a key.
"""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import PurePath

from greenline.bus.view import BatchView
from greenline.errors import Refusal, named
from greenline.secrets.mask import mask

_GATHER_SECONDS = 30.0  # for which a question waits, so that others or the batch's end can share its notice
_SEND_SECONDS = 30.0
_PAUSES = {
    "cap": "at its cap",
    "quota": "by a quota or a usage limit",
    "outage": "by an outage",
    "approval": "for approval",
    "blocked": "after several blocked features",
}


def require_addresses(addresses: Sequence[str]) -> None:
    """Before the night, and without showing an address, which holds a secret."""
    for number, address in enumerate(addresses, 1):
        import apprise

        logging.getLogger("apprise").setLevel(logging.CRITICAL)
        if not apprise.Apprise().add(address):
            which = f"address {number} of `notify`" if len(addresses) > 1 else "the address of `notify`"
            raise Refusal(f"{which} is not one that Apprise knows. One looks like ntfy://TOPIC or json://HOST/PATH.")


class Notifier:
    def __init__(self, addresses: Sequence[str], tell: Callable[[str], None]) -> None:
        self._addresses, self._tell = addresses, tell
        self._told: dict[str, set[object]] = {}  # by batch
        self._gathering: dict[str, asyncio.Task[None]] = {}

    def begin(self, view: BatchView) -> None:
        """What waits already is no news."""
        self._told[view.id] = _news(view)

    async def look(self, view: BatchView) -> None:
        """Sends what is new: at once if the batch has stopped, and otherwise in a while."""
        if not self._addresses or _news(view) <= self._told.setdefault(view.id, set()):
            return
        if view.stopped:
            if gathering := self._gathering.pop(view.id, None):
                gathering.cancel()
            await self._send(view)
        elif view.id not in self._gathering:
            self._gathering[view.id] = asyncio.create_task(self._send_later(view))

    async def _send_later(self, view: BatchView) -> None:
        await asyncio.sleep(_GATHER_SECONDS)
        del self._gathering[view.id]
        if not _news(view) <= self._told[view.id]:
            await self._send(view)

    async def _send(self, view: BatchView) -> None:
        import apprise

        self._told[view.id] |= _news(view)
        title, body = map(mask, notice(view))
        try:
            async with asyncio.timeout(_SEND_SECONDS):
                sent = bool(await apprise.Apprise(list(self._addresses)).async_notify(body, title, body_format="text"))
        except (TimeoutError, OSError):
            sent = False
        if not sent:
            self._tell("a notice could not be sent. Try the address with `apprise -vv -b test ADDRESS`")


def _news(view: BatchView) -> set[object]:
    waiting = {(f.id, f.blocker) for f in view.features.values() if f.needs}
    stop = {(view.phase, view.revisions)} if view.stopped else set()
    return {*waiting, *stop, *(task.id for task in view.approvals)}


def notice(view: BatchView) -> tuple[str, str]:
    """Its title and its body."""
    features = list(view.features.values())
    state: str = view.phase if view.stopped else "waits for you"
    if view.stopped and view.paused:
        state = f"paused {_PAUSES.get(view.paused.cause, 'by a fault of the machine')}"
    groups = {
        "To answer": [f.id for f in features if f.needs == "answer"],
        "To approve": [f.id for f in features if f.needs == "approval"]
        + [task.feature.id for task in view.approvals if task.feature],
        "Blocked": [f.id for f in features if f.blocker and not f.needs],
        "To review": [f.id for f in features if f.state == "passing" and f.review],
    }
    passing = f"{sum(f.state == 'passing' for f in features)} of {len(features)} passing on {view.settings.branch}."
    lines = [passing, *(f"{label}: {named([name[:40] for name in names])}" for label, names in groups.items() if names)]
    return f"Greenline, {PurePath(view.spec.source.path).name}: {state}", "\n".join([*lines, "See `greenline status`."])
