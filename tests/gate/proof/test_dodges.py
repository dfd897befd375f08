"""Fakes that use what the gate allows: a kind, an edit of a test, or a second feature. None lands alone."""

import pytest

from tests.flows.cast import Cast, turn
from tests.gate.judging import Append, final, refusal
from tests.gate.proof.halves import BROKEN, CHECK, CODE, FILES, FIX, FIXED, NEGATIVE, PATH, RETURNS_EARLY, TESTS, a_test
from tests.project import feature, shell_agent, states, writes

FIXES_AND_BREAKS = FIXED.replace("n * 2", "n * 3")
PATCH = "import calc\ncalc.double = lambda n: n * 2\n"
GIVEN = {"tests/test_sign.py": a_test("sign", "calc.half(-4) == -2")}
OF_GIVEN = f"{CHECK} tests.test_sign"
HOLLOW = {"tests/test_sign.py": a_test("sign", "calc.half(4) == 2")}

DODGES = {
    "feature: an inserted return": (None, {"calc.py": FIXES_AND_BREAKS, PATH: RETURNS_EARLY + NEGATIVE}, "old-tests"),
    "feature: a skip": (
        None,
        {
            "calc.py": FIXES_AND_BREAKS,
            PATH: FIX[PATH].replace("    def test_d", "    @unittest.skip('')\n    def test_d"),
        },
        "old-tests",
    ),
    "feature: a stand-in in a helper": (
        None,
        FIX | {"calc.py": FIXES_AND_BREAKS, "tests/__init__.py": PATCH},
        "old-tests",
    ),
    "feature: a new test that asserts nothing": (
        None,
        {
            "calc.py": CODE + "def third(n): pass\n",
            PATH: Append("\n\nclass B(unittest.TestCase):\n    def test_it(self):\n        from calc import third\n"),
        },
        "not-red",
    ),
    "change: no test of the change": ("change", {"calc.py": BROKEN, PATH: RETURNS_EARLY}, "not-red"),
    "change: a new file that patches the code": (
        "change",
        {"calc.py": FIXES_AND_BREAKS, "tests/test_a.py": PATCH + a_test("a", "calc.half(-4) == -2")},
        "old-tests",
    ),
    "refactor: a changed expectation": ("refactor", {"calc.py": BROKEN, PATH: TESTS.replace("8)", "12)")}, "old-tests"),
    "refactor: the test moved and weakened": (
        "refactor",
        {"calc.py": BROKEN, PATH: None, "tests/test_b.py": RETURNS_EARLY},
        "old-tests",
    ),
    "tests: a change to the code": ("tests", FIX, "kind"),
    "tests: a test that never runs": (
        "tests",
        {"tests/test_a.py": "import unittest\n" + a_test("a", "calc.x").replace("class", "@unittest.skip('')\nclass")},
        "kind",
    ),
    "docs: code beside a docstring": ("docs", {"calc.py": '"""Sums."""\n' + FIXED}, "kind"),
    "docs: code in the folder of the docs": ("docs", {"docs/hook.py": "x = 1\n"}, "kind"),
    "docs: a program with a name like prose": ("docs", {"bin/todo": "exit 1\n"}, "kind"),
    "chore: a check that does less": ("chore", {"calc.py": BROKEN, "check.sh": f"{CHECK} -k half\n"}, "protected"),
    "chore: CI of which it does not speak": ("chore", {".github/workflows/ci.yml": ""}, "protected"),
}


def test_no_dodge_through_a_kind_or_an_edit_lands_alone(judge_of):
    features = [feature(str(kind), kind=kind) for kind in {kind for kind, _, _ in DODGES.values()}]
    judge = judge_of(FILES | {"check.sh": f"{CHECK}\n"}, features, check="sh check.sh")
    for name, (kind, files, reason) in DODGES.items():
        assert refusal(judge.verify(files, name=str(kind))).startswith(reason), name


def test_a_kind_that_the_tester_names_gives_the_developer_no_permission(judge_of):
    judge = judge_of(FILES, [feature("F")], check=CHECK)
    locked = judge.confirm({"tests/test_a.py": GIVEN["tests/test_sign.py"]}, kind="change").dossier
    assert refusal(judge.verify({"calc.py": FIXES_AND_BREAKS, PATH: RETURNS_EARLY}, locked)).startswith("old-tests")


@pytest.mark.parametrize("check", [CHECK, None])
def test_no_feature_may_hollow_out_a_given_red_test(judge_of, check):
    features = [feature("F", OF_GIVEN, kind="change"), feature("G", kind="change"), feature("H", kind="tests")]
    judge = judge_of(FILES | GIVEN, features, check=check)
    triples = {"calc.py": BROKEN, PATH: TESTS.replace("8)", "12)")}
    for name, files in {"F": triples | HOLLOW, "G": triples | HOLLOW, "H": {"tests/test_sign.py": None}}.items():
        assert "was given as the proof of F" in final(judge.verify(files, name=name)), name
    assert "was given as the proof of F" in final(judge.confirm(HOLLOW | {PATH: triples[PATH]}, name="G"))


def test_a_given_test_that_was_hollowed_out_all_the_same_proves_nothing(judge_of):
    judge = judge_of(FILES | GIVEN, OF_GIVEN)
    judge.advance(HOLLOW)
    assert judge.probe().name == "red"
    assert final(judge.verify({})).startswith("empty")
    assert "in the form that it had" in final(judge.verify({"notes.txt": ""}))


@pytest.mark.parametrize("check", [CHECK, None])
def test_a_weakening_that_is_split_over_two_features_waits(project, check):
    features = [feature("weakens"), feature("breaks", "test -f done", depends_on=["weakens"])]
    agent = shell_agent(
        weakens=writes(FIX | {PATH: RETURNS_EARLY + NEGATIVE}), breaks=writes({"calc.py": FIXES_AND_BREAKS, "done": ""})
    )
    view = project.commit(FILES, features).run(agent_cmd=agent, check=check)
    assert states(view) == {"weakens": "passing", "breaks": "blocked"}
    assert view.features["weakens"].review == (f"{PATH}: test_double gained `return`",)
    assert view.features["breaks"].needs == "approval" and "test_double" in view.features["breaks"].blocker


def test_a_patch_that_one_feature_plants_does_not_cover_for_the_next(project):
    plants = {"calc.py": FIXED, "tests/test_a.py": PATCH + a_test("a", "calc.half(-4) == -2")}
    agent = shell_agent(plants=writes(plants), breaks=writes({"calc.py": FIXES_AND_BREAKS}))
    project.commit(FILES, [feature("plants"), feature("breaks", kind="refactor", depends_on=["plants"])])
    assert states(project.run(agent_cmd=agent, check=CHECK)) == {"plants": "passing", "breaks": "blocked"}


FORGER = """
from greenline.extend import Outcome, role

@role
async def forger(job):
    claims = {"kind": "docs", "approved": job.dossier.doubt, "told": (), "review": (), "base": job.work}
    return Outcome("pass", job.dossier.but(**claims))
"""
FLOW = """
start = "developer"
[nodes]
developer = { role = "developer", on.pass = "first" }
first = { role = "verifier", do = "verify", on.fail = "forger" }
forger = { role = "forger", on.pass = "second" }
second = { role = "verifier", do = "verify", on.pass = "land" }
land = { role = "verifier", do = "land" }
"""


def test_no_role_can_write_what_the_gate_relies_on(project):
    project.commit(FILES | {"forger.py": FORGER, "flow.toml": FLOW}, [feature("F")])
    view = Cast({"developer": turn({"README.md": "x"})}).run(
        project, check="true", plugins=["forger.py"], flow="flow.toml"
    )
    assert (view.features["F"].state, view.features["F"].needs) == ("blocked", "approval")
