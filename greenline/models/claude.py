"""Anthropic's Messages API."""

import hashlib
import json
import os
import re
from collections.abc import AsyncGenerator, Callable, Iterator
from functools import partial
from typing import Any

import anthropic

from greenline.models.adapter import Adapter, Assembly, Json, read_call, unstreamed, whole_characters
from greenline.models.effort import nearest
from greenline.models.faults import from_response
from greenline.models.history import schema_in_words
from greenline.models.model import Completion, Message, Request, Stop
from greenline.models.optional import Part
from greenline.models.pictures import Picture
from greenline.models.providers import Choice
from greenline.models.usage import Usage
from greenline.settings import Effort

_THINKING = ("thinking", "redacted_thinking")
_STOPS: dict[str, Stop] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refused",
    "schema_enforcement_failed": "malformed",
}
# The first pattern that is found in the name decides.
_EFFORTS: tuple[tuple[str, tuple[Effort, ...]], ...] = (
    (r"-4-[0-5]|claude-3", ()),
    (r"-4-6", ("low", "medium", "high", "max")),
    (r"", ("low", "medium", "high", "xhigh", "max")),
)


class Claude(Adapter):
    def __init__(
        self, choice: Choice, key: str | None, timeout: float, cloud: Callable[..., Any] | None = None
    ) -> None:
        """`cloud` makes a cloud's client from the usual options."""
        super().__init__(choice, key, timeout)
        # With no key at all, the SDK would look for profiles on disk.
        make: Callable[..., Any] = cloud or partial(anthropic.AsyncAnthropic, api_key=key or "none")
        workspace = None if cloud or choice.keyless else os.environ.get("ANTHROPIC_WORKSPACE_ID")
        self._options: Json = {"workspace_id": workspace} if workspace else {}
        self._client = make(
            base_url=choice.base_url and choice.base_url.removesuffix("/v1"),
            timeout=self.http.timeout,
            max_retries=0,
            open_telemetry=False,
            http_client=self.http,
        )

    def start(self, request: Request, left_out: frozenset[Part]) -> tuple[AsyncGenerator[Json, None], Assembly]:
        body: Json = {"model": self.name, "max_tokens": request.max_output}  # this API has no temperature
        if request.result_schema:
            try:
                schema = anthropic.transform_schema(request.result_schema)
                body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
            except ValueError:
                request = schema_in_words(request)
        if effort := nearest(request.effort, next(levels for name, levels in _EFFORTS if re.search(name, self.name))):
            body.setdefault("output_config", {})["effort"] = effort
            if request.effort != "none":  # before Claude 5, thinking is off unless it is asked for
                body["thinking"] = {"type": "adaptive"}
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        if request.system:
            body["system"] = [{"type": "text", "text": text} for text in request.system]
        body["messages"], prefix = _messages(request, [body.get("tools"), body.get("system")])
        self.mark(body, request)
        return self._events(body), _Reply(prefix)

    def mark(self, body: Json, request: Request) -> None:
        """Three of the four cache marks: the shared prefix, the end of the last request, and the newest block.

        The second finds the last request's entry even beyond the 20 blocks that a read looks back.
        """
        shared = body.get("system") or body.get("tools") or []
        turns = [message["content"] for message in body["messages"] if message["role"] == "user"]
        # A typed answer with no tools ends its conversation, so nobody would read what it paid to write.
        last_call = request.result_schema is not None and not request.tools
        for blocks in (shared, *turns[-2 : -1 if last_call else None]):
            if blocks:
                blocks[-1]["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if request.long_cache else {})

    async def _events(self, body: Json) -> AsyncGenerator[Json, None]:
        try:
            stream: anthropic.AsyncStream[Any] = await self._client.messages.create(stream=True, **body | self._options)
            async with stream:
                if (whole := await unstreamed(stream.response)) is not None:
                    yield {"type": "message_start", "message": whole}
                    yield {"type": "message_stop"}
                    return
                async for event in stream:
                    yield event.to_dict(warnings=False)
        except anthropic.APIStatusError as error:
            headers = error.response.headers
            raise from_response(self.choice, error.status_code, error.body, headers, body["max_tokens"]) from None
        except anthropic.APIError as error:
            raise self.connection_failed(error.__cause__ or error) from None


def _messages(request: Request, shared: Any) -> tuple[list[Json], str]:
    """The messages, and a digest of the whole prompt.

    A thinking block is bound to all that came before it. So each reply keeps the digest of its own prompt,
    and its thinking is left out once that differs, as when another role takes over with other tools.
    """
    prefix = hashlib.sha256(json.dumps(shared, sort_keys=True).encode())
    messages: list[Json] = []
    for message in request.messages:
        blocks = list(_blocks(message, prefix.hexdigest()))
        prefix.update(json.dumps(blocks, sort_keys=True).encode())
        role = "assistant" if message.role == "assistant" else "user"
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += blocks
        else:
            messages.append({"role": role, "content": blocks})
    return messages, prefix.hexdigest()


def _blocks(message: Message, prefix: str) -> Iterator[Json]:
    if message.native:
        bound = message.native["prefix"] == prefix
        yield from (block for block in message.native["content"] if bound or block["type"] not in _THINKING)
        return
    yield from map(_image, message.pictures)
    if message.text.strip():
        yield {"type": "text", "text": message.text}
    for call in message.calls:
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
    for result in message.results:
        failed = {"is_error": True} if result.failed else {}
        images = [_image(picture) for picture in result.pictures]
        content = [{"type": "text", "text": result.text}, *images] if images else result.text
        yield {"type": "tool_result", "tool_use_id": result.call_id, "content": content, **failed}


def _image(picture: Picture) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": picture.media_type, "data": picture.data}}


class _Reply(Assembly):
    def __init__(self, prefix: str) -> None:
        self._prefix, self._ended = prefix, False
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}
        self._counts: Json = {}

    def add(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self._message = event["message"]
                self._blocks = dict(enumerate(self._message["content"] or ()))
                self._count(self._message.get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                block = self._blocks[event["index"]]
                for name in ("text", "thinking", "signature", "partial_json"):
                    if name in event["delta"]:
                        block[name] = (block.get(name) or "") + event["delta"][name]
            case "message_delta":
                self._message |= event["delta"]
                self._count(event.get("usage"))
            case "message_stop":
                self._ended = True

    def _count(self, counts: Json | None) -> None:
        """Each report is a running total."""
        self._counts |= {name: value for name, value in (counts or {}).items() if value is not None}

    def usage(self) -> Usage | None:
        if "input_tokens" not in self._counts:
            return None
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        return Usage(
            input_tokens=self._counts["input_tokens"] + read + written,
            cached_tokens=read,
            cache_write_tokens=written,
            output_tokens=self._counts.get("output_tokens"),
            cost_usd=None,
        )

    def completion(self) -> Completion | None:
        if not self._ended or not self._message.get("stop_reason"):
            return None
        return Completion(
            reply=self._reply(_STOPS.get(self._message["stop_reason"], "end")),
            usage=self.usage() or Usage.unknown(),
            long_write_tokens=self._counts.get("cache_creation", {}).get("ephemeral_1h_input_tokens") or 0,
        )

    def _reply(self, stop: Stop) -> Message:
        blocks = whole_characters(list(self._blocks.values()))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if stop == "refused":
            why = (self._message.get("stop_details") or {}).get("explanation") or ""
            return Message(role="assistant", text=text or whole_characters(why), stop=stop)
        if stop == "malformed":
            return Message(role="assistant", stop=stop)
        calls, echo = [], []
        for block in blocks:
            if block["type"] == "tool_use":
                call = read_call(block["id"], block["name"], block.get("partial_json") or block.get("input"))
                calls.append(call)
                echo.append({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
            elif block["type"] == "text" and block["text"].strip():
                echo.append({"type": "text", "text": block["text"]})
            elif block["type"] == "redacted_thinking" or (block["type"] == "thinking" and block.get("signature")):
                echo.append(block)
        # Without thinking there is nothing that the text and the calls do not say.
        thought = any(block["type"] in _THINKING for block in echo)
        native = {"prefix": self._prefix, "content": echo} if thought else None
        return Message(role="assistant", text=text, calls=tuple(calls), stop=stop, native=native)
