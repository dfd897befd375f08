"""What the verifier saw hold for a feature."""

from typing import Literal

from greenline.record import Record


class Proof(Record):
    """What the verifier saw hold, and must see hold on every later commit."""

    kind: Literal["tests", "exit-code"]
    origin: Literal["given", "tester", "self-tested", "inherited", "other-work", "refactor"] = "given"
    command: str
    tests: tuple[str, ...] = ()
    shared: bool = False  # `tests` stand in for the command, which may still fail for other features
    work: str | None = None  # the kind of work that it was judged as; none for a plain feature
    approved: bool = False  # a person allowed what the gate could not judge

    @property
    def shows_change(self) -> bool:
        """False where it shows only that nothing broke."""
        return self.origin != "refactor"
