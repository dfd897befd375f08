"""Stored logs in the states that a person's orders leave. Each later release must carry those orders out.

They are never made again. A new format gets files of its own: python -m tests.bus.test_stored_orders FOLDER
"""

import asyncio
import contextlib
import lzma
import sqlite3
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest

from greenline.bus.log import FORMAT
from greenline.client.session import local_session
from greenline.client.steering import Order
from greenline.git.repository import Repository
from greenline.testing import StandIn, call, fail, say
from tests.bus.test_stored_logs import LOGS, with_same_commit
from tests.project import BRANCH, Project, makes, writes

ORDERS = LOGS / "orders"
OLD_TEST = {"rate.txt": "19\n", "tests/rate.sh": "grep -q 19 rate.txt\n"}
NEW_TEST = {"rate.txt": "20\n", "tests/rate.sh": "grep -q 20 rate.txt\n"}


def developer(seen):
    said = "\n".join(text for role, text in seen.messages if role == "user")
    if seen.feature == "Ask" and "blue" not in said:
        return call("ask_user", question="Which colour?")
    if seen.messages[-1][0] == "tool" or (seen.feature == "Rate" and seen.turn):
        return say("Done.")
    files = {f"{seen.feature}.txt": "hello" if "say hello" in said else "done"}
    return call("execute_code", command=writes(files | (NEW_TEST if seen.feature == "Rate" else {})))


class State(NamedTuple):
    features: list
    files: dict  # on the branch at the end; None for one that must not be there
    called: set  # the features for which the model is asked after the log was stored
    stored: tuple = ()  # the orders that the log holds
    later: tuple = ()
    before: Callable = developer  # the script until the log is stored
    limits: dict | None = None
    exit_code: int = 0


def order(action, *features, **more):
    return Order(action=action, features=features, **more)


TWO = [makes("A", priority=1), makes("B")]
STATES = {
    "revision": State(TWO, {"A.txt": "hello"}, {"A"}, (order("revise", "A", comment="say hello"),)),
    "drop": State(TWO, {"A.txt": None, "B.txt": "done"}, set(), (order("drop", "A"),)),
    "waiting": State([makes("Rate")], {"rate.txt": "20"}, set(), later=(order("approve", "Rate"),)),
    "approved": State([makes("Rate")], {"rate.txt": "20"}, set(), (order("approve", "Rate"),)),
    "question": State([makes("Ask")], {"Ask.txt": "done"}, {"Ask"}, later=(order("retry", "Ask", comment="blue"),)),
    "cancelled": State(
        [*TWO, makes("C")],
        {"A.txt": "done", "B.txt": None, "C.txt": None},
        {"A"},
        (order("cancel", "B", "C"),),
        before=lambda seen: fail("quota"),
        exit_code=1,
    ),
    "raised": State(
        TWO, {"B.txt": "done"}, {"B"}, (order("continue", max_tokens=900_000),), limits={"max_tokens": 4000}
    ),
}


def give(project, orders):
    async def steer(order):
        async with local_session(Repository(project.root), BRANCH, None) as session:
            await session.steer(order)

    for each in orders:
        asyncio.run(steer(each))


def run(project, script, **limits):
    settings = {"flow": "direct", "workers": 1, "max_fixes": 1, "max_output": 200, "check": "bash tests/rate.sh"}
    with StandIn(script) as stand_in:
        return project.run_with(stand_in, **settings, **limits), {seen.feature for seen in stand_in.requests}


def begin(project, state):
    project.write(OLD_TEST)
    return with_same_commit(project, state)


@pytest.mark.parametrize("name", [log.name.split(".")[0] for log in sorted(ORDERS.glob("*.xz"))])
def test_stored_orders_are_carried_out(project, name):
    state = STATES[name.partition("-")[2]]
    (path := begin(project, state)).parent.mkdir(parents=True)
    path.write_bytes(lzma.decompress((ORDERS / f"{name}.db.xz").read_bytes()))
    give(project, state.later)
    view, called = run(project, developer)
    assert (view.exit_code, called) == (state.exit_code, state.called)
    assert {path: project.show(path) if path in project.files() else None for path in state.files} == state.files
    assert view.settings.max_tokens == (900_000 if state.limits else None)


def store(folder, name):
    state = STATES[name]
    path = begin(project := Project(folder / name), state)
    run(project, state.before, **state.limits or {})
    give(project, state.stored)
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = DELETE; VACUUM")
    with open(ORDERS / f"{FORMAT}-{name}.db.xz", "xb") as file:
        file.write(lzma.compress(path.read_bytes()))


if __name__ == "__main__":
    for name in STATES:
        if not (ORDERS / f"{FORMAT}-{name}.db.xz").exists():
            store(Path(sys.argv[1]), name)
