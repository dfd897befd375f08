"""Scripts: what the stand-in sees of a request, and what it is told to answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Seen:
    """A request, in the same form for every wire format."""

    model: str
    system: str
    tools: tuple[str, ...]
    messages: tuple[tuple[str, str], ...]  # role (user, assistant or tool) and text
    body: dict[str, Any] = field(repr=False)

    @property
    def feature(self) -> str | None:
        found = re.search(r"^# Feature (.+)$", self.messages[0][1], re.M)
        return found[1] if found else None

    @property
    def turn(self) -> int:
        """How many replies the conversation holds."""
        return sum(role == "assistant" for role, _ in self.messages)

    @property
    def last(self) -> str:
        return self.messages[-1][1]


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any]], ...] = ()
    status: int = 200  # any other makes `text` an error's message
    retry_after: float | None = None

    def __add__(self, other: "Reply") -> "Reply":
        """Parallel calls."""
        return Reply(self.text + other.text, self.calls + other.calls)


Script = Callable[[Seen], Reply]
"""Called on a thread of its own for each request, so it may block."""


def say(text: str) -> Reply:
    return Reply(text)


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=((tool, arguments),))


def by_feature(replies: Mapping[str, Sequence[Reply]]) -> Script:
    """Each feature's replies in order, and then "Done." It keeps no state, so a resumed conversation works."""

    def script(seen: Seen) -> Reply:
        own = replies.get(seen.feature or "", ())
        return own[seen.turn] if seen.turn < len(own) else say("Done.")

    return script
