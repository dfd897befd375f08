import pytest

from greenline.bus.events.gate import Ran
from greenline.gate.proof.leftovers import unportable_names
from tests.project import feature, writes

TEST = """
import pathlib, sqlite3, unittest
class T(unittest.TestCase):
    def test_it(self):
        sqlite3.connect("scratch.db").execute("create table if not exists t (a)")
        pathlib.Path("state.json").write_text("used")
        self.assertEqual(pathlib.Path("rates.csv").read_text(), "19")
"""


@pytest.mark.parametrize(
    ("added", "kept", "found"),
    [
        (
            ["nul", "logs/aux.txt", "12:00.log", "dot./a", "end "],
            [],
            ["12:00.log", "dot./a", "end ", "logs/aux.txt", "nul"],
        ),
        (["null.py", "auxiliary/a b.txt", ".env.example", "é.txt"], [], []),
        (["Readme.md", "a.py", "A.py"], ["README.md"], ["Readme.md", "a.py"]),
        (["13:00.log"], ["12:00.log"], []),
    ],
)
def test_a_name_is_unportable_if_windows_forbids_it_or_only_its_case_is_new(added, kept, found):
    assert unportable_names(added, kept) == found


def test_what_a_test_run_wrote_stays_out_of_the_commit_and_the_data_that_the_work_needs_lands(project):
    command = "python -m unittest tests/test_rates.py"
    project.commit({"tests/test_rates.py": TEST, "state.json": "new"}, [feature("A", command)])
    landed = project.run(agent_cmd=f"{writes({'rates.csv': '19', 'nul': ''})}; {command}").features["A"]
    assert project.git("diff", "--name-only", "main", "greenline/verified", "--", ":!.agent") == "rates.csv"
    assert landed.review == (
        "nul cannot be checked out on Windows or macOS, and was left out",
        "running the tests writes scratch.db, state.json, so that change was left out",
    )


def test_a_template_costs_no_run_to_see_whether_tests_write_it(project):
    test = (
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n        open('pages/b.html').close()\n"
    )
    project.commit({"tests/test_b.py": test, "pages/a.html": ""}, [feature("A", "python -m unittest tests/test_b.py")])
    assert project.run(agent_cmd=writes({"pages/a.html": "a", "pages/b.html": "b"})).exit_code == 0
    assert "leftovers" not in {ran.purpose for ran in project.events(Ran)}


def test_generated_files_land_as_the_works_sources_write_them(project):
    generate = "cp api.py client/api.py"
    listed = [feature("A", f"{generate} && grep new client/api.py")]
    project.commit({"api.py": "old = 1\n", "client/api.py": "old = 1\n"}, listed)
    landed = project.run(agent_cmd="echo new = 1 > api.py", generated={"client/**": generate}).features["A"]
    assert project.show("client/api.py") == "new = 1"
    assert "client/api.py did not match the work, and was generated again" in landed.review


def test_with_no_tester_plain_docs_land_as_docs_and_a_feature_of_only_prose_waits(project):
    listed = [feature("A", behavior="Fix the typo in the README"), feature("B", behavior="Let users log in")]
    project.commit({"README.md": "Halfs"}, listed)
    agent = (
        'if [ $GREENLINE_FEATURE = A ]; then ! grep "needs a new test" && echo Halves >README.md; else date >B.md; fi'
    )
    features = project.run(agent_cmd=agent, check="true", max_fixes=0).features
    assert (features["A"].proof.work, features["A"].review, features["B"].needs) == ("docs", (), "approval")
