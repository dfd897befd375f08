"""The stand-in as OpenAI's chat completions, with the ways in which other servers differ."""

import hashlib
import json
import re
from collections.abc import Iterator

from greenline.models.caching import NEWER_GPT
from greenline.testing.cache import Bill, Prompt, encoded, implicit, pictures_in, prefixes
from greenline.testing.script import Reply, Seen
from greenline.testing.wire import Exchange, Invalid, Json, halves, require, retry_header, text_of, written

_STOPS = {"length": "length", "refused": "content_filter"}
_CODES = {
    "throttled": "rate_limit_exceeded",
    "quota": "insufficient_quota",
    "key": "invalid_api_key",
    "model": "model_not_found",
    "context": "context_length_exceeded",
}
_NOT_MISTRALS = ("max_completion_tokens", "stream_options", "user", "seed", "store")


class OpenAIExchange(Exchange):
    failures = {
        "throttled": (429, "Rate limit reached for {model} on requests per min."),
        "overloaded": (503, "The engine is currently overloaded, please try again later."),
        "quota": (429, "You exceeded your current quota, please check your plan and billing details."),
        "key": (401, "Incorrect API key provided."),
        "model": (404, "The model `{model}` does not exist or you do not have access to it."),
        "context": (400, "Your input exceeds the context window of this model."),
        "server": (500, "The server had an error while processing your request."),
    }

    def _is_openais(self, pattern: str) -> bool:
        return self.provider == "openai" and bool(re.match(pattern, self.model))

    def check(self) -> None:
        body = self.body
        require(body.get("messages"), "'messages' must hold at least one message.")
        if self._is_openais(r"gpt-[5-9]|o\d"):
            require("max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")
            require(body.get("temperature", 1) == 1, "Unsupported value: 'temperature' supports only the default.")
        if self._is_openais(NEWER_GPT) and body.get("tools"):
            require(body.get("reasoning_effort") == "none", "Function tools with reasoning_effort are not supported.")
        if self._is_openais("gpt-[6-9]"):
            require(body.get("reasoning_effort") != "none", "This model does not support the effort 'none'.")
        if self.provider == "mistral":
            require(body.get("reasoning_effort") in (None, "none", "high"), "reasoning_effort is not supported")
            require(not set(_NOT_MISTRALS) & set(body), "Extra inputs are not permitted", 422)
        if self.provider == "deepseek":
            kind = body.get("response_format", {}).get("type")
            require(kind != "json_schema", "This response_format type is unavailable now")
        waiting: list[str] = []
        before = None
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "A message with role 'tool' must answer a tool call.")
                waiting.remove(message["tool_call_id"])
                require(not pictures_in(message), "Image URLs are only allowed for messages with role 'user'.")
            else:
                require(not waiting, "A message with 'tool_calls' must be followed by a tool message for each.")
                waiting = [self._checked_id(call, message) for call in message.get("tool_calls") or ()]
            if self.provider == "mistral":
                require((before, message["role"]) != ("tool", "user"), "Unexpected role 'user' after role 'tool'")
            before = message["role"]
        require(not waiting, "A message with 'tool_calls' must be followed by a tool message for each.")

    def _checked_id(self, call: Json, message: Json) -> str:
        try:
            json.loads(call["function"]["arguments"])
        except ValueError:
            raise Invalid("invalid tool call arguments") from None
        pattern = "[a-zA-Z0-9]{9}" if self.provider == "mistral" else ".{1,40}"
        require(re.fullmatch(pattern, call["id"]), f"Tool call id was {call['id']} but must match {pattern}.")
        if self.provider == "deepseek":
            require("reasoning_content" in message, "The `reasoning_content` must be passed back to the API.")
        return str(call["id"])

    def seen(self) -> Seen:
        texts = [(message["role"], text_of(message.get("content"))) for message in self.body["messages"]]
        return Seen(
            model=self.model,
            system="\n\n".join(text for role, text in texts if role in ("system", "developer")),
            tools=tuple(tool["function"]["name"] for tool in self.body.get("tools", ())),
            messages=tuple((role, text) for role, text in texts if role not in ("system", "developer")),
            body=self.body,
            schema=self.body.get("response_format", {}).get("json_schema", {}).get("schema"),
            provider=self.provider,
        )

    def history(self) -> list[Json]:
        return list(self.body["messages"])

    def prompt(self) -> Prompt:
        blocks = [encoded(block) for block in (self.body.get("tools"), *self.history())]
        if not self._is_openais(NEWER_GPT):
            return implicit(self.model, blocks, self.rules.lifetime)
        marks = [at for at, block in enumerate(blocks) if b'"prompt_cache_breakpoint":' in block]
        writes = dict.fromkeys([*marks, len(blocks) - 1], self.rules.lifetime)
        return Prompt(prefixes(self.model, blocks), range(len(blocks)), writes, paid_writes=True)

    def output_limit(self) -> int | None:
        return self.body.get("max_completion_tokens") or self.body.get("max_tokens")

    def _message(self, reply: Reply) -> Json:
        calls = [
            {
                "id": hashlib.sha256(f"call {len(self.body['messages'])} {at}".encode()).hexdigest()[:9],
                "type": "function",
                "function": {"name": name, "arguments": written(arguments)},
            }
            for at, (name, arguments) in enumerate(reply.calls)
        ]
        reasoning = {"reasoning_content": "The script decides."} if self.provider == "deepseek" else {}
        return {"role": "assistant", "content": reply.text or None, **reasoning, "tool_calls": calls or None}

    def _usage(self, bill: Bill) -> Json:
        cache: dict[str, Json] = {
            "mistral": {"num_cached_tokens": bill.read},
            "deepseek": {"prompt_cache_hit_tokens": bill.read, "prompt_cache_miss_tokens": bill.input - bill.read},
            "ollama": {},
        }
        standard = {"prompt_tokens_details": {"cached_tokens": bill.read, "cache_write_tokens": bill.written}}
        counts = {"prompt_tokens": bill.input, "completion_tokens": bill.output}
        return counts | {"total_tokens": bill.input + bill.output} | cache.get(self.provider, standard)

    def _envelope(self, finish: str | None = None, **choice: Json) -> Json:
        kind = "chat.completion.chunk" if self.streamed else "chat.completion"
        choices = [{"index": 0, "finish_reason": finish, **choice}] if choice else []
        return {"id": "chatcmpl-stand-in", "object": kind, "created": 0, "model": self.model, "choices": choices}

    def whole(self, reply: Reply, bill: Bill) -> Json:
        return self._envelope(_finish(reply), message=self._message(reply)) | {"usage": self._usage(bill)}

    def opening_bill(self, bill: Bill) -> None:
        return None

    def stream(self, reply: Reply, bill: Bill) -> Iterator[Json | str]:
        message = self._message(reply)
        calls = message.pop("tool_calls") or ()
        first, rest = halves(reply.text)
        thinks = self.provider == "mistral" and self.body.get("reasoning_effort") == "high"
        thought = {"type": "thinking", "thinking": [{"type": "text", "text": "The script decides."}]}
        parts = [thought, {"type": "text", "text": first}]
        yield self._envelope(delta=message | {"content": parts if thinks else first})
        yield self._envelope(delta={"content": rest})
        for index, call in enumerate(calls):
            first, rest = halves(call["function"]["arguments"])
            opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
            yield self._envelope(delta={"tool_calls": [opening]})
            yield self._envelope(delta={"tool_calls": [{"index": index, "function": {"arguments": rest}}]})
        usage = {"usage": self._usage(bill)}
        yield self._envelope(_finish(reply), delta={}) | (usage if self.provider == "mistral" else {})
        if self.body.get("stream_options", {}).get("include_usage"):
            yield self._envelope() | usage
        yield "[DONE]"

    def error(self, status: int, message: str, reply: Reply) -> tuple[Json, dict[str, str]]:
        kind = "server_error" if status >= 500 else "invalid_request_error"
        error = {"message": message, "type": kind, "param": None, "code": _CODES.get(reply.failure or "")}
        return {"error": error}, retry_header(reply)


def _finish(reply: Reply) -> str:
    return _STOPS.get(reply.stop, "tool_calls" if reply.calls else "stop")
