import pytest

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


def test_with_no_tester_plain_docs_land_as_docs_and_a_feature_of_only_prose_waits(project):
    listed = [feature("A", behavior="Fix the typo in the README"), feature("B", behavior="Let users log in")]
    project.commit({"README.md": "Halfs"}, listed)
    agent = (
        'if [ $GREENLINE_FEATURE = A ]; then ! grep "needs a new test" && echo Halves >README.md; else date >B.md; fi'
    )
    features = project.run(agent_cmd=agent, check="true", max_fixes=0).features
    assert (features["A"].proof.work, features["A"].review, features["B"].needs) == ("docs", (), "approval")
