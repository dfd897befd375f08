"""The stand-in as Anthropic's Messages API."""

import itertools
import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from greenline.testing.cache import Bill, Prefix, Prompt, encoded, prefixes
from greenline.testing.script import Reply, Seen
from greenline.testing.wire import Exchange, Json, halves, require, retry_header, text_of, written

_MOST_MARKS = 4
_LOOKBACK = 20
_STOPS = {"length": "max_tokens", "refused": "refusal"}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    529: "overloaded_error",
}


def _blocks(content: Any) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content or ())


def _of_type(kind: str, blocks: list[Json], field: str) -> list[str]:
    return [block[field] for block in blocks if block["type"] == kind]


class ClaudeExchange(Exchange):
    failures = {
        "throttled": (429, "This request would exceed the rate limit for your organization."),
        "overloaded": (529, "Overloaded"),
        "quota": (400, "Your credit balance is too low to access the Anthropic API."),
        "key": (401, "invalid x-api-key"),
        "model": (404, "model: {model}"),
        "context": (400, "prompt is too long: 1000001 tokens > 1000000 maximum"),
        "server": (500, "Internal server error"),
    }

    @cached_property
    def _turns(self) -> list[tuple[str, list[Json]]]:
        """The service joins neighbours of one role."""
        groups = itertools.groupby(self.body["messages"], lambda message: message["role"])
        return [(role, [block for each in group for block in _blocks(each["content"])]) for role, group in groups]

    @cached_property
    def _ordered(self) -> list[tuple[str, Json]]:
        """Every block in cache order, with where it stands."""
        sections = [("tools", self.body.get("tools", [])), ("system", _blocks(self.body.get("system"))), *self._turns]
        return [(place, block) for place, blocks in sections for block in blocks]

    @cached_property
    def _prefixes(self) -> list[Prefix]:
        bare = [[place, {k: v for k, v in block.items() if k != "cache_control"}] for place, block in self._ordered]
        return prefixes(self.model, [encoded(block) for block in bare])

    @cached_property
    def _marks(self) -> list[tuple[int, float | None]]:
        marks = [(at, block.get("cache_control")) for at, (_, block) in enumerate(self._ordered)]
        marks.append((len(self._ordered) - 1, self.body.get("cache_control")))
        short, long = self.rules.lifetime, self.rules.long_lifetime
        return [(at, long if mark.get("ttl") == "1h" else short) for at, mark in marks if mark]

    def check(self) -> None:
        require("max_tokens" in self.body, "max_tokens: Field required")
        for name in ("temperature", "top_p", "top_k"):
            require(name not in self.body, f"{name}: Extra inputs are not permitted")
        require(self._turns and self._turns[-1][0] != "assistant", "The conversation must end with a user message.")
        require(all(blocks for _, blocks in self._turns), "messages: all messages must have non-empty content")
        if re.search(r"(opus|sonnet)-5-[5-9]|fable-5-[1-9]", self.model):
            forced = self.body.get("tool_choice", {}).get("type") in ("any", "tool")
            require(not forced, "tool_choice: this model does not support forced tool use")
            thinking = self.body.get("thinking", {}).get("type", "adaptive")
            require(thinking == "adaptive", f"thinking.type: {thinking} is not supported for this model")
        if effort := self.body.get("output_config", {}).get("effort"):
            taken = effort in ("low", "medium", "high", "xhigh", "max") and "haiku-4-5" not in self.model
            require(taken, f"This model does not support effort level '{effort}'.")
        self._check_marks()
        self._check_calls()
        for at, (_, block) in enumerate(self._ordered):
            if block.get("type") == "text":
                require(block["text"].strip(), "messages: text content blocks must contain non-whitespace text")
            elif block.get("type") == "thinking":
                require("cache_control" not in block, "thinking.cache_control: Extra inputs are not permitted")
                require(
                    block.get("signature") == self._prefixes[at - 1].digest,
                    "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
                )

    def _check_marks(self) -> None:
        lifetimes = [lifetime or 0 for _, lifetime in self._marks]
        require(len(lifetimes) <= _MOST_MARKS, f"A maximum of {_MOST_MARKS} blocks with cache_control may be provided.")
        require(lifetimes == sorted(lifetimes, reverse=True), "a ttl='1h' block must not come after a ttl='5m' block")

    def _check_calls(self) -> None:
        used: list[str] = []
        waiting: list[str] = []
        for _, blocks in self._turns:
            answered = _of_type("tool_result", blocks, "tool_use_id")
            require(set(answered) <= set(waiting), "unexpected `tool_use_id` found in `tool_result` blocks")
            leading = _of_type("tool_result", blocks[: len(waiting)], "tool_use_id")
            require(
                sorted(leading) == sorted(answered) == sorted(waiting),
                "`tool_use` ids were found without `tool_result` blocks immediately after",
            )
            used += (waiting := _of_type("tool_use", blocks, "id"))
        require(len(set(used)) == len(used), "`tool_use` ids must be unique")
        require(all(re.fullmatch(r"[\w-]+", each, re.A) for each in used), "tool_use.id: String should match pattern")

    def seen(self) -> Seen:
        messages = []
        for role, blocks in self._turns:
            messages += [("tool", text_of(b.get("content"))) for b in blocks if b["type"] == "tool_result"]
            if (texts := _of_type("text", blocks, "text")) or role == "assistant":
                messages.append((role, "\n\n".join(texts)))
        tools = tuple(tool["name"] for tool in self.body.get("tools", ()))
        schema = self.body.get("output_config", {}).get("format", {}).get("schema")
        system = text_of(self.body.get("system"))
        return Seen(self.model, system, tools, tuple(messages), self.body, schema, self.provider)

    def prompt(self) -> Prompt:
        # A run of calls, or of results, is one position.
        kinds = [block.get("type") for _, block in self._ordered]
        steps = (a != b or a not in ("tool_use", "tool_result") for a, b in itertools.pairwise([None, *kinds]))
        position = list(itertools.accumulate(map(int, steps)))
        reads = {at for end, _ in self._marks for at in range(end + 1) if position[end] - position[at] < _LOOKBACK}
        return Prompt(self._prefixes, reads, dict(self._marks), paid_writes=True)

    def output_limit(self) -> int | None:
        return int(self.body["max_tokens"])

    def _content(self, reply: Reply) -> list[Json]:
        digest = self._prefixes[-1].digest
        content: list[Json] = [{"type": "thinking", "thinking": "", "signature": digest}]
        content += [{"type": "text", "text": reply.text}] if reply.text else []
        for at, (name, arguments) in enumerate(reply.calls):
            content.append({"type": "tool_use", "id": f"toolu_{digest[:20]}{at}", "name": name, "input": arguments})
        return content

    def whole(self, reply: Reply, bill: Bill) -> Json:
        lifetimes = {
            "ephemeral_5m_input_tokens": bill.written - bill.written_long,
            "ephemeral_1h_input_tokens": bill.written_long,
        }
        return {
            "id": f"msg_{self._prefixes[-1].digest[:24]}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": self._content(reply),
            "stop_reason": _STOPS.get(reply.stop, "tool_use" if reply.calls else "end_turn"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": bill.input - bill.read - bill.written,
                "cache_read_input_tokens": bill.read,
                "cache_creation_input_tokens": bill.written,
                "cache_creation": lifetimes,
                "output_tokens": bill.output,
            },
        }

    def opening_bill(self, bill: Bill) -> Bill:
        return bill._replace(output=1)

    def stream(self, reply: Reply, bill: Bill) -> Iterator[Json | str]:
        message = self.whole(reply, self.opening_bill(bill))
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None}}
        for index, block in enumerate(message["content"]):
            empty, deltas = _in_pieces(block)
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": bill.output}}
        yield {"type": "message_stop"}

    def error(self, status: int, message: str, reply: Reply) -> tuple[Json, dict[str, str]]:
        kind = _ERROR_TYPES.get(status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}, retry_header(reply)


def _in_pieces(block: Json) -> tuple[Json, list[Json]]:
    if block["type"] == "thinking":
        return {"signature": ""}, [{"type": "signature_delta", "signature": block["signature"]}]
    if block["type"] == "text":
        return {"text": ""}, [{"type": "text_delta", "text": half} for half in halves(block["text"])]
    return {"input": {}}, [{"type": "input_json_delta", "partial_json": h} for h in halves(written(block["input"]))]
