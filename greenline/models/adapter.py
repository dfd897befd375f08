"""What the adapters share: one streamed call under a time limit, with every failure a ModelError."""

import asyncio
import contextlib
import json
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_core import from_json

from greenline.models.history import call_id, readable_by
from greenline.models.model import Completion, Message, ModelError, PolicyBlock, Request, ToolCall
from greenline.models.optional import Part, refused_part, without
from greenline.models.providers import Choice
from greenline.models.usage import Usage

Json = dict[str, Any]

_CONNECT_SECONDS = 20
_SHORTEST_SECRET = 8
_LEAST_FITTED_OUTPUT = 512
_CLOUD_LOGINS = ("botocore", "google.auth")


class Assembly(ABC):
    """Gathers one reply from a stream's events. A server that does not stream sends it all as one."""

    @abstractmethod
    def add(self, event: Json) -> None: ...

    @abstractmethod
    def usage(self) -> Usage | None:
        """As reported so far."""

    @abstractmethod
    def completion(self) -> Completion | None:
        """None if the stream stopped short of the reply's end."""


class Adapter(ABC):
    def __init__(self, choice: Choice, key: str | None, timeout: float) -> None:
        self.provider, self.name, self.choice = choice.provider, choice.name, choice
        self._key, self._timeout = key, timeout
        self._left_out: frozenset[Part] = frozenset()  # what this server has refused
        self._most_output = math.inf
        # A redirect would lead to a server that nobody configured, and a proxy cannot reach our loopback.
        self.http = httpx2.AsyncClient(
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            limits=httpx2.Limits(max_connections=None),
            follow_redirects=False,
            mounts={f"all://{host}": None for host in ("127.0.0.1", "localhost", "[::1]")},
        )

    @abstractmethod
    def start(self, request: Request, left_out: frozenset[Part]) -> tuple[AsyncGenerator[Json, None], Assembly]:
        """The call's events, and what gathers them. The SDK's own errors come out as ModelError."""

    async def complete(self, request: Request, began: Callable[[], Awaitable[None]]) -> Completion:
        """A refusal of an optional part, or of the room for output, costs nothing. The call is made again to fit."""
        left_out = self._left_out
        while True:
            limit = int(min(request.max_output, self._most_output)) if request.fit_output else request.max_output
            try:
                completion = await self._complete(without(request, left_out).but(max_output=limit), left_out, began)
            except PolicyBlock as block:
                refusal = Message(role="assistant", text=str(block), stop="refused", author=str(self.choice))
                return Completion(reply=refusal, usage=block.usage or Usage.unknown())
            except ModelError as error:
                if part := refused_part(error.complaint, request, left_out):
                    left_out |= {part}
                elif request.fit_output and _LEAST_FITTED_OUTPUT <= (error.most_output or 0) < limit:
                    self._most_output = error.most_output or limit
                else:
                    raise
            else:
                self._left_out |= left_out
                return completion

    async def _complete(
        self, request: Request, left_out: frozenset[Part], began: Callable[[], Awaitable[None]]
    ) -> Completion:
        history = tuple(readable_by(str(self.choice), request.messages))
        system = tuple(text for text in request.system if text.strip())
        events, assembly = self.start(request.but(system=system, messages=history), left_out)
        try:
            await self._gather(events, assembly, began)
            with _readable():
                completion = assembly.completion()
            if completion is None:
                raise ModelError("transient", "the reply broke off before its end")
        except ModelError as error:
            message = whole_characters(str(error))
            if self._key and len(self._key) >= _SHORTEST_SECRET:
                message = message.replace(self._key, "[key]")
            error.args, error.usage = (message,), _reported(assembly) or error.usage
            raise error from None
        calls = completion.reply.calls
        if len({call.id for call in calls} - {""}) < len(calls):  # some servers give no ids, or one for all
            calls = tuple(call.but(id=call_id(len(request.messages), at)) for at, call in enumerate(calls))
        reply = completion.reply.but(calls=calls, author=str(self.choice))
        if calls and (completion.usage.output_tokens or 0) >= request.max_output:
            reply = reply.but(stop="length")  # some servers say "tool_calls" of any reply that holds one
        return completion.but(reply=reply)

    async def _gather(
        self, events: AsyncGenerator[Json, None], assembly: Assembly, began: Callable[[], Awaitable[None]]
    ) -> None:
        first = True
        try:
            async with asyncio.timeout(self._timeout), contextlib.aclosing(events):
                while True:
                    with _readable():
                        if (event := await anext(events, None)) is None:
                            return
                        assembly.add(event)
                    if first:
                        first = False
                        await began()
        except TimeoutError:
            raise ModelError("transient", f"no reply in {self._timeout:g} s (the setting call_timeout)") from None
        except httpx2.HTTPError as error:
            raise self.connection_failed(error) from None
        except Exception as error:
            if not type(error).__module__.startswith(_CLOUD_LOGINS):
                raise
            raise ModelError("setup", f"the login to {self.provider} failed: {error}") from None

    def connection_failed(self, error: BaseException) -> ModelError:
        server = urlsplit(self.choice.base_url or "").netloc.rpartition("@")[2] or self.provider
        cause = str(error) or type(error).__name__
        never_made = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
        return ModelError("unreachable" if never_made else "transient", f"the connection to {server} failed: {cause}")


@contextlib.contextmanager
def _readable() -> Iterator[None]:
    """SDKs do not validate what they receive, so any shape can arrive."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ModelError("transient", f"the reply is not in this provider's format ({repr(error)[:200]})") from None


def _reported(assembly: Assembly) -> Usage | None:
    with contextlib.suppress(ModelError), _readable():
        return assembly.usage()
    return None


async def unstreamed(response: httpx2.Response) -> Json | None:
    """The whole reply of a server that ignored the request to stream."""
    if "event-stream" in response.headers.get("content-type", ""):
        return None
    body = await response.aread()
    return None if body.lstrip().startswith((b"data:", b"event:", b":")) else dict(json.loads(body))


def whole_characters(value: Any) -> Any:
    """JSON can spell half a surrogate pair, which can be neither stored nor sent back."""
    text = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return json.loads(text)


def read_call(identifier: str | None, name: str | None, arguments: Any) -> ToolCall:
    """Arguments that are unreadable become empty ones and a fault: sent back as they came, they wedge a server."""
    call = ToolCall(id=identifier or "", name=name or "unnamed")
    if isinstance(arguments, str):
        try:
            arguments = from_json(arguments, allow_inf_nan=False) if arguments.strip() else None
        except ValueError as error:
            return call.but(fault=f"they are not JSON ({error})")
    if arguments is None:
        return call
    return call.but(arguments=arguments) if isinstance(arguments, dict) else call.but(fault="they are not an object")
