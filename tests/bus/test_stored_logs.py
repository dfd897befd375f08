"""Logs outlive releases. `logs/` holds batches that each format's release left in different states.

They are never made again. A new format gets files of its own: python -m tests.bus.test_stored_logs FOLDER
"""

import contextlib
import lzma
import os
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import pytest

from benchmarks.tally import tally_features, tally_script
from greenline.bus.log import FORMAT
from greenline.git.repository import Repository
from greenline.testing import StandIn, fail, say
from tests.flows.cast import answer, builds, shell_test, steer
from tests.project import BRANCH, Project, feature, makes

LOGS = Path(__file__).with_name("logs")


def team(seen):
    """It keeps no state, so it can take over a conversation at any turn."""
    name = seen.feature.rpartition(".")[2]
    if seen.role == "planner":
        return answer(features=[{"id": "x", "behavior": "x works"}, {"id": "y", "behavior": "y works"}])
    return (shell_test if seen.role == "tester" else builds)(name)[seen.turn % 2]


def but(feature, turn, reply, script=team):
    return lambda seen: reply if (seen.feature, seen.turn) == (feature, turn) else script(seen)


def all_on_the_train(view):
    return sum(task.node == "land" for each in view.progress.values() for task in each.tasks.values()) == 2


class State(NamedTuple):
    features: list
    settings: dict
    calls_left: list  # each as role, feature and turn
    landed: list
    script: Callable = team
    before: Callable | None = None  # the script until the log is stored, if it differs
    limits: dict | None = None  # settings until then
    killed_when: Callable | None = None
    orders: tuple = ()


def calls(feature, *roles):
    return [(role, feature, turn) for role in roles for turn in (0, 1)]


DIRECT = {"flow": "direct", "workers": 1}
STATES = {
    "conversation": State(
        tally_features(2, seed=0),
        DIRECT,
        [("developer", "F001", 2), ("developer", "F001", 3)],
        ["F000", "F001"],
        script=tally_script,
        before=but("F001", 2, fail("quota"), tally_script),
    ),
    "approval": State(
        [feature("A", priority=1), makes("B")],
        {"approve": "tests", "workers": 1},
        calls("A", "developer"),
        ["B", "A"],
        orders=(("A", "approve"),),
    ),
    "train": State(
        [makes("A"), makes("B"), makes("C", depends_on=["A", "B"])],
        {"flow": "direct", "workers": 2},
        calls("C", "developer"),
        ["A", "B", "C"],
        killed_when=all_on_the_train,
    ),
    "parts": State(
        [feature("P", "cat x.txt y.txt")],
        {"flow": "split", "workers": 1},
        [("tester", "P.y", 1), *calls("P.y", "developer")],
        ["P.x", "P.y"],
        before=but("P.y", 1, fail("quota")),
    ),
    "cap": State(
        [makes("A", priority=1), makes("B")],
        DIRECT | {"max_output": 200},
        [("developer", "B", 1)],
        ["A", "B"],
        limits={"max_tokens": 4000},
    ),
    "blocked": State(
        [makes("A", priority=1), makes("B"), makes("C", depends_on=["B"])],
        DIRECT | {"max_fixes": 0},
        calls("B", "developer") + calls("C", "developer"),
        ["A", "B", "C"],
        before=but("B", 0, say("Done.")),
        orders=(("B", "retry"),),
    ),
}


def with_same_commit(project, state):
    """Returns the path of its log."""
    date = "@1000000000 +0000"
    with mock.patch.dict(os.environ, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date):
        project.commit(features=state.features)
    return Repository(project.root).state_dir(BRANCH) / "log.db"


def restore(project, name, number=1):
    (path := with_same_commit(project, STATES[name])).parent.mkdir(parents=True)
    path.write_bytes(lzma.decompress((LOGS / f"{number}-{name}.db.xz").read_bytes()))


@pytest.mark.parametrize(("number", "name"), [log.name.split(".")[0].split("-") for log in sorted(LOGS.glob("*.xz"))])
def test_a_stored_batch_finishes_with_no_call_repeated(project, name, number):
    state = STATES[name]
    restore(project, name, number)
    for order in state.orders:
        steer(project, *order)
    with StandIn(state.script) as stand_in:
        assert project.run_with(stand_in, **state.settings).exit_code == 0
    assert [(seen.role, seen.feature, seen.turn) for seen in stand_in.requests] == state.calls_left
    assert sorted(project.landed()) == sorted(state.landed)


class Killed(Exception):
    pass


def store(folder, name):
    state = STATES[name]
    path = with_same_commit(project := Project(folder / name), state)

    def on(view, event):
        if state.killed_when and state.killed_when(view):
            raise Killed

    with StandIn(state.before or state.script) as stand_in:
        try:
            assert project.run_with(stand_in, on=on, **state.settings | (state.limits or {})).exit_code
        except* Killed:
            pass
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = DELETE; VACUUM")
    with open(LOGS / f"{FORMAT}-{name}.db.xz", "xb") as file:
        file.write(lzma.compress(path.read_bytes()))


if __name__ == "__main__":
    for name in STATES:
        if not (LOGS / f"{FORMAT}-{name}.db.xz").exists():
            store(Path(sys.argv[1]), name)
