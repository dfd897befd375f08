"""What a batch's calls have left in the providers' caches, and what they showed of their prompts' sizes."""

import math
from typing import NamedTuple

from greenline.bus.events.calls import CallWanted, Miss, Outline, Terms
from greenline.models.usage import Usage

_USUAL_LIFETIME = 300.0  # taken for a provider that promises none
_WORTH_WARMING = 1024  # tokens; a shorter prefix saves too little to wait for
_WARMING_SECONDS = 30.0
_BYTES_A_TOKEN = 4
_HIDDEN_TOKENS = 512  # providers add instructions of their own, on the use of tools

_Key = tuple[object, ...]


class _Sent(NamedTuple):
    prompt: Outline
    time: float
    lifetime: float
    input: int | None = None  # none until the provider has said
    output: int = 0

    def expired(self, now: float) -> bool:
        return now - self.time > self.lifetime


class Forecast(NamedTuple):
    cached: int
    miss: Miss | None


class Cache:
    def __init__(self) -> None:
        self.slow = False  # a pause between calls has come near the short lifetime
        self._prompts: dict[_Key, _Sent] = {}  # by lane and hash
        self._prefixes: dict[_Key, _Sent] = {}  # the last use, by lane and hash
        self._smallest: dict[_Key, int] = {}  # by prefix: the tokens of the shortest prompt that was answered
        self._threads: dict[_Key, _Sent] = {}  # the last, by lane, role and feature
        self._roles: dict[_Key, _Sent] = {}
        self._leaders: dict[_Key, tuple[str, float]] = {}  # by prefix: the call that went first, and when

    def note_pause(self, seconds: float) -> None:
        self.slow |= seconds > 0.8 * _USUAL_LIFETIME

    def asked(self, terms: Terms, prompt: Outline, now: float, resumed: float) -> None:
        """A gap that spans a restart, or that no lifetime would bridge, says nothing of the tests' speed."""
        earlier = self._prompts.get((terms.lane, prompt.earlier))
        if earlier and earlier.time >= resumed and now - earlier.time < (terms.long_cache_seconds or 0):
            self.note_pause(now - earlier.time)

    def most_input(self, terms: Terms, prompt: Outline) -> tuple[int, bool]:
        """A bound on the prompt's tokens, and whether any of it was measured. A token holds at least a byte."""
        earlier = self._prompts.get((terms.lane, prompt.earlier))
        if earlier and earlier.input is not None:
            return earlier.input + earlier.output + prompt.added_size, True
        if (smallest := self._smallest.get((terms.lane, prompt.shared))) is not None:
            return smallest + prompt.size - prompt.shared_size, True
        return prompt.size + _HIDDEN_TOKENS, False

    def wants_warming(self, terms: Terms, prompt: Outline, now: float) -> bool:
        used = self._prefixes.get((terms.lane, prompt.shared))
        worth = prompt.shared_size / _BYTES_A_TOKEN >= max(terms.cache_minimum, _WORTH_WARMING)
        return worth and not terms.cache_step and (used is None or used.expired(now))

    def held_until(self, terms: Terms, prompt: Outline, now: float, capped: bool) -> float:
        """Until when it should let the first call with its prefix go ahead alone.

        That call warms the cache. Under a cap it also shows what the server charges for such a prompt.
        """
        key = terms.lane, prompt.shared
        if key in self._leaders and (self.wants_warming(terms, prompt, now) or (capped and key not in self._smallest)):
            return self._leaders[key][1] + _WARMING_SECONDS
        return -math.inf

    def forecast(self, wanted: CallWanted, prompt: Outline, now: float) -> Forecast:
        lane, minimum = wanted.terms.lane, wanted.terms.cache_minimum
        if prompt.after_summary:
            return Forecast(0, Miss(cause="summary"))
        if earlier := self._prompts.get((lane, prompt.earlier)):
            return Forecast(earlier.input or 0, _lapse(earlier, earlier.input or minimum, minimum, now))
        if prompt.earlier and (last := self._threads.get((lane, wanted.role, wanted.feature))):
            return Forecast(last.input or 0, _change(last.prompt, prompt))
        if wanted.terms.cache_step:
            return Forecast(0, Miss(cause="first_use"))
        if used := self._prefixes.get((lane, prompt.shared)):
            # The prefix's own tokens are a guess. It is a low one, since it only ever explains a miss that happened.
            return Forecast(0, _lapse(used, prompt.shared_size // (_BYTES_A_TOKEN + 1), minimum, now))
        if other := self._roles.get((lane, wanted.role)):
            return Forecast(0, _change(other.prompt, prompt))
        return Forecast(0, Miss(cause="first_use"))

    def started(self, wanted: CallWanted, prompt: Outline, now: float) -> None:
        self._leaders.setdefault((wanted.terms.lane, prompt.shared), (wanted.call, now))

    def ended(self, wanted: CallWanted, prompt: Outline) -> None:
        key = wanted.terms.lane, prompt.shared
        if key in self._leaders and self._leaders[key][0] == wanted.call:
            del self._leaders[key]

    def written(self, wanted: CallWanted, prompt: Outline, time: float, long: bool, usage: Usage | None = None) -> None:
        """The provider has read the prompt. `usage` comes once it has answered in full."""
        terms, lane = wanted.terms, wanted.terms.lane
        lifetime = (terms.long_cache_seconds if long else terms.cache_seconds) or _USUAL_LIFETIME
        sent = _Sent(
            prompt, time, lifetime, usage.input_tokens if usage else None, (usage and usage.output_tokens) or 0
        )
        prefix = lane, prompt.shared
        self._prefixes[prefix] = max(sent, self._prefixes.get(prefix, sent), key=lambda each: each.time)
        if usage:
            self._prompts[lane, prompt.whole] = sent
            self._threads[lane, wanted.role, wanted.feature] = self._roles[lane, wanted.role] = sent
            tokens = prompt.size + _HIDDEN_TOKENS if sent.input is None else sent.input
            self._smallest[prefix] = min(tokens, self._smallest.get(prefix, tokens))


def _lapse(sent: _Sent, tokens: int, minimum: int, now: float) -> Miss | None:
    if tokens < minimum:
        return Miss(cause="under_minimum")
    return Miss(cause="expired") if sent.expired(now) else None


def _change(old: Outline, new: Outline) -> Miss:
    at = next((at for at, (a, b) in enumerate(zip(old.parts, new.parts, strict=False)) if a != b), None)
    if at is None:
        where = "the conversation's history"
    elif at == len(new.parts) - 1 == len(old.parts) - 1:
        where = "the first message"
    else:
        where = ("the tools", "the role's instructions", "the project's rules and map")[min(at, 2)]
    return Miss(cause="prefix_changed", where=where)
