"""Each row of the table of proofs, and the tester's test."""

from dataclasses import dataclass

import pytest

from greenline.errors import Refusal
from tests.gate.judging import Append, proof, refusal
from tests.gate.samples import (
    GO,
    GO_RIGHT,
    JS_RIGHT,
    NODE,
    PY_ADD,
    PY_RIGHT,
    PYTEST,
    RUST,
    RUST_RIGHT,
    RUST_WRONG,
    UNITTEST,
)
from tests.project import feature, need


@dataclass
class Language:
    """`mul` is wrong, with a red test. `sub` does not exist, and `test_of_sub` is the test that it needs."""

    program: str
    files: dict
    everything: str
    of_mul: str
    of_sub: str
    source: str
    right: str
    sub: str
    test_of_sub: dict


PY_SUB = "\ndef sub(a, b):\n    return a - b\n"
PYTEST_OF_SUB = "from calc import sub\n\ndef test_sub():\n    assert sub(3, 2) == 1\n"
UNITTEST_OF_SUB = (
    "import unittest\nfrom calc import sub\n\nclass Sub(unittest.TestCase):\n"
    "    def test_sub(self):\n        self.assertEqual(sub(3, 2), 1)\n"
)
NODE_OF_SUB = (
    "const assert = require('assert');\nconst test = require('node:test');\n"
    "test('subtracts', () => assert.equal(require('../calc.js').sub(3, 2), 1));\n"
)
GO_OF_SUB = (
    'package calc\n\nimport "testing"\n\nfunc TestSub(t *testing.T) {\n\tif Sub(3, 2) != 1 {\n\t\tt.Fail()\n\t}\n}\n'
)
LANGUAGES = {
    "unittest": Language(
        "python", UNITTEST, "python -m unittest", "python -m unittest tests.test_calc",
        "python -m unittest tests.test_sub", "calc.py", PY_RIGHT, PY_SUB, {"tests/test_sub.py": UNITTEST_OF_SUB},
    ),
    "node": Language(
        "node", NODE, "node --test", "node --test test/calc.test.js", "node --test test/sub.test.js",
        "calc.js", JS_RIGHT, "exports.sub = (a, b) => a - b;\n", {"test/sub.test.js": NODE_OF_SUB},
    ),
    "pytest": Language(
        "python", PYTEST, "python -m pytest", "python -m pytest tests/test_calc.py",
        "python -m pytest tests/test_sub.py", "calc.py", PY_RIGHT, PY_SUB, {"tests/test_sub.py": PYTEST_OF_SUB},
    ),
    "cargo": Language(
        "cargo", RUST, "cargo test", "cargo test --test mul", "cargo test --test sub",
        "src/lib.rs", RUST_RIGHT, "\npub fn sub(a: i32, b: i32) -> i32 { a - b }\n",
        {"tests/sub.rs": "#[test]\nfn subtracts() { assert_eq!(calc::sub(3, 2), 1); }\n"},
    ),
    "go": Language(
        "go", GO, "go test ./...", "go test -run Mul", "go test -run Sub",
        "calc.go", GO_RIGHT, "\nfunc Sub(a, b int) int { return a - b }\n", {"sub_test.go": GO_OF_SUB},
    ),
}  # fmt: skip


@pytest.fixture(
    params=[name if name in ("unittest", "node") else pytest.param(name, marks=pytest.mark.slow) for name in LANGUAGES]
)
def language(request):
    need(LANGUAGES[request.param].program)
    return LANGUAGES[request.param]


@pytest.fixture
def open_with(judge_of, language, request):
    caches = request.getfixturevalue("go_cache") if language.program == "go" else []
    return lambda features, more={}, **settings: judge_of(language.files | more, features, caches=caches, **settings)


def test_a_command_that_names_no_test_needs_a_new_one_that_was_red(open_with, language):
    judge = open_with([feature("F", language.of_sub), feature("G")])
    assert judge.probe().name == judge.probe("G").name == "needs_test"
    code = {language.source: Append(language.sub)}
    assert refusal(judge.verify(code))
    made = proof(judge.verify(code | language.test_of_sub))
    assert (made.kind, made.origin, len(made.tests)) == ("tests", "self-tested", 1)
    judge.advance(code)
    assert refusal(judge.verify(language.test_of_sub)).startswith("not-red")


def test_a_feature_without_a_command_gets_one_for_its_new_test(open_with, language):
    judge = open_with([feature("F")], {language.source: language.right})
    assert refusal(judge.verify({language.source: Append(language.sub)})).startswith("not-red")
    assert proof(judge.verify({language.source: Append(language.sub)} | language.test_of_sub)).origin == "self-tested"


def test_each_sharer_of_a_command_turns_a_test_of_its_own_green(open_with, language):
    judge = open_with([feature("F", language.everything), feature("G", language.everything)])
    assert refusal(judge.verify({"notes.txt": "x"})).startswith("not-red")
    old = proof(judge.verify({language.source: language.right}))
    new = proof(judge.verify({language.source: Append(language.sub)} | language.test_of_sub, name="G"))
    assert [(each.shared, each.origin, len(each.tests)) for each in (old, new)] == [
        (True, "given", 1),
        (True, "self-tested", 1),
    ]
    assert refusal(judge.verify({language.source: language.right} | language.test_of_sub))


def test_a_command_that_other_work_turned_green_passes_with_no_change(open_with, language):
    judge = open_with(language.of_mul)
    probed = judge.probe()
    assert probed.name == "red"
    assert refusal(judge.verify({})).startswith("empty")
    judge.advance({language.source: language.right})
    assert (judge.probe().name, proof(judge.probe()).origin) == ("green", "other-work")
    after_conflict = probed.dossier.but(base=judge.gate.head, work=judge.gate.head)
    assert proof(judge.verify({}, after_conflict)).origin == "other-work"


def test_a_green_command_is_inherited_if_done_and_holds_a_refactoring(open_with, language):
    features = [
        feature("done", language.of_mul, state="passing"),
        feature("F", language.everything, kind="refactor"),
        feature("never-red", f"{language.of_mul} && true"),
    ]
    judge = open_with(features, {language.source: language.right})
    assert judge.gate.view.features["done"].proof.origin == "inherited"
    assert judge.probe("never-red").name == "needs_test"
    assert refusal(judge.verify({})).startswith("empty")
    assert refusal(judge.verify({language.source: language.files[language.source]}))
    assert proof(judge.verify({language.source: Append("\n")})).origin == "refactor"


def test_the_check_tolerates_what_was_red_and_nothing_new(open_with, language):
    judge = open_with("test -f done.txt", check=language.everything)
    made = proof(judge.verify({"done.txt": ""}))
    assert (made.kind, made.origin) == ("exit-code", "given")
    broken = language.files[language.source].replace("a + b", "a + b + 1")
    assert "tests that passed now fail" in refusal(judge.verify({"done.txt": "", language.source: broken}))
    assert refusal(judge.verify({"done.txt": ""} | language.test_of_sub)).startswith("check")


def test_the_testers_test_is_confirmed_red_and_locked(open_with, language):
    judge = open_with([feature("F")], {language.source: language.right})
    [(path, text)] = language.test_of_sub.items()
    code = {language.source: Append(language.sub)}
    assert refusal(judge.confirm({path: text + "\n}} oops ("})).startswith("broken-test")
    assert "tests only" in refusal(judge.confirm({path: text} | code))
    locked = judge.confirm({path: text}).dossier
    assert locked.locked == (path,)
    assert "locked" in refusal(judge.verify({path: Append("\n")} | code, locked))
    assert proof(judge.verify(code, locked)).origin == "tester"


@pytest.mark.parametrize(
    ("test", "why"),
    [
        ("def test_it():\n    assert True\n", "asserts nothing"),
        ("from calc import sub\n\ndef test_it():\n    assert 1 == 1\n", "asserts nothing"),
        ("def test_it():\n    assert False, 'not built'\n", "asserts nothing"),
        ("from calc import sub\n\ndef test_it():\n    assert sbu(3, 2) == 1\n", "`sbu`"),
        ("import pytets\nimport calc\n\ndef test_it():\n    assert calc.sub\n", "`pytets`"),
        ("def test_it(tmp_pth):\n    assert tmp_pth\n", "fixture"),
        ("import calc\n\ndef test_it():\n    assert calc.add(1, 1) == 2\n", "must fail"),
    ],
)
def test_a_test_that_is_red_for_a_reason_of_its_own_or_not_at_all_is_refused(judge_of, test, why):
    assert why in refusal(judge_of({"calc.py": PY_ADD}, [feature("F")]).confirm({"tests/test_new.py": test}))


def test_a_test_may_fail_by_what_a_runner_that_it_starts_says(judge_of):
    test = (
        "import calc\n\ndef test_it():\n    print(\"E   fixture 'inner' not found\")\n    assert calc.sub(2, 1) == 1\n"
    )
    assert judge_of({"calc.py": PY_ADD}, [feature("F")]).confirm({"tests/test_new.py": test}).name == "pass"


def test_the_users_command_must_pass_beside_the_testers(judge_of):
    judge = judge_of(UNITTEST, "test ! -e debris")
    locked = judge.confirm({"tests/test_sub.py": UNITTEST_OF_SUB}).dossier
    assert refusal(judge.verify({"calc.py": Append(PY_SUB), "debris": ""}, locked)).startswith("command")
    assert proof(judge.verify({"calc.py": Append(PY_SUB)}, locked)).kind == "tests"


def test_a_test_that_other_work_brought_along_proves_nothing(judge_of):
    judge = judge_of(UNITTEST, "python -m unittest tests.test_sub")
    judge.advance({"tests/test_sub.py": UNITTEST_OF_SUB, "calc.py": Append(PY_SUB)})
    assert judge.probe().name == "needs_test"


def test_a_check_script_that_the_developer_writes_must_fail_without_the_change(judge_of):
    judge = judge_of({}, "sh check_greeting.sh")
    assert refusal(judge.verify({"check_greeting.sh": "true", "greeting": "hi"})).startswith("not-red")
    made = proof(judge.verify({"check_greeting.sh": "grep -q hi greeting", "greeting": "hi"}))
    assert (made.kind, made.origin) == ("exit-code", "self-tested")


def test_may_edit_lets_a_feature_change_what_a_test_expects(judge_of):
    judge = judge_of(UNITTEST, [feature("F", "python -m unittest", may_edit=["tests/test_calc.py"])])
    renamed = UNITTEST["tests/test_calc.py"].replace("test_mul", "test_product")
    assert proof(judge.verify({"calc.py": PY_RIGHT, "tests/test_calc.py": renamed}))


def test_rusts_inline_tests_prove_a_change_in_their_own_file_or_a_new_one(judge_of):
    need("cargo")
    judge = judge_of(RUST | {"tests/mul.rs": ""}, "cargo test --lib")
    test = "#[test]\n    fn multiplies() { assert_eq!(mul(2, 3), 6); }\n\n    #[test]"
    assert proof(judge.verify({"src/lib.rs": RUST_RIGHT.replace("#[test]", test)})).origin == "self-tested"
    assert "not-red" in refusal(
        judge.verify({"src/lib.rs": RUST_RIGHT.replace("#[test]", test.replace("mul(2, 3", "add(3, 3"))})
    )
    module = "pub fn one() -> i32 { 1 }\n\n#[test]\nfn is_one() { assert_eq!(one(), 1); }\n"
    assert (
        "calc::one::is_one"
        in proof(judge.verify({"src/lib.rs": "pub mod one;\n" + RUST_WRONG, "src/one.rs": module})).tests
    )


@pytest.mark.parametrize("check", ["false", "python -m pytest --no-such-flag"])
def test_a_check_that_is_red_with_no_report_stops_the_batch(judge_of, check):
    with pytest.raises(Refusal, match="already fails"):
        judge_of(PYTEST, "true", check=check)
