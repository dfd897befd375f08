"""Reads what each known coding program prints about its run."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from greenline.models.usage import Usage

Json = dict[str, Any]
Hindrance = Literal["quota", "setup", "outage"]

UNNAMED = "default"  # the model of a program that does not say which it used

_CONTEXT_FULL = r"context.(limit|window|length)|prompt is too long|ran out of room|input token count"
# The first pattern that is found decides. None stands for the trouble of one conversation.
_HINDRANCES: tuple[tuple[Hindrance | None, str], ...] = (
    (None, rf"{_CONTEXT_FULL}|thread limit"),
    ("outage", r"at capacity"),
    ("quota", r"usage.limit|(hit|reached) your .{0,30}limit|limit reached|rate.?limit|quota|credit|extra usage"),
    ("quota", r"\b429\b"),
    ("setup", r"api.?key|authenticat|auth method|\b(log(ged)?|sign(ed)?) ?(in|out)|(access|refresh) token"),
    ("setup", r"\b40[134]\b|not.?found|selected model|plan, upgrade|missing environment variable"),
    ("outage", r"overloaded|connect|unavailable|high demand|fetch failed|timed? ?out|server.?error|\b5\d\d\b"),
)


class Report(NamedTuple):
    session: str | None = None
    answer: str = ""
    error: str = ""
    usage: dict[str, Usage] = {}  # by model
    running_total: bool = False  # `usage` includes the earlier runs of the session


def hindrance(error: str) -> Hindrance | None:
    """Why the batch must pause, if the error is one that every other run would meet too."""
    return next((cause for cause, pattern in _HINDRANCES if re.search(pattern, error, re.I)), None)


def is_context_full(error: str) -> bool:
    """True if the conversation has outgrown the model's context, so that only a new one can go on."""
    return bool(re.search(_CONTEXT_FULL, error, re.I))


def _objects(output: str) -> Iterator[Json]:
    """The JSON objects that start a line. Warnings lie between them."""
    decoder = json.JSONDecoder()
    for start in re.finditer(r"^\{", output, re.M):
        try:
            yield decoder.raw_decode(output, start.start())[0]
        except (ValueError, RecursionError):
            continue


def _claude_usage(fresh: int, read: int, written: int, output: int, dollars: float | None) -> Usage:
    return Usage(
        input_tokens=fresh + read + written,
        cached_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
        cost_usd=dollars,
    )


def read_claude(output: str) -> Report | None:
    if not (results := [found for found in _objects(output) if found.get("type") == "result"]):
        return None
    result, text = results[-1], results[-1].get("result") or ""
    usage = {
        model: _claude_usage(
            counts["inputTokens"],
            counts.get("cacheReadInputTokens", 0),
            counts.get("cacheCreationInputTokens", 0),
            counts["outputTokens"],
            counts.get("costUSD"),
        )
        for model, counts in result.get("modelUsage", {}).items()
    }
    if "modelUsage" not in result and (counts := result.get("usage")):  # this one leaves out subagents
        usage[UNNAMED] = _claude_usage(
            counts["input_tokens"],
            counts.get("cache_read_input_tokens", 0),
            counts.get("cache_creation_input_tokens", 0),
            counts["output_tokens"],
            result.get("total_cost_usd"),
        )
    error = ""
    if result.get("is_error"):  # the subtype may say "success" all the same
        error = text or " ".join(result.get("errors", ())) or result.get("subtype", "it failed")
        error += f" (HTTP {status})" if (status := result.get("api_error_status")) else ""
    return Report(result.get("session_id"), text, error, usage, running_total="modelUsage" in result)


def read_codex(output: str) -> Report | None:
    report = Report(running_total=True)
    for event in _objects(output):
        match event:
            case {"type": "thread.started", "thread_id": session}:
                report = report._replace(session=session)
            case {"type": "item.completed", "item": {"type": "agent_message", "text": text}}:
                report = report._replace(answer=text)
            case {"type": "error", "message": error} | {"type": "turn.failed", "error": {"message": error}}:
                report = report._replace(error=error)
            case {"type": "turn.completed", "usage": counts}:
                usage = Usage(
                    input_tokens=counts["input_tokens"],
                    cached_tokens=counts.get("cached_input_tokens"),
                    cache_write_tokens=counts.get("cache_write_input_tokens", 0),
                    output_tokens=counts["output_tokens"],
                    cost_usd=None,
                )
                report = report._replace(usage={UNNAMED: usage}, error="")  # it got over any earlier error
    return report if report.session or report.usage or report.error else None


def read_gemini(output: str) -> Report | None:
    if not (results := [found for found in _objects(output) if found.keys() & {"response", "stats", "error"}]):
        return None
    result, usage = results[-1], {}
    for model, stats in result.get("stats", {}).get("models", {}).items():
        counts = stats["tokens"]
        usage[model] = Usage(
            input_tokens=counts["prompt"] + counts.get("tool", 0),
            cached_tokens=counts.get("cached", 0),
            output_tokens=counts["candidates"] + counts.get("thoughts", 0),
            cost_usd=None,
        )
    error = result.get("error") or {}
    why = error.get("message", "") + (f" (code {error['code']})" if "code" in error else "")
    return Report(result.get("session_id"), result.get("response") or "", why, usage)


def read_aider(output: str) -> Report | None:
    """Its log of events follows its own output. It exits with 0 even when its last call failed."""
    if not (events := [found for found in _objects(output) if "event" in found]):
        return None
    calls = [event["properties"] for event in events if event["event"] == "message_send"]
    usage = Usage(
        input_tokens=sum(call["prompt_tokens"] for call in calls),
        cached_tokens=None,  # the log has neither
        cache_write_tokens=None,
        output_tokens=sum(call["completion_tokens"] for call in calls),
        cost_usd=sum(call["cost"] for call in calls) or None,  # 0 for a model whose price it lacks
    )
    said = re.split(r'^\{"event"', output, flags=re.M)[0]
    unanswered = sum(event["event"] == "message_send_starting" for event in events) > len(calls)
    errors = re.findall(r"^litellm\.\w+:.*(?:\n.+){0,3}", said, re.M) if unanswered else []
    return Report(None, said.strip(), errors[-1] if errors else "", {UNNAMED: usage} if calls else {})
