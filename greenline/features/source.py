"""A file that a user wrote: its text, the limits on it, and what is wrong with it, by line."""

import json
import logging
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from greenline.errors import Refusal, suggestion

MAX_BYTES = 64 << 20
MAX_DEPTH = 64
MAX_FEATURES = 100_000
MAX_VALUES = 5_000_000  # with YAML's aliases expanded
TOO_DEEP = f"values nest more than {MAX_DEPTH} deep, which is the limit. Flatten the list."
BOM = "\ufeff"
STDIN = Path("-")

_SHOWN = 200

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # It takes an empty file for one that it cannot decode.


class Entry(dict[str, Any]):
    """An object, a row or a checklist's item, which knows where it stands in its file."""

    line: int | None = None
    repeated: tuple[str, ...] = ()  # keys that it holds more than once

    def __init__(self, values: Any = (), line: int | None = None) -> None:
        super().__init__(values)
        self.line = line
        self.lines: dict[str, int] = {}

    def line_of(self, key: str | None = None) -> int | None:
        return self.lines.get(key or "", self.line)


class Findings:
    """Gathers faults, so that the user sees them all at once, and warnings."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.unfit = ""  # why the file can be shown, and not run
        self._compared = 0
        self._faults: list[tuple[int | None, str]] = []
        self._warnings: dict[str, tuple[int | None, dict[str, None]]] = {}

    def fault(self, line: int | None, text: str) -> None:
        self._faults.append((line, text))

    def warn(self, line: int | None, text: str, subject: str = "") -> None:
        """Warnings with one text are told once, with all their subjects."""
        self._warnings.setdefault(text, (line, {}))[1].update({subject: None} if subject else {})

    def refuse(self, line: int | None, text: str) -> NoReturn:
        """A fault after which the file cannot be read any further."""
        self.fault(line, text)
        raise self._refusal()

    def settle(self) -> None:
        if self._faults:
            raise self._refusal()

    def suggestion(self, word: str, among: Collection[str], but: str | None = None) -> str:
        """Each costs a search, so a file with a great many slips gets them for the first alone."""
        self._compared += len(among)
        return suggestion(word, {*among} - {but}) if self._compared <= MAX_FEATURES else ""

    @property
    def warnings(self) -> tuple[str, ...]:
        return tuple(
            self._placed(line, f"{some(list(subjects), 20)}: {text}" if subjects else text)
            for text, (line, subjects) in list(self._warnings.items())[:_SHOWN]
        )

    def _refusal(self) -> Refusal:
        shown = [self._placed(*fault) for fault in sorted(self._faults[:_SHOWN], key=lambda fault: fault[0] or 0)]
        more = len(self._faults) - len(shown)
        return Refusal(*shown, *([f"{self.name} has {more:,} more faults."] if more else []))

    def _placed(self, line: int | None, text: str) -> str:
        return f"{self.name}:{line}: {text}" if line else f"{self.name}: {text}"


def read_text(path: Path, findings: Findings, limit: int = MAX_BYTES) -> str:
    """The text of a file, or of standard input for `-`."""
    try:
        with open(sys.stdin.fileno() if path == STDIN else path, "rb", closefd=path != STDIN) as file:
            data = file.read(limit + 1)
    except OSError as error:
        findings.refuse(None, f"cannot be read: {error.strerror}.")
    if len(data) > limit:
        findings.refuse(None, f"is larger than {limit >> 20} MB, which is the limit. Split it.")
    return text_of(data, findings)


def text_of(data: bytes, findings: Findings) -> str:
    """The one place where a user's bytes become text, whether they come from a file or from the page."""
    from bs4.dammit import UnicodeDammit

    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    text, encoding = decoded.unicode_markup or "", decoded.original_encoding
    if text and not str(encoding).startswith("utf"):
        findings.warn(None, f"is not UTF-8, so it was read as {encoding}. If letters look wrong, save it as UTF-8.")
    if "\0" in text:
        findings.refuse(None, "is not a text file. Save it as UTF-8; from a spreadsheet, as CSV.")
    return text


def named(path: Path) -> str:
    """A file as messages name it."""
    if path == STDIN:
        return "standard input"
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def some(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shown(value: Any) -> str:
    """A value as a message quotes it."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 60 else text[:59] + "…"
