import pytest

from greenline.features.advice import advice
from greenline.features.feature import Feature
from greenline.features.schedule import schedule


def one(name="A", behavior="It works", **fields):
    return Feature(id=name, behavior=behavior, **fields)


@pytest.mark.parametrize(
    "command",
    [
        "true",
        "exit 0",
        "echo ok",
        "pytest; echo ok",
        'pytest; echo "exit: $?"',
        "pytest\necho done",
        "pytest || true",
        "(pytest || true)",
        "make a && make b || echo failed",
        "pytest || exit 0",
        "pytest &",
        "pytest 2>&1 | tail -3",
        "go test ./... -run TestX",
        "jest --passWithNoTests",
    ],
)
def test_a_command_that_cannot_fail_is_named(command):
    [warning] = advice([one(verification=command)])
    assert warning.startswith("A: ") and "cannot fail" in warning


@pytest.mark.parametrize(
    "command",
    [
        "pytest && echo ok",
        "set -e; pytest; echo ok",
        "pytest || exit 1; echo ok",
        "pytest || { echo no; exit 1; }",
        "echo 1 | grep -q 2",
        "(make clean || true) && make test",
        "make a && (make clean || true)",
        "grep -q '|| true' run.sh",
        "python -c 'a; echo'",
        "ls out.txt",
    ],
)
def test_a_command_that_can_fail_is_not(command):
    assert advice([one(verification=command)]) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"behavior": "Users can sign up, log in and log out, and admins can ban them and export reports"},
        {"behavior": "Shop\n" + "- a point\n" * 11},
        {"estimate": 480},
        {"scope": ("**",)},
        {"name": "epic-1"},
    ],
)
def test_a_wide_feature_is_named_until_it_is_done(fields):
    assert ": too wide" in advice([one(**fields)])[0]
    assert advice([one(**fields, state="passing")]) == []


def test_features_that_share_a_command_are_named_together():
    [warning] = advice([one(name, verification="npm test") for name in "AB"])
    assert warning.startswith("A, B: a shared command")


def test_the_critical_path_is_the_longest_in_minutes_of_what_is_left():
    planned = schedule(
        [
            one("done", estimate=99, state="passing"),
            one("a", estimate=1, depends_on=("done",)),
            one("b", estimate=1, depends_on=("a",)),
            one("slow", estimate=10),
            one("end", estimate=2, depends_on=("b", "slow")),
            one("stuck", estimate=99, state="blocked"),
            one("held", depends_on=("stuck",)),
        ],
        workers=1,
    )
    assert [each.id for each in planned.critical_path] == ["slow", "end"]
    assert [[each.id for each in wave] for wave in planned.waves] == [["a", "slow"], ["b"], ["end"]]
    assert [each.id for each in planned.held] == ["held"]
    assert (planned.critical_minutes, planned.minutes, planned.useful_workers) == (12, 14, 2)


def test_features_whose_scopes_overlap_cannot_use_more_workers():
    features = [one("a", scope=("src/**",)), one("b", scope=("src/b.py",)), one("c", scope=("docs/**",))]
    assert schedule(features, workers=4).useful_workers == 2
