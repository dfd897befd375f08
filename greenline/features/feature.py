"""One feature, as a list, a task, the record and `--json` hold it. bus/entry.py decides how its state changes."""

from typing import Any, Literal, Self

from pydantic import ConfigDict, Field

from greenline.features.proof import Proof
from greenline.features.review import Criterion, Risk
from greenline.record import Record

LIST_PATH = ".agent/feature_list.json"
BACKLOG_PATH = "BACKLOG.md"
LESSONS_PATH = ".agent/lessons.md"

State = Literal["not_started", "active", "passing", "blocked"]
Needs = Literal["approval", "answer"]

MOVES: dict[State, set[State]] = {
    "not_started": {"not_started", "active"},
    "active": {"not_started", "passing", "blocked"},
    "passing": {"not_started"},
    "blocked": {"not_started"},
}

_RESULTS = {"state", "evidence", "blocker", "proof", "needs", "review", "risk", "criteria", "relies_on"}
_ORDERS = {"follow_up", "dropped", "dropped_because", "cancelled", "ordered_by", "commits", "listed_in"}


class FollowUp(Record):
    """A person's order about a feature that has landed. Until its work lands, `proof` must go on holding."""

    action: Literal["revise", "drop"]
    comment: str = ""
    may_decline: bool = False  # the comment may ask for nothing, so an answer in words can settle it
    proof: Proof
    evidence: str | None = None
    review: tuple[str, ...] = ()
    risk: Risk | None = None
    criteria: tuple[Criterion, ...] = ()
    relies_on: tuple[str, ...] = ()


class Feature(Record):
    model_config = ConfigDict(extra="allow")

    id: str
    behavior: str
    verification: str | None = None
    state: State = "not_started"
    evidence: str | None = None
    blocker: str | None = None
    depends_on: tuple[str, ...] = ()
    priority: float | None = Field(None, allow_inf_nan=False)
    estimate: float | None = Field(None, ge=0, allow_inf_nan=False)
    scope: tuple[str, ...] = ()
    may_edit: tuple[str, ...] = ()
    holdout: str | None = None
    kind: str | None = None
    flow: str | None = None
    model: str | None = None
    proof: Proof | None = None
    parts: tuple[str, ...] = ()  # the features that a planner split it into
    unverified: bool = False  # the list says done, and there is no command to show it
    requested: bool = False  # `greenline add` asked for it, so it goes on although no list of the user's holds it
    by_stranger: bool = False  # its words are those of someone with no write access, so they grant nothing
    needs: Needs | None = None  # what a blocked feature waits for
    review: tuple[str, ...] = ()  # lines that a person should read, the weightiest first
    risk: Risk | None = None  # of work that has landed or waits for approval; `review` holds the reasons
    criteria: tuple[Criterion, ...] = ()  # what its words ask for, each with its proof or the lack of one
    relies_on: tuple[str, ...] = ()  # features that it turned out to need, beyond `depends_on`
    follow_up: FollowUp | None = None
    dropped: bool = False  # a person took it out, and it stays out until `retry`
    ordered_by: tuple[str, ...] = ()  # the latest comments on a pull request that have been carried out on it
    dropped_because: str = ""
    cancelled: bool = False  # a person stopped it, and it stays so until `retry`
    commits: tuple[str, ...] = ()  # those that landed for it, oldest first; if it is dropped, those that were reverted
    listed_in: str | None = None  # only in the record: the user's file that it came from

    @property
    def done(self) -> bool:
        """Features that depend on it may start."""
        return self.state == "passing" or self.unverified

    @property
    def settled(self) -> bool:
        """Nothing more is wanted of it."""
        return self.done or self.dropped

    @property
    def standing_proof(self) -> Proof | None:
        """What must hold on the branch for its sake."""
        if self.follow_up:
            return self.follow_up.proof
        return self.proof if self.state == "passing" else None

    @property
    def title(self) -> str:
        return self.behavior.strip().partition("\n")[0]

    @property
    def trusted_words(self) -> str:
        """The words from which a permission may be read."""
        return "" if self.by_stranger else self.behavior

    def moved(self, state: State, **results: Any) -> Self:
        """The feature in another state, with the results of the last one cleared."""
        if state not in MOVES[self.state]:
            raise ValueError(f"{self.id} cannot move from {self.state} to {state}")
        cleared = {name: Feature.model_fields[name].default for name in _RESULTS}
        return self.but(**{**cleared, "state": state, **results})

    def asked(self) -> Self:
        """Only what the user asked for, with no state, result or order."""
        return self.but(**{name: Feature.model_fields[name].default for name in _RESULTS | _ORDERS})

    def definition(self) -> dict[str, Any]:
        """What the user asked for. When this changes, work on the feature starts again."""
        return self.model_dump(include=set(Feature.model_fields) - _RESULTS - _ORDERS - {"priority", "estimate"})

    def native(self) -> dict[str, Any]:
        """The entry as `--json` shows it."""
        always = {"id", "behavior", "verification", "state", "evidence", "blocker", "depends_on"}
        return self.model_dump(mode="json", include=always) | self.model_dump(mode="json", exclude_defaults=True)
