"""How hard one model on one server may be pressed. Pure: it is told the time."""

import math

from greenline.bus.events.calls import CallSettled

_CROWDING = ("throttled", "overloaded")
RETRIED = (*_CROWDING, "transient", "unreachable")

_FIRST_PROBE, _LAST_PROBE = 8, 128  # successes after a refusal, before one more call at once is tried
_CALM_SECONDS = 60.0  # rate limits are by the minute, so an older refusal says little
_UNKNOWN_SERVER_SECONDS = 3.0


def backoff(failures: int) -> float:
    return min(30.0, 0.25 * 2.0 ** min(failures, 10)) if failures else 0.0


class Lane:
    def __init__(self) -> None:
        self.width: int | None = None  # calls at once; no limit until the server refuses one
        self.opens = -math.inf  # no call starts before this time
        self.failure: CallSettled | None = None  # the latest, if nothing has succeeded since
        self._flying: dict[str, int] = {}  # the era in which each call started
        self._era = 0  # calls that were out together fail together, and must count as one failure
        self._rounds = 0
        self._failing = (0.0, 0.0)  # from when, and until when
        self._answered = False
        self._narrowed = -math.inf
        self._probe, self._owed, self._widened = _FIRST_PROBE, 0, False

    @property
    def full(self) -> bool:
        return self.width is not None and len(self._flying) >= self.width

    def troubled(self, now: float) -> bool:
        """Whether a call that has another model should take that one."""
        return self.opens > now and (self._rounds >= 2 or self.opens - now > 10)

    def down(self, patience: float) -> bool:
        """Whether it has only failed for too long. A server that was never reached is more likely mistyped."""
        if self.failure and self.failure.fault == "unreachable" and not self._answered:
            patience = min(patience, _UNKNOWN_SERVER_SECONDS)
        return self._rounds >= 2 and self._failing[1] - self._failing[0] >= patience

    def start(self, call: str) -> None:
        self._flying[call] = self._era

    def drop(self, call: str) -> None:
        self._flying.pop(call, None)

    def forgive(self) -> None:
        """The user has run the batch again. A time that the server itself named still stands."""
        if self.failure and not self.failure.retry_after:
            self.opens = -math.inf
        self._rounds, self.failure = 0, None

    def succeeded(self, call: str, now: float) -> None:
        was_full, era = self.full, self._flying.pop(call, None)
        self._rounds, self.failure, self._answered = 0, None, True
        if self.width is None or era != self._era:
            return
        self._owed -= 1
        if was_full and (self._owed <= 0 or now - self._narrowed > _CALM_SECONDS):
            if self._widened:  # the step before this one held
                self._probe = _FIRST_PROBE
            self._owed, self._widened = self.width + 1, True
            self.width += 1

    def failed(self, call: CallSettled, now: float) -> None:
        news = self._flying.pop(call.call, None) == self._era
        self._failing = (self._failing[0] if self.failure else now, now)
        self.failure = call
        if news:
            self._era, self._rounds = self._era + 1, self._rounds + 1
        if call.fault in _CROWDING:
            self._narrow(news, now)
        # One broken call among good ones is that call's trouble, and it backs off alone.
        if call.retry_after or call.fault in _CROWDING or self._rounds >= 2:
            self.opens = max(self.opens, now + (call.retry_after or backoff(self._rounds)))

    def _narrow(self, news: bool, now: float) -> None:
        """To the calls that the server did not refuse."""
        self.width = max(1, min(len(self._flying), self.width or len(self._flying)))
        if news and self._widened:
            self._probe = min(2 * self._probe, _LAST_PROBE)
        self._narrowed, self._owed, self._widened = now, self._probe, False
