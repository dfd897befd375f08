from typing import get_args

import pytest

from greenline.features.review import Criterion
from greenline.gate.judge.criteria import marked
from greenline.gate.judge.risk import WEIGHTS, Sort
from greenline.gate.judge.signs import ChangedFile, signs_in
from greenline.gate.judge.verdicts import Doubt, Findings
from greenline.gate.results import Report, RunResult


def found(*sorts):
    findings = Findings()
    for sort in sorts:
        findings.note(sort, sort)
    return findings


def test_every_sort_of_finding_has_a_weight():
    assert set(WEIGHTS) == set(get_args(Sort))


@pytest.mark.parametrize(
    ("sorts", "risk"),
    [
        ((), "low"),
        (("edited test", "left out", "remark"), "low"),
        (("dependency", "dependency", "dependency"), "normal"),
        (("dependency", "caveat", "large"), "high"),
        (("remark", "migration"), "high"),
    ],
)
def test_risk_follows_the_weightiest_finding_or_several_sorts(sorts, risk):
    assert found(*sorts).risk == risk


def test_lines_are_ordered_by_weight_and_what_a_person_had_to_allow_is_high():
    assert found("remark", "dependency", "migration").by_weight == ["migration", "dependency", "remark"]
    assert Findings([Doubt("kind", "it goes beyond its kind")]).risk == "high"


@pytest.mark.parametrize(
    ("path", "before", "after", "sort", "words"),
    [
        ("AGENTS.md", "- Never guess.\n- Be brief.\n", "- Be brief.\n", "agents' rules", "lost `- Never guess.`"),
        ("a.py", "x = 1\n", "# ruff: noqa\nx = 1\n", "checker off", "`# ruff: noqa`"),
        ("a.ts", "let x\n", "// @ts-nocheck\nlet x\n", "checker off", "@ts-nocheck"),
        ("tsconfig.json", '"strict": true\n', '"strict": false\n', "checker off", "strict"),
        ("pyproject.toml", "[tool.ruff]\n", '[tool.ruff]\nignore = ["F"]\n', "checker off", "ignore"),
        ("a.py", "x = f()\n", "x = f()  # type: ignore\n", "other", "silences"),
        ("a.py", "x = f()  # noqa\n", "x = g()  # noqa\n", None, ""),
        ("a.py", "def backup():\n    pass\n", "# ... rest unchanged ...\n", "removed name", "`backup`"),
        ("a.go", "func Open() {}\nfunc shut() {}\n", "", "removed name", "offers `Open`"),
        ("a.py", "def backup():\n    pass\n", "from b import backup\n", None, ""),
        ("a.py", "def _inner():\n    pass\n", "", None, ""),
        ("shop/migrations/0002_tax.py", "", "x = 1\n", "migration", "adds a migration"),
        ("db/migrate/1_a.rb", "a\n", "b\n", "migration", "applied already"),
        ("pyproject.toml", "[project]\n", '[project]\ndependencies = ["Babel>=2"]\n', "dependency", ": babel"),
        ("pyproject.toml", "", '[dependency-groups]\ndev = ["ruff"]\n', "dependency", ": ruff"),
        ("package.json", "{}", '{"devDependencies": {"left-pad": "1"}}', "dependency", ": left-pad"),
        ("Cargo.toml", "", '[dependencies]\nserde = { features = ["derive"] }\n', "dependency", ": serde"),
        ("go.mod", "", "require (\n\ta.io/b v1.0.0\n\tc.io/d v1.0.0 // indirect\n)\n", "dependency", ": a.io/b"),
        ("requirements.txt", "flask==2\n", "# pinned\nFlask==3\n-r more.txt\n", None, ""),
        ("package.json", "{}", "{ broken", None, ""),
        ("a.py", "", "".join(f"x = {n}\n" for n in range(400)), "large", "400 lines"),
        ("uv.lock", "", "".join(f"x = {n}\n" for n in range(400)), None, ""),
        ("README.md", "Old.\n", "Write `# noqa` there.\n", None, ""),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_diff_shows_its_risks(path, before, after, sort, words):
    signs = signs_in([ChangedFile(path, before, after)])
    assert [sign.sort for sign in signs] == ([sort] if sort else [])
    assert all(words in sign.line for sign in signs)


SEEN = {
    "tests/test_a.py::Tax::test_rate": "passed",
    "tests/test_a.py::test_locale": "skipped",
    "tests/test_a.py::test_rows[1]": "passed",
    "tests/test_a.py::test_rows[2]": "skipped",
    "a.test.js::cart > adds an item": "passed",
    "example.com/shop::TestSum/empty": "passed",
}


@pytest.mark.parametrize(
    ("tests", "lack"),
    [
        (["test_rate"], ""),
        (["tests/test_a.py::test_rate", "Tax.test_rate", "adds an item", "cart > adds an item"], ""),
        (["TestSum", "sum_test.go::TestSum", "test_rows[1]"], ""),
        (["test_rate", "test_locale"], "test_locale was skipped"),
        (["test_rows"], "test_rows[2] was skipped"),
        (["tests/test_b.py::test_rate"], "was not seen to run"),
        (["rate"], "was not seen to run"),
        ([], "it has no test"),
    ],
)
def test_a_criterion_is_proved_only_by_tests_that_were_seen_to_pass(tests, lack):
    findings, run = Findings(), RunResult(command="test", exit_code=0, output="", report=Report(tests=SEEN))
    (criterion,) = marked([Criterion(text="it works", tests=tuple(tests), proved=True)], [run], findings)
    assert criterion.proved == (not lack)
    assert [lack in line for line in findings.review] == [True] * bool(lack)


def test_without_a_report_nothing_is_proved_and_that_is_said_once():
    findings, listed = Findings(), [Criterion(text=text, tests=("t",), proved=False) for text in "ab"]
    assert not any(each.proved for each in marked(listed, [RunResult(command="t", exit_code=0, output="")], findings))
    assert (len(findings.review), findings.risk) == (1, "low")
