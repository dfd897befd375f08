"""Conflicts: those that cost no developer, and what a developer is told of the rest."""

import pytest

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import TaskDone
from greenline.gate.landing.merging import Merger
from greenline.git.code import Code
from tests.gate.judging import Link, edited
from tests.project import TOUCH, makes, shell_agent, states


@pytest.fixture
def merge(judge_of):
    def merged(base, branch, work, **settings):
        gate = (judge := judge_of(base, "false", **settings)).gate

        async def both():
            start, store = gate.head.commit, gate.store
            sides = [await store.commit(await edited(store, start, files), [start], "x") for files in (branch, work)]
            found = await Merger(gate).merge(sides[0], Dossier(base=gate.head, work=Code(commit=sides[1])))
            texts = {path: await store.git.read(found.tree, path) for path in await store.files(found.tree)}
            return {path: text.decode() for path, text in texts.items()}, found.conflicts

        return judge._loop.run(both())

    return merged


def sides(path, text, ours, theirs):
    return [{path: text.replace("@", added)} for added in ("", ours, theirs)]


ADDITIONS = {
    "changelog": ("CHANGELOG.md", "# Log\n\n@- old\n", "- a\n  more\n", "- b\n  more\n"),
    "crlf": ("NEWS", "Log\r\n@", "* a\r\n", "* b\r\n"),
    "imports": (
        "pkg/__init__.py",
        "import os\n@\nx = 1\n",
        "from .a import (\n    a,\n)\n",
        "from .b import (\n    b,\n)\n",
    ),
    "exports": ("p.py", '__all__ = [\n    "old",\n@]\n', '    "a",\n', '    "b",\n'),
    "one line": ("p.py", '__all__ = ["old"@]\n', ', "a"', ', "b"'),
    "index": ("index.ts", "export * from './old'\n@", "export { a } from './a'\n", 'export * as b from "./b";\n'),
    "modules": ("lib.rs", "mod old;\n@", "pub mod a;\n", "pub use b::{c, d};\n"),
    "go": ("m.go", 'import (\n\t"os"\n@)\n', '\t"fmt"\n', '\tx "net/http"\n'),
    "tests": (
        "test_p.py",
        "def test_old():\n    assert f()\n@",
        *(f"\n\ndef test_{n}():\n    assert g()\n" for n in "ab"),
    ),
    "suite": ("p.test.js", "describe('p', () => {\n@})\n", *(f"  it('{n}', () => {{\n    g()\n  }})\n" for n in "ab")),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_whole_entries_that_both_add_at_one_place_are_kept(merge, name):
    path, text, ours, theirs = ADDITIONS[name]
    files, conflicts = merge(*sides(path, text, ours, theirs))
    assert (files[path], conflicts) == (text.replace("@", ours + theirs), {})


def test_a_heading_that_both_add_stands_once(merge):
    files, _ = merge(*sides("CHANGES.md", "# Log\n\n@## 1.0\n", "## Next\n\n- a\n\n", "## Next\n\n- b\n\n"))
    assert files["CHANGES.md"] == "# Log\n\n## Next\n\n- a\n- b\n\n## 1.0\n"


@pytest.mark.parametrize(
    "case",
    [
        ("p.py", "x = 1\n@", "def a(): pass\n", "def b(): pass\n"),
        ("p.py", "import os\n@", "import a\na.patch()\n", "import b\n"),
        ("p.py", "STEPS = [\n    old,\n@]\n", "    a,\n", "    b,\n"),
        ("CHANGELOG.md", "- old@\n", " and a", " and b"),
        ("test_p.py", "import p\n@", "def test_new():\n    assert 1\n", "def test_new():\n    assert 2\n"),
        ("test_p.py", "def test_old():\n    f()\n@", "    assert 1\n", "    assert 2\n"),
    ],
)
def test_other_code_goes_to_the_developer_with_its_hunks_and_named_sides(merge, case):
    files, conflicts = merge(*sides(*case))
    for text in (files[case[0]], conflicts[case[0]].description):
        assert "<<<<<<< the branch" in text and ">>>>>>> your work" in text and case[3].strip() in text


def test_the_branchs_union_attribute_is_honoured_and_not_the_works(merge):
    base, branch, work = sides("words", "old\n@", "a\n", "b\n")
    attributes = {".gitattributes": "words merge=union\n"}
    assert merge(base, branch | attributes, work)[0]["words"] == "old\na\nb\n"
    assert list(merge(base, branch, work | attributes)[1]) == ["words"]


def test_a_lock_file_is_written_again_when_its_manifest_merges(merge):
    def files(*names):
        return {"requirements.txt": "\n\n\n\n".join(names), "deps.lock": "".join(names) + "\n"}

    setup = "echo $(cat requirements.txt) | tr -d ' ' > deps.lock"
    merged, conflicts = merge(files("x", "y"), files("a", "x", "y"), files("x", "y", "b"), setup=setup)
    assert (merged["deps.lock"], conflicts) == ("axyb\n", {})
    assert list(merge(files("x", "y"), files("a", "x", "y"), files("x", "y", "b"), setup="true")[1]) == ["deps.lock"]


@pytest.mark.parametrize(
    ("branch", "work", "said"),
    [
        ({"f": "\0a"}, {"f": "\0b"}, "binary"),
        ({"f": None}, {"f": "new"}, "the branch deleted or renamed it, and your work changed it"),
        ({"f": "new"}, {"f": None}, "your work deleted or renamed it"),
        ({"f": None, "g": "old\n"}, {"f": None, "h": "old\n"}, "added or moved it here"),
        ({"g": "a"}, {"g/h": "b"}, "Git moved the branch's file"),
        ({"g": Link("a")}, {"g": Link("b")}, "a link"),
    ],
)
def test_a_conflict_that_can_hold_no_markers_is_described_as_what_it_is(merge, branch, work, said):
    conflicts = merge({"f": "old\n"}, branch, work)[1].values()
    assert not any(conflict.marked for conflict in conflicts)
    assert said in " ".join(conflict.description for conflict in conflicts)


def test_the_developer_has_both_sides_of_a_binary_file_at_hand(project):
    first = "printf '\\0%s' $GREENLINE_FEATURE > logo"
    again = "grep -o 'git show [^`]*' | sort -u | sh | tr -d '\\0' | fold -1 | sort | tr -d '\\n' > logo"
    project.commit({"logo": "\0"}, [makes("A"), makes("B")])
    view = project.run(agent_cmd=f"{TOUCH}; if [ $GREENLINE_ATTEMPT = 1 ]; then {first}; else {again}; fi")
    assert (view.exit_code, project.show("logo")) == (0, "AB")
    assert [done.dossier.unmarked for done in project.events(TaskDone) if done.outcome == "conflict"] == [("logo",)]


def test_markers_that_are_left_do_not_land(project):
    project.commit({"notes": "old\n"}, [makes("A"), makes("B")])
    agent = f"{TOUCH}; [ $GREENLINE_ATTEMPT != 1 ] || echo $GREENLINE_FEATURE > notes"
    view = project.run(agent_cmd=agent, max_fixes=0)
    assert sorted(states(view).values()) == ["blocked", "passing"]
    assert "conflict markers are left in notes" in "".join(each.blocker or "" for each in view.features.values())


def test_features_that_each_add_a_changelog_line_and_an_export_take_one_round_each(project):
    project.commit({"CHANGELOG.md": "# Log\n", "p/__init__.py": "import os\n"}, [makes(name) for name in "ABCD"])
    adds = 'echo "- $GREENLINE_FEATURE" >> CHANGELOG.md; echo "from . import $GREENLINE_FEATURE" >> p/__init__.py'
    view = project.run(agent_cmd=f"{TOUCH}; {adds}")
    assert [view.progress[name].attempt for name in project.landed()] == [1] * 4
    assert project.show("CHANGELOG.md").split()[3::2] == project.landed()


@pytest.mark.parametrize(
    "case",
    [
        ("app.py", "import sys\n@\nx = 1\n", "from a import render\n", "from b import render\n"),
        ("cli.py", "@import sys\n", "import os\n", "from __future__ import annotations\n"),
        ("app.ts", "import x from 'x';\n@", "import { go } from './a';\n", "import { run as go } from './b';\n"),
        ("lib.rs", "mod old;\n@", "use a::Thing;\n", "use b::{Other, Thing};\n"),
        ("m.go", 'package m\n\nimport (\n\t"os"\n@)\n', '\t"text/template"\n', '\t"html/template"\n'),
    ],
)
def test_additions_that_would_not_parse_or_would_bind_a_name_twice_go_to_the_developer(merge, case):
    assert list(merge(*sides(*case))[1]) == [case[0]]


def both_edit(project, first, second):
    project.commit({"app.py": "import os\n\n\nA = 1\n\n\nB = 2\n\n\nC = 3\n"}, [makes("A"), makes("B")])
    agent = shell_agent(A_1=f"{TOUCH}; sed -i '{first}' app.py", B_1=f"{TOUCH}; sed -i '{second}' app.py")
    return list(project.run(agent_cmd=agent, max_conflicts=0).features.values())


def test_a_clean_merge_that_binds_a_name_twice_goes_back(project):
    features = both_edit(project, "/^A = /a def run(): pass", "$a def run(): return 1")
    assert sorted(each.state for each in features) == ["blocked", "passing"]
    assert any("binds `run` twice" in done.dossier.feedback for done in project.events(TaskDone))


def test_a_conflict_that_is_settled_without_a_model_is_named(project):
    features = both_edit(project, "1a import re", "1a import sys")
    assert [each.state for each in features] == ["passing", "passing"]
    assert sum("both sides' additions were kept" in line for each in features for line in each.review) == 1


def test_the_second_migration_goes_back_with_the_reason_and_follows_the_first(project):
    project.commit({"app/migrations/1_start.sql": ""}, [makes("A"), makes("B")])
    add = "cd app/migrations; rm -f *_$GREENLINE_FEATURE.sql; touch $(($(ls | wc -l) + 1))_$GREENLINE_FEATURE.sql"
    assert project.run(agent_cmd=f"{TOUCH}; {add}").exit_code == 0
    first, second = project.landed()
    assert {f"app/migrations/2_{first}.sql", f"app/migrations/3_{second}.sql"} <= project.files()
    [told] = [done.dossier.feedback for done in project.events(TaskDone) if done.outcome == "conflict"]
    assert f"other work has added app/migrations/2_{first}.sql" in told


def test_a_conflict_in_a_generated_file_is_settled_by_its_command(merge):
    def files(*names):
        return {**{f"api/{name}": "" for name in names}, "client/all.js": " ".join(sorted(names)) + "\n"}

    generated = {"client/**": "echo $(ls api) > client/all.js; touch stray"}
    merged, conflicts = merge(files("x"), files("a", "x"), files("b", "x"), generated=generated)
    assert (merged["client/all.js"], conflicts, "stray" in merged) == ("a b x\n", {}, False)
