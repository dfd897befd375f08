"""OpenAI's Responses API, the only one through which its newer models reason and call tools at once."""

import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, cast

import openai

from greenline.models.adapter import Adapter, Assembly, Json, read_call, unstreamed, whole_characters
from greenline.models.caching import NEWER_GPT
from greenline.models.effort import LEVELS, nearest
from greenline.models.faults import from_response
from greenline.models.model import Completion, Message, Request, Stop
from greenline.models.openai_chat import OpenAIChat, cache_key, openai_client
from greenline.models.optional import Part
from greenline.models.pictures import Picture
from greenline.models.providers import Choice, speaks_responses
from greenline.models.usage import Usage
from greenline.settings import Effort

_LEAST_OUTPUT = 16
_REASONS = r"gpt-[5-9]|o\d"
# The first pattern that matches the start of the name decides.
_EFFORTS: tuple[tuple[str, tuple[Effort, ...]], ...] = (
    (r"gpt-[34]", ()),
    (r"gpt-[6-9]", ("low", "medium", "high", "xhigh", "max")),
    (NEWER_GPT, ("none", "low", "medium", "high", "xhigh", "max")),
    (r"gpt-5\.[2-5]", ("none", "low", "medium", "high", "xhigh")),
    (_REASONS, ("low", "medium", "high")),
    (r"", LEVELS),
)


def openai_model(choice: Choice, key: str | None, timeout: float) -> Adapter:
    return (OpenAIResponses if speaks_responses(choice) else OpenAIChat)(choice, key, timeout)


class OpenAIResponses(Adapter):
    def __init__(self, choice: Choice, key: str | None, timeout: float) -> None:
        super().__init__(choice, key, timeout)
        self._client = openai_client(choice, key, self.http)

    def start(self, request: Request, left_out: frozenset[Part]) -> tuple[AsyncGenerator[Json, None], Assembly]:
        reasons, shared = bool(re.match(_REASONS, self.name)), request.system_text
        marks = re.match(NEWER_GPT, self.name) and "cache_key" not in left_out
        mark = {"prompt_cache_breakpoint": {"mode": "explicit"}} if marks else {}
        system = [{"role": "developer", "content": [{"type": "input_text", "text": shared, **mark}]}] if shared else []
        body: Json = {
            "model": self.name,
            "input": [*system, *(item for message in request.messages for item in _items(message))],
            "max_output_tokens": max(request.max_output, _LEAST_OUTPUT),
            "store": False,
        }
        if request.tools:
            body["tools"] = [{"type": "function", **tool.model_dump(), "strict": False} for tool in request.tools]
        if request.result_schema:
            form = {"type": "json_schema", "name": "result", "schema": request.result_schema, "strict": False}
            body["text"] = {"format": form}
        # Some of them do not reason unless they are asked to.
        wanted = request.effort or ("medium" if reasons and "effort" not in left_out else None)
        if effort := nearest(wanted, next(levels for pattern, levels in _EFFORTS if re.match(pattern, self.name))):
            body["reasoning"] = {"effort": effort}
        if reasons or effort:
            body["include"] = ["reasoning.encrypted_content"]
        elif request.temperature is not None:
            body["temperature"] = request.temperature
        if "cache_key" not in left_out:
            body["prompt_cache_key"] = cache_key(request)
        return self._events(body), _Reply()

    async def _events(self, body: Json) -> AsyncGenerator[Json, None]:
        limit = body["max_output_tokens"]
        try:
            stream = cast(openai.AsyncStream[Any], await self._client.responses.create(stream=True, **body))
            async with stream:
                async for event in _each(stream):
                    yield event
                    if error := event if event["type"] == "error" else (event.get("response") or {}).get("error"):
                        status = 400 if str(error.get("code")).startswith("invalid_") else 200
                        raise from_response(self.choice, status, error, {}, limit)
        except openai.APIConnectionError as error:
            raise self.connection_failed(error.__cause__ or error) from None
        except openai.APIStatusError as error:
            raise from_response(self.choice, error.status_code, error.body, error.response.headers, limit) from None
        except openai.APIError as error:
            raise from_response(self.choice, 200, error.body, {}, limit) from None


async def _each(stream: openai.AsyncStream[Any]) -> AsyncGenerator[Json, None]:
    if (whole := await unstreamed(stream.response)) is not None:
        yield {"type": f"response.{whole.get('status')}", "response": whole}
        return
    async for event in stream:
        yield event.to_dict(warnings=False)


def _items(message: Message) -> Iterator[Json]:
    calls = (
        {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": json.dumps(c.arguments)}
        for c in message.calls
    )
    if items := (message.native or {}).get("items"):
        yield from (item | next(calls) if item["type"] == "function_call" else item for item in items)
        return
    if message.text.strip():
        yield {"role": message.role, "content": _content(message.text, message.pictures)}
    yield from calls
    for result in message.results:
        output = _content(result.text, result.pictures)
        yield {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _content(text: str, pictures: Sequence[Picture]) -> str | list[Json]:
    images = [{"type": "input_image", "image_url": picture.url, "detail": "auto"} for picture in pictures]
    return [*images, {"type": "input_text", "text": text}] if images else text


class _Reply(Assembly):
    def __init__(self) -> None:
        self._items: list[Json] = []
        self._response: Json = {}
        self._ended = False

    def add(self, event: Json) -> None:
        if event["type"] == "response.output_item.done":  # only here is the encrypted reasoning whole
            self._items.append(event["item"])
        self._response = event.get("response") or self._response
        self._ended |= event["type"] in ("response.completed", "response.incomplete")

    def usage(self) -> Usage | None:
        if not (counts := self._response.get("usage")):
            return None
        details = counts.get("input_tokens_details") or {}
        return Usage(
            input_tokens=counts.get("input_tokens"),
            cached_tokens=details.get("cached_tokens"),
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            output_tokens=counts.get("output_tokens"),
            cost_usd=None,
        )

    def completion(self) -> Completion | None:
        return Completion(reply=self._reply(), usage=self.usage() or Usage.unknown()) if self._ended else None

    def _reply(self) -> Message:
        items = whole_characters(self._items or self._response.get("output") or [])
        parts = [part for item in items if item["type"] == "message" for part in item["content"]]
        text = "".join(part["text"] for part in parts if part["type"] == "output_text")
        refusal = "".join(part["refusal"] for part in parts if part["type"] == "refusal")
        short = (self._response.get("incomplete_details") or {}).get("reason")
        if refusal or short == "content_filter":
            return Message(role="assistant", text=refusal or text, stop="refused")
        stop: Stop = "length" if short else "end"
        calls = tuple(
            read_call(item["call_id"], item["name"], item["arguments"])
            for item in items
            if item["type"] == "function_call"
        )
        # Nothing is stored, so reasoning can go back only if it is encrypted, and only before what it led to.
        echo = [item for item in items if item["type"] != "reasoning" or item.get("encrypted_content")]
        while echo and echo[-1]["type"] == "reasoning":
            echo.pop()
        return Message(role="assistant", text=text, calls=calls, stop=stop, native={"items": echo})
