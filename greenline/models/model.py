"""What every provider is asked, and what it answers."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal, Protocol

from greenline.models.pictures import Picture
from greenline.models.usage import Usage
from greenline.record import Record
from greenline.settings import Effort

Stop = Literal["end", "length", "refused", "malformed"]


class ToolSpec(Record):
    name: str
    description: str
    parameters: dict[str, Any]


class ToolCall(Record):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    fault: str | None = None  # why the arguments could not be read


class ToolResult(Record):
    call_id: str
    name: str
    text: str
    failed: bool = False
    pictures: tuple[Picture, ...] = ()


class Message(Record):
    """A user's text, a model's reply, or the results of all of a reply's calls."""

    role: Literal["user", "assistant", "tool"]
    text: str = ""
    pictures: tuple[Picture, ...] = ()  # only a user's message has any
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()
    stop: Stop = "end"
    # The reply in its provider's own JSON, with signatures and thinking. Only `author` gets it back.
    native: Any = None
    author: str | None = None

    @property
    def all_pictures(self) -> tuple[Picture, ...]:
        """The message's own pictures, and those of its tool results."""
        return (*self.pictures, *(picture for result in self.results for picture in result.pictures))


class Request(Record):
    """In cache order, from most to least shared."""

    tools: tuple[ToolSpec, ...] = ()
    system: tuple[str, ...] = ()
    messages: tuple[Message, ...]
    result_schema: dict[str, Any] | None = None
    max_output: int = 16000
    fit_output: bool = False  # `max_output` is not the user's own figure, so a model that allows less gets less
    effort: Effort | None = None
    temperature: float | None = None
    long_cache: bool = False  # commands between calls may outlast the short cache lifetime
    after_summary: bool = False  # explains a cache miss; no provider sees it

    @property
    def system_text(self) -> str:
        """The system texts as one, for an API that takes only one."""
        return "\n\n".join(self.system)


class Completion(Record):
    reply: Message
    usage: Usage
    long_write_tokens: int = 0  # the part of the cache writes that has the longer lifetime


Fault = Literal["throttled", "overloaded", "transient", "unreachable", "quota", "setup", "context", "rejected"]


class ModelError(Exception):
    """A call that gave no reply.

    `throttled`, `overloaded` and `transient` (a timeout, a 5xx, a stream cut off) may be tried again.
    So may `unreachable`, where no connection was made and so nothing was billed.
    `quota` is spent credit or a daily limit; `setup` is a wrong key, model or server, and its message has the cure;
    `context` is a prompt that is too long; `rejected` is any other refusal of this request.
    """

    def __init__(
        self, fault: Fault, message: str, retry_after: float | None = None, usage: Usage | None = None
    ) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after
        self.usage = usage  # what a reply that broke off had reported
        self.most_output: int | None = None  # if it refused `max_output`: a limit that it may take
        self.complaint = ""  # the whole body of a refusal that may be about one part of the request


class PolicyBlock(ModelError):
    """The provider's usage policy forbids this conversation. It must not be sent again, or to another model."""

    def __init__(self, message: str, usage: Usage | None) -> None:
        super().__init__("rejected", message, usage=usage)


class Model(Protocol):
    provider: str
    name: str

    async def complete(self, request: Request, began: Callable[[], Awaitable[None]]) -> Completion:
        """One call, with no retry. Awaits `began` once the reply starts. Raises ModelError alone."""
        ...


Ask = Callable[[Request], Awaitable[Completion]]
"""A model as roles receive it: paced, retried, counted and journalled."""
