"""What a person is told of a feature's work beside its `review` lines: its risk, and the proof of each requirement."""

from typing import Literal, get_args

from greenline.record import Record

Risk = Literal["high", "normal", "low"]
RISKS: tuple[Risk, ...] = get_args(Risk)  # the highest first


def highest(*risks: Risk | None) -> Risk:
    return next((risk for risk in RISKS if risk in risks), "low")


class Criterion(Record):
    """One thing that a feature's words ask for. The tester lists it, and only the gate sets `proved`."""

    text: str
    tests: tuple[str, ...]
    proved: bool
