"""A pull request's events for either world. They reach the project through the real `forge.orders`."""

from types import SimpleNamespace

from greenline.client.steering import Order, step_id, waiting_steps
from greenline.forge import orders
from greenline.forge.wishes import Wish, shown_key
from greenline.gate.landing.message import request_of


class OnRequest:
    """A world supplies `on_host`, which calls a coroutine function with its host."""

    def comment(self, action, name, key, is_fresh):
        """Returns whether the comment was obeyed. It is given twice, as after a crash before the reply."""
        remark = {"comment": "my-praise", "may_decline": True} if action == "revise" else {}

        async def act(host):
            steps = waiting_steps(await host.latest()).values()
            shown = frozenset(shown_key(step_id(step) if is_fresh else "an earlier step") for step in steps)
            wish = Wish(key, None, Order(action=action, features=(name,), **remark), after=shown)
            first, second = [await orders.give(host, wish, lambda words, width: str(words)) for _ in range(2)]
            assert first == second
            return first.order is not None

        return self.on_host(act)

    def close_request(self, number, landed):
        async def act(host):
            entries = (await host.latest()).project.entries
            asked = {name: request_of(entries[name].spec) for name in landed}
            offered = SimpleNamespace(features=lambda: list(landed), trailers=lambda name: asked)
            await orders.drop_refused(host, SimpleNamespace(number=number, url="the request"), offered)

        self.on_host(act)
