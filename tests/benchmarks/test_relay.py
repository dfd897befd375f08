"""The relay, through which a person or another model plays the roles."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.relay import Relay, answer, read_answer, tally, wait_for_next
from greenline.agent.tools import edit_file, read_file
from greenline.testing import StandIn
from tests.project import makes

TOOLS = {tool.spec.name: tool.spec.parameters for tool in (read_file, edit_file)}


def test_an_answer_needs_no_escapes():
    text = (
        "Look.\n@call read_file path='a b.py' last_line=9\n@call edit_file path=a\n@arg old\n \"\\n\n\n@x\n@arg new\n"
    )
    read, edit = {"path": "a b.py", "last_line": 9}, {"path": "a", "old": ' "\\n\n\n@x', "new": ""}
    assert read_answer(text, TOOLS) == ("Look.", [("read_file", read), ("edit_file", edit)])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("@call red_file path=a", "no tool red_file"),
        ("@call read_file", "needs path"),
        ("@call read_file a.py", "NAME=VALUE"),
        ("@arg path\na", "before any"),
    ],
)
def test_a_slip_in_an_answer_is_named(text, why):
    with pytest.raises(ValueError, match=why):
        read_answer(text, TOOLS)


def test_a_player_sees_only_what_is_new_and_lands_a_feature(project, tmp_path):
    (folder := tmp_path / "play").mkdir()

    def play():
        seen = []
        for number, text in enumerate(["@call write_file path=A.txt\n@arg content\ndone\n", "Add A"], 1):
            seen.append(wait_for_next(folder, "developer", None, 300))
            answer(folder, number, text)
        return seen

    with StandIn(Relay(folder)) as stand_in, ThreadPoolExecutor() as pool:
        playing = pool.submit(play)
        project.commit(features=[makes("A")]).run_with(stand_in, flow="direct")
    first, second = playing.result()
    assert all(text in first for text in ("You are a developer", '"name": "read_file"', "A works"))
    assert second.partition("\n")[2] == "--- tool\nwrote A.txt\n" and project.show("A.txt") == "done"
    assert f"| developer | 2 | {stand_in.ledger.input_tokens:,} |" in tally(stand_in.bills)
