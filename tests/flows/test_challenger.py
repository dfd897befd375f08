"""The second look. Only a test that the gate has run counts, and no challenger can refuse right work."""

import json

import pytest

from greenline.actors.roles import challenger
from greenline.bus.events.task import Stepped
from greenline.testing import Reply, call, say
from tests.flows.cast import Cast, answer, edges, turn
from tests.project import feature, writes

CHECK = "python -m unittest discover -s tests"
WORDS = "half(n) halves a number. It rounds odd numbers down."
OLD = "def double(n):\n    return n * 2\n"
RIGHT = f"{OLD}def half(n):\n    return n // 2\n"
FITTED = f"{OLD}def half(n):\n    return 2\n"
BREAKS = RIGHT.replace("n * 2", "n * n")
PATH = "tests/test_more.py"


def unit(line):
    return f"import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self):\n        {line}\n"


ODD = unit("self.assertEqual(calc.half(7), 3)")
ROUNDS_UP = unit("self.assertEqual(calc.half(7), 4)")
DOUBLES = unit("self.assertEqual(calc.double(3), 6)")


@pytest.fixture
def calc(project):
    files = {"calc.py": OLD, "tests/test_half.py": unit("self.assertEqual(calc.half(4), 2)")}
    return project.commit(files, [feature("A", "python -m unittest tests/test_half.py", behavior=WORDS)])


def objects(test, quote=None):
    probe = call("probe", command=f"python -m unittest {PATH}", path=PATH, content=test)
    return [probe, answer(path=PATH, why="It is wrong.", quote=quote)]


def run(project, **replies):
    cast = Cast(replies)
    return cast, cast.run(project, check=CHECK, challenge=True).features["A"]


def test_a_challenge_that_holds_goes_to_the_developer_and_lands_with_the_mended_work(calc):
    developer = [*turn({"calc.py": BREAKS}), *turn({"calc.py": RIGHT})]
    cast, landed = run(calc, developer=developer, challenger=objects(DOUBLES))
    assert (calc.show("calc.py"), calc.show(PATH)) == (RIGHT.strip(), DOUBLES.strip())
    assert "+AssertionError: 9 != 6" in cast.asked("challenger")[1].last, "the probe shows the difference"
    assert len(cast.asked("challenger")) == 2, "there is one round"
    assert "9 != 6" in cast.asked("developer")[2].last
    assert landed.risk == "normal" and "passed before this work" in landed.review[0] and "mended" in landed.review[0]


def test_a_probe_has_the_projects_services_on_the_code_that_it_tries(calc):
    web = {"run": "grep -c def calc.py > $TMPDIR/served; sleep 600", "ready": "test -s $TMPDIR/served"}
    probes = [call("probe", command="echo $(cat $TMPDIR/served) functions"), answer()]
    cast = Cast({"developer": turn({"calc.py": RIGHT}), "challenger": probes})
    cast.run(calc, challenge=True, services={"web": web})
    assert "-1 functions\n+2 functions" in cast.asked("challenger")[1].last


def test_the_tester_sets_a_wrong_challenge_aside_and_the_work_lands_as_it_was(calc):
    cast, landed = run(
        calc,
        developer=[*turn({"calc.py": RIGHT}), call("give_up", reason="The words say down.")],
        challenger=objects(ROUNDS_UP, "it rounds odd numbers"),
        tester=answer(test_is_right=False, why="The words ask for 3."),
    )
    assert landed.state == "passing" and PATH not in calc.files()
    assert "The words say down." in cast.asked("tester")[0].last
    assert landed.risk == "high" and landed.review[0].endswith("the tester set that aside: The words ask for 3.")


@pytest.mark.slow
def test_a_challenge_that_is_upheld_and_stays_unmet_waits_for_a_person_who_can_allow_the_work(calc):
    stubborn = call("give_up", reason="It is fine.")
    _, waiting = run(
        calc,
        developer=[*turn({"calc.py": FITTED}), stubborn, stubborn],
        challenger=objects(ODD, "It rounds odd numbers down."),
        tester=answer(test_is_right=True, why="The words say so."),
    )
    assert (waiting.needs, waiting.risk) == ("approval", "high") and "the tester upheld that" in waiting.review[0]
    calc.order("approve", "A")
    _, landed = run(calc)
    assert landed.proof.approved and PATH not in calc.files()


@pytest.mark.parametrize(
    ("replies", "calls"),
    [
        (objects(ROUNDS_UP, "It rounds odd numbers up."), 2),
        (lambda seen: call("read_file", path="calc.py", first_line=seen.turn + 1), challenger.STEPS),
        ([Reply("I will not.", stop="refused")], 1),
        ([say("The code is wrong, believe me.")], 1),
    ],
    ids=["misquotes", "never ends", "refuses", "has only words"],
)
def test_a_challenger_without_a_test_that_holds_changes_nothing(calc, replies, calls):
    cast, landed = run(calc, developer=turn({"calc.py": RIGHT}), challenger=replies)
    assert (landed.state, landed.review, landed.risk) == ("passing", (), "low")
    assert len(cast.asked("challenger")) == calls and PATH not in calc.files()


@pytest.mark.slow
def test_a_crash_of_the_challenger_leaves_none_of_its_files_in_the_work(calc, monkeypatch):
    async def crashes(job):
        await job.step("tools", challenger.Objection, lambda: spoils(job))
        raise RuntimeError("a bug")

    async def spoils(job):
        await challenger.put(job, {"calc.py": b"spoiled"})
        return challenger.Objection(work=job.work)

    monkeypatch.setattr(challenger, "_own", crashes)
    _, landed = run(calc, developer=turn({"calc.py": RIGHT}))
    assert "challenger crashed challenge" in edges(calc) and calc.events(Stepped)[-1].work is None
    assert landed.state == "passing" and calc.show("calc.py") == RIGHT.strip()


def by_role(**scripts):
    return f'case "${{GREENLINE_ROLE}}_$GREENLINE_ATTEMPT" in\n{"".join(_arm(*each) for each in scripts.items())}esac'


def _arm(name, script):
    return f"{name if '_' in name else name + '_*'})\n{script}\n;;\n"


@pytest.mark.slow
def test_a_command_objects_with_the_tests_that_it_leaves_and_its_other_edits_are_thrown_away(calc):
    left = {PATH: f"# Quote: rounds odd numbers down\n{ODD}", "calc.py": "x", "tests/test_half.py": "", "a.txt": "x"}
    command = by_role(
        developer_1=writes({"calc.py": FITTED}), developer=writes({"calc.py": RIGHT}), challenger=writes(left)
    )
    landed = calc.run(agent_cmd=command, flow="challenged", check=CHECK, challenge=True).features["A"]
    assert calc.git("diff", "--name-only", "main", "greenline/verified", "--", ":!.agent").split() == ["calc.py", PATH]
    assert calc.show("calc.py") == RIGHT.strip() and "“rounds odd numbers down”" in landed.review[0]


def test_criteria_caveats_and_needs_reach_the_feature_and_a_drop_knows_of_the_need(project):
    skipped = '    @unittest.skip("no locale")\n    def test_locale(self):\n        self.assertTrue(calc.half(1))\n'
    criteria = [{"text": "it halves", "tests": ["test_it"]}, {"text": "in any locale", "tests": ["test_locale"]}]
    files = {"calc.py": OLD, "tests/test_double.py": DOUBLES}
    project.commit(files, [feature("B", "test -f b.txt"), feature("A", behavior=WORDS)])
    ending = "Add half\n\nCaveat: Floats were not tried.\nNeeds: B, nobody"
    replies = {
        "tester": turn({"tests/test_half.py": ODD + skipped}, json.dumps({"criteria": criteria})),
        "developer A": turn({"calc.py": f"{RIGHT}def third(n):\n    return n\n"}, ending),
        "developer B": turn({"b.txt": "b"}),
    }
    landed = Cast(replies).run(project, check=CHECK).features["A"]
    assert [(each.text, each.proved) for each in landed.criteria] == [("it halves", True), ("in any locale", False)]
    assert (landed.risk, landed.relies_on) == ("high", ("B",))
    starts = [
        "new tests were skipped",
        "“in any locale” is not",
        "calc.py gains `third`",
        "the developer warns",
        "it t",
    ]
    assert all(map(str.startswith, landed.review, starts)) and len(landed.review) == len(starts)
    assert "\nCaveat" not in project.git("log", "--format=%B", "greenline/verified")
    assert "A depends on B" in str(project.order("drop", "B"))
