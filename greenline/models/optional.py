"""The parts of a request that a call can do without, and the words in which servers refuse them.

A model's name does not tell what a gateway, a cloud or an organisation's policy allows. So a refused request is sent
again without the part that the refusal names, and if that works, later calls leave the part out too.
"""

import re
from collections.abc import Collection
from typing import Literal

from greenline.models.history import schema_in_words, without_pictures
from greenline.models.model import Request

Part = Literal[
    "max_tokens", "stream_options", "cache_key", "schema", "temperature", "reasoning_with_tools", "effort", "pictures"
]

_COMPLAINTS: dict[Part, str] = {
    "max_tokens": r"max_completion_tokens.{0,2} instead",
    "stream_options": r"stream_options",
    "cache_key": r"prompt_cache_(key|breakpoint)",
    "schema": r"response_format|json_schema|(output_config|text)\.format|output_format|structured.?output"
    r"|allowedPartnerModelFeatures",
    "temperature": r"temperature",
    "reasoning_with_tools": r"set reasoning_effort to",
    "effort": r"effort|thinking[_ ]?(level|budget|config)|adaptive|support thinking",
    "pictures": r"image|\bvision|multi-?modal|content.{0,20} must be a string",
}


def refused_part(complaint: str, request: Request, left_out: Collection[Part]) -> Part | None:
    """The part of the request that the server's words name, unless that is left out already."""
    absent: dict[Part, bool] = {
        "schema": request.result_schema is None,
        "temperature": request.temperature is None,
        "pictures": not any(message.all_pictures for message in request.messages),
    }
    sent = (part for part in _COMPLAINTS if part not in left_out and not absent.get(part))
    return next((part for part in sent if re.search(_COMPLAINTS[part], complaint, re.I)), None)


def without(request: Request, parts: Collection[Part]) -> Request:
    """Takes out the parts that mean the same to every provider. Each adapter leaves out its own fields."""
    if "schema" in parts:
        request = schema_in_words(request)
    if "pictures" in parts:
        request = without_pictures(request)
    if "temperature" in parts:
        request = request.but(temperature=None)
    if "effort" in parts:
        request = request.but(effort=None)
    return request
