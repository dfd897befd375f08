"""What the verifier saw hold for a feature."""

from typing import Literal

from greenline.record import Record


class Proof(Record):
    """What the verifier saw hold, and must see hold on every later commit."""

    kind: Literal["tests", "exit-code"]
    origin: Literal["given", "tester", "self-tested", "inherited", "other-work", "refactor"] = "given"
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


class OldForm(Record):
    """Tests as they were before work edited them without leave. They must keep passing until the batch ends."""

    base: str  # the commit of the branch that holds them
    files: tuple[str, ...]
    command: str
    red: tuple[str, ...] = ()  # what already failed under the command, as ids or prefixes of ids


class SuiteChange(Record):
    """What verified work does to the tests that existed."""

    retired: tuple[str, ...] = ()  # tests that passed, and may now be gone or skipped
    reddened: tuple[str, ...] = ()  # a dropped feature's tests that may now fail, as ids or prefixes of ids
    released: tuple[str, ...] = ()  # tests whose old form need not pass any more, as ids or prefixes of ids
    proofs: dict[str, Proof] = {}  # of earlier features, as they follow their tests
    old_forms: tuple[OldForm, ...] = ()
