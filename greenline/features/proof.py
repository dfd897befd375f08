"""What the verifier saw hold for a feature."""

from typing import Literal

from greenline.record import Record

Origin = Literal["given", "tester", "self-tested", "inherited", "other-work", "refactor"]


class Proof(Record):
    """What the verifier saw hold, and must see hold on every later commit."""

    kind: Literal["tests", "exit-code"]
    origin: Origin = "given"
    command: str
    tests: tuple[str, ...] = ()
    unnamed: int = 0  # passing tests beyond those that `tests` names
    shared: bool = False  # `tests` stand in for the command, which may still fail for other features
    work: str | None = None  # the kind of work that it was judged as; none for a plain feature
    approved: bool = False  # a person allowed what the gate could not judge

    @property
    def shows_change(self) -> bool:
        """False where it shows only that nothing broke."""
        return self.origin != "refactor"


class SuiteChange(Record):
    """What verified work does to the tests that existed."""

    retired: tuple[str, ...] = ()  # tests that passed, and may now be gone or skipped
    reddened: tuple[str, ...] = ()  # a dropped feature's tests that may now fail, as ids or prefixes of ids
    released: tuple[str, ...] = ()  # tests whose old form need not pass any more, as ids or prefixes of ids
    may_aid: tuple[str, ...] = ()  # new test code that patches something, without which a slow check must pass too
    proofs: dict[str, Proof] = {}  # of earlier features, as they follow their tests
