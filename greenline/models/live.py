"""Tries a model with two real calls: a tool call, a second turn that uses its result, and a cache read."""

import secrets
from collections.abc import Mapping
from typing import NamedTuple

from greenline.models.caching import cache_rules
from greenline.models.model import Completion, Message, Request, ToolResult, ToolSpec
from greenline.models.prices import cost
from greenline.models.providers import Choice, connect
from greenline.models.usage import Usage
from greenline.settings import Price

_LOOK_UP = ToolSpec(
    name="look_up",
    description="Returns the code that is kept in a drawer.",
    parameters={"type": "object", "properties": {"drawer": {"type": "string"}}, "required": ["drawer"]},
)
_QUESTION = "Call look_up for the drawer `top`. Then reply with the code that it returns, and nothing else."
_TOKENS_IN_A_LINE = 12  # at least, under any tokenizer
_MARGIN = 300  # tokens
_MAX_OUTPUT = 2000  # thinking counts too
_FORM_OUTPUT = 64
_TIMEOUT = 180.0


class Trial(NamedTuple):
    called_tool: bool
    used_result: bool
    cached_tokens: int | None  # in the second call; None if there was none, or the server does not say
    usage: Usage


async def try_live(choice: Choice, prices: Mapping[str, Price]) -> Trial:
    """Raises ModelError. The prompts are just long enough for this model to cache."""
    model, rules, code = connect(choice, _TIMEOUT), cache_rules(choice), secrets.token_hex(3)
    request = Request(
        tools=(_LOOK_UP,),
        system=(f"You test a connection. The list below needs no reply.\n{_filler(rules.minimum + _MARGIN)}",),
        messages=(Message(role="user", text=_QUESTION),),
        max_output=_MAX_OUTPUT,
    )
    first = await model.complete(request, _nothing)
    calls = first.reply.calls
    if not calls or any(call.name != _LOOK_UP.name or call.fault for call in calls):
        return Trial(False, False, None, _priced(choice, prices, first))
    answer = f"The code is {code}.\n{_filler(rules.step + _MARGIN if rules.step else 0)}"
    results = tuple(ToolResult(call_id=call.id, name=call.name, text=answer) for call in calls)
    history = (*request.messages, first.reply, Message(role="tool", results=results))
    second = await model.complete(request.but(messages=history), _nothing)
    usage = _priced(choice, prices, first) + _priced(choice, prices, second)
    return Trial(True, code in second.reply.text, second.usage.cached_tokens, usage)


async def try_form(choice: Choice, prices: Mapping[str, Price], form: Request) -> Usage:
    """Whether the server takes a role's tools, schema and effort. Raises ModelError. The reply does not matter."""
    request = form.but(messages=(Message(role="user", text="Reply as briefly as you can."),), max_output=_FORM_OUTPUT)
    return _priced(choice, prices, await connect(choice, _TIMEOUT).complete(request, _nothing))


def _filler(tokens: int) -> str:
    return "".join(f"Shelf {n} holds a box of pens and a roll of tape.\n" for n in range(tokens // _TOKENS_IN_A_LINE))


def _priced(choice: Choice, prices: Mapping[str, Price], completion: Completion) -> Usage:
    dollars = cost(choice, completion.usage, prices, completion.long_write_tokens)
    return completion.usage.but(cost_usd=None if dollars is None else float(dollars))


async def _nothing() -> None:
    pass
