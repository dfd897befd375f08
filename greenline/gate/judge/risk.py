"""How much each sort of finding weighs. That orders the `review` lines, and sets a feature's `risk`."""

from collections.abc import Iterable
from typing import Literal

from greenline.features.review import Risk

Sort = Literal[
    "doubt",
    "disputed challenge",
    "changed expectation",
    "no code",
    "checker off",
    "agents' rules",
    "removed name",
    "migration",
    "unproved",
    "very large",
    "unreached",
    "dependency",
    "caveat",
    "mended challenge",
    "large",
    "other",
    "edited test",
    "left out",
    "relies on",
    "remark",
]

_HIGH, _NORMAL = 70, 30
WEIGHTS: dict[Sort, int] = {
    "doubt": 100,  # only a person could allow it
    "disputed challenge": 95,
    "changed expectation": 90,
    "no code": 85,
    "checker off": 80,
    "agents' rules": 80,
    "removed name": 75,
    "migration": 75,
    "unproved": _HIGH,
    "very large": _HIGH,
    "unreached": 60,
    "dependency": 55,
    "caveat": 50,
    "mended challenge": 45,
    "large": 40,
    "other": _NORMAL,
    "edited test": 20,  # its old form still passes
    "left out": 15,
    "relies on": 10,
    "remark": 5,
}
_ENOUGH_FOR_HIGH = 3  # different sorts of normal weight


def risk_of(sorts: Iterable[Sort]) -> Risk:
    weights = [WEIGHTS[sort] for sort in set(sorts) if WEIGHTS[sort] >= _NORMAL]
    if not weights:
        return "low"
    return "high" if max(weights) >= _HIGH or len(weights) >= _ENOUGH_FOR_HIGH else "normal"
