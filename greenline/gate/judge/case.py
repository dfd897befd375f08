"""All that the judge is told of one piece of work before any test is run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from greenline.features.proof import Proof
from greenline.features.review import Criterion
from greenline.gate.judge.edits import Edit
from greenline.gate.judge.trials import Form, Purpose, Trial
from greenline.gate.judge.verdicts import Findings
from greenline.gate.results import RunResult

NOTHING = "true"  # the command of a proof that has nothing to run


class Kind(NamedTuple):
    """What proves one kind of work."""

    name: str
    shown_by: Literal["a red test", "new tests", "old tests"]
    named_by: str | None = None  # the role that chose it, if the user did not

    @property
    def starts_red(self) -> bool:
        """True if the work needs a failing test first, and so perhaps a tester."""
        return self.shown_by == "a red test" and self.name != "revise"

    @property
    def undoes(self) -> bool:
        """True if the work takes a feature out, whose tests and holdout then count no more."""
        return self.name == "drop"

    @property
    def changes_behaviour(self) -> bool:
        """True if the user has said that old tests may stop holding. No role can give that permission."""
        return self.undoes or (self.name == "change" and not self.named_by)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("feature", "a red test"),
        Kind("change", "a red test"),
        Kind("refactor", "old tests"),
        Kind("chore", "old tests"),
        Kind("docs", "old tests"),
        Kind("tests", "new tests"),
    )
}
FOLLOW_UPS = {"revise": Kind("revise", "a red test"), "drop": Kind("drop", "old tests")}


class Pin(NamedTuple):
    """Tests that must pass in a certain form, whatever the work has made of their files.

    | source     | The tests are those that                 | They are released by          |
    |------------|------------------------------------------|-------------------------------|
    | base       | pass on the work's base                  | permission, or an approval    |
    | landed     | earlier work removed, skipped or edited  | permission, or an approval    |
    | given      | the user gave, red, as a feature's proof | `may_edit` or `unprotect`     |
    | tester     | the tester wrote, red, for this work     | nothing                       |
    | challenger | showed a fault of this work              | a ruling, or an approval      |
    """

    source: Literal["base", "landed", "given", "tester", "challenger"]
    command: str
    forms: tuple[Form, ...]
    red_at: str = ""  # for `given` and `tester`: the commit on which the tests were red
    owner: str = ""  # the feature whose proof they are
    free: frozenset[str] = frozenset()  # for `landed`: the files whose tests this work has permission to break

    @property
    def release(self) -> Literal["approval", "may_edit", "never"]:
        return "never" if self.source == "tester" else "may_edit" if self.source == "given" else "approval"


class EditedFile(NamedTuple):
    """A file whose existing tests the work touches, and the commands that may run it."""

    path: str
    holds_tests: bool  # false for helpers and data, which any test may use
    test_names: tuple[str, ...] = ()
    old_command: str = ""  # derived: runs the file, or the tests nearest to it, on the base
    new_command: str = ""  # the same on the work; empty if those tests are gone
    named_by: tuple[str, ...] = ()  # the known commands that name it
    is_example: bool = False  # its tests are examples in documentation, which a project need not run
    existed: bool = True
    remains: bool = True


@dataclass(frozen=True)
class Diff:
    """What the work does to the tests' side. With only its commits given, it is work that does nothing there."""

    base: str
    work: str
    paths: tuple[str, ...] = ()
    text: str = ""  # as git shows it, for a person
    written: tuple[str, ...] = ()  # the files in which it wrote tests
    extended: tuple[str, ...] = ()  # those of them that existed
    fresh_tests: tuple[tuple[str, str], ...] = ()  # the file and the name of each test that is wholly new
    not_on_old_code: tuple[tuple[str, str], ...] = ()  # those that lie in code which the base lacks
    asserts_nothing: bool = False
    edits: tuple[Edit, ...] = ()
    edited: tuple[EditedFile, ...] = ()
    permitted: frozenset[str] = frozenset()  # the files whose edits had permission, the tester's among them
    settings: tuple[str, ...] = ()  # the runner's settings and the judging scripts that it edits
    new_form: Form | None = None  # its tests, to lay over the old code
    data: tuple[str, ...] = ()  # changed files that only tests name, which may be expected data or the work itself
    data_text: str = ""  # their diff
    old_forms: tuple[Form, ...] = ()  # the base's tests, data and settings, to lay over the work
    unaided_forms: tuple[Form, ...] = ()  # what takes back just the changes to tests that had no permission
    testers_forms: tuple[Form, ...] = ()  # the files that the tester wrote to, to lay over the old code
    before_rewrites: tuple[Form, ...] = ()  # what takes back the tester's rewrites of helpers, fixtures and data
    patching: tuple[str, ...] = ()  # the files in which the developer wrote test code that patches something
    examples: tuple[str, ...] = ()  # the documents in which it adds or changes an example
    may_skip: frozenset[str] | None = None  # the files that ask for a skip; none if any test may be skipped


@dataclass(frozen=True)
class Commands:
    check: str | None = None
    check_waits: bool = False  # the check is slow, and left to the train where another command can answer
    check_reports: bool = False  # its runner names its tests
    own: str | None = None  # the feature's, as the user gave it
    shared: bool = False  # other features have the same command
    ways: tuple[str, ...] = ()  # the commands that may prove the work, the likeliest first
    derived: frozenset[str] = frozenset()  # those of them that are the gate's own making
    filtered: frozenset[str] = frozenset()  # those that pick tests by name, and report the others as skipped
    holdout: str | None = None


@dataclass(frozen=True)
class Case:
    feature: str
    kind: Kind
    diff: Diff
    commands: Commands
    checked: RunResult | None = None  # the check's run on the base, if one has been made already
    pins: tuple[Pin, ...] = ()
    findings: Findings = field(default_factory=Findings)  # those that needed no run
    approved: frozenset[str] = frozenset()  # the keys of the doubts that a person has allowed
    claim: Proof | None = None  # on the train: the proof that the work already has
    by_tester: bool = False  # a tester wrote its test
    seen_red: bool = False  # and that test was confirmed red
    needs_test: bool = False
    criteria: tuple[Criterion, ...] = ()  # as the tester listed them
    starts: tuple[str, ...] = ()  # the commits on which the batch was opened
    landed: Proof | None = None  # for a revision or a drop: the feature's proof as it stands
    landed_on: str | None = None  # and the commit before the feature's first
    others: Mapping[str, Proof] = field(default_factory=dict)  # the proofs of other features on the base
    orphaned: frozenset[str] = frozenset()  # those features whose commands name a file that the work deletes

    def trial(self, code: str, command: str, purpose: Purpose, forms: tuple[Form, ...] = ()) -> Trial:
        """The check belongs to no feature, so that all of them share its runs."""
        if command == self.commands.check and purpose != "before":
            return Trial(code, command, "check", None, forms)
        return Trial(code, command, purpose, self.feature, forms)

    def on_base(self, command: str, forms: tuple[Form, ...] = ()) -> Trial:
        return self.trial(self.diff.base, command, "probe", forms)

    def on_work(self, command: str, forms: tuple[Form, ...] = ()) -> Trial:
        return self.trial(self.diff.work, command, "proof", forms)
