"""A faulty list is refused with every fault, each at its place."""

import json
import random

import pytest

from greenline.errors import Refusal
from greenline.features.advice import advice
from greenline.features.reading import parse_native, read_list
from greenline.features.schedule import schedule
from greenline.features.source import MAX_BYTES, MAX_FEATURES
from greenline.features.writing import render_list
from tests.features.lists import DIALECTS, faults, read, text_of
from tests.project import feature


def test_all_faults_are_told_at_once_with_line_and_suggestion(tmp_path):
    found = faults(
        tmp_path,
        """\
        [{"id": "F01", "behavior": "a", "depends_on": ["F03"]},
         {"id": "F02", "behavior": "b", "depends_on": ["F01"]},
         {"id": "F03", "behavior": "c", "depends_on": ["F02"]},
         {"id": "F09", "behavior": "d", "depends_on": ["F09"]},
         {"id": "F01", "behavior": "e"},
         {"id": "G", "behavior": "f",
          "depends_on": ["F9"],
          "verfication": "make",
          "state": "pasing",
          "estimate": -1,
          "scope": 5},
         {"id": ["H"], "behavior": {"a": 1}, "verification": 7},
         {"id": "I", "behavior": "g", "behavior": "h"},
         {"id": "J"}]
        """,
    )
    expected = [
        (1, "cycle: F01 → F03 → F02 → F01."),
        (4, "cycle: F09 → F09."),
        (5, "the id F01 is used twice (first at line 1)"),
        (7, "G depends on F9, which is not in the list (did you mean F09?)"),
        (8, "`verfication`, which is no field (did you mean verification?)"),
        (9, "(did you mean passing?)"),
        (10, "`estimate` of G must be a number of minutes"),
        (11, "`scope` of G must be a list of globs"),
        (12, "`id` of this feature must be a name"),
        (12, "must be text"),
        (12, "must be a command in quotes, not 7"),
        (13, "I has `behavior` twice"),
        (14, "J does not say what to build"),
    ]
    assert len(found) == len(expected)
    for fault, (line, words) in zip(found, expected, strict=True):
        assert fault.startswith(f"list.json:{line}: ") and words in fault


@pytest.mark.parametrize(
    ("name", "content", "start"),
    [
        ("a.json", '[\n{"id": "A"\n"behavior": "b"}]', "a.json:3: broken JSON at column 1"),
        ("a.json", '[\n{"id": "A",\n', "a.json:2: broken JSON: it ends before"),
        ("a.json", '[\n<<<<<<< HEAD\n{"id": "A"}]', "a.json:2: broken JSON: a merge conflict"),
        ("a.json", '{"name": "app", "description": "Not a list", "version": "1"}', "a.json: holds no features"),
        ("a.json", "[1]", "a.json: 1 is not a feature"),
        ("a.json", " \n", "a.json: is empty"),
        ("a.json", '[{"id": "a\\u001b[2J", "title": "x"}]', "a.json:1: `id` of this feature must be a name"),
        ("a.yaml", "tasks:\n  - title: a: b\n", "a.yaml:2: broken YAML"),
        ("a.yaml", "tasks:\n  - title: a\n    scope: [*py]\n", "a.yaml:3: broken YAML"),
        ("a.yaml", "tasks:\n  a: done\n  a: todo\n", "a.yaml:3: the id a is used twice"),
        ("a.yaml", "- title: a\n  depends_on: b\n", "a.yaml:2: a depends on b, which is not"),
        ("a.csv", 'id,title\nA,"two\nlines"\nB,"open\nC,c\n', "a.csv:4: broken CSV"),
        ("a.csv", "id,title\nA,one, two\n", "a.csv:2: this row has more cells"),
        ("a.csv", "x,y\n1,2\n", "a.csv:1: no header row"),
        ("a.csv", "id,title,verifcation\nA,a,make\n", "a.csv:2: A has `verifcation`, which is no field"),
        ("a.md", "- [ ] T001 a\n- [ ] T002 b\n  - Depends on: T010\n", "a.md:3: T002 depends on T010"),
        ("a.md", "# Notes\nNothing here.\n", "a.md: holds no checklist"),
        ("a.xlsx", b"PK\x03\x04\x14\0\0\0", "a.xlsx: is not a text file"),
    ],
)
def test_a_fault_names_its_place_and_cause(tmp_path, name, content, start):
    [fault] = faults(tmp_path, content, name)
    assert fault.startswith(start)


def test_each_broken_line_of_json_lines_is_named(tmp_path):
    found = faults(tmp_path, '{"title": "a"\n{"title": "b"}\n{"title" "c"}\n', "a.jsonl")
    assert [fault.split(": ")[0] for fault in found] == ["a.jsonl:1", "a.jsonl:3"]


def test_a_word_that_only_resembles_a_field_is_kept(tmp_path):
    others = dict.fromkeys(["stage", "score", "mode", "dependents", "verified", "verification_notes", "started"], "x")
    assert read(tmp_path, [feature("A", **others)]).features[0].model_extra == others


def test_a_misspelt_file_name_gets_a_suggestion(tmp_path):
    (tmp_path / "tasks.md").touch()
    with pytest.raises(Refusal, match=r"did you mean tasks\.md"):
        read_list(tmp_path / "task.md", tmp_path)


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", lambda: "[" * 200_000, "64 deep"),
        ("a.yaml", lambda: "[" * 200_000, "64 deep"),
        ("a.yaml", lambda: "a0: &a0 []\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(999)), "64 deep"),
        ("a.md", lambda: "".join(f"{'  ' * n}- [ ] a\n" for n in range(99)), "64 deep"),
        ("a.yaml", lambda: BOMB, "aliases expanded"),
        ("a.yaml", lambda: "a: &a [*a]", "no earlier anchor"),
        ("a.json", lambda: json.dumps(["a"] * (MAX_FEATURES + 1)), "the limit is 100,000"),
        ("a.json", lambda: b" " * (MAX_BYTES + 1), "larger than 64 MB"),
        ("a.json", lambda: [feature("A", "make " + "x" * 100_000)], "100,000 characters"),
    ],
)
def test_beyond_a_limit_the_list_is_refused(tmp_path, name, content, words):
    [fault] = faults(tmp_path, content(), name)
    assert words in fault


def test_a_long_chain_is_read_and_a_long_cycle_is_told_whole(tmp_path):
    size = 5000
    chain = [feature(f"F{n}", depends_on=[f"F{n + 1}"]) for n in range(size)]
    assert len(schedule(read(tmp_path, [*chain, feature(f"F{size}")]).features, 4).critical_path) == size + 1
    [fault] = faults(tmp_path, [*chain, feature(f"F{size}", depends_on=["F0"])])
    assert fault.count("→") == size + 1


def test_a_flood_of_faults_is_counted(tmp_path):
    found = faults(tmp_path, [feature("A")] * 1001)
    assert len(found) == 201 and "800 more faults" in found[-1]


SCRAPS = [*"[]{},:\"'\\#*&!|`-\n\t \0é", "null", "1e999", "\\ud800", "```", "- [ ] ", '"tasks":', "<<: ", "9" * 30]
VALUES = [None, True, 0, -1.5, 10**30, "", " ", "x y", "\ud800", [], [[1]], [None], {}, {"a": {"id": []}}, [{"id": {}}]]
KEYS = """id behavior title verification steps status passes dependencies blocked_by subtasks scope proof body
    tasks features number estimate priority evidence holdout acceptance design x"""


def mangled_text(chance):
    name = chance.choice(list(DIALECTS))
    text = text_of(DIALECTS[name][1])
    for _ in range(chance.randint(1, 3)):
        at = chance.randrange(len(text))
        text = text[:at] + chance.choice(SCRAPS) + text[at + chance.choice([0, 1, 9]) :]
    return name, text.encode()


def mangled_values(chance):
    def entry():
        return {key: chance.choice(VALUES) for key in chance.sample(KEYS.split(), chance.randint(0, 3))}

    entries = [{chance.choice(["title", "behavior"]): "One"} | entry() for _ in range(2)]
    return "a.json", json.dumps(chance.choice([entries, {"features": entries} | entry(), entry()])).encode()


@pytest.mark.parametrize("mangled", [mangled_text, mangled_values])
def test_a_mangled_list_is_refused_or_else_survives_being_written_and_read(tmp_path, mangled):
    chance, accepted = random.Random(1), 0
    for _ in range(800):
        name, content = mangled(chance)
        try:
            features = read(tmp_path, content, name).features
        except Refusal:
            continue
        accepted += 1
        schedule(features, 2), advice(features)
        for earlier in (None, content.decode()):
            written = parse_native(render_list(features, earlier).encode().decode())
            assert {f.id: f.definition() for f in written} == {f.id: f.definition() for f in features}, content
    assert 160 < accepted < 750
