"""Lists are read as people keep them."""

import json
import re
import shlex

import pytest

from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.mapping import further_text
from greenline.features.reading import read_list
from tests.features.lists import DIALECTS, ONE, TWO, read, text_of
from tests.project import feature


def test_each_public_list_gives_the_counts_in_its_readme(outside_data):
    folder = outside_data / "lists"
    rows = re.findall(r"(?m)^\| (\S+\.\w+) \| (\d+) \| (\d+) \| (\d+) \| (\d+) \|", (folder / "README.md").read_text())
    assert len(rows) == len(list(folder.iterdir())) - 1
    for name, *counts in rows:
        features = read_list(folder / name, folder).features
        found = [
            len(features),
            sum(each.state == "passing" for each in features),
            sum(len(each.depends_on) for each in features),
            sum(bool(each.verification) for each in features),
        ]
        assert found == list(map(int, counts)), name


@pytest.mark.parametrize("name", DIALECTS)
def test_a_list_of_each_dialect_is_found_and_runs_to_a_verified_branch(project, name):
    dialect, content, ordered = DIALECTS[name]
    project.commit({name: text_of(content)})
    listed = read_list(None, project.root)
    first, second = listed.features
    assert (listed.path, listed.dialect) == (project.root / name, dialect)
    assert (first.title, first.verification, second.title, second.verification) == ("Sow one", ONE, "Sow two", TWO)
    assert (first.depends_on, second.depends_on) == ((), (first.id,) * ordered)

    view = project.run(agent_cmd=f'case "$GREENLINE_FEATURE" in {first.id}) touch one.txt;; *) touch two.txt;; esac')
    assert view.exit_code == 0
    record = json.loads(project.show(LIST_PATH))
    assert [(entry["id"], entry["state"]) for entry in record] == [(first.id, "passing"), (second.id, "passing")]
    assert project.show(name).replace("[x]", "[ ]") == text_of(content).strip()
    assert ("[x]" in project.show(name)) == ("[ ] " in text_of(content))

    project.write({LIST_PATH: project.show(LIST_PATH)})
    recorded = read_list(project.root / LIST_PATH, project.root).features
    assert [each.but(listed_in=None) for each in recorded] == list(view.features.values())


@pytest.mark.parametrize("name", DIALECTS)
@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"\ufeff{text}".encode("utf-16-be"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
)
def test_encoding_and_line_endings_change_nothing(tmp_path, name, saved):
    text = text_of(DIALECTS[name][1])
    assert read(tmp_path, saved(text), name).features == read(tmp_path, text, name).features


@pytest.mark.parametrize("name", DIALECTS)
def test_a_file_with_no_extension_is_known_by_its_content(tmp_path, name):
    content = DIALECTS[name][1]
    assert read(tmp_path, content, "list").features == read(tmp_path, content, name).features


CLEAN = [
    {"id": "1.10", "behavior": "Café // opens, #1", "verification": "make a", "state": "passing", "estimate": 90},
    {"id": "2", "behavior": "It closes", "verification": "make b", "depends_on": ["1.10"], "priority": 1},
]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "list.json",
            """// a comment with a " and a [
            [{"ID": 1.10, /* ] */ "Behaviour": "Café // opens, #1", "verify": "`make a`", "Status": "DONE",
              "estimate": "1h 30m",},
             # another
             {"id": 2, "behavior": " It closes ", "Verification": ["make b"], "dependsOn": 1.10,
              "priority": "High"},]""",
        ),
        (
            "list.json",
            """```json
            {features: [{id: '1.10', behavior: 'Café // opens, #1', verification: 'make a', done: true, estimate: 90},
            {id: 2, behavior: 'It closes', verification: 'make\xa0b', deps: '1.10', priority: 'P1'}]}
            ```""",
        ),
        (
            "list.yml",
            """\
            defaults: &usual {state: todo}
            features:
              1.10: {behavior: "Café // opens, #1", verification: make a, state: Completed, estimate: 1.5h}
              2: {<<: *usual, behavior: It closes, verification: make b, depends-on: [1.10], priority: 1}
            """,
        ),
        (
            "list.csv",
            "sep=;\r\nOur plan;;;\r\n;;;\r\n ID ;Behaviour;Verification;Status;Depends On;Priority;Estimate (min)\r\n"
            "1.10;Café // opens, #1;make a;Done;-;N/A;90,0\r\n;;;;;;\r\nPhase two;;;;;;\r\n"
            "2;It closes;make b;To Do;1.10;1\r\nTotal;;;;;;90\r\n".encode("cp1252"),
        ),
        (
            "list.tsv",
            "id\ttitle\tcommand\tdone\tafter\tpriority\testimate\n"
            "1.10\tCafé // opens, #1\tmake a\tTRUE\t\t\t90\n2\tIt closes\tmake b\tFALSE\t#1.10\t1\t\n",
        ),
    ],
)
def test_spelling_comments_and_spreadsheet_habits_give_the_clean_plan(tmp_path, name, content):
    assert read(tmp_path, content, name).features == read(tmp_path, CLEAN).features


@pytest.mark.parametrize(
    "document",
    [
        {"tasks": [{"id": "A", "title": "One"}, {"id": "B", "title": "Two"}], "rules": {"strict": True}},
        {
            "phases": [
                {"name": "P1", "features": [{"id": "A", "title": "One"}]},
                {"tasks": [{"id": "B", "name": "Two"}]},
            ]
        },
        {"features": {"core": [{"id": "A", "title": "One"}], "more": [{"id": "B", "title": "Two"}]}},
        {"project": {"name": "X", "stories": [{"id": "A", "title": "One"}, {"id": "B", "title": "Two"}]}},
        {"features": [], "work": None, "tasks": [{"id": "A", "title": "One"}, {"id": "B", "title": "Two"}]},
        {"A": {"title": "One"}, "B": {"title": "Two"}},
        {"features": {"A": "One", "B": "Two"}},
        [{"_comment": "Keep this sorted"}, {"id": "A", "title": "One"}, None, {"id": "B", "title": "Two"}],
    ],
)
def test_features_are_found_whatever_wraps_them(tmp_path, document):
    assert [(each.id, each.title) for each in read(tmp_path, document).features] == [("A", "One"), ("B", "Two")]


def test_of_task_masters_tags_one_is_read_and_the_others_are_named(tmp_path):
    listed = read(tmp_path, {tag: {"tasks": [{"id": 1, "title": tag}]} for tag in ("spike", "master")})
    assert [each.title for each in listed.features] == ["master"]
    assert "spike: left out" in listed.warnings[0]


def test_an_empty_list_is_no_fault(tmp_path):
    listed = read(tmp_path, {"project": "X", "userStories": []})
    assert (listed.features, listed.dialect) == ((), "Ralph")
    assert "no features yet" in listed.warnings[0]


def test_made_up_ids_do_not_depend_on_the_order_and_are_safe_names(tmp_path):
    titles = ["Log in", "log in!", "水やり", "../..//etc", "-rf", "A long title, " * 9, "A long title, " * 10]
    entries = [{"title": title} for title in titles] + [{"title": "Tests", "details": each} for each in "ab"]
    ids = [{f.behavior: f.id for f in read(tmp_path, order).features} for order in (entries, entries[::-1])]
    assert ids[0] == ids[1]
    assert len(set(ids[0].values())) == len(entries)
    assert all(re.fullmatch(r"[a-z0-9][a-z0-9-]{0,47}", name) for name in ids[0].values())


@pytest.mark.parametrize(
    ("title", "words"),
    [
        ("The LookupError of an empty cache says so", "lookuperror"),
        ("A cache's repr stands in angle brackets", "cache-repr"),
        ("There are sample settings", "sample"),
        ("To be, to be, to be, to be", "to-be-to-be-to"),
    ],
)
def test_a_made_up_id_begins_with_words_that_tell_features_apart(tmp_path, title, words):
    assert read(tmp_path, [{"title": title}]).features[0].id.rpartition("-")[0] == words


def test_ids_of_any_shape_land(project):
    ids = ["../up", "a b/c.lock", "-rf", "naïve:水", "$(touch x)`id`", "HEAD@{1}"]
    project.commit(features=[feature(name, f"test -f {at}.txt") for at, name in enumerate(ids)])
    arms = " ".join(f"{shlex.quote(name)}) touch {at}.txt;;" for at, name in enumerate(ids))
    view = project.run(agent_cmd=f'case "$GREENLINE_FEATURE" in {arms} esac')
    assert [(name, each.state) for name, each in view.features.items()] == [(name, "passing") for name in ids]
    assert project.files() == {LIST_PATH, *(f"{at}.txt" for at in range(len(ids)))}


def test_the_first_usual_place_is_taken_and_the_others_are_named(tmp_path):
    with pytest.raises(Refusal, match="greenline init"):
        read_list(None, tmp_path)
    read(tmp_path, "- [ ] One", "TODO.md")
    read(tmp_path, [{"title": "Two"}], "prd.json")
    listed = read_list(None, tmp_path)
    assert listed.path.name == "prd.json"
    assert "TODO.md" in listed.warnings[0]


@pytest.mark.parametrize(
    ("fields", "state", "blocker"),
    [
        ({"status": "In Review"}, "active", None),
        ({"status": "✅ Done"}, "passing", None),
        ({"status": "done (needs docs)"}, "passing", None),
        ({"status": "implemented", "passes": False}, "not_started", None),
        ({"status": "spec written"}, "not_started", None),
        ({"status": "cancelled"}, "blocked", "the list says: cancelled"),
        ({"status": "blocked", "passes": False, "blocked_by": "no account yet"}, "blocked", "no account yet"),
        ({"state": "CLOSED", "stateReason": "NOT_PLANNED"}, "blocked", "the issue was closed as not planned"),
    ],
)
def test_other_words_for_states_are_understood(tmp_path, fields, state, blocker):
    [found] = read(tmp_path, [{"title": "One", **fields}]).features
    assert (found.state, found.blocker) == (state, blocker)


def test_another_tools_scope_and_model_are_not_taken_for_ours(tmp_path):
    [found] = read(tmp_path, [{"title": "One", "scope": "backend", "model": "User", "estimate": "M"}]).features
    assert (found.scope, found.model, found.estimate) == ((), None, None)


def test_beside_a_behavior_other_words_stay_as_they_are_and_reach_the_agent(tmp_path):
    [found] = read(tmp_path, [feature("A", "make a", title="Short", acceptance=["It is blue"], owner="x")]).features
    assert found.behavior == "A works"
    assert found.model_extra == {"title": "Short", "acceptance": ["It is blue"], "owner": "x"}
    assert further_text(found) == "title:\nShort\n\nacceptance:\nIt is blue\n\nowner:\nx"


def test_an_issue_may_depend_on_a_closed_one_that_is_not_listed(tmp_path):
    issues = [{"number": 12, "title": "One"}, {"number": 4, "title": "Two", "body": "Blocked by #12 and #2. See #5"}]
    listed = read(tmp_path, issues)
    assert listed.features[1].depends_on == ("12",)
    assert ["#2" in warning for warning in listed.warnings] == [True]


def test_spec_kit_gives_ranges_remarks_and_steps_their_meaning(tmp_path):
    listed = read(
        tmp_path,
        """\
        <!--
        - [ ] T900 An example
        -->
        - [X] T001 [P] [US1] Dig
        - [ ] **T002** Sow
          - [ ] in rows
        - [ ] T003 Water (depends on T001-T002)
        - [ ] T004 Reap
          - **Depends on**: T003 (for growth), the weather
        ```
        - [ ] T901 Another example
        ```
        ## Before merging
        - [ ] The docs are read
        """,
        "tasks.md",
    )
    assert [(f.id, f.behavior, f.state, f.depends_on) for f in listed.features] == [
        ("T001", "Dig", "passing", ()),
        ("T002", "Sow\n\n- in rows", "not_started", ()),
        ("T003", "Water", "not_started", ("T001", "T002")),
        ("T004", "Reap", "not_started", ("T003",)),
    ]
    assert len(listed.warnings) == 3


def test_a_parent_stands_for_its_leaves_even_if_they_are_not_indented(tmp_path):
    text = "- [ ] 1. Beds\n- [ ] 1.1 Dig\n- [ ] 1.2 Rake\n- [ ] 2. Sow (after 1)\n"
    assert [(f.id, f.depends_on) for f in read(tmp_path, text, "t.md").features] == [
        ("1.1", ()),
        ("1.2", ()),
        ("2", ("1.1", "1.2")),
    ]


def test_in_a_checklist_a_word_with_a_digit_is_no_id_and_a_link_is_no_box(tmp_path):
    text = "## Web\n1. [ ] S3 uploads work\n2. [ ] Tests\n- [x](y.md)\n## App\n- [ ] Tests\n- [ ] 2.5 s (after login)\n"
    behaviours = [each.behavior for each in read(tmp_path, text, "t.md").features]
    assert behaviours == ["S3 uploads work", "Tests\n\nPart of: Web", "Tests\n\nPart of: App", "2.5 s (after login)"]


def test_headings_are_tasks_only_if_they_have_ids_and_hold_the_checkboxes(tmp_path):
    sections = "## S3 storage\n- [ ] One\n- [ ] Two\n## EC2: later\n## Web\n- [ ] Three\n"
    assert [each.title for each in read(tmp_path, sections, "t.md").features] == ["One", "Two", "Three"]
    tasks = "## Task 1: One\n- [x] a\n- [x] b\n## US-2 - Two\n- [ ] c\n## Before merging\n- [ ] Read it\n"
    listed = read(tmp_path, tasks, "t.md")
    assert [(f.id, f.title, f.state) for f in listed.features] == [
        ("1", "One", "passing"),
        ("US-2", "Two", "not_started"),
    ]
    assert "Read it" in listed.warnings[0]


def test_a_field_with_a_looser_name_is_no_fault_if_it_means_something_else(tmp_path):
    entries = [feature("A", number=7, title="One", rank="gold", prerequisites=["a user is logged in"])]
    [found] = read(tmp_path, entries).features
    assert (found.id, found.priority, found.depends_on, found.model_extra["rank"]) == ("A", None, (), "gold")
