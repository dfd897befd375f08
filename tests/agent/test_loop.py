"""The developer's loop and tools, against the stand-in."""

from dataclasses import replace

import pytest

from greenline.agent.project import repository_map
from greenline.testing import Reply, StandIn, by_feature, call, say
from tests.project import makes

DONE = call("write_file", path="A.txt", content="done\n")
IN_WORDS = say("Rename it:\n```sh\nmv a.txt A.txt\n```")


@pytest.fixture
def develop(project):
    def run(script, files=None, **settings):
        project.commit(files, [makes("A")])
        with StandIn(script if callable(script) else by_feature({"A": script})) as stand_in:
            return project.run_with(stand_in, flow="direct", **settings), stand_in.requests

    return run


def test_the_developer_is_told_the_rules_the_map_its_feature_and_its_command(develop):
    _, requests = develop([DONE], {"AGENTS.md": "Use tabs.", "src/deep/file.py": ""})
    assert "Use tabs." in requests[0].system and "src/deep/file.py" in requests[0].system
    assert "A works" in requests[0].last and "test -f A.txt" in requests[0].last
    assert set(requests[0].tools) >= {"read_file", "write_file", "edit_file", "execute_code", "ask_user", "give_up"}
    assert "web_search" not in requests[0].tools


def test_file_tools_stay_inside_the_workspace(develop, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_text("hidden words")
    attempts = [
        call("read_file", path=str(outside / "secret")),
        call("read_file", path="link/secret"),
        call("write_file", path="link/new", content=""),
        call("write_file", path="../new", content=""),
        call("write_file", path=".git/hooks/post-commit", content=""),
    ]
    script = [call("execute_code", command=f"ln -s {outside} link"), *attempts, call("execute_code", command="rm link")]
    view, requests = develop([*script, DONE])
    assert all(request.last.startswith("error:") for request in requests[2 : 2 + len(attempts)])
    assert [path.name for path in outside.iterdir()] == ["secret"]
    assert view.exit_code == 0


@pytest.mark.parametrize("form", ['I will write it.\n{{"name": "write_file", "arguments": {}}}', "write_file\n{}"])
def test_a_call_that_was_written_as_text_is_asked_for_again_and_uses_no_round(develop, form):
    view, requests = develop([say(form.format('{"path": "A.txt", "content": "done"}')), DONE], max_fixes=0)
    assert "by calling a tool" in requests[1].last and "as text, so it was not run" in requests[2].last
    assert view.exit_code == 0


@pytest.mark.parametrize(("reply", "told"), [("Here:\n```\ndone\n```", True), ("It is done.", False)])
def test_a_developer_that_put_its_code_in_its_reply_learns_why_nothing_changed(develop, reply, told):
    view, requests = develop([say(reply), DONE])
    assert ("Code in a reply changes no file" in requests[1].last) == told
    assert view.exit_code == 0


def test_a_repair_that_is_only_described_gives_way_to_a_new_conversation_in_the_same_round(develop):
    def script(seen):
        if "Your work came back" in seen.messages[0][1]:
            return say("Add A") if seen.turn else DONE
        return [call("write_file", path="a.txt", content="MISNAMED"), say("Add A"), IN_WORDS][seen.turn]

    view, requests = develop(script, max_fixes=1)
    assert view.exit_code == 0
    assert [seen.turn for seen in requests] == [0, 1, 2, 0, 1]
    assert all(text in requests[3].last for text in ("A works", "`test -f A.txt` fails", "MISNAMED"))
    assert requests[3].system == requests[0].system and "mv a.txt" not in requests[3].last


def test_the_last_call_of_a_reply_that_was_cut_off_is_not_run_even_if_it_looks_whole(develop, project):
    cut = replace(DONE + call("write_file", path="report.py", content="def hal"), stop="length")
    view, requests = develop([cut], {"report.py": "whole = True\n"})
    assert view.exit_code == 0 and project.show("report.py") == "whole = True" and "cut off" in requests[1].last


def test_a_policy_block_stops_its_feature_alone_and_is_never_sent_again(project):
    block = Reply(status=403, body={"error": {"code": "cyber_policy", "message": "Flagged as a risk."}})
    with StandIn(by_feature({"A": [DONE], "B": [block]})) as stand_in:
        view = project.commit(features=[makes("A"), makes("B")]).run_with(stand_in, flow="direct")
    assert view.features["A"].state == "passing" and "refused: Flagged as a risk." in view.features["B"].blocker
    assert [seen.feature for seen in stand_in.requests].count("B") == 1


def test_a_round_begins_again_only_once(develop):
    view, requests = develop(lambda seen: IN_WORDS, max_fixes=1)
    assert [seen.turn for seen in requests] == [0, 0, 1, 0]
    assert "nothing was changed" in view.features["A"].blocker


def test_closing_words_may_quote_code_that_was_written(develop):
    view, requests = develop([say("No."), DONE, IN_WORDS])
    assert [seen.turn for seen in requests] == [0, 1, 2] and view.exit_code == 0


def test_a_call_that_is_repeated_on_the_same_files_is_pointed_out(develop):
    look = call("execute_code", command="ls")
    _, requests = develop([look, look, DONE, look])
    assert ["made this call before" in seen.last for seen in requests[1:]] == [False, True, False, False]


def test_a_virtual_environment_of_any_name_is_no_part_of_the_work(develop, project):
    make = call("execute_code", command="python -m venv --without-pip tools/env && touch tools/env.sh")
    view, _ = develop([make, DONE], max_fixes=0)
    assert view.exit_code == 0
    assert project.files() == {".agent/feature_list.json", "A.txt", "tools/env.sh"}


def test_a_wrong_call_is_answered_and_the_loop_goes_on(develop):
    view, requests = develop([call("red_file", path="x"), call("read_file"), call("read_file", path="none"), DONE])
    assert "did you mean read_file" in requests[1].last
    assert "path: Field required" in requests[2].last
    assert "no file" in requests[3].last
    assert view.exit_code == 0


def test_long_output_is_clipped_to_head_and_tail_and_keys_are_not_seen(develop, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-dummy-key")
    _, requests = develop([call("execute_code", command="seq 3000000"), call("execute_code", command="env"), DONE])
    assert requests[1].last.startswith("1\n2\n") and requests[1].last.endswith("3000000\n[exit 0]")
    assert len(requests[1].last) < 20_000
    assert "PATH=" in requests[2].last and "sk-a-dummy-key" not in requests[2].last


@pytest.mark.parametrize(
    ("script", "blocker"),
    [
        (lambda seen: call("execute_code", command="ls"), "repeated the same execute_code call"),
        (lambda seen: call("execute_code", command=f"echo {seen.turn}"), "did not finish in 6 steps"),
        (lambda seen: say(""), "empty, cut-off or unreadable"),
        (lambda seen: call("give_up", reason="the test is wrong"), "gave up: the test is wrong"),
    ],
)
def test_a_loop_that_gets_nowhere_is_stopped_with_the_reason(develop, script, blocker):
    view, requests = develop(script, max_steps=6)
    assert blocker in view.features["A"].blocker
    assert len(requests) <= 6


def test_when_the_context_fills_work_goes_on_from_a_summary(develop, project):
    def script(seen):
        if "Write a summary" in seen.last:
            return say("I wrote first.txt.")
        if "I wrote first.txt." in seen.messages[0][1]:
            return say("Done.") if seen.turn else DONE
        if seen.turn:
            return call("execute_code", command="ls")
        return call("write_file", path="first.txt", content="") + call("execute_code", command="seq 3000")

    view, requests = develop(script, context_tokens=3000)
    assert view.exit_code == 0
    assert "first.txt" in project.files()
    assert "A works" in requests[-1].messages[0][1] and len(requests[-1].messages) == 3


def test_a_prompt_that_the_server_finds_too_long_goes_on_from_its_steps(develop):
    def script(seen):
        if "Your steps so far" in seen.messages[0][1]:
            return say("Done.") if seen.turn else DONE
        too_long = Reply("This model's maximum context length is 32768 tokens.", status=400)
        return too_long if seen.turn else call("read_file", path=".")

    view, _ = develop(script)
    assert view.exit_code == 0


def test_the_map_of_a_large_repository_shows_folders_with_their_counts():
    paths = [f"src/part{part}/file{file}.py" for part in range(20) for file in range(100)]
    lines = repository_map(["README.md", *paths]).splitlines()
    assert lines[:2] == ["README.md", "src/part0/ (100 files)"] and len(lines) == 21


def test_a_question_beside_other_calls_is_not_put_to_the_user(develop):
    view, requests = develop([DONE + call("ask_user", question="Is it right now?")])
    assert view.exit_code == 0 and "ask again, alone" in requests[1].last
