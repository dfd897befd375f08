"""Makes a conversation fit for one model, whoever wrote its earlier replies."""

import hashlib
import json
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from greenline.models.model import Message, Request, ToolResult

Holder = TypeVar("Holder", Message, ToolResult)

EMPTY = "(empty)"  # providers refuse a message with no text
_UNSEEN = "\n[This model takes no pictures, so none is shown.]"


def call_id(message: int, position: int) -> str:
    """Nine letters and digits, which every provider accepts. It is the same in each request, as caches need."""
    return hashlib.sha256(f"{message}/{position}".encode()).hexdigest()[:9]


def readable_by(author: str, messages: Sequence[Message]) -> Iterator[Message]:
    """Other models' replies lose their signatures and ids, and each call is followed by its one result, in order."""
    for at, message in enumerate(messages):
        if message.role == "tool":
            continue
        calls = message.calls
        if message.author != author:
            calls = tuple(call.but(id=call_id(at, position)) for position, call in enumerate(calls))
            message = message.but(native=None, calls=calls)
        yield message if calls or message.text.strip() else message.but(text=EMPTY, native=None)
        if calls:
            given = messages[at + 1].results if at + 1 < len(messages) else ()
            not_run = ToolResult(call_id="", name="", text="This call was not run.", failed=True)
            results = (
                result.but(call_id=call.id, name=call.name, text=result.text if result.text.strip() else EMPTY)
                for call, result in zip(calls, (*given, *[not_run] * len(calls)), strict=False)
            )
            yield Message(role="tool", results=tuple(results))


def without_pictures(request: Request) -> Request:
    """For a model that reads only text. A note stands where a picture was."""

    def as_text(holder: Holder) -> Holder:
        return holder.but(text=holder.text + _UNSEEN, pictures=()) if holder.pictures else holder

    messages = (as_text(message).but(results=tuple(map(as_text, message.results))) for message in request.messages)
    return request.but(messages=tuple(messages))


def schema_in_words(request: Request) -> Request:
    """For a server that cannot enforce the result's schema, or not beside tools."""
    if request.result_schema is None:
        return request
    wish = schema_text(request.result_schema)
    said = any(wish in text for text in request.system)
    return request.but(system=request.system if said else (*request.system, wish), result_schema=None)


def schema_text(schema: dict[str, Any]) -> str:
    return f"Your final answer is one JSON object with this schema:\n{json.dumps(schema, separators=(',', ':'))}"
