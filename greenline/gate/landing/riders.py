"""A verified candidate on the train, and the proofs that must hold once it has landed."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from greenline.bus.dossier import Dossier
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.features.proof import Proof, SuiteChange
from greenline.features.review import highest
from greenline.gate.context import GateContext
from greenline.gate.judge.case import NOTHING
from greenline.gate.judge.following import after_changes
from greenline.gate.judge.verdicts import Ask
from greenline.gate.landing.record import passed
from greenline.gate.results import RunResult
from greenline.settings import Settings


@dataclass
class Ticket:
    """One task's wish to land. It is answered when the work has landed, or cannot."""

    feature: Feature
    dossier: Dossier
    lease: Lease
    answered: asyncio.Event = field(default_factory=asyncio.Event)
    objection: Ask | BaseException | None = None  # why it last had to leave the train, unless that was a conflict


@dataclass
class Rider:
    """A ticket's work as merged at one place on the train, with what has been seen of it there."""

    ticket: Ticket
    ahead: "Rider | None"
    parent: str
    commit: str
    settings: Settings
    proof: Proof
    review: tuple[str, ...]
    suite: SuiteChange | None
    message: str = ""
    evidence: str = ""
    at_tip: Proof | None = None  # what it must show in the whole check, because that is its command
    check: RunResult | None = None
    record: str | None = None  # the record commit behind it, if the check has passed on that instead
    judged: asyncio.Event = field(default_factory=asyncio.Event)
    is_arriving: bool = False  # it has passed the whole check, or a car behind it has
    has_landed: bool = False

    @property
    def id(self) -> str:
        return self.ticket.feature.id

    @property
    def line(self) -> list["Rider"]:
        """The riders that have not landed yet, from the branch up to this one."""
        riders: list[Rider] = []
        rider: Rider | None = self
        while rider and not rider.has_landed:
            riders.append(rider)
            rider = rider.ahead
        return riders[::-1]

    @property
    def feature(self) -> Feature:
        """The feature with what was found of its work, alone and then on the train."""
        dossier = self.ticket.dossier
        risk = highest(dossier.risk, "high" if self.proof.approved else None)
        if self.review != dossier.review:
            risk = highest(risk, "normal")
        found = {"criteria": dossier.criteria, "relies_on": dossier.relies_on}
        return self.ticket.feature.but(review=self.review, risk=risk, **found)

    @property
    def as_landed(self) -> Feature:
        feature = self.feature
        if feature.follow_up and feature.follow_up.action == "drop":
            return feature.moved("not_started", dropped=True, follow_up=None, review=self.review)
        return passed(feature, self.proof, f"{self.commit[:10]}: {self.evidence or 'nothing broke'}")


def changes_of(riders: Sequence[Rider]) -> list[SuiteChange]:
    return [rider.suite for rider in riders if rider.suite]


def standing_after(gate: GateContext, riders: Sequence[Rider]) -> dict[str, Feature]:
    """Return the features whose proofs must hold once these riders have landed."""
    features = {feature.id: feature for feature in gate.standing}
    for rider in riders:
        if rider.suite:
            features = {name: _followed(feature, rider.suite) for name, feature in features.items()}
        features[rider.id] = rider.as_landed
    return {name: feature for name, feature in features.items() if feature.standing_proof}


def _followed(feature: Feature, change: SuiteChange) -> Feature:
    """The entry's own command stays, or the user's list would read as an edit of it."""
    old = feature.standing_proof
    if old is None or (proof := after_changes(feature.id, old, [change])) == old:
        return feature
    if proof.command == NOTHING:
        feature = feature.but(review=(*feature.review, f"later work left its proof `{old.command}` with no test"))
    if feature.follow_up:
        return feature.but(follow_up=feature.follow_up.but(proof=proof))
    return feature.but(proof=proof)
