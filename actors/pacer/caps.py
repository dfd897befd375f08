"""A batch's caps: the native ledger, in the terms of calls and of messages to the user."""

import json
import math
from typing import NamedTuple

from greenline.bus.events.calls import CallGranted, CallSettled, CallWanted
from greenline.native.budget import Amount, Decision, Estimate, Ledger, Verdict
from greenline.settings import Settings

_WARNING = 0.8
_AMPLE_OUTPUT = 4096  # tokens; sharing a cap never shortens a reply to fewer
_SHARE_MARGIN = 1.1  # calls in flight hold shares of an earlier, larger room, and the last must still fit


class _Cap(NamedTuple):
    setting: str
    unit: str
    of_feature: bool

    @property
    def name(self) -> str:
        return self.setting if self.of_feature else "--" + self.setting.replace("_", "-")

    def show(self, figure: float) -> str:
        if self.unit == "tokens":
            return f"{figure:,.0f} tokens"
        return f"${figure:,.2f}" if figure >= 1 or not figure else "$" + f"{figure:.6f}".rstrip("0").ljust(4, "0")


_CAPS = {
    Verdict.BATCH_TOKENS: _Cap("max_tokens", "tokens", False),
    Verdict.BATCH_DOLLARS: _Cap("budget", "dollars", False),
    Verdict.FEATURE_TOKENS: _Cap("feature_max_tokens", "tokens", True),
    Verdict.FEATURE_DOLLARS: _Cap("feature_budget", "dollars", True),
}


class Reached(NamedTuple):
    reason: str
    of_feature: bool


class Caps:
    def __init__(self, settings: Settings) -> None:
        self._ledger = Ledger()
        self._replies = self._reply_tokens = 0
        self.revise(settings)

    def revise(self, settings: Settings) -> None:
        self._limits = {cap: float(limit) for cap in _CAPS.values() if (limit := getattr(settings, cap.setting))}
        self._workers = settings.workers
        figures = [self._limits.get(cap, math.inf) for cap in _CAPS.values()]
        self._ledger.set_caps(Amount(*figures[:2]), Amount(*figures[2:]))

    def limit(self, unit: str | None = None) -> bool:
        """Whether there is any cap, or any in this unit."""
        return any(unit in (None, cap.unit) for cap in self._limits)

    def reserve(self, wanted: CallWanted, tokens: int, measured: bool, long_cache: bool) -> Decision | Reached | None:
        """Holds the worst case of a prompt of at most `tokens`. None means that it must wait for other calls."""
        terms = wanted.terms
        price = terms.long_input_price if long_cache else terms.input_price
        # A reply with less room than replies have needed would be cut off, and paid for in vain.
        least = min(max(wanted.least_output, -(-self._reply_tokens // (self._replies or 1))), wanted.most_output)
        most = int(min(wanted.most_output, max(_AMPLE_OUTPUT, 4 * least, self._share(wanted, tokens, price))))
        # Before any measure, the bound is about four times too high. Half of it lets a small cap start.
        for bound in (tokens,) if measured else (tokens, tokens // 2):
            estimate = Estimate(Amount(bound, bound * price), Amount(1, terms.output_price), least, most)
            decision = self._ledger.reserve(wanted.call, wanted.feature, estimate)
            if decision.verdict not in _CAPS:
                return decision if decision.verdict == Verdict.GRANTED else None
        return self._reached(_CAPS[decision.verdict], wanted.feature, decision.amount)

    def _share(self, wanted: CallWanted, tokens: int, price: float) -> float:
        """The output that one worker's part of the batch's room pays for. A call that held more would idle others."""
        prices = {"tokens": (1.0, 1.0), "dollars": (price, wanted.terms.output_price)}
        parts = self._workers * _SHARE_MARGIN
        shares = [
            ((limit - self._spent(cap, "")[0]) / parts - tokens * prices[cap.unit][0]) / prices[cap.unit][1]
            for cap, limit in self._limits.items()
            if not cap.of_feature and prices[cap.unit][1]
        ]
        return min(shares, default=math.inf)

    def exhausted(self, feature: str) -> Reached | None:
        """The check between runs of an outside program, whose cost nobody can bound beforehand."""
        full = (cap for cap, limit in self._limits.items() if self._spent(cap, feature)[0] >= limit)
        return next((self._reached(cap, feature, None) for cap in full), None)

    def hold(self, wanted: CallWanted, grant: CallGranted) -> None:
        self._ledger.hold(wanted.call, wanted.feature, Amount(grant.tokens, grant.dollars))

    def lose(self, call: str) -> None:
        self._ledger.lose(call)

    def settle(self, call: CallSettled, grant: CallGranted | None) -> None:
        """Where the cost is not known for sure, what was held stands in for it."""
        if call.cut_off and grant:
            return self._ledger.lose(call.call)
        tokens, dollars = call.usage.tokens, call.usage.cost_usd
        held = Amount(grant.tokens, grant.dollars) if grant else Amount(0, 0)
        cost = Amount(held.tokens if tokens is None else tokens, held.dollars if dollars is None else dollars)
        self._ledger.settle(call.call, call.feature or "", cost)
        if grant and call.usage.output_tokens:
            self._replies, self._reply_tokens = self._replies + 1, self._reply_tokens + call.usage.output_tokens

    def warnings(self, feature: str) -> list[str]:
        return [
            f"{_whose(cap, feature)} has used {_WARNING:.0%} of its cap of {cap.show(limit)} ({cap.name})"
            for cap, limit in self._limits.items()
            if self._spent(cap, feature)[0] >= _WARNING * limit
        ]

    def _spent(self, cap: _Cap, feature: str) -> tuple[float, float]:
        """In all, and the part of it that stands for lost calls."""
        account = self._ledger.feature(feature) if cap.of_feature else self._ledger.batch()
        return getattr(account.spent, cap.unit), getattr(account.lost, cap.unit)

    def _reached(self, cap: _Cap, feature: str, needed: Amount | None) -> Reached:
        spent, lost = self._spent(cap, feature)
        text = f"{_whose(cap, feature)} is at its cap of {cap.show(self._limits[cap])}: it has used {cap.show(spent)}"
        if lost > 1e-9:
            text += f" ({cap.show(lost)} of that for calls that were cut off, at their worst case)"
        if needed:
            text += f", and the next call may take {cap.show(getattr(needed, cap.unit))}"
        return Reached(f"{text}. Raise {cap.name} and run again; all work is kept.", cap.of_feature)


def _whose(cap: _Cap, feature: str) -> str:
    return feature if cap.of_feature else "the batch"


def no_price(model: str) -> str:
    return (
        f"the price of {model} is unknown, so a cap in dollars cannot be kept. Use --max-tokens instead, "
        "or give the price in greenline.toml, in dollars for a million tokens:\n"
        f"[prices.{json.dumps(model)}]\ninput = 3.0\noutput = 15.0"
    )
