"""Scripts: what the stand-in sees of a request, and what it is told to answer."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from greenline.testing.cache import pictures_in

Failure = Literal["throttled", "overloaded", "quota", "key", "model", "context", "server", "cut"]


@dataclass(frozen=True)
class Seen:
    """A request, in the same form for every wire format."""

    model: str
    system: str
    tools: tuple[str, ...]
    messages: tuple[tuple[str, str], ...]  # role (user, assistant or tool) and text
    body: dict[str, Any] = field(repr=False)
    schema: dict[str, Any] | None = field(default=None, repr=False)  # where the server is asked to enforce one
    provider: str = "openai"

    @property
    def feature(self) -> str | None:
        asked = "\n".join(text for role, text in self.messages if role == "user")
        found = re.search(r"^# Feature (.+)$", asked, re.M)
        return found[1] if found else None

    @property
    def role(self) -> str | None:
        """Each role's prompt begins by naming it."""
        found = re.search(r"You are (?:an?|the) (\w+)", self.system)
        return found[1] if found else None

    @property
    def turn(self) -> int:
        """How many replies the conversation holds."""
        return sum(role == "assistant" for role, _ in self.messages)

    @property
    def last(self) -> str:
        return self.messages[-1][1]

    @property
    def pictures(self) -> tuple[bytes, ...]:
        """The image files in the whole conversation, oldest first."""
        return pictures_in(self.body)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, dict[str, Any] | str], ...] = ()  # arguments given as text are sent as they are
    status: int = 200  # any other makes `text` an error's message
    retry_after: float | None = None
    stop: Literal["end", "length", "refused"] = "end"
    failure: Failure | None = None
    hold: Callable[[], object] | None = None  # called once the reply has begun; the rest follows when it returns
    body: Any = None  # sent as it is, with `status`, in place of all the above

    def __add__(self, other: "Reply") -> "Reply":
        """Parallel calls."""
        return Reply(self.text + other.text, self.calls + other.calls)


Script = Callable[[Seen], Reply]
"""Called on a thread of its own for each request, so it may block."""


def say(text: str) -> Reply:
    return Reply(text)


def call(tool: str, /, **arguments: Any) -> Reply:
    return Reply(calls=((tool, arguments),))


def fail(failure: Failure, retry_after: float | None = None) -> Reply:
    """An error as the provider words it. `cut` is a stream that stops before the reply's end."""
    return Reply("This reply never" if failure == "cut" else "", failure=failure, retry_after=retry_after)


def by_feature(replies: Mapping[str, Sequence[Reply]]) -> Script:
    """Each feature's replies in order, and then "Done." It keeps no state, so a resumed conversation works.

    The replies are not for the challenger, which finds nothing.
    """

    def script(seen: Seen) -> Reply:
        own = () if seen.role == "challenger" else replies.get(seen.feature or "", ())
        return own[seen.turn] if seen.turn < len(own) else say("Done.")

    return script
