"""Replies recorded from the real services, served to the real SDKs."""

import json

import pytest

from greenline.models.model import ModelError
from greenline.testing import Reply, StandIn
from tests.models.test_adapters import ASK, then

# The stop, the start of the text, the calls, and the input, cached, written and output tokens.
REPLIES = {
    "anthropic-cache-read-and-write": ("end", "Python is", [], (1532, 1111, 418, 33)),
    "anthropic-cache-read": ("end", "OK", [], (1592, 1590, 0, 4)),
    "anthropic-cache-write": ("end", "OK", [], (1592, 0, 1590, 4)),
    "anthropic-parallel-tool-use": (
        "end",
        "I'll help",
        [("retrieve_entity_info", {"name": name}) for name in ("Alice", "Bob", "Charlie", "Daisy")],
        (423, 0, 0, 202),
    ),
    "anthropic-redacted-thinking": ("end", "I notice", [], (92, 0, 0, 196)),
    "anthropic-thinking-tool-use": ("end", "I'll help", [("get_user_country", {})], (398, 0, 0, 155)),
    "gemini-blocked-no-candidates": ("refused", "The prompt violated", [], (0, 0, 0, 0)),
    "gemini-cache-explicit": ("end", "Paris.", [], (3520, 3512, 0, 44)),
    "gemini-cache-implicit": ("end", "I have recorded", [], (859, 594, 0, 28)),
    "gemini-call-with-id": ("end", "", [("lookup_refund_policy", {"order_id": "A-4417"})], (341, 0, 0, 65)),
    "gemini-max-tokens-no-parts": ("length", "", [], (15, 0, 0, 2)),
    "gemini-parallel-calls-signature": ("end", "", [("generate_topic", {})] * 3, (83, 0, 0, 220)),
    "openai-cache-read": ("end", "OK", [], (4020, 4012, 0, 4)),
    "openai-deepseek-tool-call-cache": (
        "end",
        "Let me",
        [("load_capability", {"id": "DICE_ROLL"})],
        (563, 512, 0, 116),
    ),
    "openai-groq-error-400-tool-use-failed": ("malformed", "", [], (0, 0, 0, 0)),
    "openai-mistral-tool-call": ("end", "", [("get_weather", {"city": "Paris"})], (77, 76, 0, 12)),
    "openai-ollama-tool-call": (
        "end",
        "",
        [("final_result", {"city": "Paris", "country": "France"})],
        (206, None, 0, 194),
    ),
}
ERRORS = {
    "anthropic-error-400-effort": ("rejected", "does not support effort level"),
    "anthropic-error-404-model": ("setup", "claude-sonet-4-5. Check the model's name"),
    "gemini-error-404-model": ("setup", "gemini-3.6-flahs is not found"),
}


def recorded(outside_data, name):
    status = next((int(word) for word in name.split("-") if word.isdigit()), 200)
    return Reply(body=json.loads((outside_data / "wire" / f"{name}.json").read_text()), status=status)


def model_of(name):
    return f"{name.partition('-')[0]}:any"


def test_every_recording_is_tried(outside_data):
    assert {file.stem for file in (outside_data / "wire").glob("*.json")} == {*REPLIES, *ERRORS}


@pytest.mark.parametrize("name", REPLIES)
def test_a_recorded_reply_gives_its_content_and_usage(complete, outside_data, name):
    stop, text, calls, counts = REPLIES[name]
    with StandIn(lambda seen: recorded(outside_data, name)) as stand_in:
        completion = complete(stand_in, model_of(name), ASK)
    reply = completion.reply
    assert (reply.stop, reply.text[: len(text) or None]) == (stop, text)
    assert [(call.name, call.arguments) for call in reply.calls] == calls
    assert len({call.id for call in reply.calls}) == len(calls)
    assert tuple(completion.usage.model_dump().values()) == (*counts, None)


@pytest.mark.parametrize("name", ERRORS)
def test_a_recorded_error_gives_its_fault(complete, outside_data, name):
    fault, words = ERRORS[name]
    with (
        StandIn(lambda seen: recorded(outside_data, name)) as stand_in,
        pytest.raises(ModelError, match=words) as caught,
    ):
        complete(stand_in, model_of(name), ASK)
    assert caught.value.fault == fault


@pytest.mark.parametrize("name", ["anthropic-thinking-tool-use", "anthropic-redacted-thinking"])
def test_claudes_recorded_blocks_go_back_unchanged(complete, outside_data, name, monkeypatch):
    # The stand-in would refuse a signature that it did not make.
    monkeypatch.setattr("greenline.testing.claude_wire.ClaudeExchange.check", lambda self: None)
    with StandIn(lambda seen: recorded(outside_data, name)) as stand_in:
        complete(stand_in, "anthropic:any", then(ASK, complete(stand_in, "anthropic:any", ASK).reply, "More."))
    assert stand_in.requests[1].body["messages"][1]["content"] == recorded(outside_data, name).body["content"]


@pytest.mark.parametrize("name", ["gemini-call-with-id", "gemini-parallel-calls-signature"])
def test_geminis_recorded_parts_go_back_unchanged(complete, outside_data, name):
    model = "gemini:gemini-2.5-pro"  # of which the stand-in asks no signature of its own
    with StandIn(lambda seen: recorded(outside_data, name)) as stand_in:
        complete(stand_in, model, then(ASK, complete(stand_in, model, ASK).reply))
    content = recorded(outside_data, name).body["candidates"][0]["content"]
    first = content["parts"][0]
    first["thoughtSignature"] = first["thoughtSignature"].replace("+", "-").replace("/", "_")
    assert stand_in.requests[1].body["contents"][1] == content
