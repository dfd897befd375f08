"""One line of `doctor`."""

from typing import Literal, NamedTuple


class Diagnosis(NamedTuple):
    """A `fail` would stop a run, and a `warn` would not. The text of both ends with the cure.

    A `doubt` is a warning after which the project is not called ready. `wait` announces a step that may take minutes.
    """

    verdict: Literal["ok", "warn", "doubt", "fail", "wait"]
    text: str
