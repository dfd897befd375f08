"""The stand-in as OpenAI's Responses API."""

import hashlib
import json
import re
from collections.abc import Iterator

from greenline.testing.cache import Bill
from greenline.testing.openai_wire import OpenAIExchange
from greenline.testing.script import Reply, Seen
from greenline.testing.wire import Json, halves, require, text_of, written

_SHORT = {"length": "max_output_tokens", "refused": "content_filter"}
_CHAT_FIELDS = ("messages", "max_tokens", "max_completion_tokens", "response_format", "reasoning_effort")
_MOST_MARKS = 4


class ResponsesExchange(OpenAIExchange):
    @property
    def _input(self) -> list[Json]:
        given = self.body["input"]
        first = [{"role": "developer", "content": self.body["instructions"]}] if self.body.get("instructions") else []
        return [*first, *([{"role": "user", "content": given}] if isinstance(given, str) else given)]

    @property
    def _reasons(self) -> bool:
        effort = self.body.get("reasoning", {}).get("effort")
        return bool(re.match(r"gpt-[5-9]|o\d", self.model) or effort) and effort != "none"

    def check(self) -> None:
        body, effort = self.body, self.body.get("reasoning", {}).get("effort")
        require(body.get("input"), "Missing required parameter: 'input'.")
        for name in _CHAT_FIELDS:
            require(name not in body, f"Unsupported parameter: '{name}'.")
        require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': expected a value >= 16.")
        require(not (self._reasons and "temperature" in body), "Unsupported parameter: 'temperature'.")
        require(not (effort and re.match("gpt-[34]", self.model)), "Unsupported parameter: 'reasoning.effort'.")
        refused = effort in ("none", "minimal") and re.match("gpt-[6-9]", self.model)
        require(not refused, f"Unsupported value: 'reasoning.effort' does not support '{effort}' with this model.")
        require(json.dumps(body["input"]).count('"prompt_cache_breakpoint":') <= _MOST_MARKS, "Too many breakpoints.")
        for tool in body.get("tools", ()):
            require("name" in tool, "Missing required parameter: 'tools[0].name'.")
            optional = set(tool["parameters"].get("properties", ())) - set(tool["parameters"].get("required", ()))
            require(not (tool.get("strict") and optional), "Invalid schema: 'required' must name every property.")
        self._check_items()

    def _check_items(self) -> None:
        waiting: list[str] = []
        items, sealed = self._input, None
        for item, following in zip(items, [*items[1:], {}], strict=True):
            name = item.get("id", "")
            if item.get("type") == "reasoning":
                require("encrypted_content" in item, f"Item with id '{name}' not found. Items are not persisted.", 404)
                require(item["encrypted_content"] == self._seal(name), "The encrypted content could not be verified.")
                require(following.get("id"), f"Item '{name}' was provided without its required following item.")
                sealed = name.removeprefix("rs_")
            elif name.startswith(("fc_r", "msg_r")):  # made after reasoning
                require(name.split("_")[1] == sealed, f"Item '{name}' was provided without its 'reasoning' item.")
            if item.get("type") == "function_call":
                waiting.append(item["call_id"])
            elif item.get("type") == "function_call_output":
                require(item["call_id"] in waiting, "No tool call found for function call output.")
                waiting.remove(item["call_id"])
        require(not waiting, "No tool output found for function call.")

    def _seal(self, name: str) -> str:
        return hashlib.sha256(f"{self.model}/{name}".encode()).hexdigest()

    def seen(self) -> Seen:
        texts: list[tuple[str, str]] = []
        for item in self._input:
            role = item.get("role") or ("tool" if item["type"] == "function_call_output" else "assistant")
            text = text_of(item.get("output") or item.get("content"))
            if role == "assistant" and texts and texts[-1][0] == role:  # one reply is several items
                text = texts.pop()[1] + text
            texts.append((role, text))
        return Seen(
            model=self.model,
            system="\n\n".join(text for role, text in texts if role in ("system", "developer")),
            tools=tuple(tool["name"] for tool in self.body.get("tools", ())),
            messages=tuple((role, text) for role, text in texts if role not in ("system", "developer")),
            body=self.body,
            schema=self.body.get("text", {}).get("format", {}).get("schema"),
            provider=self.provider,
        )

    def history(self) -> list[Json]:
        return self._input

    def output_limit(self) -> int | None:
        return self.body.get("max_output_tokens")

    def _output(self, reply: Reply) -> list[Json]:
        turn = f"{'r' if self._reasons else 'p'}{len(self._input)}"
        items: list[Json] = []
        if self._reasons:
            name = f"rs_{turn}"
            items.append({"type": "reasoning", "id": name, "summary": [], "encrypted_content": self._seal(name)})
        if reply.text:
            content = [{"type": "output_text", "text": reply.text, "annotations": []}]
            phase = "commentary" if reply.calls else "final_answer"
            message = {"type": "message", "id": f"msg_{turn}", "role": "assistant", "status": "completed"}
            items.append(message | {"phase": phase, "content": content})
        for at, (name, arguments) in enumerate(reply.calls):
            ids = {"id": f"fc_{turn}_{at}", "call_id": f"call_{turn}_{at}"}
            items.append({"type": "function_call", **ids, "name": name, "arguments": written(arguments)})
        return items

    def whole(self, reply: Reply, bill: Bill) -> Json:
        short = _SHORT.get(reply.stop)
        return {
            "id": "resp_stand_in",
            "object": "response",
            "model": self.model,
            "status": "incomplete" if short else "completed",
            "incomplete_details": short and {"reason": short},
            "output": self._output(reply),
            "usage": {
                "input_tokens": bill.input,
                "input_tokens_details": {"cached_tokens": bill.read, "cache_write_tokens": bill.written},
                "output_tokens": bill.output,
                "total_tokens": bill.input + bill.output,
            },
        }

    def stream(self, reply: Reply, bill: Bill) -> Iterator[Json | str]:
        response = self.whole(reply, bill)
        opening: Json = response | {"status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
        yield from ({"type": f"response.{name}", "response": opening} for name in ("created", "in_progress"))
        bare = [{name: item[name] for name in item if name != "encrypted_content"} for item in response["output"]]
        for index, item in enumerate(response["output"]):
            yield {"type": "response.output_item.added", "output_index": index, "item": bare[index]}
            for half in halves(reply.text) if item["type"] == "message" else ():
                yield {"type": "response.output_text.delta", "output_index": index, "content_index": 0, "delta": half}
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": f"response.{response['status']}", "response": response | {"output": bare}}
