"""Events of the verifier, and of those who run commands and sign commits for it."""

from greenline.bus.events import Event
from greenline.features.feature import Feature
from greenline.features.proof import SuiteChange
from greenline.features.shots import Shot
from greenline.git.code import Code


class Landed(Event):
    """The branch is now at `head`. Whoever holds the user's repository moves the ref to match."""

    fenced = True
    turn: int  # how many landings came before it; of two for one turn, the log keeps the first
    head: Code
    opens: bool = False  # the batch stands on `head`, and `passing` is all that holds there
    passing: tuple[Feature, ...] = ()
    commits: dict[str, str] = {}  # by feature
    tasks: tuple[str, ...] = ()  # those that it ends
    check: str | None = None  # a blob: the check's result on this code
    adopts: dict[str, str] = {}  # a new project's set-up and check, where the user gave none
    followed: tuple[Feature, ...] = ()  # earlier features, with proofs that have followed their tests
    suite_changes: tuple[SuiteChange, ...] = ()
    lessons: tuple[str, ...] = ()  # of the work that lands, for the next record commit
    records: bool = False  # `head` is a record commit
    lapsed: tuple[str, ...] = ()  # with `opens`: follow-ups whose standing proof no longer holds there
    restacked: dict[str, str] = {}  # with `opens`: the new ids of commits; empty for one that no longer applies

    def key(self) -> str:
        return f"landed/{self.batch}/{self.turn}"


class Boarded(Event):
    """A feature's own proof holds on the train, so those that depend on it may start while the check runs."""

    fenced = True
    feature: str
    task: str  # the one that lands it. Once that has ended, this no longer counts.
    code: Code
    holds: tuple[str, ...]  # the features in `code` that have not landed, this one among them


class Ran(Event):
    """One run of a command in a clean checkout."""

    purpose: str  # probe, check, proof, before, earlier, opening, holdout, control, hook
    command: str
    commit: str
    feature: str | None = None
    exit_code: int
    seconds: float
    output: str | None = None  # a blob; none for a holdout
    setup_seconds: float = 0  # before it, for the checkout and the set-up
    fault: str | None = None  # why it was inconclusive
    shots: tuple[Shot, ...] = ()  # if it drove a browser


class Flaky(Event):
    """A command gave two results on one tree."""

    command: str
    feature: str | None = None  # whose command it is; none for the check
    tests: tuple[str, ...] = ()  # those that did, where its runner names them

    def key(self) -> str:
        return "/".join(["flaky", self.batch, self.command, *self.tests])


RUNNER = "runner"


class RunWanted(Event):
    """A run for any node of a cluster to take."""

    run: str
    asker: str  # the verifier that waits for it
    code: Code
    request: str  # a blob

    def topic(self) -> str:
        return self.run

    def queue(self) -> str:
        return RUNNER


class RunEnded(Event):
    run: str
    result: str | None = None  # a blob; none if nobody waits for it any more
    node: str = ""

    def key(self) -> str:
        return f"run/{self.run}"

    def topic(self) -> str:
        return self.run

    def settles(self) -> bool:
        return True


class SigningWanted(Event):
    """Verified commits, oldest first, for whoever holds the user's key."""

    id: str
    code: Code  # the last of them
    commits: tuple[str, ...]
    needs: tuple[Code, ...]  # what they stand on


class Signed(Event):
    id: str
    code: Code | None = None
    ids: dict[str, str] = {}  # of the signed commits, by the unsigned
    why: str = ""  # they could not be signed

    def topic(self) -> str:
        return self.id
