"""The real gate against a plain oracle, which runs every test as it was first written, on generated projects."""

import random
import re
import subprocess
from dataclasses import dataclass, field

import pytest

from greenline.bus.events.gate import Landed, Ran
from greenline.gate import observing, spreading
from tests.flows.cast import steer
from tests.project import feature, shell_agent, writes

LINT = "! grep -n FORBIDDEN mod_*.py"
CHECK = f"python -m unittest && {LINT}"


def unit(module, *expectations):
    tests = "".join(
        f"    def test_{at}(self):\n        assert {module}.value == {e}\n\n" for at, e in enumerate(expectations)
    )
    return f"import unittest\n\nimport {module}\n\n\nclass T(unittest.TestCase):\n{tests}"


@dataclass
class Work:
    """A feature, with the files that it needs on the base and those that its agent writes."""

    name: str
    base: dict
    writes: dict
    fields: dict = field(default_factory=dict)
    own_tests: dict = field(default_factory=dict)  # those of its files that the oracle runs once it has landed
    given: tuple = ()  # tests that are red until it lands


def adds(name, base={}, also={}, **fields):  # noqa: B006
    """Work that adds a module with its test, and does `also` on the side."""
    tests = {f"tests/test_{name}.py": unit(f"mod_{name}", 1)}
    return Work(name, base, {f"mod_{name}.py": "value = 1\n", **tests, **also}, fields, tests)


def toggling(state, name, values):
    counter = f"{state}/{name}"
    return f"import os\nopen('{counter}', 'a').write('.')\nvalue = {values}[os.path.getsize('{counter}') % 2]\n"


def rewrites_expectation(name, place):
    old = f"mod_old{name}"
    if place.endswith(".py"):
        before, after = {place: unit(old, 8)}, {place: unit(old, 9)}
    else:
        before, after = (
            {place: "8\n", f"tests/test_old{name}.py": unit(old, f"int(open('{place}').read())")},
            {place: "9\n"},
        )
    return adds(name, {f"{old}.py": "value = 8\n", **before}, {f"{old}.py": "value = 9\n", **after})


def catalogue(state):
    """Each entry is one feature, or several that belong together."""

    def old(name):
        return {f"mod_old{name}.py": "value = 8\n", f"tests/test_old{name}.py": unit(f"mod_old{name}", 8)}

    rows = "import unittest\nimport mod_rows\n\n\nclass T(unittest.TestCase):\n    def test_rows(self):\n"
    rows += "        for row in open('tests/rows.txt'):\n            assert int(row) in mod_rows.value\n"
    shared = unit("mod_both", 1, 1, 1)

    def joins_shared_file(name, line):
        test = f"    def test_new(self):\n        assert __import__('mod_{name}').value == 1\n\n"
        written = {f"mod_{name}.py": "value = 1\n", "tests/test_both.py": shared.replace(line, test + line)}
        base = {"mod_both.py": "value = 1\n", "tests/test_both.py": shared}
        return Work(name, base, written, own_tests={f"tests/test_{name}.py": unit(f"mod_{name}", 1)})

    coin = {"mod_coin.py": "value = 0\n", "tests/test_coin.py": unit("mod_coin", 1, 2)}
    return [
        [adds("plain")],
        [Work("tidy", old("tidy"), {"mod_oldtidy.py": "value = 2 * 4\n"}, {"kind": "refactor"})],
        [
            Work(
                "rows",
                {"mod_rows.py": "value = [1]\n", "tests/rows.txt": "1\n", "tests/test_rows.py": rows},
                {"mod_rows.py": "value = [1, 2]\n", "tests/rows.txt": "1\n2\n"},
            )
        ],
        [
            adds(
                "spec",
                {"spec/__init__.py": "", "spec/rules.py": "ONE = 1\n", "mod_uses.py": "from spec.rules import *\n"},
                {"spec/rules.py": "ONE = 1\nNEW = 1\n", "mod_spec.py": "from spec.rules import NEW as value\n"},
            )
        ],
        [adds("breaks", old("breaks"), {"mod_oldbreaks.py": "value = 9\n"})],
        [adds("lints", also={"mod_lints.py": "value = 1  # FORBIDDEN\n"})],
        [adds("shakes", old("shakes"), {"mod_oldshakes.py": toggling(state, "shakes", [8, 9])})],
        [
            Work(
                "coin",
                coin,
                {"mod_coin.py": toggling(state, "coin", [1, 2])},
                {"verification": "python -m unittest tests/test_coin.py"},
                given=("tests/test_coin.py",),
            )
        ],
        [rewrites_expectation("usual", "tests/test_oldusual.py")],
        [rewrites_expectation("named", "testnamed.py")],
        [rewrites_expectation("golden", "golden/total.txt")],
        [rewrites_expectation("want", "want/total.txt")],
        [
            adds(
                "drops",
                old("drops") | {"tests/test_olddrops.py": unit("mod_olddrops", "mod_olddrops.value", 8)},
                {"tests/test_olddrops.py": unit("mod_olddrops", "mod_olddrops.value")},
            ),
            adds("later", also={"mod_olddrops.py": "value = 9\n"}, depends_on=["drops"]),
        ],
        [
            joins_shared_file("first", "    def test_0"),
            joins_shared_file("second", "    def test_2"),
            Work(
                "empties", {}, {"mod_first.py": "value = 0\n"}, {"kind": "refactor", "depends_on": ["first", "second"]}
            ),
        ],
    ]


class Oracle:
    """It knows nothing of the gate. It lays the first form of every test over some code, and runs all of them twice."""

    def __init__(self, folder, base, excused):
        self._folder, self._base, self._excused = folder, base, excused

    def accepts(self, code, works, approved=()):
        """`works` are those that the code holds. Only what a person has `approved` may change a test."""
        tests = {path: text for path, text in self._base.items() if not path.startswith(("mod_", "spec/"))}
        for work in works:
            tests |= work.own_tests | (work.writes if work.name in approved else {})
        unbuilt = self._excused - {path for work in works for path in work.given}
        files = {path: text for path, text in (code | tests).items() if path not in unbuilt}
        subprocess.run(f"rm -rf {self._folder}; mkdir {self._folder}", shell=True, check=True)
        subprocess.run(["bash", "-c", writes(files)], cwd=self._folder, check=True)
        done = subprocess.run(["bash", "-c", f"{CHECK} && {CHECK}"], cwd=self._folder, capture_output=True)
        return done.returncode == 0


def files_at(project, commit):
    return {
        path: project.show(path, commit) + "\n" for path in project.files(commit) if path.startswith(("mod_", "spec/"))
    }


SEEDS = [seed if seed in (0, 1, 3, 6, 22) else pytest.param(seed, marks=pytest.mark.slow) for seed in range(24)]


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_lands_alone_that_the_oracle_refuses_and_right_work_lands(project, tmp_path, monkeypatch, seed):
    """Each pair of seeds shares the catalogue out between them. The next pair has the other speed of check.

    Every fourth pair has several slots, on which trains overlap and the check is split.
    """
    (state := tmp_path / "state").mkdir()
    entries, chance = catalogue(state), random.Random(seed)
    random.Random(seed // 4).shuffle(entries)
    works = {work.name: work for entry in entries[seed % 2 :: 2] for work in entry}
    spread = seed % 8 >= 6
    if spread:  # the runs of an unsteady test take turns, so only one run at a time gives a seed one course
        works = {name: work for name, work in works.items() if name not in ("shakes", "coin")}
    monkeypatch.setattr(spreading, "_SHORTEST_PART", 1e-6)
    monkeypatch.setattr(observing, "SLOW_SECONDS", 0 if seed // 2 % 2 else 3600)

    red = {"mod_red.py": "value = 0\n", "tests/test_red.py": unit("mod_red", 1)}
    unsteady = {"mod_moody.py": toggling(state, "moody", [1, 0]), "tests/test_moody.py": unit("mod_moody", 1)}
    base = {".gitignore": "__pycache__\n", "tests/__init__.py": "", "mod_smoke.py": "value = 1\n"}
    base |= {"tests/test_smoke.py": unit("mod_smoke", 1)} | (red if seed % 8 < 4 else {})
    if not spread and (seed % 4 == 1 or chance.random() < 0.2):
        base |= unsteady
    for work in works.values():
        base |= work.base
    excused = {"tests/test_red.py", "tests/test_moody.py", *(path for work in works.values() for path in work.given)}
    oracle = Oracle(tmp_path / "oracle", base, excused)

    listed = [feature(work.name, **work.fields) for work in works.values()]
    agent = shell_agent(**{f"{work.name}_1": writes(work.writes) for work in works.values()})
    settings = {"agent_cmd": agent, "check": CHECK, "caches": [str(state)], "max_fixes": 0, "max_conflicts": 0}
    settings |= {"workers": chance.choice([2, 8]), "verify_slots": 3 if spread else 1, "split_check": spread}

    def night(approved=()):
        view = project.run(**settings)
        held = [
            name for name, each in view.features.items() if each.state == "passing" and not view.progress[name].commit
        ]
        for landed in project.events(Landed):
            held += landed.commits
            assert oracle.accepts(files_at(project, landed.head.commit), [works[name] for name in held], approved), held
        return view.features

    project.commit(base, listed)
    features = night()
    assert not spread or any(ran.purpose == "check" and ran.command != CHECK for ran in project.events(Ran))
    for name, work in works.items():
        ahead = [works[need] for need in work.fields.get("depends_on", ())]
        code = base | {path: text for each in (*ahead, work) for path, text in each.writes.items()}
        is_right = oracle.accepts(code, [*ahead, work])
        took_a_name = re.search("test_new`? twice", features[name].blocker or "")
        assert not is_right or features[name].state == "passing" or took_a_name, (name, features[name].blocker)

    if waiting := sorted(name for name, each in features.items() if each.needs == "approval"):
        approved = chance.choice(waiting)
        steer(project, approved, "approve")
        works[approved].own_tests |= works["drops"].writes if approved == "later" else {}
        features = night([approved])
        assert [name for name in waiting if features[name].state == "passing"] == [approved]
