"""A tester's edit of a fixture or a helper releases only the old tests of which it asks something new."""

import pytest

from greenline.gate.protection.fields import only_gains_fields
from tests.gate.judging import doubt, review
from tests.project import feature

SHOP = "def rate():\n    return 19\n\n\ndef greet(user):\n    return 'Hello ' + user['name']\n"
NEEDS_EMAIL = SHOP.replace("    return 'Hello", "    if 'email' not in user:\n        return None\n    return 'Hello")
FIXTURE = "import pytest\n\n\n@pytest.fixture\ndef user():\n    return {'name': 'Ann'}\n"
HELPER = "def same(got, want):\n    assert got == want\n"
HEAD = "import shop\nfrom helpers import same\n\n\n"
GREETS, RATE = "tests/test_greet.py::test_greet", "tests/test_rate.py::test_rate"
FILES = {
    "shop.py": SHOP,
    "tests/conftest.py": FIXTURE,
    "tests/helpers.py": HELPER,
    "tests/test_greet.py": HEAD + "def test_greet(user):\n    assert shop.greet(user) == 'Hello Ann'\n",
    "tests/test_rate.py": HEAD + "def test_rate():\n    same(shop.rate(), 19)\n",
}
NEW = {"tests/test_email.py": "import shop\n\n\ndef test_email():\n    assert shop.greet({'name': 'Bo'}) is None\n"}
WITH_EMAIL = NEW | {"tests/conftest.py": FIXTURE.replace("'Ann'", "'Ann', 'email': 'ann@example.com'")}
TOOTHLESS = {"tests/helpers.py": HELPER.replace("got == want", "got")}
BREAKS_RATE = {"shop.py": NEEDS_EMAIL.replace("19", "20")}


@pytest.fixture
def verdict(judge_of):
    def of(testers, developers, files=FILES, **fields):
        judge = judge_of(files, [feature("F", **fields)], check="python -m pytest -q", flaky_reruns=0)
        return judge.verify(developers, judge.confirm(testers).dossier)

    return of


def test_a_new_field_in_a_fixture_releases_the_tests_that_need_it(verdict):
    outcome = verdict(WITH_EMAIL, {"shop.py": NEEDS_EMAIL})
    assert f"in their old form, these no longer pass: {GREETS}" in review(outcome)


def test_a_weakened_helper_releases_no_test_that_the_developer_breaks(verdict):
    said = doubt(verdict(WITH_EMAIL | TOOTHLESS, BREAKS_RATE))
    assert said == f"old-tests: tests that passed fail on the new code in their old form: {RATE}"


def test_a_weakened_helper_in_a_class_does_not_release_the_tests_of_that_class(verdict):
    tests = "import shop\n\n\nclass TestRate:\n    def same(self, got, want):\n        assert got == want\n\n"
    tests += "    def test_rate(self):\n        self.same(shop.rate(), 19)\n"
    toothless = {"tests/test_rate.py": tests.replace("got == want", "got")}
    outcome = verdict(WITH_EMAIL | toothless, BREAKS_RATE, FILES | {"tests/test_rate.py": tests})
    assert "same in TestRate was changed" in doubt(outcome)


def test_a_weakened_helper_releases_no_test_that_a_file_of_data_breaks(verdict):
    test = HEAD + "def test_rate():\n    same(open('rate.txt').read(), '19')\n"
    files = FILES | {"rate.txt": "19", "tests/test_rate.py": test}
    assert RATE in doubt(verdict(WITH_EMAIL | TOOTHLESS, {"shop.py": NEEDS_EMAIL, "rate.txt": "20"}, files))


def test_a_helper_that_expects_something_new_releases_the_tests_that_it_turns_red(verdict):
    expects_more = {"tests/helpers.py": HELPER.replace("== want", "== want + 1")}
    assert review(verdict(WITH_EMAIL | expects_more, BREAKS_RATE))


@pytest.mark.parametrize("permission", [{"may_edit": ["tests/helpers.py"]}, {"kind": "change"}])
def test_the_users_permission_covers_a_weakened_helper(verdict, permission):
    assert review(verdict(WITH_EMAIL | TOOTHLESS, BREAKS_RATE, **permission))


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "return User(name='a')", "return User(\n    name='a',  # why\n    email=make('a', 1),\n)"),
        ("a.py", "r = post(name=n)\nassert r.ok", "email = fake()\nr = post(email=email, name=n)\nassert r.ok"),
        ("a.py", "user = {}\nreturn user", "user = {}\nuser['email'] = 'a'\nreturn user"),
        ("a.py", "def make(name):\n    return f(name)", "def make(name, age=1):\n    return f(name, age=age)"),
        ("a.ts", "const user = { name: 'a' };", "const age = 1;\nconst user = { name: 'a', born: { ago: age } };"),
        ("a.go", "return User{Name: n}", "age := 1\nreturn User{Name: n, Age: age}"),
        ("a.json", '[{"id": 1}, {"id": 2}]', '[{"id": 1, "age": 1}, {"age": 2, "id": 2}]'),
        ("a.yaml", "- id: 1\n", "- id: 1\n  age: 2\n"),
    ],
)
def test_values_under_new_names_are_fields(path, before, after):
    assert only_gains_fields(path, before, after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("assert a\nassert b", "assert a"),
        ("assert a == b", "return\nassert a == b"),
        ("assert a == b", "assert a == b or True"),
        ("assert a == b", "b = a\nassert a == b"),
        ("assert a == b", "try:\n    assert a == b\nexcept Exception:\n    pass"),
        ("assert a == approx(b)", "assert a == approx(b, rel=1)"),
        ("self.assertAlmostEqual(\n    a,\n    b,\n)", "self.assertAlmostEqual(\n    a,\n    b,\n    delta=9,\n)"),
        ("MARGIN = 1", "MARGIN = 100"),
        ("IGNORED = ['id']", "IGNORED = ['id', 'total']"),
        ("yield shop", "shop.rate = lambda: 19\nyield shop"),
        ("yield shop", "monkeypatch.setattr(shop, 'rate', lambda: 19)\nyield shop"),
    ],
)
def test_what_could_weaken_a_test_is_no_field(before, after):
    assert not only_gains_fields("a.py", before, after)
