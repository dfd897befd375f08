"""Reads the time at which a provider or a coding program says that its limit ends."""

import calendar
import contextlib
import re
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

_LEAD = r"(?:resets?|try again|retry|regain access|available again|until)\b"
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d+(?:\.\d+)?) ?(ms|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)(?![a-z])"
_AFTER = re.compile(rf"{_LEAD} (?:in|after) ((?:{_AMOUNT}(?:,? (?:and )?)?)+)", re.I)
_EPOCH = re.compile(rf"(?:limit reached\||{_LEAD}(?: at)?:? )(\d{{10}})\b", re.I)
_ISO = re.compile(
    rf"{_LEAD}\D{{0,8}}(\d{{4}}-\d\d-\d\d)(?:T| at | )(\d\d:\d\d(?::\d\d)?)[.\d]*(Z|[+-]\d\d:\d\d)?", re.I
)
_CLOCK = re.compile(
    rf"{_LEAD} (?:at |on )?(?:(?P<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*,? (?:at )?)?"
    r"(?:(?P<month>[a-z]{3})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? (?:\d{4},? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?=:\d\d| ?[ap]m)(?::(?P<minute>\d\d))? ?(?P<half>[ap]m)?",
    re.I,
)
_ZONE = re.compile(r" ?\(?(UTC|[A-Z]\w+(?:/[\w+-]+)+)")


def reset_time(words: str, now: float) -> float | None:
    """None if the words name no time after `now`. A time with no zone is in this machine's."""
    with contextlib.suppress(ValueError, LookupError, OverflowError):  # no such day, month or zone
        reset = _read(" ".join(words.split()), now)
        return reset if reset and reset > now else None
    return None


def _read(words: str, now: float) -> float | None:
    if found := _EPOCH.search(words):
        return float(found[1])
    if found := _AFTER.search(words):
        amounts = re.findall(_AMOUNT, found[1].lower())
        return now + sum(float(number) * _UNITS.get(unit, _UNITS[unit[0]]) for number, unit in amounts)
    if found := _ISO.search(words):
        moment = datetime.fromisoformat(f"{found[1]}T{found[2]}{(found[3] or '').upper()}")
        return moment.replace(tzinfo=moment.tzinfo or _zone(words[found.end() :])).timestamp()
    if not (found := _CLOCK.search(words)):
        return None
    today, hour = datetime.fromtimestamp(now, _zone(words[found.end() :])), int(found["hour"])
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    moment = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if found["month"]:
        month = list(calendar.month_abbr).index(found["month"].title())
        return moment.replace(year=today.year + (month < today.month), month=month, day=int(found["day"])).timestamp()
    period = timedelta(days=7 if found["weekday"] else 1)
    if found["weekday"]:
        moment += timedelta(days=(_WEEKDAYS.index(found["weekday"].lower()) - today.weekday()) % 7)
    # A time that has only just passed is a reset that is late, and not the next one.
    return (moment + period if moment < today - timedelta(minutes=10) else moment).timestamp()


def _zone(rest: str) -> tzinfo | None:
    found = _ZONE.match(rest)
    return None if found is None else UTC if found[1] == "UTC" else ZoneInfo(found[1])
