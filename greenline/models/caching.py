"""Each provider's documented rules for its prompt cache."""

import re
from typing import NamedTuple

from greenline.models.providers import Choice


class CacheRules(NamedTuple):
    minimum: int  # a prefix of fewer tokens is not cached
    lifetime: float | None  # seconds that an unread entry is sure to last; None where no time is promised
    long_lifetime: float | None = None  # the same with `Request.long_cache`, where the provider offers it
    step: int = 0  # a request must add this many tokens to the one before, for that one to be cached


NEWER_GPT = r"gpt-(5\.[6-9]|[6-9])"  # these cache at marked points, as Claude does

# The first pattern that matches the start of PROVIDER:NAME decides.
_RULES = (
    (r"anthropic:.*(opus-4-[56]|haiku-4-5)", CacheRules(4096, 300, 3600)),
    (r"anthropic:.*opus-4-7", CacheRules(2048, 300, 3600)),
    (r"anthropic:.*((fable|mythos|opus|haiku)-5|sonnet-5-[5-9])", CacheRules(512, 300, 3600)),
    (r"anthropic:", CacheRules(1024, 300, 3600)),
    (r"gemini:.*gemini-2\.5", CacheRules(2048, None)),
    (r"gemini:.*gemini-4", CacheRules(4096, None, step=2050)),
    (r"gemini:", CacheRules(4096, None)),
    (rf"openai:{NEWER_GPT}", CacheRules(1024, 1800)),
    (r"openai:(gpt-|o\d)", CacheRules(1024, 300)),
    (r"(deepseek|mistral):", CacheRules(64, None)),
    (r"", CacheRules(1, None)),  # a server of one's own keeps any prefix while it has room
)


def cache_rules(choice: Choice) -> CacheRules:
    return next(rules for pattern, rules in _RULES if re.match(pattern, f"{choice.maker}:{choice.name}"))
