"""The kind of work that the user gives, and what `plan` says of it."""

import json

import pytest

from greenline.features.advice import out_of_reach
from greenline.features.feature import Feature
from greenline.features.kinds import given_kind, plain_kind
from greenline.settings import Settings
from tests.project import feature


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({}, None),
        ({"kind": " Docs "}, "docs"),
        ({"kind": "epic", "behavior": "docs: x"}, "feature"),
        ({"behavior": "chore(ci): cache"}, "chore"),
        ({"behavior": "feat!: drop it"}, "change"),
        ({"behavior": "Note: docs are short"}, None),
        ({"labels": [{"name": "good first issue"}, {"name": "documentation"}]}, "docs"),
        ({"labels": ["kind/cleanup"]}, "refactor"),
        ({"Labels": "backend, Type: Breaking Change"}, "change"),
        ({"labels": ["docs", "🐛 bug"]}, "feature"),
        ({"issue_type": "chore"}, "chore"),
        ({"labels": [None, 3, {"id": 1}], "type": "task"}, None),
    ],
)
def test_the_kind_comes_from_the_field_a_prefix_or_a_label(fields, kind):
    given = given_kind(Feature(**{"id": "F", "behavior": "It works", **fields}))
    assert (given and given.name) == kind


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"behavior": "Add a goal to the Makefile."}, "will wait for your approval"),
        ({"behavior": "Add a goal to the Makefile.", "may_edit": ["Makefile"]}, None),
        ({"behavior": "Raise the limit in `greenline.toml`"}, "is protected"),
        ({"behavior": "Mend vendor/x.py"}, "is protected"),
        ({"behavior": "Mend src/b.py", "scope": ["src/a.py"]}, "outside its scope"),
        ({"behavior": "Mend src/a.py, tests/test_a.py and os.path.join()", "scope": ["src/"]}, None),
        ({"behavior": "Tidy", "kind": "refactro"}, "did you mean refactor?"),
    ],
)
def test_plan_warns_of_a_file_that_the_feature_may_not_change(fields, said):
    warnings = out_of_reach([Feature(id="F", **fields)], Settings(check="make test", protect=["vendor/"]))
    assert [said in warning for warning in warnings] == ([True] if said else [])


def test_plan_shows_each_kind_and_why(project):
    project.commit(features=[feature("A", behavior="docs: mend the README"), feature("B")])
    done = project.cli("plan")
    assert "kind docs: it begins with `docs:`" in done.stdout and "left to the tester" in done.stdout
    assert "flow tested: its kind needs no tester" in done.stdout
    assert "A: with no check and no command" in done.stderr
    assert json.loads(project.cli("plan", "--json").stdout)["kinds"]["B"] == {"kind": None, "why": "left to the tester"}


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        ("Fix the typo in the README", "docs"),
        ("Document the --json flag", "docs"),
        ("Add a section on proxies to docs/setup.md", "docs"),
        ("Bump requests to 2.32", "chore"),
        ("Run the tests on Python 3.13 in CI", "chore"),
        ("Add a --json flag, and describe it in the README", None),
        ("Document upload fails for large files", None),
        ("Upgrade a user to the paid plan", None),
        ("Let users log in\n\nSee the README.", None),
    ],
)
def test_some_words_are_plainly_about_docs_or_a_chore(words, kind):
    assert plain_kind(Feature(id="A", behavior=words)) == kind
