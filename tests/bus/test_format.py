"""An event's stored form."""

import contextlib
import lzma
import sqlite3

import msgpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from greenline.bus.events import Event, decode, encode
from greenline.bus.log import FORMAT
from greenline.errors import Refusal
from tests.bus.test_stored_logs import LOGS


def stored_events():
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(lzma.decompress((LOGS / "1-conversation.db.xz").read_bytes()))
        return db.execute("SELECT kind, body FROM events").fetchall()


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
