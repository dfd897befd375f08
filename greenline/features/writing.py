"""Writes states and evidence into the native list, and changes nothing else in its text."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from greenline.features import values
from greenline.features.commands import Trust, all_of, command_in
from greenline.features.feature import Feature
from greenline.features.fields import meaning_of
from greenline.features.formats.json_text import Member, blanked, members
from greenline.features.mapping import split_commands

_EMPTY = "[\n]\n"
_GAP = re.compile(r"(?:((?:\s|/\*.*?\*/|(?://|#)[^\n]*\n)*+),)?([ \t]*(?://|#)[^\r\n]*)?", re.DOTALL)


def render_list(features: Sequence[Feature], earlier: str | None) -> str:
    """The list's text, in the formatting of the `earlier` text. Features that it lacks come last."""
    return _layout(earlier or _EMPTY).render(features)


@lru_cache(maxsize=8)
def _layout(text: str) -> "_Layout":
    """A batch writes after every landing, so the text is taken apart once."""
    try:
        return _Layout(text)
    except (ValueError, LookupError):  # not an array of features, so there is no formatting to keep
        return _Layout(_EMPTY)


class _Piece(NamedTuple):
    """A member or an item, with the space and comments around it."""

    before: str
    text: str
    lead: str = ""  # between it and its comma
    remark: str = ""  # the comment that ends its line


class _Brackets:
    """An object or an array as pieces of text, which can be joined again with some changed, gone or added."""

    def __init__(self, text: str, plain: str, start: int) -> None:
        self.members = list(members(plain, start))
        self.pieces: list[_Piece] = []
        self._trailing_comma = False
        at = start + 1
        for member in self.members:
            gap = _GAP.match(text, member.end)
            assert gap
            self.pieces.append(_Piece(text[at : member.start], text[member.start : member.end], *gap.groups("")))
            self._trailing_comma = gap[1] is not None
            at = gap.end()
        self.end = at + len(plain[at:].split("]" if plain[start] == "[" else "}", 1)[0]) + 1
        self._opening, self.closing = text[start], text[at : self.end]

    def joined(self, pieces: Sequence[_Piece]) -> str:
        parts = [self._opening]
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            comma = f"{piece.lead}," if following or self._trailing_comma else ""
            ends_line = (following.before if following else self.closing).startswith(("\n", "\r"))
            parts += [piece.before, piece.text, comma, piece.remark, "\n" if piece.remark and not ends_line else ""]
        return "".join(parts) + self.closing

    def space(self, default: str) -> str:
        """What should stand before a new piece."""
        before = self.pieces[-1].before if self.pieces else default
        found = re.search(r"\r?\n[ \t]*(?=[^\n]*\Z)", before)
        return found[0] if found else " " * (before != "" if len(self.pieces) > 1 else default != "")


class _Layout:
    def __init__(self, text: str) -> None:
        self._text, self._plain = text, blanked(text)
        json.loads(self._plain, strict=False)
        start = len(self._plain) - len(self._plain.lstrip())
        if self._plain[start] == "{":
            start = {member.key: member.value_start for member in members(self._plain, start)}["features"]
        if self._plain[start] != "[":
            raise ValueError("the features are not an array")
        self._array = _Brackets(text, self._plain, start)
        self._head, self._tail = text[:start], text[self._array.end :]
        self._ids = [_id_of(member.value) for member in self._array.members]
        self._ascii = text.removeprefix("\ufeff").isascii() and bool(re.search(r"\\u(?!00[01])[0-9a-fA-F]{4}", text))
        self._newline = "\r\n" if "\r\n" in text else "\n"
        indents = re.findall(r'\n([ \t]+)(?=["{])', self._plain[:2000])
        self._step = min(indents, key=len, default="  ")
        self._colon = ":" if re.search(r'":[^\s]', text[:2000]) and '": ' not in text[:2000] else ": "
        if not self._array.pieces and "\n" not in self._array.closing:
            self._array.closing = self._newline + self._step * bool(self._head.strip()) + "]"
        self._written: dict[str, tuple[Feature, _Piece]] = {}

    def render(self, features: Sequence[Feature]) -> str:
        by_id = {feature.id: feature for feature in features}
        pieces = [self._piece(by_id.pop(name), at) for at, name in enumerate(self._ids) if name and name in by_id]
        pieces += [self._piece(feature, None) for feature in by_id.values()]
        return f"{self._head}{self._array.joined(pieces)}{self._tail}"

    def _piece(self, feature: Feature, at: int | None) -> _Piece:
        known = self._written.get(feature.id)
        if known is None or (known[0] is not feature and known[0] != feature):
            if at is None:
                piece = self._new(feature)
            else:
                piece = self._array.pieces[at]._replace(text=self._edited(feature, self._array.members[at]))
            known = self._written[feature.id] = feature, piece
        return known[1]

    def _new(self, feature: Feature) -> _Piece:
        space = self._array.space(self._newline + self._step * (1 + bool(self._head.strip("\ufeff \r\n"))))
        spread = not self._array.pieces or "\n" in self._array.pieces[-1].text
        return _Piece(space, self._dumped(_entry(feature), (space or self._newline) if spread else ""))

    def _edited(self, feature: Feature, item: Member) -> str:
        old, wanted = _Brackets(self._text, self._plain, item.start), _entry(feature)
        space, pieces, stale = old.space(self._colon[1:]), [], values.results(item.value).keys() - wanted.keys()
        for member, piece in zip(old.members, old.pieces, strict=True):
            key = member.key
            is_aside = key in values.YIELDING.values()
            ours = key in wanted if key in values.SHARED_NAMES else key in Feature.model_fields or is_aside
            if key in stale:
                continue
            if ours and not _says(key, member.value, feature):
                value = wanted.get(key, [] if isinstance(getattr(feature, key, None), tuple) else None)
                piece = piece._replace(
                    text=piece.text[: member.value_start - member.start] + self._dumped(value, space)
                )
            # A field under another name, such as `status`, gives way to the native one.
            if ours or key in wanted or not meaning_of(key):
                pieces.append(piece)
        for key, value in wanted.items():
            if key not in item.value:
                pieces.append(_Piece(space, f"{self._dumped(key, '')}{self._colon}{self._dumped(value, space)}"))
        return old.joined(pieces)

    def _dumped(self, value: Any, space: str) -> str:
        """On one line, unless `space` holds the line break and indent at which the value starts."""
        if "\n" not in space:
            return json.dumps(value, ensure_ascii=self._ascii, separators=("," + self._colon[1:], self._colon))
        text = json.dumps(value, ensure_ascii=self._ascii, indent=self._step, separators=(",", self._colon))
        return text.replace("\n", space)


def _id_of(entry: Any) -> str | None:
    return values.name(entry["id"]) if isinstance(entry, dict) and entry.get("id") is not None else None


def _entry(feature: Feature) -> dict[str, Any]:
    """The fields that say something, in the native order, with the state always among them."""
    entry = feature.model_dump(mode="json", exclude_defaults=True) | {"state": feature.state}
    for name, trust in (("verification", Trust.EITHER), ("holdout", Trust.COMMAND)):
        if name in entry and command_in(entry[name], trust) != entry[name]:
            entry[name] = f"$ {entry[name]}"  # or it would be read back as prose
    for name, aside in values.YIELDING.items():
        if f"{name}_in_list" in entry:
            entry |= {aside: entry[name]} if name in entry else {}
            entry[name] = entry.pop(f"{name}_in_list")
    for name in ("priority", "estimate"):
        if name in entry and entry[name] == int(entry[name]):
            entry[name] = int(entry[name])
    return {name: entry[name] for name in Feature.model_fields if name in entry} | entry


def _says(key: str, written: Any, feature: Feature) -> bool:
    """Whether a value, as the user wrote it, still says what the feature holds."""
    if key == "state" or key in values.SHARED_NAMES or key in values.YIELDING.values():
        return bool(written == _entry(feature).get(key))
    value = getattr(feature, key)
    if values.is_empty(written):
        return values.is_empty(value) or value is False
    if key == "verification":
        commands, prose = split_commands(written, Trust.EITHER)
        return not prose and all_of(commands) == value
    try:
        return bool(values.READERS[key](written) == value)
    except ValueError:
        return False
