"""Google's Gemini API. Its cache is implicit: the same bytes at the start of a request are all that it needs."""

import base64
import re
from collections.abc import AsyncGenerator, Iterator, Sequence
from typing import Any, cast

from google import genai
from google.genai import errors, types

from greenline.models.adapter import Adapter, Assembly, Json, read_call, whole_characters
from greenline.models.effort import nearest
from greenline.models.faults import from_response
from greenline.models.history import schema_in_words
from greenline.models.model import Completion, Message, ModelError, Request, Stop
from greenline.models.optional import Part
from greenline.models.pictures import Picture
from greenline.models.providers import Choice
from greenline.models.usage import Usage

_UNSIGNED = "skip_thought_signature_validator"  # Google's signature for calls that another model made
_STOPS: dict[str, Stop] = {
    "STOP": "end",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **dict.fromkeys(("SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "ESCALATION", "MODEL_ARMOR"), "refused"),
}  # any other, such as MALFORMED_FUNCTION_CALL or RECITATION, may go better on a second try
_BUDGETS = {"minimal": 512, "low": 2048, "medium": 8192, "high": 24576}  # tokens of thinking, for Gemini 2.5
# Its decoder lacks the others, or refuses a schema in which they allow too many states. We check results ourselves.
_KEYWORDS = (
    *("$ref", "type", "format", "description", "enum", "items", "anyOf", "oneOf"),
    *("required", "additionalProperties", "minimum", "maximum"),
)


class Gemini(Adapter):
    def __init__(self, choice: Choice, key: str | None, timeout: float, vertex: Json | None = None) -> None:
        """`vertex` holds the client's options for Vertex AI."""
        super().__init__(choice, key, timeout)
        # Previews and the `-latest` names exist only in v1beta.
        versioned = re.fullmatch(r"(.+)/(v1\w*)", choice.base_url or "")
        address, version = versioned.groups() if versioned else (choice.base_url, "v1beta1" if vertex else "v1beta")
        options = types.HttpOptions(base_url=address, api_version=version, httpx_async_client=self.http)
        login: Json = vertex or {"api_key": key or "none"}
        self._client = genai.Client(vertexai=bool(vertex), http_options=options, **login)

    def start(self, request: Request, left_out: frozenset[Part]) -> tuple[AsyncGenerator[Json, None], Assembly]:
        if request.tools and "gemini-2" in self.name:
            request = schema_in_words(request)
        config: Json = {
            "max_output_tokens": request.max_output,
            "temperature": request.temperature,
            "automatic_function_calling": {"disable": True},
            "automatic_continuation": False,  # it would make billed calls that no cap has allowed
        }
        if "gemini-2" in self.name and (effort := nearest(request.effort, ("minimal", "low", "medium", "high"))):
            config["thinking_config"] = {"thinking_budget": _BUDGETS[effort]}
        elif effort := nearest(request.effort, ("low", "medium", "high")):
            config["thinking_config"] = {"thinking_level": effort}
        if request.system:
            config["system_instruction"] = {"parts": [{"text": text} for text in request.system]}
        if request.tools:
            declarations = [
                {"name": tool.name, "description": tool.description, "parameters_json_schema": _taken(tool.parameters)}
                for tool in request.tools
            ]
            config["tools"] = [{"function_declarations": declarations}]
        if request.result_schema:
            config |= {"response_mime_type": "application/json", "response_json_schema": _taken(request.result_schema)}
        history = _contents(request.messages, nested_pictures="gemini-2" not in self.name)
        contents = [types.Content.model_validate(content) for content in history]
        return self._events(contents, types.GenerateContentConfig.model_validate(config)), _Reply()

    async def _events(self, contents: Any, config: types.GenerateContentConfig) -> AsyncGenerator[Json, None]:
        try:
            models = self._client.aio.models
            async for chunk in await models.generate_content_stream(model=self.name, contents=contents, config=config):
                yield chunk.model_dump(exclude_none=True, include={"candidates", "usage_metadata", "prompt_feedback"})
        except errors.APIError as error:
            headers = getattr(error.response, "headers", {})
            limit = cast(int, config.max_output_tokens)
            raise from_response(self.choice, error.code or 200, error.details, headers, limit) from None


def _taken(schema: Any) -> Any:
    """The part of a JSON schema that Gemini takes."""
    if isinstance(schema, list):
        return list(map(_taken, schema))
    if not isinstance(schema, dict):
        return schema
    kept = {"enum": [schema["const"]]} if "const" in schema else {}
    return kept | {
        keyword: _taken(value) if keyword in _KEYWORDS else {name: _taken(each) for name, each in value.items()}
        for keyword, value in schema.items()
        if keyword in (*_KEYWORDS, "properties", "$defs")
    }


def _contents(messages: Sequence[Message], nested_pictures: bool) -> Iterator[Json]:
    """From Gemini 3 on, a result's pictures stand inside it. Earlier models take them after the results."""
    issued: set[str | None] = set()  # Gemini's own call ids, which it wants back; some replies have none
    for message in messages:
        parts = message.native or list(_parts(message, issued, nested_pictures))
        issued = {part["function_call"].get("id") for part in parts if "function_call" in part}
        yield {"role": "model" if message.role == "assistant" else "user", "parts": parts}


def _parts(message: Message, issued: set[str | None], nested_pictures: bool) -> Iterator[Json]:
    if message.text.strip():
        yield {"text": message.text}
    for position, call in enumerate(message.calls):
        signature = {} if position else {"thought_signature": _UNSIGNED}
        yield {"function_call": {"name": call.name, "args": call.arguments}, **signature}
    for result in message.results:
        response: Json = {"name": result.name, "response": {"error" if result.failed else "output": result.text}}
        if result.pictures and nested_pictures:
            response["parts"] = [_image(picture) for picture in result.pictures]
        yield {"function_response": response | ({"id": result.call_id} if result.call_id in issued else {})}
    yield from map(_image, message.pictures if nested_pictures else message.all_pictures)


def _image(picture: Picture) -> Json:
    return {"inline_data": {"mime_type": picture.media_type, "data": base64.b64decode(picture.data)}}


class _Reply(Assembly):
    def __init__(self) -> None:
        self._parts: list[Json] = []
        self._counts: Json | None = None
        self._finish: str | None = None
        self._blocked: str | None = None

    def add(self, event: Json) -> None:
        if "usage_metadata" in event:
            self._counts = (self._counts or {}) | event["usage_metadata"]
        if "block_reason" in (feedback := event.get("prompt_feedback", {})):
            self._blocked = feedback.get("block_reason_message") or feedback["block_reason"].value
        for candidate in event.get("candidates", ())[:1]:
            if "finish_reason" in candidate:
                self._finish = candidate["finish_reason"].value
            # A signature belongs to the part that it came in, so parts are never merged.
            self._parts += [part for part in candidate.get("content", {}).get("parts", ()) if any(part.values())]

    def usage(self) -> Usage | None:
        if (counts := self._counts) is None:
            return None
        # Google leaves out a count that is zero.
        return Usage(
            input_tokens=counts.get("prompt_token_count", 0) + counts.get("tool_use_prompt_token_count", 0),
            cached_tokens=counts.get("cached_content_token_count", 0),
            output_tokens=counts.get("candidates_token_count", 0) + counts.get("thoughts_token_count", 0),
            cost_usd=None,
        )

    def completion(self) -> Completion | None:
        if self._finish == "PUP_LIMITED_DISABLED":
            raise ModelError("setup", "Google has limited this account under its use policy. Use another key.")
        if not (self._finish or self._blocked):
            return None
        return Completion(reply=self._reply(), usage=self.usage() or Usage.unknown())

    def _reply(self) -> Message:
        stop = "refused" if self._blocked else _STOPS.get(self._finish or "", "malformed")
        if stop == "refused":
            return Message(role="assistant", text=whole_characters(self._blocked or self._finish), stop=stop)
        if stop == "malformed":
            return Message(role="assistant", stop=stop)
        parts = whole_characters([_storable(part) for part in self._parts])
        made = [part["function_call"] for part in parts if "function_call" in part]
        return Message(
            role="assistant",
            text="".join(part.get("text", "") for part in parts if not part.get("thought")),
            calls=tuple(read_call(call.get("id"), call.get("name"), call.get("args")) for call in made),
            stop=stop,
            native=parts,
        )


def _storable(part: Json) -> Json:
    """The SDK decodes signatures to bytes, and takes them back as base64."""
    kept = {name: part[name] for name in ("text", "thought", "function_call") if name in part}
    signature = types.Part(thought_signature=part.get("thought_signature"))
    return kept | signature.model_dump(mode="json", exclude_none=True)
