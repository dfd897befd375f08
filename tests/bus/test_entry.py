"""The transitions of one entry, and its stored form."""

import pytest

from greenline.bus import entry as moves
from greenline.bus.dossier import Dossier
from greenline.bus.entry import Entry, apply
from greenline.bus.entry_forms import as_entry, as_feature
from greenline.bus.events.batch import Steered
from greenline.bus.events.task import Kept
from greenline.bus.relist import with_stored_ids
from greenline.bus.snapshot import Snapshot
from greenline.features.feature import Feature
from greenline.features.proof import Proof

A = Feature(id="A", behavior="A works", verification="true")
KEPT = Kept(dossier=Dossier(), task="t", summary="why")


def after(entry, action, comment=""):
    return apply(entry, Steered(batch="b", action=action, feature="A", comment=comment))


def landing(entry, commit, *review):
    result = A.but(state="passing", proof=Proof(kind="exit-code", command="true"), evidence=commit, review=review)
    return moves.landed(moves.started(entry), result, commit)


LANDED = landing(Entry(spec=A), "c1", "first line")
REVISING = after(LANDED, "revise", "rounder")


def test_a_revision_adds_to_the_commits_and_the_review_lines_and_later_agents_are_told_of_it():
    revised = landing(REVISING, "c2", "second line")
    assert (revised.landed.commits, revised.landed.review) == (("c1", "c2"), ("first line", "second line"))
    assert "rounder" in revised.said[0]


def test_a_revision_that_fails_or_is_cancelled_changes_nothing():
    failed = moves.stopped(moves.started(REVISING), "no change", KEPT)
    assert as_feature(failed).but(blocker=None, follow_up=None) == as_feature(LANDED)
    assert after(failed, "cancel") == after(REVISING, "cancel") == LANDED


def test_cancelling_a_revision_does_not_make_a_lapsed_feature_pass():
    assert as_feature(after(moves.lapsed(REVISING), "cancel")).state == "not_started"


@pytest.mark.parametrize(
    "entry",
    [
        Entry(spec=A),
        LANDED,
        REVISING,
        moves.started(REVISING),
        moves.stopped(REVISING, "why", KEPT),
        moves.stopped(REVISING, "why", KEPT, "approval", ("a line",)),
        moves.stopped(Entry(spec=A), "why", KEPT, "answer"),
        after(Entry(spec=A), "cancel"),
        moves.reverted(LANDED, "you reverted it"),
    ],
)
def test_an_entry_survives_its_stored_form(entry):
    assert as_entry(as_feature(entry), entry.kept) == entry


def test_an_item_with_no_id_keeps_a_stored_one_and_its_dependents_follow():
    project = Snapshot(entries=(Entry(spec=A.but(id="a-long-id-of-an-earlier-release")),))
    listed = with_stored_ids([A, Feature(id="B", behavior="B", depends_on=("A",))], ["A"], project)
    assert listed[1].depends_on == (listed[0].id,) == ("a-long-id-of-an-earlier-release",)
