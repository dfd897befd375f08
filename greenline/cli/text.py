"""Text for the terminal. What models and users wrote can never act as an escape code."""

import re
import sys

from greenline import shortening

_CONTROL = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Colour codes are dropped, and other control characters are shown as escapes."""
    return _CONTROL.sub(lambda found: "" if len(found[0]) > 1 else ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def shortened(text: str, width: int) -> str:
    """On one line, and cut between words where there is more than one."""
    return shortening.shortened(plain(text), width)


def abridged(text: str, most: int) -> str:
    """Return the text on one line, less the last sentences of a long one."""
    return shortening.whole_sentences(plain(text), most)


def error(text: str) -> None:
    print("error: " + plain(text).replace("\n", "\n       "), file=sys.stderr)


def note(text: str) -> None:
    print("note: " + plain(text).replace("\n", "\n      "), file=sys.stderr)


def count(number: int | None) -> str:
    if number is None:
        return "unknown"
    return f"{number / 1e6:.1f}M" if number >= 1e6 else f"{number / 1e3:.1f}k" if number >= 1e3 else str(number)


def dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )
