"""The judge's answers, and the findings that go with them."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from greenline.features.proof import Proof, SuiteChange
from greenline.features.review import Criterion, Risk
from greenline.gate.judge.risk import WEIGHTS, Sort, risk_of
from greenline.gate.results import RunResult

DoubtReason = Literal["protected", "old-tests", "kind", "not-red", "unshown", "conflict", "secret", "challenge"]


class Doubt(NamedTuple):
    """A finding that only a person can settle."""

    reason: DoubtReason
    line: str  # for `review`
    cure: str = ""  # what the developer can do; with none, the developer is not asked
    shown: str = ""  # what a person must see to judge it
    run: RunResult | None = None  # the run behind it
    covers: tuple[str, ...] = ()  # the separate facts that an approval would allow, if the line does not hold them

    @property
    def keys(self) -> set[str]:
        """The names under which an approval is kept. They stay the same when other work only moves the lines."""
        changed = [line for line in self.shown.splitlines() if line.startswith(("+", "-", "Binary", "index "))]
        content = [line for line in changed if not line.startswith("index ") or "Binary" in self.shown]
        facts = self.covers or ("\n".join([self.line, *content]),)
        return {hashlib.sha256(ascii((self.reason, fact)).encode()).hexdigest()[:16] for fact in facts}


@dataclass
class Findings:
    doubts: list[Doubt] = field(default_factory=list)
    review: list[str] = field(default_factory=list)  # what a person should read, although it holds nothing up
    sorts: dict[str, Sort] = field(default_factory=dict)  # by line; one that has none is of the sort `other`

    def note(self, sort: Sort, line: str) -> None:
        self.review.append(line)
        self.sorts[line] = sort

    def add(self, other: "Findings") -> None:
        self.doubts += other.doubts
        self.review += other.review
        self.sorts |= other.sorts

    def copy(self) -> "Findings":
        return Findings(list(self.doubts), list(self.review), dict(self.sorts))

    @property
    def by_weight(self) -> list[str]:
        """The lines of `review`, the weightiest first."""
        return sorted(self.review, key=lambda line: -WEIGHTS[self.sorts.get(line, "other")])

    @property
    def risk(self) -> Risk:
        return risk_of(["doubt"] if self.doubts else (self.sorts.get(line, "other") for line in self.review))

    @property
    def keys(self) -> set[str]:
        return {key for doubt in self.doubts for key in doubt.keys}


class Land(NamedTuple):
    """The work may land. Any doubts among its findings are those that a person has allowed."""

    proof: Proof
    findings: Findings
    suite: SuiteChange | None = None
    check: RunResult | None = None  # the check's run on the work, if that was not left to the train
    passed: frozenset[str] = frozenset()  # the tests that were seen to pass on the work
    criteria: tuple[Criterion, ...] = ()


class Ask(NamedTuple):
    """Every command holds, but a person must judge `doubts`. If they allow them, `then` is the verdict."""

    doubts: tuple[Doubt, ...]
    then: Land


class Refuse(Exception):
    """The work goes back, and no approval could let it land. `reason` is one of a few fixed words."""

    def __init__(self, reason: str, summary: str, run: RunResult | None = None, failing: Collection[str] = ()) -> None:
        super().__init__(summary)
        self.reason, self.summary, self.run = reason, summary, run
        self.failing = frozenset(failing)  # the tests or steps that fail in `run`
        self.besides = ""  # what else the developer should know


class EnvironmentChanged(Exception):
    """What passed on the branch now fails there too, so the work is not at fault."""

    def __init__(self, feature: str | None, run: RunResult, failing: Collection[str]) -> None:
        super().__init__(run.command)
        self.feature, self.run, self.failing = feature, run, frozenset(failing)
