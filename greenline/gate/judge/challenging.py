"""Judges a challenger's tests: whether they show a fault of verified work, and later whether that is mended."""

import re
from typing import Literal, NamedTuple

from greenline.gate.judge.case import Pin
from greenline.gate.judge.comparing import red_tests
from greenline.gate.judge.trials import Seen, Trial
from greenline.gate.results import RunResult

RUNS = 3  # a challenger's test counts only if it gives the same result this many times
_SHORTEST_QUOTE = 2  # words


class Held(NamedTuple):
    """A challenge that holds."""

    sort: Literal["broke", "unmet"]
    run: RunResult


def judge_challenge(seen: Seen, pin: Pin, base: str, work: str, words: str, quote: str) -> Held | str:
    """Return the challenge if it holds, and otherwise the reason why it does not."""
    result = steady_result(seen, pin, work)
    if result != "red":
        return "its test passes on the work" if result == "green" else "its test is flaky"
    run = seen.run(trial_of(pin, work))
    if run.report and (run.report.doubts or not red_tests(run)):
        return "no test of it ran and failed"
    if steady_result(seen, pin, base) == "green":
        return Held("broke", run)
    if is_quoted(quote, words):
        return Held("unmet", run)
    return "its test does not pass on the old code, and it quotes none of the feature's words"


def steady_result(seen: Seen, pin: Pin, code: str) -> Literal["green", "red", "unsteady"]:
    """Tell how the pinned tests fare on some code. They are red only if the very same ones fail each time."""
    first, *others = seen.observation(trial_of(pin, code), RUNS).attempts
    if any(run.green != first.green or run.failures != first.failures for run in others):
        return "unsteady"
    return "green" if first.green else "red"


def trial_of(pin: Pin, code: str) -> Trial:
    return Trial(code, pin.command, "challenge", pin.owner, pin.forms)


def is_quoted(quote: str, words: str) -> bool:
    """True if the quotation's words stand in a row in the feature's. Case, spaces and punctuation may differ."""
    quoted, whole = (re.findall(r"[^\W_]+", text.casefold()) for text in (quote, words))
    if not quoted:
        return False
    if not quote.isascii() and len(quoted) == 1:  # some scripts put no spaces between words
        return len(quoted[0]) > _SHORTEST_QUOTE and quoted[0] in " ".join(whole)
    return len(quoted) >= min(_SHORTEST_QUOTE, len(whole)) and f" {' '.join(quoted)} " in f" {' '.join(whole)} "
