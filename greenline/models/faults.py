"""Reads a provider's error as one of the faults that callers can act on."""

import json
import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from greenline.models.model import Fault, ModelError, PolicyBlock
from greenline.models.providers import PROVIDERS, Choice, key_variable
from greenline.models.resets import reset_time
from greenline.models.usage import Usage

_SHOWN = 500
_LOWER_OUTPUT = "Set max_output below"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.I)


# Gemini's limit for a minute says "exceeded your current quota" in OpenAI's very words, so those decide nothing.
_SPENT = _any_of(
    "insufficient_quota",
    "credit balance",
    "credits are depleted",
    "spend(ing)?[_ ](limit|cap)",
    "specified .{0,20}usage limits",
    "billing_(error|hard_limit)",
    r'"quotaId": "[^"]*(PerDay|Daily)',
    r"limit: 0\b",
)
_TOO_LONG = _any_of(
    "prompt is too long",
    "context[_ ](length|size|window|limit)",
    "input token count.*exceeds",
    "maximum model length",
    "reduce the length",
    "request too large",
)
# OpenAI's codes and words, Azure's, and OpenRouter's. Each is about one conversation, whatever its status.
_POLICY = _any_of(
    "(misalignment|content)_policy_violation",
    "(bio|cyber)_policy",
    "violating our usage polic",
    "ResponsibleAIPolicyViolation",
    '"code": "content_filter"',
    "flagged_input",
    "requires moderation",
)
_BAD_KEY = _any_of("API_KEY_INVALID", "API key (not valid|expired)", "authentication_error", "invalid_api_key")
_NO_MODEL = _any_of("model_not_found", "invalid[_ ]model", "model not exist", "not a valid model", "model name format")
_NO_TOOLS = _any_of("does not support tools", "enable-auto-tool-choice", "requires --jinja", "tools.*not supported")
_OUTPUT_LIMIT = _any_of("max_(completion_)?tokens", "max_?output_?tokens")


def from_response(choice: Choice, status: int, body: Any, headers: Mapping[str, str], max_output: int) -> ModelError:
    """`status` is 200 for an error that arrives inside a stream."""
    whole, said = json.dumps(body, default=str), _message(body) or f"HTTP {status}"
    if _POLICY.search(whole):
        return PolicyBlock(said, None if status == 200 else Usage())  # a stream that had begun may be billed
    fault, cure = _diagnose(choice, status, whole, max_output)
    wait = _retry_after(headers, "" if fault == "quota" else whole)  # Google gives a daily quota a delay of seconds
    if wait is None and fault in ("quota", "throttled") and (reset := reset_time(said, time.time())):
        wait = reset - time.time()
    error = ModelError(fault, f"{said.rstrip('.')}. {cure}" if cure else said, wait)
    if status >= 400 and fault in ("rejected", "setup", "transient"):
        error.complaint = whole
    if fault == "context" or cure.startswith(_LOWER_OUTPUT):
        error.most_output = _fitting_output(said, max_output, fault)
    return error


def _fitting_output(said: str, refused: int, fault: Fault) -> int | None:
    """Some servers count the limit on output against their context, or against their tokens for a minute."""
    if whole := re.search(r"(?:maximum context length is|max_model_len\D*?|\bLimit:?) ?(\d+)", said):
        return int(whole[1]) // 4 if int(whole[1]) // 4 < refused else None
    named = [int(number) for number in re.findall(r"(?<![\w-])\d{4,6}\b", said) if int(number) < refused]
    return None if fault == "context" else max(named, default=refused // 2)


def _diagnose(choice: Choice, status: int, body: str, max_output: int) -> tuple[Fault, str]:
    lower_output = f"{_LOWER_OUTPUT} {max_output}."
    if status == 402 or _SPENT.search(body):
        return "quota", ""
    if status in (401, 403) or _BAD_KEY.search(body):
        return "setup", _login_cure(choice)
    if status == 413 or _TOO_LONG.search(body):
        context = re.search(r"maximum context length is (\d+)", body)
        return ("setup", lower_output) if context and int(context[1]) <= max_output else ("context", "")
    if status == 429 or "rate_limit_error" in body:
        return "throttled", ""
    if status in (503, 529) or "overloaded" in body.lower():
        return "overloaded", ""
    if _NO_TOOLS.search(body):
        return "setup", "Serve a model that can call tools, or use --flow fast, which needs none."
    if status in (404, 405) or 300 <= status < 400 or _NO_MODEL.search(body):
        address = f" and the base URL {choice.base_url}" if choice.base_url else ""
        return "setup", f"Check the model's name {choice.name}{address}.{PROVIDERS[choice.provider].naming}"
    if status in (200, 408, 409, 499) or status >= 500:
        return "transient", ""
    if "FAILED_PRECONDITION" in body:
        return "setup", "Check the account's region and billing."
    return ("setup", lower_output) if _OUTPUT_LIMIT.search(body) else ("rejected", "")


def _login_cure(choice: Choice) -> str:
    known, variable = PROVIDERS[choice.provider], key_variable(choice.provider)
    if known.cloud_login and variable:
        return f"The token in {variable} may have expired. Renew it, or unset it to use {known.cloud_login}."
    if known.cloud_login:
        return f"Check that {known.cloud_login} is still valid, and may use this model."
    variable = variable or " or ".join(known.keys)
    return f"Check the API key in {variable}." if variable else "The server wants an API key."


def _message(body: Any) -> str:
    while isinstance(body, dict) and (inner := body.get("error") or body.get("message") or body.get("detail")):
        body = inner
    return " ".join(str(body or "").split())[:_SHOWN]


def _retry_after(headers: Mapping[str, str], body: str) -> float | None:
    """The longest wait that the headers or Google's RetryInfo ask for."""
    delay = re.search(r'"retryDelay": "([\d.]+)s"', body)
    exact = _seconds(headers.get("retry-after-ms"))
    waits = (_seconds(headers.get("retry-after")) if exact is None else exact / 1000, _seconds(delay and delay[1]))
    return max((wait for wait in waits if wait is not None), default=None)


def _seconds(text: str | None) -> float | None:
    if not text:
        return None
    try:
        seconds = float(text)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(text).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0.0) if math.isfinite(seconds) else None
