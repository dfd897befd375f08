"""A second look at verified work, as the dossier carries it: the objection, the gate's verdict and the ruling."""

from typing import Literal

from greenline.git.code import Code
from greenline.record import Record


class Objection(Record):
    """What a challenger hands in. Its words count for nothing until the gate has run its tests."""

    work: Code  # the work as the challenger left it, of which only new files of tests are read
    why: str = ""
    quote: str = ""  # the words of the feature that the work does not meet, if it broke nothing


class Challenge(Record):
    """The one round that a feature has. Only the gate writes it."""

    state: Literal["none", "held", "disputed", "met"] = "none"
    tests: Code | None = None  # the challenged work, with the tests that failed on it
    files: tuple[str, ...] = ()
    command: str = ""
    line: str = ""  # what the tests showed, in a sentence


class Ruling(Record):
    """The tester's decision on a challenge that the developer has disputed."""

    upheld: bool
    why: str = ""
