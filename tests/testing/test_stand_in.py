"""The stand-in's own rules, tried with plain HTTP and with the SDKs' calls that do not stream."""

import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from greenline.testing import Reply, StandIn, call, say

MARK = {"cache_control": {"type": "ephemeral"}}
LONG_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
USE = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "x"}
GO = {"role": "user", "content": "Go."}


def text(words="x", **more):
    return {"type": "text", "text": words, **more}


def claude(stand_in, *turns, **body):
    messages = [{"role": ("user", "assistant")[at % 2], "content": blocks} for at, blocks in enumerate(turns)]
    body = {"model": "claude-sonnet-5-5", "max_tokens": 99, "messages": messages, **body}
    return httpx2.post(f"{stand_in.base_url('anthropic')}/v1/messages", json=body, trust_env=False, timeout=None)


def gemini(stand_in, *turns, model="gemini-3.8-flash"):
    contents = [{"role": ("user", "model")[at % 2], "parts": parts} for at, parts in enumerate(turns)]
    url = f"{stand_in.base_url('gemini')}/v1/models/{model}:generateContent"
    return httpx2.post(url, json={"contents": contents}, trust_env=False)


def chat(stand_in, provider, *messages, **body):
    body = {"model": "gpt-5.6-sol", "messages": [GO, *messages], **body}
    return httpx2.post(f"{stand_in.base_url(provider)}/chat/completions", json=body, trust_env=False)


def chat_call(identifier="abcdefghi", arguments="{}"):
    made = {"id": identifier, "type": "function", "function": {"name": "read", "arguments": arguments}}
    return {"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": identifier, "content": "x"}


def cache_use(stand_in):
    """For each call, whether it read and whether it wrote."""
    return [(usage.cached_tokens > 0, usage.cache_write_tokens > 0) for _, usage in stand_in.bills]


ASKED, CALLED = [{"text": "Go."}], {"functionCall": {"name": "read", "args": {}}}
ANSWERED = [{"functionResponse": {"name": "read", "response": {}}}]
REFUSED = {
    "without `tool_result`": lambda s: claude(s, [text()], [USE], [text()]),
    "immediately after": lambda s: claude(s, [text()], [USE], [text(), RESULT]),
    "unexpected `tool_use_id`": lambda s: claude(s, [RESULT]),
    "must be unique": lambda s: claude(s, [text()], [USE], [RESULT], [USE], [RESULT]),
    "non-whitespace": lambda s: claude(s, [text(" ")]),
    "end with a user": lambda s: claude(s, [text()], [text()]),
    "temperature: Extra": lambda s: claude(s, [text()], temperature=0),
    "forced tool use": lambda s: claude(s, [text()], tool_choice={"type": "any"}),
    "thinking.type": lambda s: claude(s, [text()], thinking={"type": "enabled", "budget_tokens": 2000}),
    "maximum of 4": lambda s: claude(s, [text(**MARK)] * 4, **MARK),
    "must not come after": lambda s: claude(s, [text(**MARK), text(**LONG_MARK)]),
    "different conversation": lambda s: claude(s, [text("b")], claude(s, [text("a")]).json()["content"], [text()]),
    "wrong shape": lambda s: claude(s, [{}]),
    "missing a thought_signature": lambda s: gemini(s, ASKED, [CALLED], ANSWERED),
    "Corrupted": lambda s: gemini(s, ASKED, [CALLED | {"thoughtSignature": "AAAA"}], ANSWERED),
    "response parts match": lambda s: gemini(s, ASKED, [CALLED, CALLED], ANSWERED),
    "must not be empty": lambda s: gemini(s, []),
    "max_completion_tokens": lambda s: chat(s, "openai", max_tokens=9),
    "reasoning_effort": lambda s: chat(s, "openai", tools=[{"function": {"name": "read"}}]),
    "followed by a tool message": lambda s: chat(s, "vllm", chat_call()[0], GO),
    "invalid tool call arguments": lambda s: chat(s, "ollama", *chat_call(arguments="{")),
    "Extra inputs": lambda s: chat(s, "mistral", max_completion_tokens=9),
    "Tool call id": lambda s: chat(s, "mistral", *chat_call("call_1")),
    "after role 'tool'": lambda s: chat(s, "mistral", *chat_call(), GO),
    "reasoning_content": lambda s: chat(s, "deepseek", *chat_call()),
}


@pytest.mark.parametrize("why", REFUSED)
def test_it_refuses_what_the_real_service_refuses(why):
    with StandIn(lambda seen: say("Done.")) as stand_in:
        response = REFUSED[why](stand_in)
    assert response.status_code in (400, 422) and why in response.json()["error"]["message"]


def test_each_sdk_reads_a_reply_that_is_not_streamed():
    import anthropic
    import openai
    from google import genai

    with StandIn(lambda seen: call("read", path="a"), key="k") as stand_in:
        first = anthropic.Anthropic(api_key="k", base_url=stand_in.base_url("anthropic"))
        assert first.messages.create(model="m", max_tokens=9, messages=[GO]).content[-1].input == {"path": "a"}
        second = genai.Client(api_key="k", vertexai=False, http_options={"base_url": stand_in.base_url("gemini")})
        assert second.models.generate_content(model="m", contents="Go.").function_calls[0].args == {"path": "a"}
        third = openai.OpenAI(api_key="k", base_url=stand_in.base_url()).chat.completions
        assert third.create(model="m", messages=[GO]).choices[0].message.tool_calls[0].function.name == "read"
        assert claude(stand_in, [text()]).status_code == 401


@pytest.mark.parametrize(("mark", "lifetime"), [(MARK, 300), (LONG_MARK, 3600)])
def test_a_hit_renews_an_entry_and_a_longer_wait_loses_it(mark, lifetime):
    now = 0
    with StandIn(lambda seen: say("Done."), clock=lambda: now) as stand_in:
        for wait in (0, lifetime - 1, lifetime - 1, lifetime + 1):
            now += wait
            claude(stand_in, [text("x" * 4000, **mark)])
    assert cache_use(stand_in) == [(False, True), (True, False), (True, False), (False, True)]


@pytest.mark.parametrize("block", [text("x" * 1900, **MARK), text("x" * 4000)], ids=["short", "unmarked"])
def test_claude_caches_nothing_under_the_minimum_or_without_a_mark(block):
    with StandIn(lambda seen: say("Done.")) as stand_in:
        claude(stand_in, [block])
        claude(stand_in, [block])
    assert cache_use(stand_in) == [(False, False)] * 2


@pytest.mark.parametrize(("between", "found"), [(18, True), (19, False)])
def test_a_read_looks_back_twenty_blocks(between, found):
    with StandIn(lambda seen: say("Done.")) as stand_in:
        claude(stand_in, [text("x" * 4000, **MARK)])
        claude(stand_in, [text("x" * 4000), *[text()] * between, text(**MARK)])
    assert cache_use(stand_in)[1][0] == found


def test_an_entry_is_readable_only_once_the_first_reply_has_begun():
    blocks = [text("x" * 4000, **MARK)]

    def script(seen):
        if len(stand_in.requests) == 1:
            claude(stand_in, blocks)
        return say("Done.")

    with StandIn(script) as stand_in:
        claude(stand_in, blocks)
        claude(stand_in, blocks)
    assert cache_use(stand_in) == [(False, True), (False, True), (True, False)]


@pytest.mark.parametrize(
    ("model", "size", "added", "found"),
    [
        ("gemini-3.8-flash", 20_000, 1, True),
        ("gemini-3.8-flash", 12_000, 1, False),
        ("gemini-4-neon", 20_000, 7000, False),
        ("gemini-4-neon", 20_000, 8400, True),
    ],
)
def test_gemini_caches_by_itself_above_its_minimum_and_step(model, size, added, found):
    with StandIn(lambda seen: say("Done.")) as stand_in:
        gemini(stand_in, [{"text": "x" * size}], model=model)
        gemini(stand_in, [{"text": "x" * size}], [{"text": "Done."}], [{"text": "y" * added}], model=model)
    assert cache_use(stand_in) == [(False, False), (found, False)]


def test_calls_beyond_the_limit_are_refused_and_not_billed():
    inside, release = threading.Barrier(3), threading.Event()
    held = Reply("Done.", hold=lambda: (inside.wait(), release.wait()))
    with StandIn(lambda seen: held, max_parallel=2) as stand_in, ThreadPoolExecutor() as pool:
        running = [pool.submit(claude, stand_in, [text()]) for _ in range(2)]
        inside.wait()
        third = claude(stand_in, [text()])
        release.set()
        assert [third.status_code, *(each.result().status_code for each in running)] == [429, 200, 200]
    assert (stand_in.refused, stand_in.peak, len(stand_in.bills)) == (1, 2, 2)
