"""Nothing in a list is dropped in silence, and nothing is guessed to be a proof."""

import pytest

from greenline.cli.starting.first_files import feature_list
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.mapping import further_text
from greenline.features.reading import read_list
from greenline.testing import StandIn, fail
from tests.features.lists import read

PLAN = "# Plan\n\n## Storage\n" + "Loans are kept in a table, with the reader and the day.\n" * 40
PLAN += "\n## Before release\n- [ ] It feels fast\n"


def test_a_plan_that_is_mostly_prose_is_shown_and_not_run_and_the_planner_takes_it_as_a_file(project):
    project.commit({"plan.md": PLAN, "app.py": ""})
    shown = project.cli("plan", "plan.md")
    assert (shown.returncode, '"Storage": the text' in shown.stdout + shown.stderr) == (0, True)
    with pytest.raises(Refusal, match=r"9\d% of it belongs to no feature.*greenline add --file"):
        project.run(list_file=project.root / "plan.md", agent_cmd="true")
    with StandIn(lambda seen: fail("quota")) as stand_in:
        project.cli("add", "--file", "plan.md", "--model", "openai:x", "--base-url", stand_in.base_url("openai"))
    assert stand_in.requests[0].role == "planner" and "with the reader and the day" in stand_in.requests[0].last


def test_a_task_that_is_ticked_in_one_place_and_described_in_another_has_its_text(tmp_path):
    text = "### 1.1 Dig\n- two spades deep\n### 1.2 Rake\nGently.\n## Progress\n- [x] 1.1 Dig\n- [ ] 1.2 Rake\n"
    listed = read(tmp_path, text, "t.md")
    assert [(f.behavior, f.state) for f in listed.features] == [
        ("Dig\n\n- two spades deep", "passing"),
        ("Rake\n\nGently.", "not_started"),
    ]
    assert listed.warnings == ()


def test_steps_are_tasks_only_where_no_task_holds_them(tmp_path):
    steps = "### Step 1: Dig\nDeep.\n### Step 2: Rake\n"
    assert [f.title for f in read(tmp_path, f"## Phase one\n{steps}", "t.md").features] == ["Dig", "Rake"]
    assert [f.title for f in read(tmp_path, f"## Task 1: Beds\n{steps}", "t.md").features] == ["Beds"]


def test_a_file_with_front_matter_is_one_task(tmp_path):
    text = "---\nid: task-7\ntitle: Sow\nstatus: To Do\n---\n## Description\nIn rows.\n## Criteria\n- [ ] #1 Straight\n"
    [found] = read(tmp_path, text, "t.md").features
    assert (found.id, found.title, "In rows" in found.behavior, "Straight" in found.behavior) == ("task-7", "Sow", 1, 1)


@pytest.mark.parametrize(
    "unwanted",
    [
        "- [ ] ~~Weed~~",
        "- [x] ~~Weed~~ (not needed)",
        "- [-] Weed",
        "## Out of scope\n### Later\n- [ ] Weed",
        "## Won't do\n- [x] Weed",
    ],
)
def test_an_item_that_is_marked_unwanted_is_left_out_and_named(tmp_path, unwanted):
    listed = read(tmp_path, f"- [ ] Sow\n{unwanted}\n", "t.md")
    assert ([f.title for f in listed.features], "Weed" in listed.warnings[0]) == (["Sow"], True)


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "closed", "state_reason": "not_planned"},
        {"state": "CLOSED", "stateReason": "DUPLICATE"},
        {"state": "closed", "labels": [{"name": "wontfix"}]},
        {"status": "Done", "Resolution": "Won't Do"},
    ],
)
def test_what_was_closed_without_being_done_is_not_done(tmp_path, fields):
    assert read(tmp_path, [{"number": 1, "title": "Weed", **fields}]).features[0].state == "blocked"


def test_a_pull_request_among_issues_is_no_task(tmp_path):
    listed = read(tmp_path, [{"number": 1, "title": "Sow"}, {"number": 2, "title": "Weed", "pull_request": {}}])
    assert ([f.id for f in listed.features], "pull request" in listed.warnings[0]) == (["1"], True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.md", "### Task 1: Ship\n- [ ] Start it\n\nRun: `npm run dev`\n\nCommand: `git push origin main`\n"),
        ("t.md", "### Task 1: Ship\n**Files:**\n- Test: `tests/test_ship.py`\n"),
        ("t.json", [{"number": 1, "title": "Crash", "body": "Command: `python app.py --reset`"}]),
        ("t.json", [{"title": "Ship", "steps": ["npm run dev", "git push origin main"], "run": "make deploy"}]),
    ],
)
def test_a_command_comes_only_from_a_field_that_means_proof(tmp_path, name, content):
    [found] = read(tmp_path, content, name).features
    assert found.verification is None and any(word in found.behavior for word in ("push", "reset", "test_ship"))


@pytest.mark.parametrize("header", ["Typ,Schlüssel,Kurzfassung", "id,verification,status"])
def test_a_row_of_data_is_never_taken_for_the_header(tmp_path, header):
    with pytest.raises(Refusal, match="no header row"):
        read(tmp_path, f"{header}\nStory,A-1,todo\nBug,A-2,todo\n", "t.csv")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.csv", "Summary,Issue key,Inward issue link (Blocks),Inward issue link (Relates)\nDig,1,,2\nSow,2,1,\n"),
        ("t.json", [{"number": 1, "title": "Dig"}, {"number": 2, "title": "Sow", "body": "### Dependencies\n\n- #1"}]),
    ],
)
def test_a_trackers_dependencies_are_read(tmp_path, name, content):
    assert [f.depends_on for f in read(tmp_path, content, name).features] == [(), ("1",)]


def test_what_is_not_understood_is_named_and_reaches_the_agent(tmp_path):
    listed = read(tmp_path, "ID;Name;Hintergrund;Voraussetzungen\nF1;Graben;Tief;\nF2;Säen;In Reihen;F1\n", "t.csv")
    assert "`Hintergrund`, `Voraussetzungen`" in listed.warnings[0]
    assert "In Reihen" in further_text(listed.features[1])
    assert "Dépend de" in read(tmp_path, "- [ ] F1 : Un\n- [ ] F2 : Deux\n  - Dépend de : F1\n", "t.md").warnings[0]
    assert "`later`" in read(tmp_path, {"tasks": [{"title": "Sow"}], "later": [{"title": "Reap"}]}).warnings[0]


def test_the_example_that_init_writes_does_not_win_over_the_users_list(project):
    project.write({LIST_PATH: feature_list([]), "TODO.md": "- [ ] Sow\n"})
    assert read_list(None, project.root).path.name == "TODO.md"
