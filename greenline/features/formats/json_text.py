"""JSON and JSON Lines, with comments and trailing commas, and the places of their values in the text."""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from greenline.features.source import BOM, MAX_DEPTH, MAX_VALUES, TOO_DEEP, Entry, Findings
from greenline.features.values import Written

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_COMMENT = r"//[^\n]*+|#[^\n]*+|/\*(?:.*?\*/|.*)"
_IGNORED = re.compile(
    rf'((?:{_STRING}|[^"/#,]++|,(?!(?:\s++|{_COMMENT})*+[\]}}])|/(?![/*]))*+)({_COMMENT}|,|".*|\Z)', re.DOTALL
)
_BRACKET = re.compile(rf'(?:{_STRING}|[^"\[\]{{}}]++)*+([\[\]{{}}]|".*|\Z)', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")
_SPACE = re.compile(r"\s*")
_PLAIN = json.JSONDecoder(strict=False, parse_float=Written)
_JSON5_BYTES = 100_000  # its parser needs seconds for more

_CURES = {
    "Expecting ',' delimiter": "a comma or a closing bracket is missing before this, or a quote in text lacks its \\",
    "Expecting ':' delimiter": "a colon is missing after a name",
    "Expecting property name": "a name in double quotes should stand here",
    "Expecting value": "a value should stand here, and text needs straight double quotes",
    "Unterminated string": "this text has no closing quote",
    "Invalid \\": "a backslash in text must be doubled",
}


class Member(NamedTuple):
    """One member of an object, or item of an array, by its offsets."""

    key: str
    start: int
    value_start: int
    end: int
    value: Any


def blanked(text: str) -> str:
    """Plain JSON of the same length: a BOM, comments and trailing commas become spaces."""

    def blank(found: re.Match[str]) -> str:
        return found[0] if found[2].startswith('"') else found[1] + re.sub(r"[^\r\n]", " ", found[2])

    return _IGNORED.sub(blank, " " + text[1:] if text.startswith(BOM) else text)


def members(text: str, start: int) -> Iterator[Member]:
    """What the object or array at `start` holds. The text is blanked, and known to be valid."""
    at = _skip(_GAP, text, start + 1)
    while text[at] not in "]}":
        key, value_start = "", at
        if text[start] == "{":
            key, after = _PLAIN.raw_decode(text, at)
            value_start = _skip(_GAP, text, after)
        value, end = _PLAIN.raw_decode(text, value_start)
        yield Member(key, at, value_start, end, value)
        at = _skip(_GAP, text, end)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


class _Document:
    def __init__(self, text: str) -> None:
        self.text = blanked(text)

    @cached_property
    def _breaks(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

    def line_at(self, offset: int) -> int:
        return bisect_left(self._breaks, offset) + 1

    def object_starts(self, findings: Findings) -> list[int]:
        """In the order in which the objects close, which is that in which the decoder makes them."""
        starts: list[int] = []
        opened: list[int] = []
        for found in _BRACKET.finditer(self.text):
            if found[1] in ("[", "{"):
                opened.append(found.start(1))
                if len(opened) > MAX_DEPTH:
                    findings.refuse(self.line_at(opened[-1]), TOO_DEEP)
            elif opened and found[1] in ("]", "}") and self.text[start := opened.pop()] == "{":
                starts.append(start)
        return starts


class _Object(Entry):
    """Finds its lines only when a message needs them."""

    def __init__(self, pairs: list[tuple[str, Any]], document: _Document, start: int) -> None:
        dict.__init__(self, pairs)
        self._document, self._start = document, start
        if len(self) < len(pairs):
            self.repeated = tuple(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)

    @cached_property
    def _offsets(self) -> dict[str | None, int]:
        return {member.key: member.start for member in members(self._document.text, self._start)}

    def line_of(self, key: str | None = None) -> int | None:
        return self._document.line_at(self._offsets.get(key, self._start) if key else self._start)


def parse(text: str, findings: Findings) -> Any:
    """Several values in a row, as in JSON Lines, give a list."""
    document = _Document(text)
    if text.count(",") + text.count("[") + text.count("{") > MAX_VALUES:
        findings.refuse(None, f"holds more than {MAX_VALUES:,} values, which is the limit. Split it.")
    starts = iter(document.object_starts(findings))
    decoder = json.JSONDecoder(
        strict=False, parse_float=Written, object_pairs_hook=lambda pairs: _Object(pairs, document, next(starts, 0))
    )
    values, at = [], _skip(_SPACE, document.text, 0)
    try:
        while at < len(text):
            value, at = decoder.raw_decode(document.text, at)
            values.append(value)
            at = _skip(_SPACE, document.text, at)
    except json.JSONDecodeError as error:
        if (relaxed := _json5(text)) is not None:
            return relaxed
        _refuse_syntax(document, error, findings)
    except ValueError:
        findings.refuse(document.line_at(at), "holds a number with thousands of digits. Put it in quotes.")
    return values[0] if len(values) == 1 else values


def _json5(text: str) -> Any:
    """Single quotes and bare names, as in a JavaScript file. Its entries know no lines."""
    if len(text) > _JSON5_BYTES or not re.search(r"[{,]\s*(?:'|\w+\s*:)", text):
        return None
    import json5

    try:
        return json5.loads(text.removeprefix(BOM), object_pairs_hook=Entry, allow_duplicate_keys=False)
    except (ValueError, RecursionError):
        return None


def _refuse_syntax(document: _Document, error: json.JSONDecodeError, findings: Findings) -> None:
    """In JSON Lines every broken line is named; otherwise nothing after the first fault can be trusted."""
    rows = [(number, row) for number, row in enumerate(document.text.split("\n"), 1) if row.strip()]
    if len(rows) > 1 and all(row.lstrip().startswith("{") for _, row in rows):
        for number, row in rows:
            try:
                _PLAIN.decode(row)
            except json.JSONDecodeError as broken:
                findings.fault(number, _explained(broken))
        findings.settle()
    findings.refuse(min(error.lineno, rows[-1][0]), _explained(error))


def _explained(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos : error.pos + 200].strip()
    if not rest:
        return "broken JSON: it ends before its brackets close. Was it cut off?"
    if re.match(r"<{7}|={7}|>{7}", rest):
        return "broken JSON: a merge conflict's marker stands here. Resolve the conflict."
    cure = next((cure for start, cure in _CURES.items() if error.msg.startswith(start)), error.msg.lower())
    return f"broken JSON at column {error.colno}, near `{rest.splitlines()[0][:30]}`: {cure}."
