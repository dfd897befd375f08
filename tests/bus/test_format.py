"""Logs outlive releases. `format-1.db.xz` holds a batch that was stopped in mid-conversation.

It is never made again. A new format gets a file of its own: python -m tests.bus.test_format FOLDER
"""

import contextlib
import lzma
import os
import sqlite3
import sys
from pathlib import Path
from unittest import mock

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.tally import tally_features, tally_script
from greenline.bus.event import FORMAT, Event, decode, encode
from greenline.errors import Refusal
from greenline.testing import StandIn, fail
from greenline.workspace.repository import Repository
from tests.project import BRANCH, Project

HERE = Path(__file__).parent
ONE_AT_A_TIME = {"flow": "direct", "workers": 1}


def stored_events():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(lzma.decompress((HERE / "format-1.db.xz").read_bytes()))
        return db.execute("SELECT kind, body FROM events").fetchall()


def with_same_commit(project):
    """Returns the path of its log."""
    date = "@1000000000 +0000"
    with mock.patch.dict(os.environ, GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date):
        project.commit(features=tally_features(2, seed=0))
    return Repository(project.root).state_dir(BRANCH) / "log.db"


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_batch_stored_in_each_format_goes_on_in_mid_conversation(project, number):
    (path := with_same_commit(project)).parent.mkdir(parents=True)
    path.write_bytes(lzma.decompress((HERE / f"format-{number}.db.xz").read_bytes()))
    with StandIn(tally_script) as stand_in:
        assert project.run_with(stand_in, **ONE_AT_A_TIME).exit_code == 0
    assert [(seen.feature, seen.turn) for seen in stand_in.requests] == [("F001", 2), ("F001", 3)]
    assert project.landed() == ["F000", "F001"]


def test_stored_events_survive_being_written_again():
    events = [decode(kind, body) for kind, body in stored_events()]
    assert [decode(type(event).__name__, encode(event)) for event in events] == events


def test_a_newer_event_or_an_unknown_kind_is_refused_by_name():
    with pytest.raises(Refusal, match="format 9"):
        decode("Notice", msgpack.packb([9, {}]))
    with pytest.raises(Refusal, match=r"'Invented'.*newer Greenline"):
        decode("Invented", msgpack.packb([FORMAT, {}]))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)


@st.composite
def damaged(draw, samples):
    """A real event with some bytes, or one value at any depth, replaced."""
    kind, body = draw(st.sampled_from(samples))
    if draw(st.booleans()):
        start = draw(st.integers(0, len(body)))
        return kind, body[:start] + draw(st.binary(max_size=4)) + body[start + draw(st.integers(0, 4)) :]
    holder = whole = msgpack.unpackb(body)
    while True:
        key = draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not (isinstance(holder[key], dict | list) and holder[key] and draw(st.integers(0, 3))):
            holder[key] = draw(VALUES)
            return kind, msgpack.packb(whole)
        holder = holder[key]


@settings(max_examples=600)
@given(st.deferred(lambda: damaged(stored_events())))
def test_a_damaged_event_is_read_or_refused_in_one_line(stored):
    try:
        assert isinstance(decode(*stored), Event)
    except Refusal as refusal:
        assert "\n" not in str(refusal) and len(str(refusal)) < 500


def store(folder):
    def script(seen):
        return fail("quota") if (seen.feature, seen.turn) == ("F001", 2) else tally_script(seen)

    path = with_same_commit(project := Project(folder))
    with StandIn(script) as stand_in:
        assert project.run_with(stand_in, **ONE_AT_A_TIME).paused
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript("PRAGMA journal_mode = DELETE; VACUUM")
    with open(HERE / f"format-{FORMAT}.db.xz", "xb") as file:
        file.write(lzma.compress(path.read_bytes()))


if __name__ == "__main__":
    store(Path(sys.argv[1]))
