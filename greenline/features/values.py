"""Reads one value as people type it. Each reader raises ValueError with what it expected."""

import contextlib
import math
import re
from collections.abc import Callable
from typing import Any
from unicodedata import normalize

from greenline.features.commands import Trust, command_in
from greenline.features.feature import FollowUp
from greenline.features.fields import folded, meaning_of, says_nothing, state_named
from greenline.features.proof import Proof
from greenline.features.review import RISKS, Criterion

SHARED_NAMES = (
    "needs",
    "review",
    "dropped",
    "dropped_because",
    "cancelled",
    "follow_up",
    "ordered_by",
    "commits",
    "listed_in",
    "risk",
    "criteria",
    "relies_on",
)
# A user's list may well have these fields itself. It then keeps them, and ours go under the second name.
YIELDING = {"risk": "greenline_risk", "criteria": "greenline_criteria"}
MAX_ID = 200
MAX_COMMAND = 100_000  # Linux passes no longer argument to a shell

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_DATE = re.compile(r"\b(?:\d{1,4}([-/.])\w{1,3}\1\d{2,4}|\d\d?,? \d{4}\b)")
_LEVELS = (
    "critical urgent highest blocker|high must musthave hoch haute alta|medium normal should shouldhave mittel moyenne "
    "media|low could niedrig basse baja|lowest"
)
_RANKS = {word: float(rank) for rank, words in enumerate(_LEVELS.split("|")) for word in words.split()}
_MINUTES = {"": 1, "s": 1 / 60, "m": 1, "h": 60, "d": 480, "w": 2400}  # of working days and weeks
_UNIT = r"(s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:(?:ou)?rs?)?|(d)(?:ays?)?|(w)(?:eeks?)?"
_SPAN = rf"(\d+(?:\.\d+)?|\.\d+)\s*(?:{_UNIT})"


class Written(float):
    """A number that keeps its spelling, since the ids 1.1 and 1.10 differ."""

    spelling: str

    def __new__(cls, spelling: str) -> "Written":
        number = super().__new__(cls, spelling)
        number.spelling = spelling
        return number


def is_empty(value: Any) -> bool:
    return value is None or value in ([], {}, ()) or (isinstance(value, str) and not value.strip())


def text(value: Any) -> str:
    if isinstance(value, str):
        return str(storable(value.replace("\0", ""))).replace("\r\n", "\n").strip()
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value.spelling if isinstance(value, Written) else str(value)
    raise ValueError("text")


def lines(value: Any) -> str:
    """Text, or a list of lines."""
    return "\n".join(text(line) for line in value if line is not None) if isinstance(value, list) else text(value)


def name(value: Any) -> str:
    try:
        words = " ".join(normalize("NFC", text(value)).split())
    except ValueError:
        raise ValueError("a name or a number") from None
    if len(words) > MAX_ID or _CONTROL.search(words):
        raise ValueError(f"a name of at most {MAX_ID} characters, with no control character")
    return words


def names(value: Any) -> tuple[str, ...]:
    """What a field of dependencies holds. A string stays whole: only the list's ids tell where to split it."""
    if isinstance(value, dict) and isinstance(value.get("nodes"), list):  # as GitHub's API wraps a list
        value = value["nodes"]
    try:
        found = [_link(item) if isinstance(item, dict) else text(item) for item in _listed(value)]
    except ValueError:
        raise ValueError("a list of ids") from None
    return tuple(item for item in found if item)


def _link(link: dict[str, Any]) -> str:
    fields = {folded(key): value for key, value in link.items()}
    if folded(str(fields.get("type") or fields.get("dependencytype"))) not in ("blocks", "blockedby", "none"):
        return ""
    ids = [value for key, value in link.items() if meaning_of(key) == "id"]
    return text(fields.get("dependsonid") or fields.get("number") or next(iter(ids), None))


def globs(value: Any) -> tuple[str, ...]:
    items = re.split(r"[,;\n](?![^{}]{0,200}\})", value) if isinstance(value, str) else _listed(value)
    if not all(isinstance(item, str) for item in items):
        raise ValueError('a list of globs, such as ["src/**"]')
    return tuple(glob for item in items if (glob := text(item).strip("`")))


def _listed(value: Any) -> list[Any]:
    return [item for item in value if item is not None] if isinstance(value, list) else [value]


def flag(value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if isinstance(value, str | int) and (state := state_named(str(value))):
        return state == "passing"
    if isinstance(value, str) and _DATE.search(value):  # a tracker says when an item was completed or archived
        return True
    raise ValueError("true or false")


def _number(value: Any) -> float | None:
    try:
        digits = re.sub(r"(?<=\d)[, ](?=\d{3}(?!\d))", "", normalize("NFKC", text(value)).replace("−", "-"))
        number = float(digits.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def priority(value: Any) -> float | None:
    if isinstance(value, str) and says_nothing(value):
        return None
    if (number := _number(value)) is not None:
        return number
    if isinstance(value, str):
        if level := re.match(r"\W*p?(\d{1,9})\b(?![.,]\d)", value, re.IGNORECASE):
            return float(level[1])
        if folded(value) in _RANKS:
            return _RANKS[folded(value)]
    raise ValueError("a number, or a word such as high, medium, low or P1")


def minutes(value: Any) -> float | None:
    if isinstance(value, str) and says_nothing(value):
        return None
    if isinstance(value, str) and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", value):
        raise ValueError("a number with no point between its thousands")
    number = _number(value)
    if number is None and isinstance(value, str) and len(value) < 40:
        words = re.sub(r",(?=\d\d?(?!\d))", ".", value.strip(" ~").lower())
        if re.fullmatch(rf"(?:{_SPAN}\s*)+", words):
            number = sum(float(amount) * _MINUTES["".join(unit)] for amount, *unit in re.findall(_SPAN, words))
    if number is None or not 0 <= number < 1e9:
        raise ValueError("a number of minutes that is not negative, or a span such as 1h 30m")
    return number


def command(value: Any) -> str | None:
    if isinstance(value, str) and says_nothing(value):
        return None
    if isinstance(value, str) and (found := command_in(text(value), Trust.COMMAND)):
        return found
    raise ValueError("a shell command (put backticks around one that reads like a sentence)")


def evidence(value: Any) -> str:
    """Other tools keep lists and objects here. None of it is believed, so any form will do."""
    if isinstance(value, list | dict):
        return "; ".join(map(evidence, value.values() if isinstance(value, dict) else value))
    return text(value if isinstance(value, str) else str(value))


def proof(value: Any) -> Proof:
    try:
        return Proof.model_validate(storable(value))
    except ValueError:
        raise ValueError("as the verifier wrote it (remove it, and the feature is proved again)") from None


def results(entry: dict[str, Any]) -> dict[str, Any]:
    """Those of our fields whose names other tools use too, where they are as the verifier writes them."""
    state, found = entry.get("state"), dict[str, Any]()
    if state == "blocked" and entry.get("needs") in ("approval", "answer"):
        found["needs"] = entry["needs"]
    has_landed = any(entry.get(key) for key in ("proof", "follow_up", "dropped"))
    for key in ("review", "ordered_by", *["commits", "relies_on"] * has_landed) if state else ():
        if isinstance(entry.get(key), list) and all(isinstance(line, str) for line in entry[key]):
            found[key] = storable(entry[key])
    for key, kind in (("dropped", bool), ("cancelled", bool), ("dropped_because", str), ("listed_in", str)):
        if isinstance(entry.get(key), kind):
            found[key] = storable(entry[key])
    if has_landed or "needs" in found:
        found |= _risk_and_criteria(entry)
    with contextlib.suppress(KeyError, ValueError):
        found["follow_up"] = FollowUp.model_validate(storable(entry["follow_up"]))
    return found


def _risk_and_criteria(entry: dict[str, Any]) -> dict[str, Any]:
    """Return them under the names that they have in the entry."""
    risk, criteria = (aside if aside in entry else name for name, aside in YIELDING.items())
    found = {risk: entry[risk]} if entry.get(risk) in RISKS else {}
    with contextlib.suppress(KeyError, TypeError, ValueError):
        found[criteria] = [Criterion.model_validate(each) for each in storable(entry[criteria])]
    return found


def storable(value: Any) -> Any:
    """The value in the plain types that the log and JSON can both hold."""
    match value:
        case str():
            return value if value.isascii() and "\0" not in value else _UNSTORABLE.sub("\ufffd", value)
        case dict():
            return {storable(key): storable(item) for key, item in value.items()}
        case list():
            return [storable(item) for item in value]
        case float():
            return float(value) if math.isfinite(value) else text(value)
        case int() if abs(value) >= 1 << 63:
            return str(value)
    return value


# The native fields that are read from one value, with no regard to the entry's others.
READERS: dict[str, Callable[[Any], Any]] = {
    "id": name,
    "priority": priority,
    "estimate": minutes,
    "holdout": command,
    "evidence": evidence,
    "proof": proof,
    **dict.fromkeys(("behavior", "blocker"), lines),
    **dict.fromkeys(("depends_on", "parts"), names),
    **dict.fromkeys(("scope", "may_edit"), globs),
    **dict.fromkeys(("kind", "flow", "model"), text),
    **dict.fromkeys(("unverified", "requested"), flag),
}
