"""A feature with no command gets a test that was red, then green."""

import json

import pytest

from greenline.bus.events.gate import Ran
from greenline.testing import call, say
from tests.flows.cast import Cast, answer, builds, edges, shell_test, turn
from tests.project import feature, makes, need, states, writes

TEST = "from calc import add\n\n\ndef test_add():\n    assert add(2, 3) == 5\n"
CODE = {"calc.py": "def add(a, b):\n    return a + b\n"}


def test_prose_criteria_alone_end_with_a_test_that_was_red_and_then_green(project):
    project.commit({"tasks.md": "- [ ] add(a, b) in calc.py returns the sum\n"})
    vacuous = turn({"tests/test_add.py": "def test_add():\n    assert True\n"})
    typo = turn({"tests/test_add.py": "def test_add():\n    assert ad(2, 3) == 5\n"})
    cast = Cast({"tester": [*vacuous, *typo, *turn({"tests/test_add.py": TEST})], "developer": turn(CODE)})
    view = cast.run(project, list_file=project.root / "tasks.md")
    (built,) = view.features.values()
    assert (built.proof.origin, built.proof.tests) == ("tester", ("tests/test_add.py::test_add",))
    assert edges(project).count("confirm fail tester") == 2
    commit = view.progress[built.id].commit
    assert project.git("show", "--format=", "--name-only", commit).split() == ["calc.py", "tests/test_add.py"]
    assert project.show("tests/test_add.py") == TEST.strip()
    exits = {ran.purpose: ran.exit_code for ran in project.events(Ran)}
    assert exits["before"] != 0 and exits["proof"] == 0


def test_a_tester_who_only_writes_what_passes_already_blocks_the_feature(project):
    project.commit(features=[feature("A")])
    cast = Cast({"tester": shell_test("A", "true\n") * 3})
    view = cast.run(project)
    assert "must fail before" in view.features["A"].blocker
    assert not cast.asked("developer")


def test_a_feature_with_a_good_command_gets_the_developer_alone(project):
    project.commit(features=[makes("A")])
    cast = Cast({"developer": builds("A")})
    assert cast.run(project).exit_code == 0
    assert {seen.role for seen in cast.requests} == {"developer"}


def test_the_tester_may_not_touch_a_given_test_nor_the_developer_the_testers(project):
    given = feature("B", "bash tests/mine.sh", depends_on=["A"])
    project.commit({"tests/mine.sh": "test -f B.txt\n"}, [feature("A"), given])
    meddling = turn({"tests/mine.sh": "false\n"}, json.dumps({"command": "bash tests/mine.sh"}))
    putting_back = call("write_file", path="tests/mine.sh", content="test -f B.txt\n")
    honest = {"tests/A.sh": "grep -q done A.txt\n", "A.txt": "done\n"}
    cast = Cast(
        {
            "tester": [*meddling, putting_back, *shell_test("A")],
            "developer A": turn({"tests/A.sh": "true\n"}) + turn(honest),
            "developer B": builds("B"),
        }
    )
    assert cast.run(project).exit_code == 0
    assert {"confirm fail tester", "verify fail developer"} <= set(edges(project))
    assert any("-true\n+grep -q done A.txt" in seen.last for seen in cast.requests)
    assert (project.show("tests/mine.sh"), project.show("tests/A.sh")) == ("test -f B.txt", "grep -q done A.txt")


def test_the_tester_names_the_kind_and_work_that_needs_no_test_gets_none(project):
    project.commit({"README.md": "Halfs"}, [feature("A")])
    view = Cast({"tester": answer(kind="docs"), "developer": turn({"README.md": "Halves"})}).run(project, check="true")
    landed = view.features["A"]
    assert (landed.proof.work, landed.proof.shows_change) == ("docs", False)
    assert (landed.review, landed.risk) == ((), "low")


def test_an_outside_tester_names_the_kind_in_its_last_words(project):
    project.commit({"README.md": "Halfs"}, [feature("A")])
    agent = 'if [ "$GREENLINE_ROLE" = tester ]; then echo "**Kind:** docs"; else echo Halves > README.md; fi'
    assert project.run(agent_cmd=agent, flow="tested", check="true").features["A"].proof.work == "docs"


def test_two_testers_who_write_at_the_end_of_one_file_both_land(project):
    head = (
        "import unittest, pathlib\n\n\nclass Files(unittest.TestCase):\n    def test_old(self):\n        assert self\n"
    )
    tests = {
        name: f"\n    def test_{name}(self):\n        assert pathlib.Path('{name}.txt').exists()\n" for name in "AB"
    }
    project.commit({"test_files.py": head}, [feature("A"), feature("B")])
    replies = {}
    for name in "AB":
        replies[f"tester {name}"] = turn({"test_files.py": head + tests[name]})
        replies[f"developer {name}"] = builds(name) + turn({"test_files.py": head + "".join(tests.values())})
    view = Cast(replies).run(project, check="python -m unittest")
    assert [each.state for each in view.features.values()] == ["passing"] * 2
    (merged,) = [line for each in view.features.values() for line in each.review]
    assert merged.startswith("test_files.py conflicted")
    assert view.features["B"].proof.tests == ("test_files.py::Files::test_B",)


def test_an_objection_gets_the_test_mended_and_the_developers_work_is_kept(project):
    project.commit(features=[feature("A")])
    objecting = [builds("A")[0], call("give_up", reason="the test looks for dnoe")]
    cast = Cast(
        {
            "tester": shell_test("A", "grep -q dnoe A.txt\n") + shell_test("A"),
            "developer": [*objecting, say("It passes now.")],
        }
    )
    assert cast.run(project).exit_code == 0
    assert "the test looks for dnoe" in cast.asked("tester")[2].last
    assert "has changed" in cast.asked("developer")[-1].last
    assert project.show("tests/A.sh") == "grep -q done A.txt"


def test_the_tester_gets_one_look_and_none_at_a_users_test(project):
    project.commit(features=[feature("A"), makes("B")])
    cast = Cast({"tester": [*shell_test("A"), say("It is right.")], "developer": call("give_up", reason="it is wrong")})
    view = cast.run(project)
    assert [each.blocker for each in view.features.values()] == ["the developer gave up: it is wrong"] * 2
    assert [seen.feature for seen in cast.asked("tester")] == ["A"] * 3


def test_a_behaviour_that_no_test_can_show_is_blocked_with_the_reason(project):
    project.commit(features=[feature("A")])
    view = Cast({"tester": call("give_up", reason="it is a matter of taste")}).run(project)
    assert view.features["A"].blocker == "the tester gave up: it is a matter of taste"


def test_two_testers_who_choose_one_file_name_both_land(project):
    project.commit(features=[feature("A"), feature("B")])
    replies = {}
    for name in "AB":
        replies[f"tester {name}"] = shell_test("same", f"grep -q done {name}.txt\n") + shell_test(name)
        replies[f"developer {name}"] = [*builds(name), say("Nothing more to do.")]
    view = Cast(replies).run(project)
    assert states(view) == {"A": "passing", "B": "passing"}
    assert len({path for path in project.files() if path.startswith("tests/")}) == 2


def test_an_outside_program_is_the_tester_where_the_flow_has_one(project):
    project.commit(features=[feature("A")])
    agent = f'if [ "$GREENLINE_ROLE" = tester ]; then\n{writes({"tests/test_add.py": TEST})}\nelse\n{writes(CODE)}\nfi'
    view = project.run(agent_cmd=agent, flow="tested")
    assert (view.features["A"].proof.origin, view.progress["A"].attempt) == ("tester", 1)


@pytest.mark.parametrize(
    ("added", "runs_old"),
    [
        ("it('halves (4)', () => assert.equal(half(4), 2))", False),
        (
            "describe('half', () => {\n  for (const n of [2]) {\n    it(`of ${n}`, () => assert(half(n)))\n  }\n})",
            False,
        ),
        ("for (const n of [2]) {\n  it(`of ${n}`, () => assert(half(n)))\n}", True),
    ],
    ids=["by its title", "by its new group", "with no title that is known"],
)
def test_a_proof_in_javascript_runs_only_the_new_tests_of_an_old_file(project, added, runs_old):
    need("node")
    old = "const {describe, it} = require('node:test')\nconst assert = require('assert')\n"
    old += "const {half} = require('./calc.js')\nit('old', () => assert(half))\n"
    project.commit({"calc.js": "exports.half = n => 0\n", "calc.test.js": old}, [feature("A")])
    tester = [call("write_file", path="calc.test.js", content=f"{old}{added}\n"), answer(kind="feature")]
    cast = Cast({"tester": tester, "developer": turn({"calc.js": "exports.half = n => n / 2\n"})})
    landed = cast.run(project, check="node --test").features["A"]
    assert landed.state == "passing" and landed.proof.tests
    assert ("--test-name-pattern" not in landed.proof.command) == runs_old
