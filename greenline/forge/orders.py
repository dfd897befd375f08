"""Gives a host the orders that a pull request holds."""

from collections.abc import Callable, Collection

from greenline.bus.entry import Dropped, Entry, Queued
from greenline.bus.view import BatchView
from greenline.client.host import Host
from greenline.client.steering import Order, find_feature, step_id, waiting_steps
from greenline.errors import Refusal
from greenline.forge.authors import Offered
from greenline.forge.protocol import PullRequest
from greenline.forge.wishes import Wish, shown_key
from greenline.gate.landing.message import request_of


async def give(host: Host, wish: Wish, text: Callable[[object, int], str]) -> Wish | None:
    """Returns the wish, with its answer if it was refused. Returns None if it must wait for a later round."""
    view, order = await host.latest(), wish.order
    if not (view and order):
        return wish
    try:
        order = order.but(features=tuple(find_feature(view, name).id for name in order.features))
        if not any(wish.key in entry.causes for entry in view.project.entries.values()):
            if must_wait(view, order):
                return None
            await host.steer(order.but(causes=(wish.key,), task=_step_seen(view, order, wish)))
    except Refusal as refusal:
        return wish._replace(order=None, answer=f"Nothing was done: {text(refusal, 500)}")
    return wish._replace(order=order)


def must_wait(view: BatchView, order: Order) -> bool:
    """A mere remark does not throw away a revision that waits for a person, or that they have just approved."""
    entries = (view.project.entries.get(name) for name in order.features)
    return order.may_decline and any(
        entry and entry.ordered and (entry.request or (isinstance(entry.work, Queued) and entry.kept))
        for entry in entries
    )


def _step_seen(view: BatchView, order: Order, wish: Wish) -> str | None:
    """An approval or a rejection covers only a step that the request showed before the comment was written."""
    name = order.features[0]
    if order.action not in ("approve", "reject") or (step := waiting_steps(view).get(name)) is None:
        return None
    if shown_key(step_id(step)) not in wish.after:
        raise Refusal(f"what {name} waits for now was not shown when you wrote this. Read it, and answer again.")
    return step_id(step)


async def drop_refused(host: Host, closed: PullRequest, offered: Offered) -> list[str]:
    """Drops the features of a request that was closed without a merge, and returns their ids."""
    key, names, asked = f"closed/{closed.number}", offered.features(), set(offered.trailers("Request").values())

    def is_refused(entry: Entry) -> bool:
        is_taken = entry.landed is not None and entry.landed.taken
        return request_of(entry.spec) in asked and not is_taken and key not in entry.causes

    return await _drop(host, names, is_refused, f"its pull request was closed without a merge: {closed.url}", key)


async def drop_taken_out(host: Host, names: Collection[str], pushed: str) -> list[str]:
    """Drops the features that would be built again only because a force-push took them out."""
    key, reason = f"forced/{pushed}", "a force-push took it out of the pull request"
    return await _drop(host, names, lambda entry: not entry.landed and key not in entry.causes, reason, key)


async def _drop(host: Host, names: Collection[str], fits: Callable[[Entry], bool], reason: str, key: str) -> list[str]:
    view = await host.latest()
    entries = [entry for name, entry in view.project.entries.items() if name in names] if view else []
    dropped = [entry.spec.id for entry in entries if fits(entry) and not isinstance(entry.work, Dropped)]
    if dropped:
        await host.steer(Order(action="drop", features=tuple(dropped), comment=reason, causes=(key,)))
    return dropped
