"""The record changes only what changed."""

import json

import pytest

from greenline.features.feature import LIST_PATH, Feature
from greenline.features.proof import Proof
from greenline.features.reading import parse_native
from greenline.features.writing import render_list
from tests.project import BRANCH, TOUCH, makes

ENTRIES = [
    {"state": "not_started", "owner": {"team": ["é"]}, "id": "A", "behavior": "Café", "evidence": None, "scope": []},
    {"id": "B", "behavior": "Two", "title": "Kept", "state": "not_started", "depends_on": ["A"], "estimate": 2.5},
]
STYLES = [
    lambda value: json.dumps(value, indent=2, ensure_ascii=False) + "\n",
    lambda value: json.dumps(value, indent=4),
    lambda value: "\ufeff" + json.dumps(value, indent="\t", ensure_ascii=False).replace("\n", "\r\n") + "\r\n",
    lambda value: json.dumps(value),
    lambda value: json.dumps(value, separators=(",", ":")),
    lambda value: "[\n" + ",\n".join(f"  {json.dumps(entry)}" for entry in value) + "\n]\n",
    lambda value: json.dumps({"project": "X", "features": value, "z": 1}, indent=3),
]


@pytest.mark.parametrize("style", STYLES)
def test_changes_and_new_features_take_the_files_own_style(style):
    text = style(ENTRIES)
    first, second = parse_native(text)
    assert render_list([first, second], text) == text

    proof = Proof(kind="tests", command="make", tests=("t",))
    passed = first.but(state="passing", evidence="abc1234: naïve", proof=proof)
    new = Feature(id="C", behavior="Three", depends_on=("B",))
    results = {"state": "passing", "evidence": "abc1234: naïve", "proof": proof.model_dump(exclude_defaults=True)}
    added = {"id": "C", "behavior": "Three", "state": "not_started", "depends_on": ["B"]}
    assert render_list([new, passed, second], text) == style([ENTRIES[0] | results, ENTRIES[1], added])
    assert render_list([first], text) == style(ENTRIES[:1])


def test_comments_escapes_and_spellings_are_kept():
    text = """// Ours
[
  // First
  {
    "id": 1,  // a number
    "behavior": "a\\/b \\u00e9",
    "estimate": 1.50, "priority": "high",
    "state": "not_started" // as yet
  }, /* next */
  {"id": 2, "behavior": "b", "depends_on": 1, "state": "not_started",},
]
"""
    first, second = parse_native(text)
    written = render_list([first.but(state="blocked", blocker="why"), second], text)
    assert written == text.replace('"not_started" // as yet', '"blocked", // as yet\n    "blocker": "why"')


def test_an_entry_is_written_again_when_it_changes_again():
    text = STYLES[0](ENTRIES)
    first, second = parse_native(text)
    for state in ("blocked", "passing", "not_started"):
        assert parse_native(render_list([first.but(state=state), second], text))[0].state == state


def test_other_names_give_way_to_native_ones_and_prose_is_not_lost():
    text = json.dumps([{"id": "A", "title": "One", "verification": "Look at the page.", "passes": False, "x": 1}])
    [found] = parse_native(text)
    [entry] = json.loads(render_list([found.but(verification="make a", state="passing")], text))
    behavior = "One\n\nAcceptance:\n- Look at the page."
    assert entry == {"id": "A", "verification": "make a", "x": 1, "behavior": behavior, "state": "passing"}


def test_a_command_that_reads_like_prose_is_read_back_as_a_command():
    features = (Feature(id="A", behavior="One", verification="make sure it works"),)
    assert parse_native(render_list(features, None)) == features


def test_the_branch_keeps_the_lists_formatting(project):
    text = STYLES[2]([makes("A", state="not_started", note="é"), makes("B", state="blocked", blocker="later")])
    project.commit({LIST_PATH: text.encode()}).run(agent_cmd=TOUCH)
    removed = [line for line in project.git("diff", "main", BRANCH, "--", LIST_PATH).splitlines() if line[:2] == "-\t"]
    assert [line.strip("-\t\r") for line in removed] == ['"state": "not_started",', '"note": "é"']
