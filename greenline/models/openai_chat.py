"""OpenAI's chat completions, and the servers that speak them."""

import hashlib
import json
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, NamedTuple, cast

import httpx2
import openai

from greenline.models.adapter import Adapter, Assembly, Json, read_call, unstreamed, whole_characters
from greenline.models.caching import NEWER_GPT
from greenline.models.effort import LEVELS, nearest
from greenline.models.faults import from_response
from greenline.models.history import schema_in_words
from greenline.models.model import Completion, Message, ModelError, Request, Stop, ToolCall
from greenline.models.optional import Part
from greenline.models.pictures import Picture
from greenline.models.providers import Choice
from greenline.models.usage import Usage
from greenline.settings import Effort


class _Quirks(NamedTuple):
    limit: str = "max_tokens"  # the name of the limit on output
    temperature: bool = True
    ask_for_usage: bool = True
    cache_key: bool = False  # takes a key that sends requests with one prefix to one machine
    cache_marks: bool = False  # caches only the whole prompt, unless the shared part is marked
    schema: bool = True
    schema_with_tools: bool = False  # most servers would force the schema, and so prevent every call
    reasons_with_tools: bool = True
    needs_reasoning: bool = False  # refuses an earlier reply that comes without its reasoning
    strict_turns: bool = False  # refuses a user's message straight after a tool's
    efforts: tuple[Effort, ...] = ("none", "low", "medium", "high")


# Every row whose pattern is found in "PROVIDER:NAME BASE_URL" applies.
_QUIRKS: tuple[tuple[str, Json], ...] = (
    (r"^openai:(gpt-\d|o\d)", {"limit": "max_completion_tokens", "cache_key": True, "schema_with_tools": True}),
    (r"^openai:(gpt-[5-9]|o\d)", {"temperature": False}),
    (rf"^openai:{NEWER_GPT}", {"cache_marks": True, "reasons_with_tools": False}),
    (r"^openai:gpt-[34]", {"efforts": ()}),
    (r"^openai:gpt-(5\.[2-9]|[6-9])", {"efforts": tuple(level for level in LEVELS if level != "minimal")}),
    (r"^mistral:|api\.mistral\.ai", {"ask_for_usage": False, "cache_key": True, "efforts": ("none", "high")}),
    (r"(?i)stral", {"strict_turns": True}),  # Mistral's models, on any server
    (r"^deepseek:|api\.deepseek\.com", {"schema": False, "needs_reasoning": True, "efforts": ("high", "max")}),
)
# What changes once the server has refused a part of the request.
_WITHOUT: dict[Part, Json] = {
    "max_tokens": {"limit": "max_completion_tokens"},
    "stream_options": {"ask_for_usage": False},
    "cache_key": {"cache_key": False, "cache_marks": False},
    "reasoning_with_tools": {"reasons_with_tools": False},
}
_REASONING = ("reasoning_content", "reasoning", "reasoning_details")
_STOPS: dict[str, Stop] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "refused",
    "unreadable_call": "malformed",
}
# Groq and llama.cpp answer with an error where the model wrote a call that they cannot read.
_UNREADABLE_CALL = re.compile("tool_use_failed|Failed to parse (tool call|input)")


def openai_client(choice: Choice, key: str | None, http: httpx2.AsyncClient) -> openai.AsyncOpenAI:
    """With no key at all, the SDK would send OpenAI's to this server."""
    return openai.AsyncOpenAI(
        api_key=key or "none", base_url=choice.base_url, timeout=http.timeout, max_retries=0, http_client=http
    )


def cache_key(request: Request) -> str:
    """The same for all requests with one prefix, which it sends to one machine."""
    shared = json.dumps([[tool.model_dump() for tool in request.tools], request.system])
    return hashlib.sha256(shared.encode()).hexdigest()[:32]


class OpenAIChat(Adapter):
    def __init__(self, choice: Choice, key: str | None, timeout: float) -> None:
        super().__init__(choice, key, timeout)
        rows = [
            row for pattern, row in _QUIRKS if re.search(pattern, f"{choice.maker}:{choice.name} {choice.base_url}")
        ]
        self._quirks = _Quirks(**{name: value for row in rows for name, value in row.items()})
        self._client = openai_client(choice, key, self.http)

    def start(self, request: Request, left_out: frozenset[Part]) -> tuple[AsyncGenerator[Json, None], Assembly]:
        quirks = self._quirks
        for part in left_out:
            quirks = quirks._replace(**_WITHOUT.get(part, {}))
        if not quirks.schema or (request.tools and not quirks.schema_with_tools):
            request = schema_in_words(request)
        body: Json = {"model": self.name, "messages": _messages(request, quirks), quirks.limit: request.max_output}
        if effort := nearest(request.effort, quirks.efforts):
            body["reasoning_effort"] = effort
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
            if not quirks.reasons_with_tools:
                body["reasoning_effort"] = "none"
        if request.result_schema:
            schema = {"name": "result", "schema": request.result_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        if request.temperature is not None and quirks.temperature:
            body["temperature"] = request.temperature
        if quirks.ask_for_usage:
            body["stream_options"] = {"include_usage": True}
        if quirks.cache_key:
            body["prompt_cache_key"] = cache_key(request)
        return self._events(body, quirks), _Reply()

    async def _events(self, body: Json, quirks: _Quirks) -> AsyncGenerator[Json, None]:
        try:
            stream = cast(openai.AsyncStream[Any], await self._client.chat.completions.create(stream=True, **body))
            async with stream:
                if (whole := await unstreamed(stream.response)) is None:
                    async for chunk in stream:
                        yield chunk.to_dict(warnings=False)
                elif whole.get("error"):
                    raise openai.APIError("", stream.response.request, body=whole["error"])
                else:
                    yield whole
        except openai.APIConnectionError as error:
            raise self.connection_failed(error.__cause__ or error) from None
        except openai.APIError as error:
            if _UNREADABLE_CALL.search(str(error.body)):
                nothing = {"prompt_tokens": 0, "completion_tokens": 0, "num_cached_tokens": 0}
                yield {"choices": [{"finish_reason": "unreadable_call"}], "usage": nothing}
                return
            response = getattr(error, "response", None)
            status, headers = (response.status_code, response.headers) if response else (200, {})
            raise from_response(self.choice, status, error.body, headers, body[quirks.limit]) from None


def _messages(request: Request, quirks: _Quirks) -> list[Json]:
    messages: list[Json] = []
    if system := request.system_text:
        marked = [{"type": "text", "text": system, "prompt_cache_breakpoint": {"mode": "explicit"}}]
        messages.append({"role": "system", "content": marked if quirks.cache_marks else system})
    for message in request.messages:
        if message.role == "assistant":
            messages.append(_assistant(message, quirks))
        elif message.role == "user":
            _add_user(messages, message.text, message.pictures, quirks)
        else:
            messages += ({"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in message.results)
            if message.all_pictures:  # in this API a tool's message holds only text
                _add_user(messages, "These are the pictures that the tools returned.", message.all_pictures, quirks)
    return messages


def _add_user(messages: list[Json], text: str, pictures: Sequence[Picture], quirks: _Quirks) -> None:
    """Joins the words to a user's message just before, since many chat templates insist that roles alternate."""
    before = messages[-1]["role"] if messages else None
    if before == "tool" and quirks.strict_turns:
        messages.append({"role": "assistant", "content": "Noted."})
    earlier = messages.pop()["content"] if before == "user" else []
    parts = [{"type": "text", "text": earlier}] if isinstance(earlier, str) else earlier
    parts += [{"type": "image_url", "image_url": {"url": picture.url}} for picture in pictures]
    parts.append({"type": "text", "text": text})
    only_text = all(part["type"] == "text" for part in parts)  # some servers take nothing but a string
    messages.append({"role": "user", "content": "\n\n".join(part["text"] for part in parts) if only_text else parts})


def _assistant(message: Message, quirks: _Quirks) -> Json:
    native = message.native or {}
    reply: Json = {"role": "assistant", "content": message.text}
    if quirks.needs_reasoning:
        reply["reasoning_content"] = ""
    reply |= {name: native[name] for name in _REASONING if name in native}
    if thinking := native.get("thinking"):
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
        reply["content"] = [thought, *([{"type": "text", "text": message.text}] if message.text else [])]
    if message.calls:
        extras = native.get("calls") or [{}] * len(message.calls)
        reply["tool_calls"] = [_call(call) | extra for call, extra in zip(message.calls, extras, strict=True)]
    return reply


def _call(call: ToolCall) -> Json:
    arguments = json.dumps(call.arguments, ensure_ascii=False)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _texts(content: Any) -> Iterator[str]:
    """Mistral's reasoning models answer with a list of parts."""
    if isinstance(content, list):
        yield from (part["text"] for part in content if part.get("type") == "text")
    elif content:
        yield content


class _Reply(Assembly):
    def __init__(self) -> None:
        self._text: list[str] = []
        self._fields: Json = {}
        self._calls: list[Json] = []
        self._counts: Json | None = None
        self._reused: int | None = None
        self._finish: str | None = None

    def add(self, event: Json) -> None:
        self._counts = event.get("usage") or self._counts
        self._reused = (event.get("timings") or {}).get("cache_n", self._reused)
        for choice in (event.get("choices") or ())[:1]:
            self._finish = choice.get("finish_reason") or ("stop" if choice.get("message") else self._finish)
            delta = choice.get("delta") or choice.get("message") or {}
            self._text += _texts(delta.get("content"))
            parts = delta["content"] if isinstance(delta.get("content"), list) else []
            delta = delta | {"thinking": "".join(text for part in parts for text in _texts(part.get("thinking")))}
            for name in (*_REASONING, "refusal", "thinking"):
                if more := delta.get(name):
                    self._fields[name] = self._fields[name] + more if name in self._fields else more
            for piece in delta.get("tool_calls") or ():
                self._add_call(piece, whole="message" in choice)

    def _add_call(self, piece: Json, whole: bool) -> None:
        """Some servers give every call the index 0, or none, so a new id also starts a new call."""
        index, identifier, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call = next((call for call in reversed(self._calls) if call["index"] == index), None)
        if whole or call is None or (identifier and function.get("name") and identifier != call["id"]):
            self._calls.append(call := {"index": index, "id": identifier, "name": None, "arguments": "", "extra": {}})
        call["name"] = call["name"] or function.get("name")
        if (more := function.get("arguments")) is not None:
            call["arguments"] += more if isinstance(more, str) else json.dumps(more)
        if piece.get("extra_content"):  # Gemini's signature, behind a gateway
            call["extra"] = {"extra_content": piece["extra_content"]}

    def usage(self) -> Usage | None:
        if not (counts := self._counts):
            return None
        details = counts.get("prompt_tokens_details") or {}
        spellings = (
            details.get("cached_tokens"),
            counts.get("prompt_cache_hit_tokens"),
            counts.get("num_cached_tokens"),
            self._reused,
        )
        return Usage(
            input_tokens=counts.get("prompt_tokens"),
            cached_tokens=next((count for count in spellings if count is not None), None),
            cache_write_tokens=details.get("cache_write_tokens") or 0,
            output_tokens=counts.get("completion_tokens"),
            cost_usd=None,
        )

    def completion(self) -> Completion | None:
        if self._finish == "insufficient_system_resource":
            raise ModelError("overloaded", "the server ran out of resources in mid-reply")
        if self._finish in (None, "error"):
            return None
        return Completion(reply=self._reply(), usage=self.usage() or Usage.unknown())

    def _reply(self) -> Message:
        text, fields, made = whole_characters(["".join(self._text), self._fields, self._calls])
        stop = "refused" if "refusal" in fields else _STOPS.get(self._finish or "", "end")
        if stop in ("refused", "malformed"):
            return Message(role="assistant", text=fields.get("refusal", text), stop=stop)
        calls = tuple(read_call(call["id"], call["name"], call["arguments"]) for call in made)
        native = fields | {"calls": [call["extra"] for call in made]}
        return Message(role="assistant", text=text, calls=calls, stop=stop, native=native)
