"""What the adapters send, judged by the stand-in's cache."""

import pytest

from greenline.models.model import Message
from greenline.testing import StandIn, call, say
from tests.models.test_adapters import ASK, CLAUDE, GPT, SCHEMA, THREE, then

SHARED = ASK.but(system=("You read.", "A rule. " * 2500))


@pytest.mark.parametrize("model", THREE)
def test_another_feature_reads_the_shared_prefix_and_a_next_turn_reads_its_own_history(complete, model):
    other = SHARED.but(messages=(Message(role="user", text="Another. " * 1000),))
    with StandIn(lambda seen: call("read")) as stand_in:
        first, second = complete(stand_in, model, SHARED), complete(stand_in, model, other)
        third = complete(stand_in, model, then(other, second.reply))
    assert first.usage.cached_tokens == 0
    assert second.usage.cached_tokens > 0.98 * first.usage.input_tokens
    assert third.usage.cached_tokens > 0.98 * second.usage.input_tokens


def test_claude_finds_the_last_request_beyond_the_lookback(complete):
    request = SHARED.but(messages=(Message(role="user", text="Long. " * 1000),))
    with StandIn(lambda seen: call("read")) as stand_in:
        first = complete(stand_in, CLAUDE, request)
        second = complete(stand_in, CLAUDE, then(request, first.reply, *["More."] * 30))
    assert second.usage.cached_tokens == first.usage.input_tokens


@pytest.mark.parametrize("long", [False, True])
def test_the_longer_lifetime_outlasts_a_slow_test(complete, long):
    now, request = 0, SHARED.but(long_cache=long)
    with StandIn(lambda seen: call("read"), clock=lambda: now) as stand_in:
        first = complete(stand_in, CLAUDE, request)
        now += 900
        second = complete(stand_in, CLAUDE, then(request, first.reply))
    assert first.long_write_tokens == second.usage.cached_tokens == first.usage.input_tokens * long


def test_a_question_that_has_no_next_turn_is_not_written_to_claudes_cache(complete):
    question = SHARED.but(tools=(), result_schema=SCHEMA, messages=(Message(role="user", text="Diff. " * 1000),))
    with StandIn(lambda seen: say("{}")) as stand_in:
        usage = complete(stand_in, CLAUDE, question).usage
    assert 5000 < usage.cache_write_tokens < usage.input_tokens - 1500


def test_requests_with_one_prefix_share_a_cache_key(complete):
    with StandIn(lambda seen: call("read")) as stand_in:
        complete(stand_in, GPT, then(SHARED, complete(stand_in, GPT, SHARED).reply))
        complete(stand_in, GPT, ASK)
    first, second, other = (seen.body["prompt_cache_key"] for seen in stand_in.requests)
    assert first == second != other
