"""What is known of a feature while it is built."""

from collections.abc import Sequence
from typing import Any

from greenline.bus.challenge import Challenge, Objection, Ruling
from greenline.features.feature import Feature, Needs
from greenline.features.proof import Proof, SuiteChange
from greenline.features.review import Criterion, Risk
from greenline.git.code import Code
from greenline.record import Record


class Verdicts(Record):
    """The part of a dossier that only the gate, or a person's approval, may write."""

    kind: str | None = None  # the kind that the verifier has fixed, where the user gave none
    locked: tuple[str, ...] = ()  # the tester's files, which are as in `locked_at` from then on
    locked_at: Code | None = None
    seen_red: str | None = None  # the commit at which the locked test was confirmed
    proof: Proof | None = None
    suite: SuiteChange | None = None  # with `proof`: what the work does to the tests that existed
    review: tuple[str, ...] = ()  # lines that a person should read, each naming its file or test
    risk: Risk | None = None  # `review` holds its reasons
    criteria: tuple[Criterion, ...] = ()  # those of the tester, each marked as proved or not
    relies_on: tuple[str, ...] = ()  # the features that it turned out to need
    stumbled: tuple[str, ...] = ()  # tests that have failed once with this work, and then passed
    shown: str | None = None  # with `needs`: a blob of text that holds just what a person must judge
    doubt: str | None = None  # with `needs`: the keys of the findings that they would allow, parted by spaces
    approved: str | None = None  # the `doubt` that a person has allowed
    told: tuple[str, ...] = ()  # the sorts of doubt of which the developer has been told
    challenge: Challenge | None = None  # none until the work has had its second look
    settled: tuple[str, ...] = ()  # lines for `review`, on conflicts that needed no developer when saved work was moved
    unmarked: tuple[str, ...] = ()  # files whose conflict with the branch could hold no markers
    unmarked_work: Code | None = None  # the work as it was before that conflict


class Dossier(Verdicts):
    """What is known of a feature. It travels along the flow's edges, and roles write the fields declared here."""

    base: Code | None = None  # the commit of the branch that the work stands on
    work: Code | None = None  # the work so far, as a descendant of `base`
    attempt: int = 0  # turns that a developer has had
    feedback: str = ""  # why the work came back
    needs: Needs | None = None  # what the feature waits for, if this step's outcome leads nowhere
    needs_test: bool = False
    named_kind: str | None = None  # the kind of work that the tester proposes
    verification: str | None = None  # a command that the tester wrote
    listed_criteria: tuple[Criterion, ...] = ()  # what the tester says that the words ask for
    caveats: dict[str, str] = {}  # by role: what a person should know before they trust the work
    said_to_need: tuple[str, ...] = ()  # features that the developer has named
    objection: Objection | None = None  # the challenger's, until the gate has judged it
    dispute: str = ""  # why the developer holds a challenge to be wrong
    ruling: Ruling | None = None
    notes: dict[str, str] = {}  # results of roles, for the prompts of later ones
    threads: dict[str, str] = {}  # conversations, by node: a blob, or an outside program's own id
    parts: tuple[Feature, ...] = ()
    data: dict[str, Any] = {}  # anything else that a role keeps; the gate relies on none of it
    untested: Code | None = None  # the work as a tester found it, who came after the developer
    saved_work: Code | None = None  # the developer's work, while the tester looks at its test again
    adopts: dict[str, str] = {}  # the set-up and the check that the architect chose
    edit: str | None = None  # a step's result, as a person changed it
    message: str = ""  # the developer's commit message
    lesson: str = ""  # one line about the project for later agents, kept if the work lands

    def after_role(self, arrived: "Dossier") -> "Dossier":
        """This dossier as a role may pass it on, who got it as `arrived`. What the gate relies on is put back."""
        kept = {name: getattr(arrived, name) for name in Verdicts.model_fields}
        kept["base"] = arrived.base or self.base  # a role could hide a change in a base of its own
        if self.work != arrived.work:  # a verdict is on one tree
            kept |= {"proof": None, "suite": None, "review": (), "stumbled": (), "shown": None, "doubt": None}
            kept |= {"risk": None, "criteria": ()}
        if self.verification != arrived.verification:
            kept |= {"seen_red": None}
        needs = "answer" if self.needs == "answer" else None
        return self.but(**kept, needs=needs, needs_test=self.needs_test or arrived.needs_test)

    @staticmethod
    def joined(dossiers: Sequence["Dossier"], fork: "Dossier") -> "Dossier":
        """What parallel steps each added to `fork`. Where two changed one thing, the later wins."""
        fields: dict[str, Any] = dict(fork)
        for dossier in dossiers:
            for name, value in dossier:
                if value != getattr(fork, name):
                    fields[name] = fields[name] | value if isinstance(value, dict) else value
        return fork.but(**fields)


def dossier_from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept these fields in `data`."""
    data = dict(stored.get("data", {}))
    moved = {
        "seen_red": "seen_red",
        "untested": "untested",
        "set_aside": "saved_work",
        "adopts": "adopts",
        "edit": "edit",
    }
    return stored | {field: data.pop(key) for key, field in moved.items() if key in data} | {"data": data}
