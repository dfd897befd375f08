"""Work shows that nothing broke only if the tests look at its code."""

from greenline.bus.events.gate import Ran
from tests.gate.judging import final, proof, review
from tests.gate.proof.halves import CHECK, CODE, FILES, FIXED, a_test
from tests.project import feature, shell_agent

BUILT = {path: text for path, text in FILES.items() if path != "calc.py"} | {
    "src/calc.py": CODE,
    ".gitignore": "/calc.py\n",
}
BUILD = "cp src/calc.py calc.py"


def test_code_that_no_test_reaches_is_named(judge_of):
    judge = judge_of(FILES | {"tools/idle.py": "X = 1\n"}, [feature("F", kind="refactor")], check=CHECK)
    outcome = judge.verify({"tools/idle.py": "X = 2\n", "calc.py": CODE.replace("n * 2", "n + n")})
    assert review(outcome) == ["no test reaches tools/idle.py, so nothing shows that it still works"]


def test_code_that_the_set_up_builds_is_built_again_for_each_change(judge_of):
    given = {"tests/test_sign.py": a_test("sign", "calc.half(-4) == -2")}
    listed = [feature("F", f"{CHECK} tests.test_sign"), feature("tidy", kind="refactor")]
    judge = judge_of(BUILT | given, listed, check=CHECK, setup=BUILD)
    assert proof(judge.verify({"src/calc.py": FIXED})).origin == "given"
    assert "test_double" in final(judge.verify({"src/calc.py": CODE.replace("* 2", "* 3")}, name="tidy"))
    assert review(judge.verify({"src/calc.py": CODE.replace("n * 2", "n + n")}, name="tidy")) == []


def test_a_test_that_one_batch_removed_guards_the_next_until_the_user_takes_the_work(project):
    listed = [feature(name, kind="refactor") for name in "AB"]
    triples = "sed -i 's/n \\* 2/n * 3/' calc.py"
    agent = shell_agent(A="sed -i '/test_double/,$d' tests/test_calc.py", B=triples, C=triples)
    settings = {"agent_cmd": agent, "check": CHECK, "max_fixes": 0}
    assert project.commit(FILES, listed[:1]).run(**settings).exit_code == 0
    waiting = project.commit(features=listed).run(**settings).features["B"]
    assert waiting.needs == "approval" and "test_double" in waiting.blocker
    project.git("merge", "-q", "-X", "ours", "greenline/verified")
    view = project.commit(features=[listed[0], feature("C", kind="refactor")]).run(**settings)
    assert view.features["C"].state == "passing"
    assert not any("test_calc" in ran.command for ran in project.events(Ran))
