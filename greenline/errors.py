"""The one exception that users are meant to see."""

from collections.abc import Collection, Iterable


class Refusal(Exception):
    """Bad input or set-up. Each fault names the thing, the cause and the next step."""

    def __init__(self, *faults: str) -> None:
        super().__init__(*faults)
        self.faults = faults

    def __str__(self) -> str:
        return "\n".join(self.faults)


def suggestion(word: str, known: Iterable[str]) -> str:
    """` (did you mean X?)` for the nearest known word, or nothing."""
    from difflib import get_close_matches

    by_case = {name.lower(): name for name in known}
    near = get_close_matches(word.lower(), by_case, n=1)
    return f" (did you mean {by_case[near[0]]}?)" if near else ""


def named(things: Collection[str]) -> str:
    first = sorted(things)[:3]
    return ", ".join(first) + (f" and {len(things) - 3} more" if len(things) > 3 else "")
