import pytest

from greenline.gate.judge.case import Pin
from greenline.gate.judge.challenging import Held, is_quoted, judge_challenge, trial_of
from greenline.gate.judge.trials import Observation, Seen
from greenline.gate.results import Report, RunResult

PIN = Pin("challenger", "test", ())
WORDS = "`half(n)` halves a number.\nIt rounds odd numbers down."
RUNS = {
    "+": RunResult(command="test", exit_code=0, output="", report=Report(tests={"a": "passed"})),
    "a": RunResult(command="test", exit_code=1, output="", report=Report(tests={"a": "failed", "b": "passed"})),
    "b": RunResult(command="test", exit_code=1, output="", report=Report(tests={"a": "passed", "b": "failed"})),
    "s": RunResult(command="test", exit_code=0, output="", report=Report(tests={"a": "skipped"})),
    "t": RunResult(command="test", exit_code=1, output="", report=Report(tests={"a": "failed"}, doubts=("x",))),
}


@pytest.mark.parametrize(
    ("base", "work", "quote", "verdict"),
    [
        ("+++", "aaa", "", "broke"),
        ("aaa", "aaa", "rounds odd numbers down", "unmet"),
        ("aaa", "aaa", "rounds odd numbers up", "quotes none"),
        ("aaa", "aaa", "", "quotes none"),
        ("+a+", "aaa", "", "quotes none"),
        ("+++", "+++", "rounds odd", "passes on the work"),
        ("+++", "aa+", "rounds odd", "flaky"),
        ("+++", "aba", "rounds odd", "flaky"),
        ("+++", "sss", "rounds odd", "no test of it ran"),
        ("+++", "ttt", "rounds odd", "no test of it ran"),
    ],
)
def test_a_challenge_holds_only_by_steady_runs_and_a_true_quotation(base, work, quote, verdict):
    runs = {"base": base, "work": work}
    seen = Seen({trial_of(PIN, code): Observation(tuple(RUNS[r] for r in runs[code])) for code in runs}, 0, 5)
    judged = judge_challenge(seen, PIN, "base", "work", WORDS, quote)
    assert verdict in (judged.sort if isinstance(judged, Held) else judged)


@pytest.mark.parametrize(
    ("quote", "words", "is_true"),
    [
        ("“half(n) halves a number. it rounds”", WORDS, True),
        ("odd", WORDS, False),
        ("ounds odd", WORDS, False),
        ("…", WORDS, False),
        ("切り捨てる", "奇数は切り捨てること", True),
    ],
)
def test_a_quotation_may_differ_only_in_case_spaces_and_punctuation(quote, words, is_true):
    assert is_quoted(quote, words) == is_true
