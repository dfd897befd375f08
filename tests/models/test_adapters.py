"""Each provider's real SDK against the stand-in, which refuses what the real service refuses."""

import itertools
import json
import subprocess
import sys
import threading
from dataclasses import replace

import pytest

from greenline.models.model import Message, ModelError, Request, ToolResult, ToolSpec
from greenline.models.providers import PROVIDERS
from greenline.models.usage import Usage
from greenline.testing import Reply, StandIn, by_feature, call, fail, say
from tests.project import ROOT, makes, states

CLAUDE, GEMINI, GPT = THREE = ("anthropic:claude-sonnet-5-5", "gemini:gemini-3.8-flash", "openai:gpt-5.6-sol")
RESPONSES = "openai:gpt-6-astra responses"
ALL = (*THREE, "gemini:gemini-2.5-pro", "mistral:devstral", "deepseek:deepseek-v4-pro", "llama.cpp:default", RESPONSES)
READ = ToolSpec(name="read", description="Reads.", parameters={"type": "object", "properties": {}})
ASK = Request(tools=(READ,), system=("You read.", "Rules."), messages=(Message(role="user", text="Go."),))
SCHEMA = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}


def then(request, reply, *texts):
    """The next request: the reply, a result for each of its calls, and further words of the user."""
    results = tuple(ToolResult(call_id=c.id, name=c.name, text=f"result {at}") for at, c in enumerate(reply.calls))
    more = [Message(role="tool", results=results)] if results else []
    return request.but(messages=(*request.messages, reply, *more, *(Message(role="user", text=t) for t in texts)))


def failure(complete, *args, **options):
    with pytest.raises(ModelError) as caught:
        complete(*args, **options)
    return caught.value


@pytest.mark.parametrize("model", ALL)
def test_parallel_calls_and_their_results_go_round_and_every_token_is_counted(complete, model):
    arguments = {"file_path": "naïve 🌱.py", "nested_value": {"keep_case": None, "n": [1, 2.5]}}
    request, total = ASK, Usage(cost_usd=None)
    with StandIn(lambda seen: say("Reading.") + call("read", **arguments) + call("read")) as stand_in:
        for _ in range(3):
            completion = complete(stand_in, model, request)
            request, total = then(request, completion.reply), total + completion.usage
    assert completion.reply.text == "Reading."
    assert [(c.name, c.arguments, c.fault) for c in completion.reply.calls] == [
        ("read", arguments, None),
        ("read", {}, None),
    ]
    assert len({c.id for message in request.messages for c in message.calls}) == 6
    last = stand_in.requests[-1]
    assert last.messages[-3:] == (("assistant", "Reading."), ("tool", "result 0"), ("tool", "result 1"))
    assert (last.system, last.tools) == ("You read.\n\nRules.", ("read",))
    assert "keep_case" in json.dumps(last.body)
    assert total == stand_in.ledger


@pytest.mark.parametrize(
    ("model", "kept"), [(CLAUDE, '"signature"'), (GEMINI, '"thoughtSignature": "-__-'), (ALL[5], "The script decides.")]
)
def test_signatures_and_reasoning_go_back_to_their_author_alone(complete, model, kept):
    with StandIn(lambda seen: call("read")) as stand_in:
        request = then(ASK, complete(stand_in, model, ASK).reply)
        complete(stand_in, model, request)
        complete(stand_in, f"{model}-other", request)
    assert [kept in json.dumps(seen.body) for seen in stand_in.requests] == [False, True, False]


def test_a_conversation_may_move_from_any_model_to_any_other_and_back(complete):
    request = ASK
    with StandIn(lambda seen: call("read") + call("read")) as stand_in:
        for at, model in enumerate(itertools.chain.from_iterable(itertools.combinations(ALL, 2))):
            request = then(request, complete(stand_in, model, request).reply, *["Go on."] * (at % 5 == 0))
    assert not stand_in.invalid and len(stand_in.requests) == len(ALL) * (len(ALL) - 1)


def test_claudes_thinking_is_left_out_once_the_tools_before_it_change(complete):
    with StandIn(lambda seen: call("read")) as stand_in:
        request = then(ASK, complete(stand_in, CLAUDE, ASK).reply).but(tools=(READ, READ.but(name="write")))
        complete(stand_in, CLAUDE, then(request, complete(stand_in, CLAUDE, request).reply))
    assert [json.dumps(seen.body).count('"signature"') for seen in stand_in.requests] == [0, 0, 1]


@pytest.mark.parametrize("model", ALL)
def test_blank_messages_and_calls_that_never_ran_do_not_wedge_a_conversation(complete, model):
    with StandIn(lambda seen: [say(" \n"), call("read"), say("")][len(stand_in.requests) - 1]) as stand_in:
        request = then(ASK.but(system=("", "Rules.")), complete(stand_in, model, ASK).reply, "", "Again.")
        unanswered = complete(stand_in, model, request).reply
        request = request.but(messages=(*request.messages, unanswered, Message(role="user", text="Stop.")))
        reply = complete(stand_in, model, request).reply
    assert ("tool", "This call was not run.") in stand_in.requests[-1].messages
    assert (reply.text, reply.calls, reply.stop) == ("", (), "end")


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize(
    "arguments", ['{"path": "a', "[1]", '{"n": NaN}', "[" * 5000, '{"a": "\\ud800"}'], ids=range(5)
)
def test_unreadable_arguments_become_a_fault_and_are_not_sent_back(complete, model, arguments):
    with StandIn(lambda seen: Reply(calls=(("read", arguments),))) as stand_in:
        reply = complete(stand_in, model, ASK).reply
        complete(stand_in, model, then(ASK, reply))
    assert reply.calls[0].fault and reply.calls[0].arguments == {}


def test_geminis_unreadable_call_is_a_malformed_reply_that_is_still_counted(complete):
    with StandIn(lambda seen: Reply(calls=(("read", "{"),))) as stand_in:
        completion = complete(stand_in, GEMINI, ASK)
    assert (completion.reply.stop, completion.reply.calls, completion.usage) == ("malformed", (), stand_in.ledger)


@pytest.mark.parametrize("model", THREE)
def test_a_reply_that_the_length_limit_cut_says_so(complete, model):
    with StandIn(lambda seen: call("read", text="x" * 500)) as stand_in:
        completion = complete(stand_in, model, ASK.but(max_output=20))
    assert (completion.reply.stop, completion.usage.output_tokens) == ("length", 20)


def test_a_call_that_fills_the_limit_counts_as_cut_whatever_the_server_says(complete):
    with StandIn(lambda seen: call("read", text="x" * 64)) as stand_in:
        stops = [complete(stand_in, "vllm:m", ASK.but(max_output=limit)).reply.stop for limit in (20, 21)]
    assert stops == ["length", "end"]


@pytest.mark.parametrize("model", THREE)
def test_a_refusal_carries_no_calls(complete, model):
    with StandIn(lambda seen: replace(call("read"), stop="refused")) as stand_in:
        reply = complete(stand_in, model, ASK).reply
    assert (reply.stop, reply.calls) == ("refused", ())


@pytest.mark.parametrize("model", THREE)
def test_half_a_surrogate_pair_in_a_reply_can_be_stored(complete, model):
    with StandIn(lambda seen: say("a\ud83cb")) as stand_in:
        assert complete(stand_in, model, ASK).reply.text == "a\ufffdb"


@pytest.mark.parametrize("model", THREE)
@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        ("throttled", "throttled"),
        ("overloaded", "overloaded"),
        ("quota", "quota"),
        ("key", "setup"),
        ("model", "setup"),
        ("context", "context"),
        ("server", "transient"),
        ("cut", "transient"),
    ],
)
def test_each_failure_has_its_fault_and_the_sdk_does_not_retry(complete, model, kind, fault):
    with StandIn(lambda seen: fail(kind, retry_after=7)) as stand_in:
        error = failure(complete, stand_in, model, ASK)
    assert (error.fault, len(stand_in.requests)) == (fault, 1)
    assert (error.usage or Usage(cost_usd=None)) == stand_in.ledger
    if kind == "throttled":
        assert error.retry_after == 7


@pytest.mark.parametrize("model", THREE)
def test_a_wrong_key_is_named_by_its_variable_and_never_shown(complete, model, monkeypatch):
    variable = PROVIDERS[model.partition(":")[0]].keys[-1]
    monkeypatch.setenv(variable, " right-secret\n")
    with StandIn(lambda seen: Reply("the key right-secret is revoked", status=401), key="right-secret") as stand_in:
        error = failure(complete, stand_in, model, ASK)
    assert str(error) == f"the key [key] is revoked. Check the API key in {variable}."


@pytest.mark.parametrize("model", THREE)
def test_the_caller_hears_that_the_reply_has_begun_before_it_ends(complete, model):
    begun = threading.Event()
    with StandIn(lambda seen: Reply("Done.", hold=begun.wait)) as stand_in:
        assert complete(stand_in, model, ASK, began=begun.set).reply.text == "Done."


@pytest.mark.parametrize("model", THREE)
def test_a_reply_that_stalls_or_a_server_that_is_gone_may_be_tried_again(complete, model):
    release = threading.Event()
    with StandIn(lambda seen: Reply("Done.", hold=release.wait)) as stand_in:
        stalled = failure(complete, stand_in, model, ASK, timeout=0.2)
        release.set()
    gone = failure(complete, stand_in, model, ASK)
    assert (stalled.fault, gone.fault) == ("transient", "unreachable")
    assert "call_timeout" in str(stalled) and "the connection to 127.0.0.1" in str(gone)


@pytest.mark.parametrize("model", THREE)
@pytest.mark.parametrize("body", ["<html>", [], {}, {"choices": [7], "content": 7, "candidates": 7}], ids=range(4))
def test_a_reply_of_the_wrong_shape_is_a_model_error(complete, model, body):
    with StandIn(lambda seen: Reply(body=body)) as stand_in:
        assert failure(complete, stand_in, model, ASK).fault == "transient"


@pytest.mark.parametrize("model", THREE)
def test_a_proxy_is_not_used_for_a_server_on_this_machine(complete, model, monkeypatch):
    with StandIn(lambda seen: say("proxy")) as proxy, StandIn(lambda seen: say("direct")) as stand_in:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.base_url("anthropic"))
        assert complete(stand_in, model, ASK).reply.text == "direct"


@pytest.mark.parametrize("model", ALL)
@pytest.mark.parametrize("tools", [(), (READ,)], ids=["alone", "with tools"])
def test_a_results_schema_is_enforced_where_the_server_can_and_else_asked_for(complete, model, tools):
    with StandIn(lambda seen: say('{"ok": true}')) as stand_in:
        complete(stand_in, model, ASK.but(tools=tools, result_schema=SCHEMA))
    seen = stand_in.requests[0]
    enforced = model in (*THREE, RESPONSES) or not (tools or model.startswith("deepseek"))
    assert (seen.schema is not None, json.dumps(SCHEMA, separators=(",", ":")) in seen.system) == (
        enforced,
        not enforced,
    )


@pytest.mark.parametrize("model", ALL)
def test_the_temperature_goes_only_to_models_that_take_one(complete, model):
    with StandIn(lambda seen: say("Done.")) as stand_in:
        complete(stand_in, model, ASK.but(temperature=0.0))
    assert ('"temperature": 0' in json.dumps(stand_in.requests[0].body)) == (model not in (CLAUDE, GPT, RESPONSES))


@pytest.mark.parametrize("model", THREE)
def test_a_batch_with_a_fix_round_lands_through_each_sdk(project, model):
    project.commit(features=[makes("A"), makes("B")])
    writes = {name: call("write_file", path=f"{name}.txt", content="x") for name in "ABC"}
    script = by_feature(
        {"A": [writes["A"] + call("read_file", path="A.txt")], "B": [writes["C"], say("Done."), writes["B"]]}
    )
    with StandIn(script) as stand_in:
        view = project.run_with(stand_in, *model.split(":"), flow="direct")
    assert states(view) == {"A": "passing", "B": "passing"} and not stand_in.invalid


def test_only_the_sdk_in_use_is_imported():
    code = (
        "import sys; from greenline.models import caching, prices; from greenline.models.providers import *\n"
        "heavy = {'anthropic', 'openai', 'google.genai', 'genai_prices'}\n"
        "loaded = lambda: print(*heavy & set(sys.modules))\n"
        "loaded(); connect(Choice('anthropic', 'any'), 1); loaded()"
    )
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "\nanthropic\n"


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("max_tokens", "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."),
        ("stream_options", "Unrecognized request argument supplied: stream_options"),
        ("response_format", "response_format of type json_schema is not available"),
        ("temperature", "'temperature' does not support 0 with this model."),
    ],
    ids=range(4),
)
def test_a_field_that_a_gateway_refuses_is_left_out_from_then_on(complete, field, complaint):
    request, model = ASK.but(tools=(), result_schema=SCHEMA, temperature=0), f"openai:without-{field}"
    with StandIn(lambda seen: Reply(complaint, status=400) if field in seen.body else say("Yes.")) as stand_in:
        assert [complete(stand_in, model, request).reply.text for _ in range(2)] == ["Yes.", "Yes."]
    assert [field in seen.body for seen in stand_in.requests] == [True, False, False]


CONTACTS = """
import asyncio, sys
from greenline.models.prices import cost
from greenline.models.providers import Choice, connect
from tests.models.test_adapters import ASK

def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        address = arguments[1] if event == "socket.connect" else arguments
        print(*address[:2], sep=":")
        assert address[0] == "127.0.0.1"  # stops anything else before it leaves

async def main():
    for model, url in zip(sys.argv[1::2], sys.argv[2::2]):
        choice = Choice(*model.split(":"), url)
        assert cost(choice, (await connect(choice, 60).complete(ASK, lambda: asyncio.sleep(0))).usage, {})

sys.addaudithook(watch)
asyncio.run(main())
"""


def test_the_sdks_and_the_prices_contact_the_configured_server_alone():
    with StandIn(lambda seen: say("Done.")) as stand_in:
        arguments = [word for model in THREE for word in (model, stand_in.base_url(model.partition(":")[0]))]
        contacts = subprocess.check_output([sys.executable, "-c", CONTACTS, *arguments], cwd=ROOT, text=True)
    assert {f"http://{contact}" for contact in contacts.split()} == {stand_in.base_url("gemini")}
