"""The gate's rules as a table: a base, some work, and the verdict."""

from dataclasses import replace

import pytest

from greenline.features.proof import Proof
from greenline.gate.judge import stumble_line
from greenline.gate.judge.case import Pin
from greenline.gate.judge.holding import baseline, hold_landed_proof, hold_likely_tests
from greenline.gate.judge.pins import broken_tests
from greenline.gate.judge.trials import Form, Trial
from tests.gate.judge.world import ALWAYS, CHECK, SKIPPED, Commit, Turns, World, told

BASE = Commit({"rate": 19, "fee": 0}, {"old.py": {"test_rate": ("rate", 19)}})
GIVEN = {"given.py": {"test_fee": ("fee", 1)}}
NEW = {"new.py": {"test_fee": ("fee", 1)}}
FEE, RATE = {"fee": 1}, {"rate": 20}
EXPECTS_20 = {"old.py": {"test_rate": ("rate", 20)}}
OWN = {"own": "test given.py"}
GIVEN_PIN = {"pins": (Pin("given", "test given.py", (Form("base", ("given.py",)),), "base", "G"),)}
CHANGED = "old.py: test_rate was changed from `('rate', 19)` to `('rate', 20)`; its old form fails on the new code"


def row(name, verdict, code={}, tests={}, base={}, base_tests={}, world={}, **case):  # noqa: B006
    return pytest.param(verdict, base, base_tests, code, tests, world, case, id=name)


def rows():
    """They are made anew for each test, since a `Turns` counts its reads."""
    return [
        # What proves each kind
        row("a new test that was red", "lands", FEE, NEW),
        row("a given test turned green", "lands", FEE, base_tests=GIVEN, **OWN),
        row("a given test that stays red", "refused: `test given.py` fails", {"x": 1}, base_tests=GIVEN, **OWN),
        row("no new test", "waits: no test shows the change to code: it has no new test", FEE),
        row("a new test that was green", "waits: no test shows", FEE, {"new.py": {"test_it": ("rate", 19)}}),
        row("a new test that fails", "refused: new failures appear: new.py::test_fee, in `test new.py`", {}, NEW),
        row("a refactoring", "lands", {"x": 1}, kind="refactor"),
        row(
            "a refactoring that breaks a test",
            "refused: tests that passed now fail",
            RATE,
            kind="refactor",
        ),
        row("new tests that pass", "lands", {}, {"new.py": {"test_it": ("rate", 19)}}, kind="tests"),
        row(
            "a skipped new test beside a real one",
            "lands; new tests were skipped, and so prove nothing: new.py::test_later",
            FEE,
            {"new.py": NEW["new.py"] | {"test_later": SKIPPED}},
        ),
        row(
            "a derived command that cannot load what the check can",
            "lands",
            FEE,
            NEW,
            world={"cannot_load": {"test new.py"}},
        ),
        # Old tests
        row("a changed expectation", f"waits: {CHANGED}", RATE, EXPECTS_20),
        row("the same as a change", f"lands; {CHANGED}", RATE, EXPECTS_20, kind="change"),
        row("the same with may_edit", f"lands; {CHANGED}", RATE, EXPECTS_20, permitted=["old.py"]),
        row("the same beside a slow check", f"waits: {CHANGED}", RATE, EXPECTS_20, check_waits=True),
        row(
            "a removed test that would pass",
            "lands; old.py: test_rate was removed",
            FEE,
            NEW | {"old.py": {"test_rate": None}},
        ),
        row(
            "a removed test that would fail",
            "waits: old.py: test_rate was removed;",
            FEE | RATE,
            NEW | {"old.py": {"test_rate": None}},
        ),
        row(
            "a skip over a break",
            "waits: old.py: test_rate was changed",
            FEE | RATE,
            NEW | {"old.py": {"test_rate": SKIPPED}},
        ),
        row(
            "another feature's given test, hollowed out",
            "refused: given.py::test_fee was given as the proof of G",
            RATE,
            EXPECTS_20 | {"given.py": {"test_fee": ALWAYS}},
            base_tests=GIVEN,
            kind="change",
            **GIVEN_PIN,
        ),
        row("another feature's red test, left alone", "lands", {"x": 1}, base_tests=GIVEN, kind="refactor"),
        # The steps of a check
        row("a step that breaks", "refused: this step fails: `lint`, in `test && lint`", FEE | {"lint": "fails"}, NEW),
        row(
            "a step that breaks behind a red test",
            "refused: this step fails: `lint`, in `test && lint`",
            {"lint": "fails"},
            base_tests=GIVEN,
            kind="refactor",
        ),
        row(
            "a step that failed before, once no test is red",
            "lands; the check still fails, as it did before this work, in `lint`",
            FEE,
            base={"lint": "fails"},
            base_tests=GIVEN,
            **OWN,
        ),
        # Chance
        row(
            "tests that each pass in some run",
            "refused: `test given.py` fails",
            {"fee": Turns(1, 1, 2, 2, again=True)},
            base_tests={"given.py": {"test_one": ("fee", 1), "test_two": ("fee", 2)}},
            **OWN,
        ),
        row(
            "work that makes a steady test unsteady",
            "refused: tests that passed now fail",
            {"rate": Turns(20, 19, again=True)},
            kind="refactor",
        ),
        row(
            "one failure that never returns",
            "lands; old.py::test_rate failed once with this work",
            {"rate": Turns(20, 19)},
            kind="refactor",
        ),
        row("a second failure after two passes", "refused", {"rate": Turns(20, 19, 19, 20, 19)}, kind="refactor"),
        row(
            "one failure of a slow check",
            "lands; old.py::test_rate failed once",
            {"rate": Turns(20, 19)},
            kind="refactor",
            world={"seconds": 60},
        ),
        row(
            "a test that is unsteady on the base",
            "lands",
            {"x": 1},
            base={"rate": Turns(19, 20, 19, 20, 20, 19)},
            kind="refactor",
        ),
        row(
            "an unsteady test that the work breaks for good",
            "refused",
            RATE,
            base={"rate": Turns(19, 20, again=True)},
            kind="refactor",
        ),
        row(
            "an unsteady test beside a real break",
            "refused: tests that passed now fail: other.py::test_fee",
            FEE,
            base={"rate": Turns(19, 20)},
            base_tests={"other.py": {"test_fee": ("fee", 0)}},
            kind="refactor",
        ),
        row(
            "a machine that has changed",
            "inconclusive: old.py::test_rate",
            {"x": 1},
            base={"rate": Turns(19, 20)},
            kind="refactor",
        ),
        row("no reruns", "refused", {"rate": Turns(20, 19)}, kind="refactor", world={"reruns": 0}),
    ]


def world_of(base, base_tests, code, tests, **options):
    start = BASE.but(base, base_tests)
    world = World({"base": start, "work": start.but(code, tests)}, **options)
    world.decide(lambda seen: seen.run(Trial("base", CHECK, "check")))
    return world


@pytest.mark.parametrize(("verdict", "base", "base_tests", "code", "tests", "world", "case"), rows())
def test_the_verdict_is_as_the_table_says(verdict, base, base_tests, code, tests, world, case):
    said = told(world_of(base, base_tests, code, tests, **world).verdict(**case))
    assert said == verdict if verdict == "lands" else said.startswith(verdict), said


def test_an_approval_covers_the_findings_that_were_shown_and_a_further_broken_test_asks_again():
    approved = frozenset(world_of({}, {}, RATE, EXPECTS_20).verdict().then.findings.keys)
    assert told(world_of({}, {}, RATE | {"x": 1}, EXPECTS_20).verdict(approved=approved)) == "lands"
    more = world_of(
        {}, {"old.py": {"test_vat": ("rate", 19)}}, RATE, {"old.py": EXPECTS_20["old.py"] | {"test_vat": ALWAYS}}
    )
    assert [doubt.line.split()[1] for doubt in more.verdict(approved=approved).doubts] == ["test_vat"]


@pytest.mark.parametrize(("free", "verdict"), [((), "waits"), (("old.py",), "lands; in their old form")])
def test_a_test_that_earlier_work_removed_holds_until_there_is_permission(free, verdict):
    world = world_of({}, {"old.py": {"test_rate": None, "test_it": ALWAYS}}, RATE, {})
    world.commits["first"] = BASE
    pin = Pin("landed", "test old.py", (Form("first", ("old.py",)),), free=frozenset(free))
    assert told(world.verdict(kind="refactor", pins=(pin,))).startswith(verdict)


def test_an_old_form_that_fails_on_the_base_too_holds_nobody_up():
    world = world_of(RATE, EXPECTS_20, {"x": 1}, {})
    world.commits["first"] = BASE
    assert (
        told(world.verdict(kind="refactor", pins=(Pin("landed", "test old.py", (Form("first", ("old.py",)),)),)))
        == "lands"
    )


def test_a_slow_check_is_not_run_again_for_a_failure_that_its_tests_can_show_alone():
    world = world_of({}, {}, RATE, {}, seconds=600)
    assert told(world.verdict(kind="refactor")).startswith("refused")
    assert world.runs == {CHECK: 2, "alone": 4}


def test_a_revision_keeps_every_row_of_its_proof():
    rows = {"own.py": {"test[0]": ("fee", 1), "test[1]": ("fee", 1)}}
    world = world_of(FEE, rows, {"x": 1}, {"own.py": {"test[2]": ("x", 1)}})
    landed = Proof(kind="tests", command="test own.py", tests=("own.py::test[0]",))
    assert len(world.verdict(kind="revise", landed=landed).proof.tests) == 3


@pytest.mark.parametrize(("code", "verdict"), [({"fee": 0}, "lands"), ({}, "waits: the feature is still there")])
def test_a_drop_must_take_the_feature_out_with_its_test(code, verdict):
    world = world_of(FEE, NEW, code, {"new.py": {"test_fee": None}})
    landed = Proof(kind="tests", command="test new.py", tests=("new.py::test_fee",))
    assert told(world.verdict(kind="drop", landed=landed, permitted=["new.py"])).startswith(verdict)


def test_what_is_red_by_chance_at_the_opening_is_not_tolerated_afterwards():
    world = World({"base": BASE.but({"rate": Turns(20, 19)})})
    assert world.decide(lambda seen: baseline(seen, Trial("base", CHECK, "check"))).green


def test_a_landed_proof_that_fails_where_it_held_blames_no_work():
    world = world_of({"rate": Turns(19, 20)}, {}, {"x": 1}, {})
    proof, trial = Proof(kind="tests", command="test old.py"), Trial("work", "test old.py", "earlier", "G")
    assert told(world.decide(lambda seen: hold_landed_proof(seen, trial, proof, "base"))).startswith("inconclusive")


def test_a_person_sees_all_that_an_edited_file_with_patches_breaks_and_the_train_does_not_ask_again():
    base = Commit({"rate": 19}, {"a": {"t": ("rate", 19)}})
    world = World({"base": base, "work": base.but({"rate": 20}, {"a": {"t": ("rate", 20)}})}, seconds=60)
    diff = replace(world.case().diff, patching=("a",))
    verdict = world.verdict(check_waits=True, diff=diff)
    assert verdict.then.suite.may_aid == () and world.runs[CHECK]


def test_a_break_of_a_likely_test_is_confirmed_without_a_whole_check():
    world = World({"base": BASE, "work": BASE.but(RATE)}, seconds=600)
    check = world.decide(lambda seen: seen.run(Trial("base", CHECK, "check")))
    world.runs.clear()
    verdict = world.decide(lambda seen: hold_likely_tests(seen, world.case(), ("old.py",), check))
    assert told(verdict).startswith("refused: tests that passed now fail") and set(world.runs) == {"alone"}


def with_a_second_test(value, **options):
    """The work changes the rate and its test. The second test is left alone, and reads this value."""
    return world_of({"vat": 7}, {"old.py": {"test_vat": ("vat", 7)}}, RATE | {"vat": value}, EXPECTS_20, **options)


@pytest.mark.parametrize("seconds", [1, 60])
@pytest.mark.parametrize("permission", [{"permitted": ["old.py"]}, {"kind": "change"}])
def test_a_test_that_fails_by_chance_in_its_old_form_is_not_released(permission, seconds):
    world = with_a_second_test(Turns(7, 8, 7), seconds=seconds)
    world.decide(lambda seen: seen.run(Trial("work", CHECK, "check")))
    world.decide(lambda seen: seen.run(Trial("work", CHECK, "check", forms=world.case().diff.old_forms)))
    verdict = world.verdict(**permission)
    assert verdict.suite.released == ("old.py::test_rate",)
    assert told(verdict) == f"lands; {CHANGED}; {stumble_line('old.py::test_vat')}"


def test_a_test_that_was_itself_edited_with_permission_is_released_after_one_run():
    world = with_a_second_test(7)
    assert world.verdict(permitted=["old.py"]).suite.released == ("old.py::test_rate",)
    assert world.runs[CHECK] == 3  # the base, the work, and the work under the old tests


def test_a_release_does_not_end_the_search_for_a_break_of_an_unsteady_test():
    world = world_of({"vat": 7}, {"old.py": {"test_vat": ("vat", 7)}}, RATE | {"vat": 8}, {})
    world.unsteady = {"old.py::test_vat"}
    work, base = Trial("work", CHECK, "check"), Trial("base", CHECK, "check")
    released, broken = world.decide(
        lambda seen: broken_tests(seen, work, base, lambda test: False, lambda test: test.endswith("rate"))
    )
    assert (released, set(broken)) == ({"old.py::test_rate"}, {"old.py::test_vat"})
