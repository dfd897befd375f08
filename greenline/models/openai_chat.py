"""OpenAI's chat completions, and the servers that speak them."""

import json
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import openai

from greenline.models.model import Completion, Message, ModelError, Request, ToolCall
from greenline.models.providers import Choice
from greenline.models.usage import Usage


class OpenAIChat:
    def __init__(self, choice: Choice, key: str | None, timeout: float) -> None:
        self.provider, self.name = choice.provider, choice.name
        self._client = openai.AsyncOpenAI(
            api_key=key or "none", base_url=choice.base_url, timeout=timeout, max_retries=0
        )

    async def complete(self, request: Request, began: Callable[[], Awaitable[None]]) -> Completion:
        body: dict[str, Any] = {"messages": list(_messages(request)), "max_tokens": request.max_output}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in request.tools]
        if request.result_schema:
            schema = {"name": "result", "schema": request.result_schema}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        try:
            response = await self._client.chat.completions.create(model=self.name, **body)
        except openai.APIStatusError as error:
            if error.status_code == 429:
                wait = error.response.headers.get("retry-after")
                raise ModelError("throttled", error.message, float(wait) if wait else None) from error
            if error.status_code in (401, 403, 404):
                raise ModelError("setup", error.message) from error
            raise ModelError("transient" if error.status_code >= 500 else "rejected", error.message) from error
        except openai.APIError as error:
            raise ModelError("transient", str(error)) from error
        await began()
        return _completion(response.to_dict())


def _messages(request: Request) -> Iterator[dict[str, Any]]:
    if request.system:
        yield {"role": "system", "content": "\n\n".join(request.system)}
    for message in request.messages:
        if message.role == "tool":
            yield from ({"role": "tool", "tool_call_id": r.call_id, "content": r.text} for r in message.results)
            continue
        calls = [
            {
                "id": c.id,
                "type": "function",
                "function": {"name": c.name, "arguments": json.dumps(c.arguments)},
            }
            for c in message.calls
        ]
        yield {"role": message.role, "content": message.text} | ({"tool_calls": calls} if calls else {})


def _completion(body: dict[str, Any]) -> Completion:
    choice, counts = body["choices"][0], body["usage"]
    calls = tuple(
        ToolCall(id=call["id"], name=call["function"]["name"], arguments=json.loads(call["function"]["arguments"]))
        for call in choice["message"].get("tool_calls") or ()
    )
    reply = Message(
        role="assistant",
        text=choice["message"].get("content") or "",
        calls=calls,
        stop="length" if choice["finish_reason"] == "length" else "end",
    )
    usage = Usage(
        input_tokens=counts["prompt_tokens"],
        cached_tokens=(counts.get("prompt_tokens_details") or {}).get("cached_tokens"),
        output_tokens=counts["completion_tokens"],
        cost_usd=None,
    )
    return Completion(reply=reply, usage=usage)
