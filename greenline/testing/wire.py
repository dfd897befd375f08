"""What the stand-in needs of a wire format."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

from greenline.models.caching import cache_rules
from greenline.models.providers import Choice
from greenline.testing.cache import Bill, Prompt
from greenline.testing.script import Failure, Reply, Seen

Json = dict[str, Any]


class Invalid(Exception):
    """A request that the real service refuses."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def require(condition: object, message: str, status: int = 400) -> None:
    if not condition:
        raise Invalid(message, status)


class Exchange(ABC):
    """One request, and its answer, in one provider's format."""

    failures: ClassVar[dict[Failure, tuple[int, str]]]  # status and message

    def __init__(self, provider: str, model: str, body: Json, streamed: bool) -> None:
        self.provider, self.model, self.body, self.streamed = provider, model, body, streamed
        self.rules = cache_rules(Choice(provider, model))

    @abstractmethod
    def check(self) -> None:
        """Raises Invalid."""

    @abstractmethod
    def seen(self) -> Seen: ...

    @abstractmethod
    def prompt(self) -> Prompt: ...

    @abstractmethod
    def output_limit(self) -> int | None: ...

    @abstractmethod
    def whole(self, reply: Reply, bill: Bill) -> Json: ...

    @abstractmethod
    def stream(self, reply: Reply, bill: Bill) -> Iterator[Json | str]:
        """The server-sent events. The first two never hold the reply's end."""

    @abstractmethod
    def opening_bill(self, bill: Bill) -> Bill | None:
        """What the first two events report."""

    @abstractmethod
    def error(self, status: int, message: str, reply: Reply) -> tuple[Json, dict[str, str]]:
        """The body and the headers."""


def text_of(content: Any) -> str:
    """A message's content may be text, or a list of parts."""
    return (
        content if isinstance(content, str) else "\n\n".join(part["text"] for part in content or () if "text" in part)
    )


def written(arguments: Json | str) -> str:
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text: str) -> tuple[str, str]:
    """Streams split text anywhere."""
    return text[: len(text) // 2], text[len(text) // 2 :]


def retry_header(reply: Reply) -> dict[str, str]:
    return {} if reply.retry_after is None else {"retry-after": f"{reply.retry_after:g}"}
