"""Steps between the log's formats. A stored event is upgraded as it is read, and is never written again.

A new format adds its step to `_UPGRADES`, and stores logs of its own for the tests.
"""

from collections.abc import Callable, Iterator
from typing import Any

Fields = dict[str, Any]

_KINDS_OF_FORMAT_1 = frozenset(
    """BatchSubmitted BatchRevised BatchEnded FeatureMoved FeatureRemoved Steered Paused Notice Pooled Assigned
    CallWanted CallGranted CallDenied CallBegan CallSettled Landed Ran Flaky
    TaskReady TaskStarted Stepped TaskDone TaskCancelled EdgeTaken Noted""".split()  # noqa: SIM905
)
_ORIGINS_OF_FORMAT_1 = ("given", "tester", "self-tested", "inherited", "other-work", "refactor")
_FIELDS_SINCE_FORMAT_1 = ("needs", "review", "follow_up", "dropped", "ordered_by")  # of a feature


def upgraded(version: int, fields: Fields) -> Fields:
    for step in _UPGRADES[version - 1 :]:
        step(fields)
    return fields


def for_format_1(kind: str, fields: Fields) -> Fields | None:
    """The event as a client of format 1 can read it, or None if it has no use for it."""
    if kind not in _KINDS_OF_FORMAT_1 or fields.get("action") in ("revise", "drop"):
        return None
    if kind == "Paused" and fields["cause"] == "machine":
        fields["cause"] = "disk"
    for proof in _tables(fields, "origin", "command"):
        if proof["origin"] not in _ORIGINS_OF_FORMAT_1:
            proof["origin"] = "refactor"
    for feature in _tables(fields, "id", "behavior"):
        for name in _FIELDS_SINCE_FORMAT_1:
            if not feature.get(name):
                feature.pop(name, None)
    return fields


def _from_format_1(fields: Fields) -> None:
    from greenline.bus.dossier import dossier_from_format_1

    for holder in _tables(fields, "dossier"):
        holder["dossier"] = dossier_from_format_1(holder["dossier"])
    for feature in _tables(fields, "id", "behavior"):
        feature |= {f"{name}_in_list": feature.pop(name) for name in _FIELDS_SINCE_FORMAT_1 if name in feature}


def _tables(value: Any, *keys: str) -> Iterator[Fields]:
    """The outermost tables that have these keys."""
    stack = [value]
    while stack:
        if isinstance(value := stack.pop(), dict) and all(key in value for key in keys):
            yield value
        elif isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value


_UPGRADES: tuple[Callable[[Fields], None], ...] = (_from_format_1,)
