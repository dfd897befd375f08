"""Streams as compatible servers really send them, through the real SDK."""

import pytest

from greenline.models.model import ModelError
from greenline.testing import StandIn, say
from tests.models.test_adapters import ASK, CLAUDE


@pytest.fixture
def streamed(complete, monkeypatch):
    def streamed(*events, model="vllm:any"):
        wire = "claude_wire.ClaudeExchange" if model == CLAUDE else "openai_wire.OpenAIExchange"
        monkeypatch.setattr(f"greenline.testing.{wire}.stream", lambda *_: iter(events))
        with StandIn(lambda seen: say("")) as stand_in:
            return complete(stand_in, model, ASK)

    return streamed


def delta(finish=None, **fields):
    return {"choices": [{"delta": fields, "finish_reason": finish}]}


def piece(name=None, arguments="", **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("a", '{"n":', index=0, id="x"), piece("b", index=1, id="y"), piece(arguments="1}", index=0)],
        [piece("a", '{"n":1}', index=0, id="x"), piece("b", "{}", index=0, id="y")],
        [piece("a", '{"n":1}', id="x"), piece("b", "null", id="y")],
        [piece("a", {"n": 1}, index=0), piece("b", index=1)],
        [piece("a", '{"n":1}', index=0, id="x"), piece("b", index=1, id="x")],
        [piece("a", '{"n":', index=0, id="x"), piece("a", "1}", index=0, id="x"), piece("b", index=1, id="y")],
    ],
    ids=["interleaved", "one index", "no index", "no id", "one id", "name repeated"],
)
def test_two_calls_are_told_apart_however_their_pieces_come(streamed, pieces):
    calls = streamed(*pieces, delta("stop")).reply.calls
    assert [(call.name, call.arguments, call.fault) for call in calls] == [("a", {"n": 1}, None), ("b", {}, None)]
    assert len({call.id for call in calls} - {""}) == 2


def test_thinking_in_a_list_of_parts_is_not_text(streamed):
    thought = delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}])
    assert (
        streamed(thought, delta(content=[{"type": "text", "text": "A"}]), delta("stop", content="B")).reply.text == "AB"
    )


def test_a_character_that_is_split_between_events_is_whole_again(streamed):
    assert streamed(delta(content="\ud83c"), delta("stop", content="\udf31")).reply.text == "🌱"


def test_counts_that_a_server_leaves_out_are_unknown(streamed):
    assert set(streamed(delta("stop", content="A")).usage.model_dump().values()) == {None}
    counted = {"usage": {"prompt_tokens": 9, "completion_tokens": 1}, "timings": {"cache_n": 4}}
    assert streamed(delta("stop", content="A") | counted).usage.cached_tokens == 4


def test_an_error_inside_a_stream_keeps_its_kind_and_the_usage_so_far(streamed):
    start = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 50, "output_tokens": 1}}}
    with pytest.raises(ModelError) as caught:
        streamed(start, {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}, model=CLAUDE)
    assert (caught.value.fault, caught.value.usage.input_tokens) == ("overloaded", 50)
    with pytest.raises(ModelError, match="context size") as caught:
        streamed(delta(content="A"), {"error": {"message": "the request exceeds the context size"}})
    assert caught.value.fault == "context"
