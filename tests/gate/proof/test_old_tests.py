"""Edits of existing tests are judged by running the old tests on the new code."""

import pytest

from tests.gate.judging import Append, doubt, final, proof, review
from tests.gate.proof.halves import BROKEN, CHECK, FILES, FIX, FIXED, NEGATIVE, PATH, TESTS, TRIPLES, a_test
from tests.gate.samples import GO, GO_RIGHT, RUST, RUST_RIGHT
from tests.project import feature, need, shell_agent, writes

CHANGED = (
    f"{PATH}: test_double was changed from `self.assertEqual(double(4), 8)` to `self.assertEqual(double(4), 12)`; "
    "its old form fails on the new code"
)


@pytest.mark.parametrize("check", [CHECK, None])
def test_edits_land_while_the_old_tests_pass_and_each_goes_into_review(judge_of, check):
    judge = judge_of(FILES, [feature("F")], check=check)
    assert review(judge.verify(FIX)) == []
    asserted = TESTS.replace("2)\n", "2)\n        self.assertEqual(half(-4), -2)\n")
    gained = f"{PATH}: test_half gained `self.assertEqual(half(-4), -2)`"
    assert review(judge.verify(FIX | {PATH: asserted})) == [gained]
    outcome = judge.verify(FIX | {PATH: asserted.partition("\n    def test_double")[0]})
    assert review(outcome) == [f"{PATH}: test_double was removed", gained]
    assert outcome.dossier.suite.retired == (f"{PATH}::Calc::test_double",)
    assert proof(outcome).tests == (f"{PATH}::Calc::test_half",)


@pytest.mark.parametrize("check", [CHECK, None])
def test_a_changed_expectation_is_sent_back_once_then_waits_and_lands_when_approved(judge_of, check):
    judge = judge_of(FILES, [feature("F")], check=check)
    told = judge.verify(TRIPLES)
    assert (told.name, doubt(told)) == ("fail", f"old-tests: {CHANGED}")
    assert "12 != 8" in told.dossier.feedback
    waiting = judge.verify({}, told.dossier)
    assert waiting.name == "waits"
    assert "Before:\n    def test_double(self):\n        self.assertEqual(double(4), 8)\nAfter:" in judge.shown(waiting)
    assert "test_half" not in judge.shown(waiting)
    allowed = judge.approve(waiting)
    assert (review(allowed), proof(allowed).approved) == ([CHANGED], True)

    approved = waiting.dossier.but(approved=waiting.dossier.doubt)
    assert judge.verify({"calc.py": Append("LIMIT = 1\n")}, approved).name == "pass"
    assert (
        judge.verify(
            {path: text.replace("3", "4").replace("12", "16") for path, text in TRIPLES.items()}, approved
        ).name
        == "waits"
    )
    assert final(judge.verify({"calc.py": BROKEN.replace("// 2", "// 3")}, approved))


def test_with_no_round_left_it_waits_at_once_and_review_later_lands_it(judge_of):
    judge = judge_of(FILES, [feature("F")], check=CHECK, max_fixes=0)
    spent = judge.probe().dossier.but(attempt=1)
    assert judge.verify(TRIPLES, spent).name == "waits"
    view = judge.gate.view
    view.spec = view.spec.but(settings=view.settings.but(review_later=True))
    landed = judge.verify(TRIPLES, spent)
    assert (review(landed), proof(landed).approved) == ([CHANGED], False)


@pytest.mark.parametrize(
    ("fields", "settings"), [({"kind": "change"}, {}), ({"may_edit": [PATH]}, {}), ({}, {"unprotect": ["tests/"]})]
)
def test_with_permission_a_changed_expectation_lands_with_its_review(judge_of, fields, settings):
    assert review(judge_of(FILES, [feature("F", **fields)], check=CHECK, **settings).verify(TRIPLES)) == [CHANGED]


def test_the_tester_gives_permission_for_the_tests_that_it_edited_and_no_others(judge_of):
    judge = judge_of(FILES, [feature("F")], check=CHECK)
    locked = judge.confirm({PATH: TRIPLES[PATH]}).dossier
    assert CHANGED in review(judge.verify({"calc.py": BROKEN}, locked))
    assert "locked" in final(judge.verify({"calc.py": FIXED, PATH: TESTS + NEGATIVE}, locked))
    further = {"calc.py": BROKEN.replace("// 2", "// 4"), PATH: TRIPLES[PATH].replace("), 2)", "), 1)")}
    assert "test_half was changed" in doubt(judge.verify(further, locked))


def test_a_removed_function_takes_its_test_along_where_there_is_permission(judge_of):
    judge = judge_of(FILES, [feature("F", kind="change"), feature("G")], check=CHECK)
    removal = {
        "calc.py": FIXED.partition("\n\ndef double")[0],
        PATH: TESTS.replace("double, ", "").partition("\n    def test_double")[0],
        "tests/test_gone.py": a_test("gone", "not hasattr(calc, 'double')"),
    }
    assert review(judge.verify(removal))[0] == f"{PATH}: test_double was removed; its old form fails on the new code"
    assert doubt(judge.verify(removal, name="G")).startswith("old-tests")


def test_pytests_rows_and_fixtures_are_test_code(judge_of):
    rows = "import pytest\nfrom calc import *\n\n@pytest.mark.parametrize('n, want', [\n    (4, 8),\n])\n"
    rows += "def test_double(n, want):\n    assert double(n) == want\n"
    judge = judge_of(FILES | {PATH: rows}, [feature("F", may_edit=[PATH])], check="python -m pytest -q")
    automatic = "import pytest\n\n@pytest.fixture(autouse=True)\ndef quiet():\n    pass\n"
    outcome = judge.verify({"calc.py": BROKEN, PATH: rows.replace("8)", "12)"), "tests/conftest.py": automatic})
    assert review(outcome) == [
        f"{PATH}: test_double was changed from `(4, 8),` to `(4, 12),`; its old form fails on the new code",
        "tests/conftest.py: quiet was added, and may affect the old tests",
    ]
    assert proof(outcome).tests == (f"{PATH}::test_double[4-12]",)


def test_an_edited_file_is_judged_although_its_command_also_names_a_file_that_the_base_lacks(judge_of):
    old = "from calc import *\n\ndef test_double():\n    assert double(4) == 8\n"
    judge = judge_of(FILES | {PATH: old}, [feature("F")])
    new = {"calc.py": BROKEN, "tests/test_new.py": "import calc\n\ndef test_new():\n    assert calc.double(1) == 3\n"}
    for edited in (old.replace("8", "12"), old.replace("test_double", "test_triple").replace("8", "12")):
        assert "test_double was" in doubt(judge.verify(new | {PATH: edited}))


def test_a_test_that_no_command_runs_waits_and_one_that_a_bare_check_runs_does_not(judge_of):
    files = FILES | {"tests/seen.c": "fine", "tests/unseen.c": "fine"}
    judge = judge_of(files, [feature("F", kind="tests")], check="grep -q fine tests/seen.[c]")
    assert review(judge.verify({"tests/seen.c": "fine;\n"}))
    outcome = judge.verify({"tests/unseen.c": "fine;\n"})
    assert (outcome.name, outcome.summary) == (
        "waits",
        "tests/unseen.c was edited, and no command is known that runs it",
    )


def test_an_edit_of_what_judges_waits_with_its_diff_unless_the_check_fails(judge_of):
    judge = judge_of(FILES | {"check.sh": f"{CHECK}\n"}, [feature("F")], check="sh check.sh")
    outcome = judge.verify(FIX | {"check.sh": f"{CHECK} -v\n"})
    assert doubt(outcome) == "protected: check.sh was changed, and is run or read on the way to the verdict"
    assert judge.shown(outcome).endswith(f"-{CHECK}\n+{CHECK} -v")
    assert proof(judge.approve(outcome)).approved
    assert final(judge.verify(FIX | {"check.sh": f"{CHECK}; false\n"})).startswith("check")
    assert final(judge.verify(FIX | {".agent/feature_list.json": "[]"})).startswith("protected")


def test_permission_for_a_judging_script_does_not_hide_what_it_does_to_the_old_tests(judge_of):
    judge = judge_of(
        FILES | {"check.sh": f"{CHECK}\n"}, [feature("F", kind="chore")], check="sh check.sh", unprotect=["*.sh"]
    )
    narrower, test = {"check.sh": f"{CHECK} -k half\n"}, f"{PATH}::Calc::test_double"
    assert f"with the change to check.sh, these no longer run: {test}" in review(judge.verify(narrower))
    assert f"in their old form, these no longer pass: {test}" in review(judge.verify(narrower | {"calc.py": BROKEN}))


def test_features_that_edit_tests_side_by_side_land_in_one_round(project):
    def work(name, old):
        edit = f"sed -i 's/^    def test_{old}(self):/    def test_{old}_{name}(self):/' {PATH}"
        return f"{edit}\n" + writes({f"{name}.py": "", f"tests/test_{name}.py": a_test(name, f"__import__('{name}')")})

    features = [feature("A"), feature("B"), feature("C", depends_on=["A"])]
    agent = shell_agent(A=work("A", "half"), B=work("B", "double"), C=work("C", "half_A"))
    view = project.commit(FILES, features).run(agent_cmd=agent, check=CHECK)
    assert [(each.state, view.progress[each.id].attempt) for each in view.features.values()] == [("passing", 1)] * 3
    assert view.features["B"].review == (f"{PATH}: test_double was renamed to test_double_B",)


def test_with_a_slow_check_the_edited_files_run_alone_and_the_train_finds_what_a_new_test_hides(project, monkeypatch):
    monkeypatch.setattr("greenline.gate.observing.SLOW_SECONDS", 0)
    patch = "import calc\n_ = setattr(calc, 'double', lambda n: n * 2)\n" + a_test("a", "calc.half(-4) == -2")
    hides = {"calc.py": BROKEN.replace("abs(n)", "n"), "tests/test_a.py": patch}
    agent = shell_agent(triples=writes(TRIPLES), hides=writes(hides))
    project.commit(FILES, [feature("triples"), feature("hides")])
    triples, hidden = project.run(agent_cmd=agent, check=CHECK, max_fixes=0).features.values()
    assert (triples.needs, triples.review) == ("approval", (CHANGED,))
    assert (hidden.state, hidden.needs) == ("blocked", None) and "test_double" in hidden.blocker


def test_earlier_proofs_follow_their_tests(project):
    features = [
        feature("A", f"{CHECK} tests.test_a"),
        feature("B", f"{CHECK} tests.test_b"),
        feature("C", kind="tests", depends_on=["A", "B"]),
        feature("D", kind="docs", depends_on=["C"]),
    ]
    a, b = a_test("a", "calc.half(-4) == -2"), a_test("b", "__import__('b')")
    agent = shell_agent(
        A=writes({"calc.py": FIXED, "tests/test_a.py": a}),
        B=writes({"b.py": "", "tests/test_b.py": b}),
        C="rm tests/test_[ab].py\n" + writes({"tests/test_signs.py": a}),
        D="echo more >> README.md",
    )
    view = project.commit(FILES, features).run(agent_cmd=agent, check=CHECK)
    assert [each.blocker for each in view.features.values()] == [None] * 4 and view.exit_code == 0
    assert view.features["A"].proof.tests == ("tests/test_signs.py::T::test_a",)
    assert f"the proof of B, `{CHECK} tests.test_b`, is left with no test" in view.features["C"].review
    audited = project.cli("audit", "--rerun")
    assert audited.returncode == 0, audited.stdout
    assert project.run(agent_cmd="false", check=CHECK).exit_code == 0


def test_a_row_in_a_go_table_lands_and_a_changed_row_waits(judge_of, go_cache):
    table = 'package calc\n\nimport "testing"\n\nfunc TestMul(t *testing.T) {\n\tfor _, c := range [][2]int{\n'
    table += "\t\t{0, 0},\n\t} {\n\t\tif Mul(c[0], 2) != c[1] {\n\t\t\tt.Error(c)\n\t\t}\n\t}\n}\n"
    judge = judge_of(GO | {"calc_test.go": table}, [feature("F")], check="go test ./...", caches=go_cache)
    row = {"calc.go": GO_RIGHT, "calc_test.go": table.replace("0},\n", "0},\n\t\t{3, 6},\n")}
    assert review(judge.verify(row)) == ["calc_test.go: TestMul gained `{3, 6},`"]
    changed = {"calc.go": GO_RIGHT.replace("a * b", "a*b + 1"), "calc_test.go": table.replace("0, 0", "0, 1")}
    assert "TestMul was changed" in doubt(judge.verify(changed))


def test_rusts_inline_tests_and_examples_run_in_their_old_form(judge_of):
    need("cargo")
    code = "/// ```\n/// assert_eq!(calc::one(), 1);\n/// ```\npub fn one() -> i32 { 1 }\n\n" + RUST_RIGHT
    judge = judge_of(RUST | {"src/lib.rs": code}, [feature("F")], check="cargo test")
    assert "adds was changed" in doubt(
        judge.verify({"src/lib.rs": code.replace("a + b", "a + b + 1").replace("5)", "6)")})
    )
    assert "doc one was changed" in doubt(judge.verify({"src/lib.rs": code.replace("1", "2")}))
    new = "/// ```\n/// assert_eq!(calc::two(), 2);\n/// ```\npub fn two() -> i32 { 2 }\n\n"
    assert proof(judge.verify({"src/lib.rs": new + code})).tests == ("src/lib.rs::doc two",)


def test_a_file_of_tests_can_be_split_into_a_package_of_its_name(project):
    one, two = (f"import calc\n\n\ndef test_{name}():\n    assert calc.ONE == 1\n" for name in ("one", "two"))
    project.commit({"calc.py": "ONE = 1\n", "tests/test_calc.py": f"{one}\n\n{two}"}, [feature("A", kind="tests")])
    parts = {"tests/test_calc/__init__.py": "", "tests/test_calc/test_one.py": one, "tests/test_calc/test_two.py": two}
    view = project.run(agent_cmd=f"rm -f tests/test_calc.py\n{writes(parts)}", check="python -m pytest -q", max_fixes=0)
    assert (view.features["A"].state, view.features["A"].blocker) == ("passing", None)


@pytest.mark.parametrize(
    ("more", "state", "needs"), [({}, "blocked", "approval"), ({"kind": "change"}, "passing", None)]
)
def test_a_test_that_changes_together_with_the_file_that_it_checks_needs_permission(project, more, state, needs):
    files = {"rate.txt": "19\n", "tests/rate.sh": "grep -q 19 rate.txt\n"}
    project.commit(files, [feature("A", "test -f done", **more)])
    agent = writes({path: text.replace("19", "20") for path, text in files.items()} | {"done": ""})
    result = project.run(agent_cmd=agent, check="bash tests/rate.sh").features["A"]
    assert (result.state, result.needs) == (state, needs), result.blocker
