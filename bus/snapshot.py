"""The stored form of a project, and of what git shows about it. A batch starts from both, and needs no earlier one."""

from functools import cached_property
from typing import Any, Self

from greenline.bus.entry import Entry
from greenline.bus.entry_forms import as_feature
from greenline.features.feature import Feature
from greenline.models.usage import Usage
from greenline.record import Record


class Effort(Record):
    """What all batches together have spent on one feature."""

    batches: tuple[str, ...] = ()  # those that worked on it
    usage: Usage = Usage()
    attempt: int = 0
    seconds: float = 0
    scores: dict[str, Any] | None = None


class GivenOrder(Record):
    time: float
    action: str
    feature: str
    comment: str = ""


class Snapshot(Record):
    """All that a project knows at one moment."""

    entries: tuple[Entry, ...] = ()
    head: str | None = None  # the last commit that the verifier put on the branch
    ahead: bool = False  # the branch holds work that the user has not taken
    checkout: str | None = None  # the user's HEAD when their list was last read
    list_path: str | None = None  # from the project's folder; none for a list that is in no file
    chosen: dict[str, int | float] = {}  # the workers and caps that a person has set by an order
    efforts: dict[str, Effort] = {}  # by feature
    orders: tuple[GivenOrder, ...] = ()

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The listed entries, in the form that roles and the gate read."""
        return tuple(as_feature(entry) for entry in self.entries if entry.listed)

    def but(self, **changes: Any) -> Self:
        copy = super().but(**changes)
        vars(copy).pop("features", None)
        return copy


class GitShows(Record):
    """What the user has done to the project's commits. The client gathers it, as only that sees their repository."""

    checkout: str | None = None  # their HEAD
    ahead: bool | None = None  # the branch holds work that they have not taken; none if git was not asked
    taken: tuple[str, ...] = ()  # features that their own branch holds
    reverted: dict[str, str] = {}  # features that they have taken out again, each with how
    commits: dict[str, tuple[str, ...]] = {}  # by feature, where git knows them under other ids than the project
    removed: tuple[str, ...] = ()  # their own commits under the branch's work, which they have since taken out
    left_out: tuple[str, ...] = ()  # the branch is stacked again without these: the removed ones, and those copied
    earlier_attempts: dict[str, str] = {}  # by edited feature: what its agents are told of the work before
