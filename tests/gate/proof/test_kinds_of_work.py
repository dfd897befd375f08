"""Each kind of work is proved in its own way."""

import pytest

from greenline.bus.events.gate import Ran
from tests.gate.judging import Append, doubt, final, proof, review
from tests.gate.proof.halves import CHECK, CODE, FILES, FIX, FIXED, PATH, a_test
from tests.project import feature, shell_agent, states, writes

WORK = {
    "docs": {"README.md": "Halves.\n", "calc.py": CODE.replace("(n):\n", '(n):\n    """Doc."""  # why\n')},
    "refactor": {"calc.py": CODE.replace("n * 2", "n + n"), "CHANGES.md": "Faster.\n"},
    "tests": {PATH: Append("\n\nclass More(Calc):\n    def test_zero(self):\n        assert half(0) == 0\n")},
    "chore": {"requirements.txt": "", ".github/workflows/ci.yml": "on: push\n"},
}
ALL_KINDS = [feature(kind, kind=kind, behavior="It is about CI") for kind in WORK]


def test_four_kinds_show_only_that_nothing_broke_and_none_passes_on_an_empty_diff(judge_of):
    judge = judge_of(FILES, ALL_KINDS, check=CHECK)
    for kind, files in WORK.items():
        assert judge.probe(kind).name == "red"
        outcome = judge.verify(files, name=kind)
        assert (proof(outcome).work, proof(outcome).shows_change, review(outcome)) == (kind, False, [])
        assert final(judge.verify({}, name=kind)).startswith("empty")


def test_with_no_check_and_no_command_they_wait_and_no_developer_is_asked(judge_of):
    judge = judge_of(FILES, ALL_KINDS)
    for kind, files in WORK.items():
        outcome = judge.verify(files, name=kind)
        assert (outcome.name, outcome.reason) == ("waits", "unshown")
        assert proof(judge.approve(outcome, kind)).approved


def test_a_command_that_the_feature_names_must_hold_whatever_the_kind(judge_of):
    judge = judge_of(FILES, [feature("F", "grep -q Halves README.md", kind="docs")])
    assert final(judge.verify({"README.md": "Other.\n"})).startswith("command")
    assert proof(judge.verify({"README.md": "Halves.\n"})).shows_change


def test_work_with_no_red_test_is_asked_for_one_once_and_then_waits(judge_of):
    judge = judge_of(FILES, [feature("F")], check=CHECK)
    told = judge.verify({"calc.py": FIXED})
    assert (told.name, doubt(told)) == ("fail", "not-red: no test shows the change to calc.py: it has no new test")
    assert review(judge.verify(FIX, told.dossier)) == []
    waiting = judge.verify({}, told.dossier)
    assert waiting.name == "waits" and "+    return n // 2" in judge.shown(waiting)
    assert not proof(judge.approve(waiting)).shows_change


def test_the_kind_is_fixed_before_the_developer_starts_and_the_users_comes_first(judge_of):
    judge = judge_of(FILES, [feature("F"), feature("G", kind="feature")], check=CHECK)
    assert judge.confirm({}, kind="docs").dossier.kind == "docs"
    untested = judge.confirm({}, name="G", kind="docs")
    assert (untested.name, untested.reason, untested.dossier.needs) == ("fail", "no-test", None)
    late = judge.verify({"README.md": "x"}, judge.probe().dossier.but(named_kind="docs"))
    assert doubt(late).startswith("not-red")


def test_a_new_test_may_share_its_file_with_a_red_test_of_a_later_feature(judge_of):
    later = FILES[PATH] + "\n    def test_later(self):\n        assert double(0) == 1\n"
    judge = judge_of(FILES | {PATH: later}, [feature("F")], check=CHECK)
    made = proof(judge.verify(FIX | {PATH: later + FIX[PATH].removeprefix(FILES[PATH])}))
    assert (made.shared, made.tests) == (False, (f"{PATH}::Calc::test_negative",))


CANNOT_LOAD = f"python -P -m pytest --import-mode=importlib {PATH}"


@pytest.mark.parametrize("check", [CHECK, None])
def test_a_testers_command_that_cannot_load_the_project_gives_way_to_the_projects_own(judge_of, check):
    judge = judge_of(FILES, [feature("F")], check=check)
    locked = judge.confirm({PATH: FIX[PATH]}, CANNOT_LOAD).dossier
    made = proof(judge.verify({"calc.py": FIXED}, locked))
    own_tests = "tests.test_calc.Calc.test_negative" if check else PATH
    assert (made.command.partition(" ")[2], made.shared) == (f"-m unittest {own_tests}", False)


def test_a_written_command_that_can_never_pass_is_no_proof(judge_of):
    judge = judge_of(FILES, [feature("F")], check=CHECK)
    for command in (CANNOT_LOAD, f"({CHECK} {PATH}) && ({CANNOT_LOAD})"):
        made = proof(judge.verify(FIX, judge.probe().dossier.but(verification=command)))
        assert made.command == f"{CHECK} tests.test_calc.Calc.test_negative"


def test_a_refactoring_lands_beside_tolerated_red_tests(project):
    features = [feature("tidy", kind="refactor"), feature("fix", f"{CHECK} tests.test_sign", depends_on=["tidy"])]
    project.commit(FILES | {"tests/test_sign.py": a_test("sign", "calc.half(-4) == -2")}, features)
    agent = shell_agent(tidy=writes(WORK["refactor"]), fix=writes({"calc.py": FIXED}))
    assert states(project.run(agent_cmd=agent, check=CHECK, max_fixes=0)) == {"tidy": "passing", "fix": "passing"}


def test_a_plain_feature_costs_no_run_for_the_old_tests(project):
    project.commit(
        FILES | {"tests/test_sign.py": a_test("sign", "calc.half(-4) == -2")},
        [feature("F", f"{CHECK} tests.test_sign")],
    )
    project.run(agent_cmd=writes({"calc.py": FIXED}), check=CHECK)
    assert len({ran.commit for ran in project.events(Ran) if ran.purpose in ("proof", "before")}) == 1


def test_the_quick_rules_say_what_they_can_without_a_run(judge_of):
    judge = judge_of(FILES, [feature("F", kind="docs")], check=CHECK)
    assert judge.quick({"README.md": "Halves.\n"}) is None
    assert "calc.py" in judge.quick({"calc.py": FIXED})
    assert "Greenline's own" in judge.quick({"greenline.toml": ""})
    assert "test_half was changed" in judge.quick({PATH: FILES[PATH].replace("(4), 2", "(6), 3")})


@pytest.mark.parametrize(
    ("path", "text", "said"),
    [
        ("settings.json", '{"key": "sk-made-up-0123456789"}', "the variable SOME_API_KEY"),
        ("env.backup", "MODE=dev\nDB_PASSWORD=made-up-pass-123\n", "a copy of .env"),
        ("db.py", "connect('made-up-pass-123')", "DB_PASSWORD in .env"),
        ("dump.bin", "0" * 20_000, "max_file_mb"),
    ],
    ids=["variable", "copy", "value", "size"],
)
def test_secrets_and_huge_files_go_back_and_no_message_holds_a_secret(judge_of, project, monkeypatch, path, text, said):
    monkeypatch.setenv("SOME_API_KEY", "sk-made-up-0123456789")
    monkeypatch.setenv("KNOWN_TOKEN", "in-the-repository-1")
    project.write({".gitignore": ".env\n", ".env": "MODE=dev\nDB_PASSWORD=made-up-pass-123\n"})
    judge = judge_of({"known": "in-the-repository-1"}, "test -f done", copy_files=[".env"], max_file_mb=0.01)
    outcome = judge.verify({"done": "", path: text})
    assert path in final(outcome) and said in outcome.summary and "made-up" not in outcome.feedback
    assert proof(judge.verify({"done": "MODE=dev in-the-repository-1"}))


def test_what_looks_like_a_private_key_does_not_land_alone_and_is_never_shown(judge_of):
    judge = judge_of({}, "test -f done")
    outcome = judge.verify({"done": "-----BEGIN RSA PRIVATE KEY-----\n" + "Ab1+" * 16})
    assert doubt(outcome).startswith("secret") and "Ab1+" not in judge.shown(outcome) + outcome.dossier.feedback


def test_a_conflict_with_no_markers_waits_if_one_side_is_dropped(judge_of):
    judge = judge_of({"logo.bin": "\0landed"}, "test -f done")
    probed = judge.probe().dossier
    own = judge.working(probed, {"done": "", "logo.bin": "\0own"})
    returned = own.but(unmarked=("logo.bin",), unmarked_work=own.work)
    assert "only this side" in doubt(judge.verify({}, returned))
    assert "only the landed side" in doubt(judge.verify({"logo.bin": "\0landed"}, returned))
    assert "merged by the developer" in review(judge.verify({"logo.bin": "\0both"}, returned))[0]
