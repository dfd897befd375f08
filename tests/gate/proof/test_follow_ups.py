"""A landed feature is revised or dropped through the gate."""

import json

import pytest

from tests.gate.proof.halves import BROKEN, CHECK, CODE, FILES, FIX, FIXED, NEGATIVE, PATH, TESTS, a_test
from tests.project import BRANCH, feature, need, shell_agent, states, writes

OWN = f"{PATH}::Calc::test_negative"
LATER = {"later.py": "", "tests/test_later.py": a_test("later", "__import__('later')")}


@pytest.fixture
def landed(project):
    project.commit(FILES, [feature("F"), feature("G", depends_on=["F"])])
    assert project.run(agent_cmd=shell_agent(F=writes(FIX), G=writes(LATER)), check=CHECK).exit_code == 0
    return project


def follow(project, *order, files=None, name="F"):
    assert project.cli(order[0], name, *order[1:]).returncode == 0
    return project.run(agent_cmd=writes(files) if files else "exit 1", check=CHECK).features[name]


def audited(project):
    done = project.cli("audit", BRANCH, "--rerun", "--json")
    assert done.returncode == 0, done.stderr
    return {each["feature"]: each["verdict"] for each in json.loads(done.stdout)["features"]}


def test_a_revision_may_change_its_own_tests_and_a_drop_takes_out_both_commits(landed):
    clamped = {"calc.py": CODE.replace("abs(n)", "max(n, 0)"), PATH: FIX[PATH].replace("-2)", "0)")}
    revised = follow(landed, "revise", "--comment", "Never below zero.", files=clamped)
    assert (revised.state, revised.proof.work, revised.proof.shows_change) == ("passing", "revise", True)
    assert revised.proof.tests == (OWN,) and "test_negative was changed" in revised.review[0]
    assert audited(landed) == {"F": "verified", "G": "verified"}

    assert follow(landed, "drop").dropped
    assert (landed.show("calc.py"), landed.show(PATH)) == (CODE.strip(), TESTS.strip())
    assert audited(landed) == {"F": "dropped", "G": "verified"}


@pytest.mark.parametrize(("claim", "is_shown"), [("half(null) === null", True), ("half(4) === 2", False)])
def test_a_revisions_test_in_a_new_file_is_the_developers_own_and_must_have_been_red(project, claim, is_shown):
    def run(code, path, claim):
        test = f"""\
            const assert = require('node:assert');
            const {{ it }} = require('node:test');
            const {{ half }} = require('../calc.js');
            it('halves', () => {{ assert.ok({claim}); }});
            """
        work = writes({"calc.js": f"exports.half = (n) => {code};\n", path: test})
        return project.run(agent_cmd=work, check="node --test").features["F"]

    need("node")
    project.commit({"calc.js": "", "test/old.test.js": "require('node:test')('t', () => {});"}, [feature("F")])
    assert not run("n / 2", "test/half.test.js", "half(2) === 1").blocker
    assert project.cli("revise", "F", "--comment", "Pass null on.").returncode == 0
    revised = run("n && n / 2", "test/null.test.js", claim)
    assert (revised.state, revised.proof.work, revised.proof.origin) == ("passing", "revise", "self-tested")
    assert any("no test shows its revision" in line for line in revised.review) != is_shown


def test_a_revision_with_no_red_test_says_so_and_keeps_its_proof_and_others_tests_are_not_its_own(landed):
    tidied = follow(landed, "revise", "--comment", "Say why.", files={"calc.py": "# Rounds down.\n" + FIXED})
    assert (tidied.state, tidied.proof.shows_change, tidied.proof.tests) == ("passing", True, (OWN,))
    assert "no test shows its revision of calc.py" in tidied.review[0]
    tripled = {"calc.py": BROKEN.replace("abs(n)", "n"), PATH: FIX[PATH].replace("8)", "12)")}
    waiting = follow(landed, "revise", "--comment", "Tidy it.", files=tripled)
    assert waiting.needs == "approval" and "test_double" in waiting.blocker


def test_a_revert_that_conflicts_goes_to_the_developer_and_a_given_test_may_turn_red(project):
    features = [feature("F", f"{CHECK} tests.test_sign"), feature("G", kind="refactor")]
    project.commit(FILES | {"tests/test_sign.py": a_test("sign", "calc.half(-4) == -2")}, features)
    agent = shell_agent(F=writes({"calc.py": FIXED}), G="sed -i 's|// 2|>> 1|' calc.py")
    assert project.run(agent_cmd=agent, check=CHECK, workers=1).exit_code == 0
    assert follow(project, "drop", files={"calc.py": CODE.replace("// 2", ">> 1")}).dropped
    assert "abs(n) >> 1" in project.show("calc.py")


def test_a_drop_may_not_take_another_features_test_along(project):
    project.commit(FILES, [feature("F"), feature("G", depends_on=["F"])])
    uses = {
        "later.py": "from calc import half\nX = half(-4)\n",
        "tests/test_x.py": a_test("x", "__import__('later').X < 0"),
    }
    project.run(agent_cmd=shell_agent(F=writes(FIX), G=writes(uses)), check=CHECK)
    assert project.cli("drop", "F").returncode == 0
    view = project.run(agent_cmd="rm -f tests/test_x.py", check=CHECK)
    assert states(view) == {"F": "blocked", "G": "passing"} and "test_x" in view.features["F"].blocker
    assert NEGATIVE.strip() in project.show(PATH)


def test_audit_reads_the_trailers_where_there_is_no_record_commit(landed):
    landed.git("update-ref", f"refs/heads/{BRANCH}", f"{BRANCH}^")
    assert audited(landed) == {"F": "verified", "G": "verified"}


def test_audit_with_rerun_finds_a_test_that_passes_only_in_the_suite(project):
    patient = {"tests/test_z.py": a_test("z", "calc.half(-4) == -2 and (hasattr(calc, 'warm') or calc.ALONE)")}
    warms = {"tests/test_a.py": "import calc\ncalc.warm = True\n"}
    features = [feature("F", f"{CHECK} tests/test_z.py"), feature("G", kind="refactor", depends_on=["F"])]
    agent = shell_agent(F=writes({"calc.py": FIXED + "ALONE = True\n"}), G=writes({"calc.py": FIXED}))
    assert project.commit(FILES | patient | warms, features).run(agent_cmd=agent, check=CHECK).exit_code == 0
    assert project.cli("audit").returncode == 0
    assert "failing    F" in project.cli("audit", "--rerun").stdout
