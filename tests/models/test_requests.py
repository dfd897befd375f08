"""What each provider is sent: its API, its effort, its room for output and its schemas. Clouds get explicit tokens."""

import json

import pytest

from greenline.actors.roles.forms import forms
from greenline.errors import Refusal
from greenline.models.model import ModelError
from greenline.models.providers import choose, connect, provider_variables, require_key
from greenline.settings import Settings
from greenline.testing import Reply, StandIn, call, fail, say
from tests.models.test_adapters import ASK, CLAUDE, GEMINI, GPT, RESPONSES, SCHEMA, failure, then


@pytest.mark.parametrize(
    ("settings", "variable", "adapter"),
    [
        ({}, None, "OpenAIResponses"),
        ({"openai_api": "chat"}, None, "OpenAIChat"),
        ({"base_url": "http://127.0.0.1:1/v1"}, None, "OpenAIChat"),
        ({"base_url": "http://127.0.0.1:1/v1", "openai_api": "responses"}, None, "OpenAIResponses"),
        ({}, "http://127.0.0.1:1/v1", "OpenAIChat"),
    ],
)
def test_only_openais_own_address_gets_responses_unasked(monkeypatch, settings, variable, adapter):
    if variable:
        monkeypatch.setenv("OPENAI_BASE_URL", variable)
    choice = choose(Settings(model=f"openai:gpt-{bool(variable)}", **settings), "developer")
    assert type(connect(choice, 1)).__name__ == adapter


def test_responses_reason_with_tools_and_get_their_reasoning_back(complete):
    with StandIn(lambda seen: say("Reading.") + call("read")) as stand_in:
        reply = complete(stand_in, RESPONSES, ASK).reply
        complete(stand_in, RESPONSES, then(ASK, reply))
        body = stand_in.requests[1].body
        assert (body["store"], body["reasoning"]) == (False, {"effort": "medium"})
        assert body["input"][2]["encrypted_content"] and body["input"][3]["phase"] == "commentary"
        bare = reply.but(native={"items": reply.native["items"][1:]})
        assert "without its 'reasoning' item" in str(failure(complete, stand_in, RESPONSES, then(ASK, bare)))
        assert failure(complete, stand_in, "openai:gpt-6-astra", ASK).fault == "rejected"
        complete(stand_in, CLAUDE, then(ASK, reply))


@pytest.mark.parametrize("kind", ["throttled", "quota", "context", "cut"])
def test_failures_of_responses_are_read_as_those_of_chat(complete, kind):
    with StandIn(lambda seen: fail(kind)) as stand_in:
        assert failure(complete, stand_in, RESPONSES, ASK).fault == kind.replace("cut", "transient")


@pytest.mark.parametrize(
    ("model", "effort", "sent"),
    [
        (CLAUDE, "xhigh", '"effort": "xhigh"'),
        (CLAUDE, "none", '"effort": "low"'),
        ("anthropic:claude-haiku-4-5", "high", ""),
        (GEMINI, "max", '"thinking_level": "HIGH"'),
        ("gemini:gemini-4-neon", "minimal", '"thinking_level": "LOW"'),
        ("gemini:gemini-2.5-pro", "low", '"thinking_budget": 2048'),
        (RESPONSES, "none", '"effort": "low"'),
        (GPT, "high", '"reasoning_effort": "none"'),
        ("mistral:mistral-medium-latest", "low", '"reasoning_effort": "high"'),
    ],
)
def test_an_effort_is_sent_as_a_level_that_the_model_takes(complete, model, effort, sent):
    with StandIn(lambda seen: say("Yes.")) as stand_in:
        complete(stand_in, model, ASK.but(effort=effort))
    assert sent in json.dumps(stand_in.requests[0].body) and not stand_in.invalid


def test_mistrals_thinking_goes_back_to_it(complete):
    request = ASK.but(effort="high")
    with StandIn(lambda seen: say("Reading.") + call("read")) as stand_in:
        complete(stand_in, "mistral:m", then(request, complete(stand_in, "mistral:m", request).reply))
    thought, text = stand_in.requests[1].body["messages"][2]["content"]
    assert (thought["thinking"][0]["text"], text["text"]) == ("The script decides.", "Reading.")


@pytest.mark.parametrize(
    ("words", "limit"),
    [
        ("max_tokens is too large: 32000. This model supports at most 16384 completion tokens.", 16384),
        ("This model's maximum context length is 32768 tokens. However, you requested 34000 tokens.", 8192),
        ("max_tokens is out of range", 16000),
    ],
)
def test_a_model_that_allows_less_output_gets_less_unless_the_user_chose_the_figure(complete, words, limit):
    def script(seen):
        return Reply(words, status=400) if seen.body["max_tokens"] > 20_000 else say("Yes.")

    with StandIn(script) as stand_in:
        with pytest.raises(ModelError):
            complete(stand_in, "vllm:m", ASK.but(max_output=32000))
        complete(stand_in, "vllm:m", ASK.but(max_output=32000, fit_output=True))
    assert stand_in.requests[-1].body["max_tokens"] == limit


def test_a_server_that_takes_no_effort_gets_none(complete):
    refusal = Reply("Unknown parameter: reasoning_effort", status=400)
    with StandIn(lambda seen: refusal if "reasoning_effort" in seen.body else say("Yes.")) as stand_in:
        assert complete(stand_in, "vllm:m", ASK.but(effort="high")).reply.text == "Yes."


@pytest.mark.parametrize(
    "error",
    [
        {"status": "FAILED_PRECONDITION", "message": "constraints/vertexai.allowedPartnerModelFeatures violated"},
        {"type": "invalid_request_error", "message": "output_config.format: Extra inputs are not permitted"},
    ],
)
def test_where_claude_may_not_enforce_a_schema_it_is_told_the_schema_in_words(complete, error):
    with StandIn(lambda seen: Reply(status=400, body={"error": error}) if seen.schema else say("{}")) as stand_in:
        for _ in range(2):
            assert complete(stand_in, CLAUDE, ASK.but(result_schema=SCHEMA)).reply.text == "{}"
    assert ['"required":["ok"]' in seen.system for seen in stand_in.requests] == [False, True, True]


def test_responses_do_without_a_cache_key_that_is_refused(complete):
    refusal = Reply("Unknown parameter: 'prompt_cache_key'.", status=400)
    with StandIn(lambda seen: refusal if "prompt_cache" in json.dumps(seen.body) else say("Yes.")) as stand_in:
        assert complete(stand_in, RESPONSES, ASK).reply.text == "Yes."


def test_a_part_is_sent_again_if_leaving_it_out_did_not_help(complete):
    with StandIn(lambda seen: Reply("The temperature outside is wrong.", status=400)) as stand_in:
        for _ in range(2):
            assert failure(complete, stand_in, "vllm:m", ASK.but(temperature=0)).fault == "rejected"
    assert ["temperature" in seen.body for seen in stand_in.requests] == [True, False, True, False]


@pytest.mark.parametrize("model", [RESPONSES, "openrouter:m"])
@pytest.mark.parametrize(
    ("status", "error"),
    [
        (200, {"code": "misalignment_policy_violation"}),
        (200, {"code": "bio_policy"}),
        (403, {"code": "cyber_policy"}),
        (403, {"code": 403, "metadata": {"reasons": ["harassment"], "flagged_input": "Go."}}),
    ],
)
def test_a_policy_block_is_a_refusal_with_the_providers_words(complete, model, status, error):
    body = {"status": "failed", "error": error | {"message": "Blocked."}}
    with StandIn(lambda seen: Reply(status=status, body=body)) as stand_in:
        reply = complete(stand_in, model, ASK).reply
    assert (reply.stop, reply.text, len(stand_in.requests)) == ("refused", "Blocked.", 1)


@pytest.mark.parametrize("model", [CLAUDE, GEMINI, RESPONSES])
def test_every_roles_real_schema_is_taken(complete, model):
    asked = list(forms(Settings()))
    with StandIn(lambda seen: say("{}")) as stand_in:
        for _, form in asked:
            complete(stand_in, model, form.but(messages=ASK.messages))
    assert {"developer", "planner", "tester", "architect", "designer", "reviewer"} <= {role for role, _ in asked}
    planner = stand_in.requests[[role for role, _ in asked].index("planner")]
    assert "behavior" in planner.schema["$defs"]["Part"]["properties"]


@pytest.mark.parametrize(
    ("model", "token", "setting"),
    [
        ("bedrock:anthropic.claude-sonnet-5-5", "AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION"),
        ("vertex:claude-sonnet-5-5", "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_CLOUD_PROJECT"),
        ("vertex:gemini-3.8-flash", "CLOUDSDK_AUTH_ACCESS_TOKEN", "GOOGLE_CLOUD_PROJECT"),
        ("foundry:claude-sonnet-5-5", "ANTHROPIC_FOUNDRY_API_KEY", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("azure:gpt-5.6-sol", "AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT"),
    ],
)
def test_a_cloud_is_called_with_its_token_and_caches(complete, monkeypatch, model, token, setting):
    for name in provider_variables():
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv(token, "an-explicit-token")
    with pytest.raises(Refusal, match=setting):
        require_key(choose(Settings(model=model), "developer"))
    monkeypatch.setenv(setting, "test-1")
    request = ASK.but(system=("A rule. " * 3000,))
    with StandIn(lambda seen: call("read"), key="an-explicit-token") as stand_in:
        first = complete(stand_in, model, request)
        assert complete(stand_in, model, then(request, first.reply)).usage.cached_tokens > 4000
    assert first.reply.calls[0].name == "read" and {token, setting} <= provider_variables()
