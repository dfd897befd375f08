"""The stand-in as Google's Gemini API."""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

from greenline.testing.cache import Bill, Prompt, encoded, implicit, pictures_in, prefixes
from greenline.testing.script import Reply, Seen
from greenline.testing.wire import Exchange, Json, halves, require, text_of

_UNSIGNED = "skip_thought_signature_validator"
_MOST_ITEMS = 20  # users report refusals of large bounds; Google names no figure
_STOPS = {"end": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}
_STATUSES = {404: "NOT_FOUND", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL", 503: "UNAVAILABLE"}
_OVER_QUOTA = "You exceeded your current quota, please check your plan and billing details."


def _field(holder: Json, name: str, default: Any = None) -> Any:
    """The service takes each name in camel case and in snake case, and the SDK mixes them."""
    return holder.get(name, holder.get(re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name), default))


def _all(name: str, content: Json) -> list[Json]:
    return [found for part in content["parts"] if (found := _field(part, name))]


def _same_bytes(signature: str) -> str:
    """The service writes plain base64, and the SDK returns the URL-safe kind."""
    return signature.replace("-", "+").replace("_", "/").rstrip("=")


class GeminiExchange(Exchange):
    failures = {
        "throttled": (429, _OVER_QUOTA),
        "overloaded": (503, "The model is overloaded. Please try again later."),
        "quota": (429, _OVER_QUOTA),
        "key": (400, "API key not valid. Please pass a valid API key."),
        "model": (404, "models/{model} is not found for API version v1beta."),
        "context": (400, "The input token count exceeds the maximum number of tokens allowed (1048576)."),
        "server": (500, "An internal error has occurred."),
    }

    @property
    def _config(self) -> Json:
        return dict(_field(self.body, "generationConfig", {}))

    def check(self) -> None:
        contents = self.body.get("contents")
        require(contents, "GenerateContentRequest.contents: contents is not specified")
        waiting: list[Json] = []
        for content in self.body["contents"]:
            require(content.get("parts"), "contents.parts must not be empty.")
            answers = _all("functionResponse", content)
            require(
                [(a["name"], a.get("id")) for a in answers] == [(c["name"], c.get("id")) for c in waiting],
                "Please ensure that the function response parts match the function call parts of the turn before.",
            )
            waiting = _all("functionCall", content)
        require(
            self.body["contents"][-1].get("role") != "model", "Requests ending with a model turn are not supported."
        )
        bounds = re.findall(r'"maxItems": (\d+)', json.dumps([self._config, self.body.get("tools")]))
        require(all(int(bound) <= _MOST_ITEMS for bound in bounds), "The schema has too many states for serving.")
        thinking = _field(self._config, "thinkingConfig", {})
        if "gemini-4" in self.model:
            require(_field(thinking, "thinkingBudget") is None, "Thinking budget is not supported for this model.")
            require(_field(thinking, "thinkingLevel") != "MINIMAL", "Thinking level MINIMAL is not supported.")
        if "gemini-2" in self.model:
            require(not _field(thinking, "thinkingLevel"), "Thinking level is not supported for this model.")
            answers = [answer for content in self.body["contents"] for answer in _all("functionResponse", content)]
            require(not pictures_in(answers), "Multimodal function responses are not supported for this model.")
            both = self.body.get("tools") and _field(self._config, "responseMimeType") == "application/json"
            require(not both, "Function calling with a response mime type: 'application/json' is unsupported")
        else:
            self._check_signatures()

    def _check_signatures(self) -> None:
        """Of the first call in each step since the user last wrote."""
        for content in reversed(self.body["contents"]):
            if content.get("role") != "model" and any("text" in part for part in content["parts"]):
                return
            for part in [part for part in content["parts"] if _field(part, "functionCall")][:1]:
                signature = _field(part, "thoughtSignature")
                require(signature, "Function call is missing a thought_signature in functionCall parts.")
                own = self._signature(_field(part, "functionCall")["name"])
                require(_same_bytes(signature) in map(_same_bytes, (own, _UNSIGNED)), "Corrupted thought signature.")

    def _signature(self, tool: str) -> str:
        digest = hashlib.sha256(f"{self.model}/{tool}".encode()).digest()
        return base64.b64encode(b"\xfb\xff\xfe" + digest).decode()  # the start differs between the two alphabets

    def seen(self) -> Seen:
        messages = []
        for content in self.body["contents"]:
            answers = [answer["response"] for answer in _all("functionResponse", content)]
            messages += [("tool", "".join(map(str, answer.values()))) for answer in answers]
            texts = [part["text"] for part in content["parts"] if "text" in part]
            if content.get("role") == "model":
                messages.append(("assistant", "".join(texts)))
            elif texts:
                messages.append(("user", "\n\n".join(texts)))
        groups = self.body.get("tools", ())
        tools = tuple(tool["name"] for group in groups for tool in _field(group, "functionDeclarations", ()))
        system = text_of(_field(self.body, "systemInstruction", {}).get("parts"))
        schema = _field(self._config, "responseJsonSchema")
        return Seen(self.model, system, tools, tuple(messages), self.body, schema, self.provider)

    def prompt(self) -> Prompt:
        shared = [self.body.get("tools"), _field(self.body, "systemInstruction")]
        blocks = [encoded(block) for block in (*shared, *self.body["contents"])]
        if not self.rules.step:
            return implicit(self.model, blocks, self.rules.lifetime)
        # Gemini 4 keeps whole requests only, and serves one to a request that is longer by a step.
        ends = prefixes(self.model, blocks)
        reads = [at for at, end in enumerate(ends) if ends[-1].tokens - end.tokens >= self.rules.step]
        return Prompt(ends, reads, {len(ends) - 1: self.rules.lifetime})

    def output_limit(self) -> int | None:
        return int(_field(self._config, "maxOutputTokens", 0)) or None

    def _parts(self, reply: Reply) -> list[Json]:
        parts: list[Json] = []
        for at, (name, arguments) in enumerate(reply.calls):
            own_id = {} if "gemini-2" in self.model else {"id": f"fc{len(self.body['contents'])}x{at}"}
            signature = {} if at else {"thoughtSignature": self._signature(name)}
            parts.append({"functionCall": {"name": name, "args": arguments, **own_id}, **signature})
        return parts

    def _chunk(self, parts: list[Json], bill: Bill, finish: str | None = None) -> Json:
        counts = {
            "promptTokenCount": bill.input,
            "cachedContentTokenCount": bill.read,
            "candidatesTokenCount": bill.output - bill.output // 2,
            "thoughtsTokenCount": bill.output // 2,
            "totalTokenCount": bill.input + bill.output,
        }
        candidate = {"content": {"role": "model"} | ({"parts": parts} if parts else {}), "index": 0}
        return {
            "candidates": [candidate | ({"finishReason": finish} if finish else {})],
            "usageMetadata": {name: count for name, count in counts.items() if count},
            "modelVersion": self.model,
        }

    def _ending(self, text: str, reply: Reply, bill: Bill) -> Json:
        parts = [{"text": text}] if text else []
        if any(isinstance(arguments, str) for _, arguments in reply.calls):
            return self._chunk(parts, bill, "MAX_TOKENS" if reply.stop == "length" else "MALFORMED_FUNCTION_CALL")
        return self._chunk(parts + self._parts(reply), bill, _STOPS[reply.stop])

    def whole(self, reply: Reply, bill: Bill) -> Json:
        return self._ending(reply.text, reply, bill)

    def opening_bill(self, bill: Bill) -> Bill:
        return bill._replace(output=0)

    def stream(self, reply: Reply, bill: Bill) -> Iterator[Json | str]:
        yield from (self._chunk([{"text": half}], self.opening_bill(bill)) for half in halves(reply.text))
        yield self._ending("", reply, bill)

    def error(self, status: int, message: str, reply: Reply) -> tuple[Json, dict[str, str]]:
        details: list[Json] = []
        if status == 429:
            daily = reply.failure == "quota"
            quota = f"GenerateRequestsPer{'Day' if daily else 'Minute'}PerProjectPerModel"
            details.append({"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": quota}]})
            if (delay := 47 if daily else reply.retry_after) is not None:
                details.append({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": f"{delay:g}s"})
        error = {"code": status, "message": message, "status": _STATUSES.get(status, "INVALID_ARGUMENT")}
        return {"error": error | ({"details": details} if details else {})}, {}
