"""Work that is taken up on a later night goes on from the branch's head."""

import pytest

from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskDone
from greenline.testing import call, say
from tests.flows.cast import Cast, answer, builds, shell_test, turn
from tests.project import feature, makes, states

ASKS = call("ask_user", question="Which colour?")
RATE = {
    "calc.py": "def rate():\n    return 1\n",
    "tests/test_calc.py": "from calc import rate\n\ndef test_rate():\n    assert rate() == 1\n",
    ".gitignore": "__pycache__\n",
}
NEW_RATE = {path: text.replace("1", "2") for path, text in RATE.items()} | {"A.txt": ""}
CHECKED = {"flow": "direct", "check": "python -m pytest -q", "max_fixes": 0}


def first_night(project, replies, landing, **settings):
    """A stops for a person after these replies. B then lands its files."""
    cast = Cast({"developer B": turn(landing | {"B.txt": ""})} | replies)
    assert states(cast.run(project, workers=1, **settings)) == {"A": "blocked", "B": "passing"}


def outcomes(project):
    return [done.outcome for done in project.events(TaskDone) if done.feature]


def test_an_answered_developer_has_what_has_landed_and_hears_of_a_clash_before_any_verification(project):
    project.commit({"migrations/1_start.sql": ""}, [makes("A"), makes("B")])
    draft = turn({"migrations/2_a.sql": ""})[0]
    first_night(project, {"developer A": [draft, ASKS]}, {"migrations/2_b.sql": ""}, flow="direct")
    project.order("retry", "A", comment="Blue.")
    renumber = call("execute_code", command="mv migrations/2_a.sql migrations/3_a.sql; cp B.txt A.txt")
    cast = Cast({"developer": [renumber, say("Done.")]})
    assert cast.run(project, flow="direct", max_conflicts=0, max_fixes=0).exit_code == 0
    assert all(words in cast.requests[0].last for words in ("Blue.", "other work has added migrations/2_b.sql"))
    assert {"migrations/2_b.sql", "migrations/3_a.sql"} <= project.files()


def test_markers_that_a_first_turn_leaves_in_saved_work_do_not_land(project):
    project.commit({"notes": "old\n"}, [makes("A"), makes("B")])
    first_night(project, {"developer A": [turn({"notes": "a\n"})[0], ASKS]}, {"notes": "b\n"}, flow="direct")
    project.order("retry", "A", comment="Blue.")
    view = Cast({"developer": builds("A")}).run(project, flow="direct", max_fixes=0)
    assert "conflict markers are left in notes" in view.features["A"].blocker


def test_approved_work_is_verified_on_the_head_and_a_conflict_that_was_settled_is_named(project):
    project.commit(RATE | {"app.py": "import os\n"}, [makes("A"), makes("B")])
    work = turn(NEW_RATE | {"app.py": "import os\nimport re\n"})
    first_night(project, {"developer A": work}, {"app.py": "import os\nimport sys\n"}, **CHECKED)
    project.order("approve", "A")
    view = Cast({}).run(project, **CHECKED)
    assert view.features["A"].proof.approved
    assert any("both sides' additions were kept" in line for line in view.features["A"].review)
    assert {done.dossier.base for done in project.events(TaskDone) if done.feature} == {view.first_base}


def test_approved_work_that_clashes_goes_to_its_developer_before_any_verification(project):
    project.commit(RATE | {"notes": "old\n"}, [makes("A"), makes("B")])
    first_night(project, {"developer A": turn(NEW_RATE | {"notes": "a\n"})}, {"notes": "b\n"}, **CHECKED)
    project.order("approve", "A")
    runs_before = []

    def resolves(seen):
        runs_before.append([ran for ran in project.events(Ran) if ran.feature == "A"])
        return turn({"notes": "both\n"})[len(runs_before) - 1]

    assert Cast({"developer": resolves}).run(project, **CHECKED).exit_code == 0
    assert (outcomes(project)[0], runs_before[0], project.show("notes")) == ("conflict", [], "both")


def test_work_that_was_set_aside_for_the_tester_moves_with_the_test(project):
    project.commit({"notes": "old\n"}, [feature("A"), makes("B")])
    objects = [builds("A")[0], call("give_up", reason="the test looks for dnoe")]
    replies = {"tester": [*shell_test("A", "grep -q dnoe A.txt\n"), ASKS], "developer A": objects}
    first_night(project, replies, {"notes": "b\n"}, flow="tested")
    project.order("retry", "A", comment="It is a typo.")
    cast = Cast({"tester": shell_test("A"), "developer": say("It passes now.")})
    view = cast.run(project, flow="tested")
    assert (view.exit_code, project.show("notes"), project.show("A.txt")) == (0, "b", "done")
    assert "your files now hold it: B.txt, notes" in cast.asked("tester")[0].last
    assert {done.dossier.base for done in project.events(TaskDone) if done.feature} == {view.first_base}


def test_a_test_whose_name_was_taken_during_the_developers_first_turn_gets_another(project):
    project.commit(features=[feature("A"), makes("B")])
    replies = {"tester": shell_test("same", "grep -q done A.txt\n"), "developer A": [builds("A")[0], ASKS]}
    first_night(project, replies, {"tests/same.sh": "test -f B.txt\n"}, flow="tested")
    project.order("retry", "A", comment="Blue.")
    view = Cast({"tester": shell_test("A"), "developer": say("It passes now.")}).run(project, flow="tested")
    assert (view.exit_code, project.show("tests/same.sh"), project.show("A.txt")) == (0, "test -f B.txt", "done")


@pytest.mark.parametrize(("landed_test", "stays_behind"), [("tests/B.sh", False), ("tests/A.sh", True)])
def test_files_that_landed_after_the_work_began_are_not_called_removed(project, landed_test, stays_behind):
    """A tester's work stays on its base if it conflicts, since only a developer may resolve that."""
    project.commit(features=[feature("A"), makes("B")])
    first_night(project, {"tester": [shell_test("A")[0], ASKS]}, {landed_test: "test -f B.txt\n"}, flow="tested")
    project.order("retry", "A", comment="Blue.")
    cast = Cast({"tester": answer(command="bash tests/A.sh"), "developer": ASKS})
    cast.run(project, flow="tested")
    told = cast.asked("developer")[0].last
    assert "has removed" not in told
    assert ("which your files do not hold yet\nB.txt" in told) == stays_behind
