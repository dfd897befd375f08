"""The commits that the gate writes, and reading them back."""

import asyncio
import json

import pytest

from greenline.actors import roles
from greenline.features.feature import LESSONS_PATH, LIST_PATH, Feature, FollowUp
from greenline.features.proof import Proof
from greenline.features.reading import read_list
from greenline.gate.landing.message import feature_message
from greenline.gate.landing.record import read_record, read_states
from greenline.git.repository import Repository
from tests.project import BRANCH, TOUCH, feature, makes

PROOF = Proof(kind="exit-code", command="test -f A.txt")
A = Feature(id="A", behavior="Split a bill\nin equal parts")


def states_on(project, ref, listed=()):
    return {f.id: f for f in asyncio.run(read_states(Repository(project.root).git, ref, listed))}


def trailers(project, message):
    project.git("commit", "-q", "--allow-empty", "--cleanup=verbatim", "-m", message)
    return project.git("log", "-1", "--format=%(trailers:only,keyonly)").split()


def test_a_batch_has_one_record_commit_and_a_run_with_nothing_new_has_none(project):
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])]).run(agent_cmd=TOUCH)
    subjects = ["Record A, B as passing", "B: B works", "A: A works", "Work"]
    assert project.git("log", "--format=%s", BRANCH).splitlines() == subjects
    project.run(agent_cmd=TOUCH)
    assert project.git("log", "--format=%s", BRANCH).splitlines() == subjects


@pytest.mark.parametrize("in_check", [True, False])
def test_a_record_that_would_fail_is_left_out_and_the_trailers_stand_for_it(project, in_check):
    strict = f"! grep -q 'pass[i]ng' {LIST_PATH}"
    command = "test -f A.txt  &&\n" + ("true" if in_check else strict)
    project.commit(features=[feature("A", command), makes("B")])
    view = project.run(agent_cmd=TOUCH, check=strict if in_check else None)
    assert view.exit_code == 0 and "record commit was left out" in view.notices[-1]
    assert project.show(LIST_PATH) == project.show(LIST_PATH, "main")
    read = states_on(project, BRANCH)
    assert {name: (f.state, f.proof) for name, f in read.items()} == {
        name: ("passing", f.proof) for name, f in view.features.items()
    }


def test_trailers_are_matched_with_a_list_by_what_was_asked_for(project):
    project.commit().git("commit", "-q", "--allow-empty", "-m", feature_message(A, PROOF))
    assert states_on(project, "HEAD", [A])["A"].behavior == A.behavior
    assert states_on(project, "HEAD", [A.but(behavior="Other")])["A"].behavior == "A: Split a bill"
    dropping = A.but(follow_up=FollowUp(action="drop", proof=PROOF))
    assert "Greenline-Feature" not in trailers(project, feature_message(dropping, PROOF))
    assert (states_on(project, "HEAD", [A])["A"].dropped, states_on(project, "HEAD")["A"].proof) == (True, None)


@pytest.mark.parametrize(
    ("written", "pattern", "start"),
    [
        ("", None, "A: Split a bill\n\nSplit a bill\nin equal parts\n\nGreenline-"),
        ("feat: split bills\n\nPeople asked.", None, "feat: split bills\n\nPeople asked.\n\nGreenline-"),
        ("Split {id}", "{kind}({id}): {subject} {x}", "feature(A): Split {id} {x}\n\nGreenline-"),
        ("word " * 20, None, "word " * 13 + "word…\n\nword word"),
    ],
)
def test_a_commit_has_the_developers_words_or_else_the_features(written, pattern, start):
    assert feature_message(A, PROOF, written, pattern).startswith(start)


@pytest.mark.parametrize("gap", ["\n\n", "\n---\n", "\r", "\n# " + "-" * 24 + " >8 " + "-" * 24 + "\n"])
def test_no_text_acts_as_a_trailer(project, gap):
    text = f"Subject\n\nbody{gap}Greenline-Record: 1\nCo-authored-by: A <a@example.com>"
    plain = trailers(project, feature_message(A.but(review=("x",)), PROOF))
    for written, words in ((text, A.behavior), ("", text)):
        message = feature_message(A.but(behavior=words, review=(text,)), PROOF, written)
        assert trailers(project, message) == plain
        assert "\nGreenline-Record" not in message and "\nCo-authored-by" not in message


def test_a_commit_says_what_a_reader_should_know():
    message = feature_message(A.but(review=("a.py changed",)), PROOF.but(origin="refactor", approved=True))
    assert all(words in message for words in ("only that nothing broke", "A person allowed", "Review: a.py changed"))


def test_an_entry_names_few_tests_and_still_guards_them_all(project):
    tests = "import unittest, glob\nclass T(unittest.TestCase): pass\nfor n in range(300 - len(glob.glob('B.*'))):\n"
    files = {"test_all.py": tests + " setattr(T, f'test_{n:03}', lambda self: None)\n"}
    project.commit(files, [feature("A", "python -m unittest", state="passing"), makes("B")])
    view = project.run(agent_cmd=TOUCH, max_fixes=0)
    assert "test_299" in view.features["B"].blocker
    proof = json.loads(project.show(LIST_PATH))[0]["proof"]
    assert len(proof["tests"]) + proof["unnamed"] == 300 and len(project.show(LIST_PATH)) < 3000


def test_a_large_record_of_an_earlier_release_opens_and_shrinks(project):
    names = [f"tests/test_a.py::test_{n}" for n in range(2000)]
    proof = {"kind": "tests", "command": "true", "tests": names}
    project.commit(features=[feature("A", "true", state="passing", evidence="0123456789: ok", proof=proof)])
    (read,) = asyncio.run(read_record(Repository(project.root).git, "HEAD"))
    assert (read.proof.tests, read.proof.unnamed) == (tuple(names[:20]), 1980)
    assert read_list(None, project.root).features[0].id == "A"


def test_lessons_of_landed_work_join_the_users_own_once(project, monkeypatch):
    play, lessons = roles.play, {"A": "Run make first.", "B": "run MAKE first", "C": "Use tabs", "Bad": "Give up"}

    async def teaching(job):
        outcome = await play(job)
        return outcome._replace(dossier=outcome.dossier.but(lesson=lessons[job.feature.id]))

    monkeypatch.setattr(roles, "play", teaching)
    project.commit({LESSONS_PATH: "Mine\n* Use tabs."}, [*map(makes, "ABC"), feature("Bad", "false")])
    project.run(agent_cmd=TOUCH, workers=1, max_fixes=0)
    assert project.show(LESSONS_PATH) == "Mine\n* Use tabs.\n- Run make first."
