"""Which files are on the tests' side. No command runs here."""

import asyncio

import pytest

from greenline.gate.proof.side import Sides
from greenline.git.repository import Repository
from greenline.git.store import Store
from tests.project import BRANCH, Project

CASE = "import unittest\n\nclass T(unittest.TestCase):\n    def test_it(self):\n        assert {}\n"
FILES = {
    "app/main.py": "from . import test_mode\nfrom spec import parser\nimport utils\nopen('rates.csv')\n",
    "web/page.js": "import { pick } from './ab_tests/pick';\nloadFixtures('seed.json');\n",
    "scripts/run.py": "from tests import utils\n",
    "tests/test_bills.py": "import tests.utils\n"
    + CASE.format("open('want/bill.txt') == open('rates.csv'), 'index.html'"),
    "tests/test_cases.py": CASE.format("glob('examples/*'), open('golden/total.txt')"),
    "renew.sh": "./bill > golden/total.txt\n",
}
SIDES = {
    "tests": {
        "tests/utils.py": "",
        "tests/data/rates.csv": "",
        "testcalc.py": CASE.format(1),
        "checks/sums.py": "def test_sum():\n    assert 1\n",
        "qa/named.lua": "",
        "goldens/out.txt": "",
        "fixtures/bill.expected.txt": "",
        "web/page.test.js.snapshot": "",
        "web/page.spec.ts-snapshots/home.png": "",
    },
    "data": {"want/bill.txt": "", "examples/one.in": "", "golden/total.txt": ""},
    "product": {
        "app/test_mode.py": "",
        "spec/parser.py": "from . import grammar\n",
        "spec/grammar.py": "",
        "web/ab_tests/pick.js": "",
        "app/fixtures/seed.json": "",
        "app/health.py": "def test_connection():\n    return True\n",
        "src/spec/mod.rs": "",
        "rates.csv": "",
        "index.html": "",
        "notes.txt": "",
    },
}


@pytest.fixture(scope="module")
def side_of(tmp_path_factory):
    files = FILES | {path: text for each in SIDES.values() for path, text in each.items()}
    project = Project(tmp_path_factory.mktemp("sides") / "project").commit(files)
    old = project.git("rev-parse", "HEAD")
    project.commit({"app/main.py": "import tests.utils\n"})
    with pytest.MonkeyPatch.context() as patch, asyncio.Runner() as loop:
        patch.setenv("GREENLINE_CACHE_DIR", str(project.root.parent / "cache"))
        store = Store(loop.run(Repository(project.root).source(BRANCH)), None)
        loop.run(store.fetch(store.source.head))
        sides = Sides(store, old, store.source.head.commit, ["qa/"], {"checks/sums.py"})
        yield lambda path: loop.run(sides.of(path))


@pytest.mark.parametrize(("path", "side"), [(path, side) for side, files in SIDES.items() for path in files])
def test_a_file_is_sorted_by_what_reads_it_on_the_base(side_of, path, side):
    assert side_of(path) == side
