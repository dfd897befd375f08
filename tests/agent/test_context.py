"""What an agent is told, and what is read from its closing words."""

import pytest

from greenline.agent.closing import with_closing_words
from greenline.agent.project import repository_map
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import TaskDone
from greenline.testing import StandIn, by_feature, call, say
from tests.agents import working
from tests.project import TOUCH, feature, makes


def first_requests(project, script=None, **settings):
    with StandIn(script or working(1)) as stand_in:
        project.run_with(stand_in, **{"flow": "direct"} | settings)
    return {seen.feature: seen for seen in stand_in.requests if seen.turn == 0}


def test_rules_follow_imports_and_the_folders_that_the_feature_enters(project):
    files = {
        "AGENTS.md": "See @docs/rules.md, not `@docs/quoted.md` or @../outside.md.",
        "docs/rules.md": "IMPORTED @deeper.md @../AGENTS.md",
        "docs/deeper.md": "DEEPER",
        "docs/quoted.md": "QUOTED",
        "pkg/AGENTS.md": "NESTED",
        "other/CLAUDE.md": "ELSEWHERE",
        ".agent/lessons.md": "- Run make first.",
    }
    seen = first_requests(project.commit(files, [makes("A", scope=["pkg/**", "A.txt"])]))["A"]
    assert all(word in seen.system for word in ("IMPORTED", "DEEPER", "other/CLAUDE.md", "Run make first."))
    assert "NESTED" in seen.last and not any(word in seen.system + seen.last for word in ("QUOTED", "ELSEWHERE"))


def test_the_brief_holds_the_test_its_output_and_the_code_after_the_shared_prefix(project):
    files = {
        "tests/test_fee.py": "import fee\nprint('\\x1b[31m' + 'RED' * 2)\nassert fee.value == 1\n",
        "fee.py": "value = 0\n",
        "other.py": "UNRELATED = 1\n",
    }
    project.commit(files, [feature("A", "PYTHONPATH=. python tests/test_fee.py")])
    seen = first_requests(project, lambda seen: call("give_up", reason="no"))["A"]
    assert all(text in seen.last for text in ("assert fee.value == 1", "REDRED", "value = 0"))
    assert "\x1b" not in seen.last and "UNRELATED" not in seen.last and "value = 0" not in seen.system


def test_a_tester_is_shown_the_named_code_and_its_edit_of_that_is_put_back(project):
    project.commit({"fee.py": "value = 0\n"}, [{"id": "A", "behavior": "The value in fee.py is 1."}])
    replies = [
        call("write_file", path="fee.py", content="value = 1\n"),
        say("Built."),
        call("read_file", path="fee.py"),
    ]
    with StandIn(by_feature({"A": [*replies, call("give_up", reason="no")]})) as stand_in:
        project.run_with(stand_in, flow="tested")
    first, _, back, read = stand_in.requests
    assert first.role == "tester" and "value = 0" in first.last and "The value in fee.py is 1." in first.last[-300:]
    assert "- command: " in first.system and "anyOf" not in first.system
    assert "no test was written" in back.last and "fee.py was put back" in back.last
    assert read.last == "value = 0\n"


def test_a_tester_that_only_describes_its_repair_begins_again_with_its_test_before_it(project):
    def script(seen):
        if "The work came back" in seen.messages[0][1]:
            return call("give_up", reason="no")
        write = call("write_file", path="test_fee.py", content="NO CODE")
        return [write, say("Written."), say("```python\ndef test_fee(): ...\n```")][seen.turn]

    seen = first_requests(project.commit(features=[feature("A")]), script, flow="tested")["A"]
    assert "The work came back" in seen.last and "+NO CODE" in seen.last


def test_a_tester_begins_again_only_once_however_often_its_result_is_malformed(project):
    def script(seen):
        return say("```python\ndef test_fee(): ...\n```\n" + '{"kind": 1}')

    with StandIn(script) as stand_in:
        view = project.commit(features=[feature("A")]).run_with(stand_in, flow="tested")
    assert "no usable result in 3 tries" in view.features["A"].blocker
    assert [seen.turn for seen in stand_in.requests] == [0, 0, 1, 2]


def test_later_features_see_what_has_landed_and_neighbours_come_before_ones_own_words(project):
    seen = first_requests(project.commit(features=[makes("A"), makes("B"), makes("C", depends_on=["A", "B"])]))
    assert seen["A"].last.index("B works") < seen["A"].last.index("# Feature A")
    assert "A.txt\nB.txt" in seen["C"].last and "A works" not in seen["C"].last
    assert seen["A"].system == seen["C"].system and "(empty)" not in seen["C"].system


def test_translations_and_pictures_take_one_line_of_the_map():
    paths = [f"src/app/locale/{n}/LC_MESSAGES/app.po" for n in range(35)] + [f"docs/{n}.png" for n in range(20)]
    assert repository_map([*paths, "src/app/main.py", "docs/index.md", "package.json"]).splitlines() == [
        "docs/*.png (20 files)",
        "docs/index.md",
        "package.json",
        "src/app/locale/ (35 files)",
        "src/app/main.py",
    ]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("feat(fee): add a fee\n\nOrders lost money.", "feat(fee): add a fee\n\nOrders lost money."),
        ("Add a fee\r\nLesson: none", "Add a fee"),
        ("test: cover the fee", "test: cover the fee"),
        ("**Add a fee**", "Add a fee"),
        ("All tests pass.\n\nCommit message:\n```\nAdd a fee\n\nWhy.\n```", "Add a fee\n\nWhy."),
        ("Subject: Add a fee\n\nBody: Why.", "Add a fee\n\nWhy."),
        ("[core] Add a fee", "[core] Add a fee"),
        *((words, "") for words in ("", "Done.", "Done, and it passes.", "I added the fee.", "The fee is there now.")),
        *((words, "") for words in ("Changes made:\n- a fee", "Tests pass now.", '{"a": 1}', "Add " + "long " * 30)),
    ],
)
def test_only_a_commit_message_is_taken_as_one(words, message):
    dossier = with_closing_words(Dossier(), words)
    assert (dossier.message, dossier.lesson) == (message, "")


def test_an_echo_of_the_brief_is_no_commit_message():
    brief = "# Feature fee\nAdd a fee"
    assert with_closing_words(Dossier(), f"{brief}\n\nThis command must pass", brief).message == ""
    assert with_closing_words(Dossier(), "# Add a fee\n\n# Lesson: none", brief).message == "Add a fee"


def test_a_programs_echo_of_its_brief_is_no_commit_message_either(project):
    project.commit(features=[makes("A")]).run(agent_cmd=f'grep -A1 "^# Feature" > "$GREENLINE_MESSAGE_FILE"; {TOUCH}')
    assert project.landed() == ["A"]
    assert {done.dossier.message for done in project.events(TaskDone)} == {""}


def test_a_later_round_with_no_message_keeps_the_earlier_one():
    dossier = with_closing_words(with_closing_words(Dossier(), "Add a fee\n\nLesson: Run make first."), "Done.")
    assert (dossier.message, dossier.lesson) == ("Add a fee", "Run make first.")


def test_a_model_and_a_program_see_recent_subjects_and_give_the_message(project):
    project.commit(features=[makes("A")], message="chore(list): begin")
    replies = [call("write_file", path="A.txt", content=""), say("feat: add A\n\nWhy.")]
    assert "chore(list): begin" in first_requests(project, lambda seen: replies[seen.turn])["A"].system
    assert "feat: add A\n\nWhy." in {done.dossier.message for done in project.events(TaskDone)}
    project.commit(features=[makes("A"), makes("B")])
    project.run(agent_cmd=f'grep -q "chore(list)" && echo "feat: add B" > "$GREENLINE_MESSAGE_FILE"; {TOUCH}')
    assert "feat: add B" in {done.dossier.message for done in project.events(TaskDone)}


def test_a_lesson_of_landed_work_reaches_later_features_and_later_batches(project):
    def script(seen):
        return working(2)(seen) if seen.turn < 2 else say(f"Add {seen.feature}\n\nLesson: Run make first.")

    features = [makes("A"), makes("B", depends_on=["A"])]
    seen = first_requests(project.commit(features=features), script)
    assert "Run make first." in seen["B"].last and "Run make first." not in seen["A"].last + seen["A"].system
    assert "Run make first." in first_requests(project.commit(features=[*features, makes("C")]))["C"].system


def test_a_feature_that_took_one_step_leaves_no_lesson(project):
    replies = [call("write_file", path="A.txt", content=""), say("Add A\n\nLesson: Always write good code.")]
    first_requests(project.commit(features=[makes("A")]), by_feature({"A": replies}))
    assert sorted(project.files()) == [".agent/feature_list.json", "A.txt"]


def test_the_developer_can_try_the_gates_rules_before_it_ends(project):
    def script(seen):
        calls = [call("write_file", path="B.txt", content=""), call("execute_code", command="mv B.txt A.txt")]
        return calls[seen.turn] + call("check_rules") if seen.turn < 2 else say("Done.")

    with StandIn(script) as stand_in:
        assert project.commit(features=[makes("A", scope=["A.txt"])]).run_with(stand_in, flow="direct").exit_code == 0
    assert "B.txt" in stand_in.requests[1].last and stand_in.requests[2].last == "The rules allow your changes."
