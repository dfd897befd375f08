import asyncio

import pytest

from greenline.models.live import try_live
from greenline.models.providers import PROVIDERS, Choice, api_key, choose
from greenline.settings import Settings
from greenline.testing import StandIn, call, say

HOSTED = [name for name, provider in PROVIDERS.items() if provider.default_model and not provider.local]


def obedient(seen):
    return say(seen.last[:30]) if seen.turn else call("look_up", drawer="top")


def assert_works(choice):
    trial = asyncio.run(try_live(choice, {}))
    assert trial.called_tool and trial.used_result
    assert trial.cached_tokens
    assert trial.usage.cost_usd < 0.1
    return trial


@pytest.mark.live
@pytest.mark.parametrize("provider", HOSTED)
def test_a_hosted_model_calls_a_tool_uses_its_result_and_reads_its_cache(provider):
    if not api_key(provider):
        pytest.skip(f"{PROVIDERS[provider].keys[-1]} is not set")
    assert_works(choose(Settings(model=provider), "developer"))


@pytest.mark.parametrize("model", [*HOSTED, "gemini:gemini-4-neon", "anthropic:claude-haiku-4-5"])
def test_the_same_trial_passes_against_the_stand_in_for_a_few_cents(model):
    with StandIn(obedient) as stand_in:
        trial = assert_works(
            choose(Settings(model=model, base_url=stand_in.base_url(model.split(":")[0])), "developer")
        )
    assert trial.usage.but(cost_usd=None) == stand_in.ledger


@pytest.mark.parametrize(
    ("script", "expected"),
    [(lambda seen: say("No."), (False, False)), (lambda seen: call("look_up", drawer="top"), (True, False))],
)
def test_the_trial_says_which_step_a_model_fails(script, expected):
    with StandIn(script) as stand_in:
        assert asyncio.run(try_live(Choice("vllm", "small", stand_in.base_url("vllm")), {}))[:2] == expected
