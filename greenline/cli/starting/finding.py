"""One line of `doctor`."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A `fail` would stop a run, and a `warn` would not. The text of both ends with the cure.

    `wait` announces a step that may take minutes.
    """

    verdict: Literal["ok", "warn", "fail", "wait"]
    text: str
