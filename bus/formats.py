"""Steps between the log's formats. A stored event is upgraded as it is read, and is never written again.

A new format adds its step to `_UPGRADES`, and stores logs of its own for the tests.
"""

from collections.abc import Callable, Iterator
from typing import Any

Fields = dict[str, Any]

_FIELDS_SINCE_FORMAT_1 = ("needs", "review", "follow_up", "dropped", "ordered_by")  # of a feature
_FIELDS_SINCE_FORMAT_2 = ("dropped_because", "cancelled", "commits", "listed_in", "criteria", "risk", "relies_on")


def upgraded(version: int, fields: Fields) -> Fields:
    for step in _UPGRADES[version - 1 :]:
        step(fields)
    return fields


def _from_format_1(fields: Fields) -> None:
    from greenline.bus.dossier import dossier_from_format_1

    for holder in _tables(fields, "dossier"):
        holder["dossier"] = dossier_from_format_1(holder["dossier"])
    _set_aside(fields, _FIELDS_SINCE_FORMAT_1)


def _from_format_2(fields: Fields) -> None:
    _set_aside(fields, _FIELDS_SINCE_FORMAT_2)
    if "spec" in fields:
        spec = fields["spec"]
        spec["settings"]["challenge"] = False  # its flows have no challenger
        spec["project"] = {"entries": _entries_of(spec), "ahead": bool(spec["source"].get("branch"))}
    if fields.get("same_list"):
        caps = {name for name in ("budget", "max_tokens") if fields["spec"]["settings"].get(name)}
        fields["sets"] = sorted(caps - set(fields["spec"].get("inherited", ())))


def _entries_of(spec: Fields) -> list[Any]:
    """Format 2 spread a project's entries over five fields of a batch's spec."""
    from greenline.bus.entry_forms import as_entry
    from greenline.bus.events.task import Kept
    from greenline.features.feature import Feature

    kept, starts, cancelled, entries = spec.get("kept", {}), spec.get("starts", {}), spec.get("held", ()), []
    for listed, stored in ((True, spec["features"]), (False, spec.get("carried", ()))):
        for feature in map(Feature.model_validate, stored):
            if feature.state == "active":
                feature = feature.moved("not_started")
            feature = feature.but(cancelled=feature.id in cancelled and not feature.follow_up)
            work = (kept if feature.state == "blocked" else starts).get(feature.id)
            entries.append(as_entry(feature, work and Kept.model_validate(work)).but(listed=listed))
    return entries


def _set_aside(fields: Fields, names: tuple[str, ...]) -> None:
    """A user's list may have had fields of its own under names that a feature has gained since."""
    for feature in _tables(fields, "id", "behavior"):
        feature |= {f"{name}_in_list": feature.pop(name) for name in names if name in feature}


def _tables(value: Any, *keys: str) -> Iterator[Fields]:
    """The outermost tables that have these keys."""
    stack = [value]
    while stack:
        if isinstance(value := stack.pop(), dict) and all(key in value for key in keys):
            yield value
        elif isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value


_UPGRADES: tuple[Callable[[Fields], None], ...] = (_from_format_1, _from_format_2)
