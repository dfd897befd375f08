from decimal import Decimal

import pytest

from greenline.models.caching import cache_rules
from greenline.models.prices import cost, saving, worst_cost
from greenline.models.providers import PROVIDERS, Choice
from greenline.models.usage import Usage
from greenline.settings import Price

SONNET = Choice("anthropic", "claude-sonnet-5-5")
OWN = Choice("vllm", "own")
MIXED = Usage(input_tokens=10_000, cached_tokens=6000, cache_write_tokens=3000, output_tokens=100)


def test_each_kind_of_token_has_its_own_price():
    assert cost(SONNET, MIXED, {}) == Decimal(1000 * 2 + 600 + 7500 + 100 * 10) / 10**6
    assert cost(SONNET, MIXED, {}, long_write_tokens=3000) == Decimal(1000 * 2 + 600 + 12_000 + 100 * 10) / 10**6


@pytest.mark.parametrize(("name", "dollars"), [("claude-sonnet-5-6", 12), ("claude-opus-5-6", 24)])
def test_the_newest_claudes_have_their_prices(name, dollars):
    assert cost(Choice("anthropic", name), Usage(input_tokens=1000, output_tokens=1000), {}) * 1000 == dollars


def test_the_users_price_comes_before_the_bundled_one():
    prices = {str(SONNET): Price(input=1, output=10, cache_read=0)}
    assert cost(SONNET, MIXED, prices) == Decimal("0.005")


@pytest.mark.parametrize("choice", [OWN, Choice("openai", "unheard-of"), Choice("command", "agent-cmd")])
def test_an_unknown_price_is_none(choice):
    assert cost(choice, MIXED, {}) is saving(choice, MIXED, {}) is worst_cost(choice, 1, 1, {}) is None


def test_a_server_that_reports_no_cache_is_priced_as_fresh_and_its_saving_is_unknown():
    usage, prices = MIXED.but(cached_tokens=None, cache_write_tokens=0), {str(OWN): Price(input=1, output=0)}
    assert (cost(OWN, usage, prices), saving(OWN, usage, prices)) == (Decimal("0.01"), None)


def test_a_read_saves_and_a_write_costs_extra():
    assert saving(SONNET, MIXED.but(cache_write_tokens=0), {}) == Decimal("0.0114")
    assert saving(SONNET, MIXED.but(cached_tokens=0), {}) == Decimal("-0.0015")


def test_the_worst_case_writes_all_the_input():
    assert worst_cost(SONNET, 1000, 0, {}) == Decimal("0.0025")
    assert worst_cost(SONNET, 1000, 0, {}, long_cache=True) == Decimal("0.004")


@pytest.mark.parametrize("name", [name for name, p in PROVIDERS.items() if p.default_model and not p.local])
def test_every_hosted_default_model_has_a_price(name):
    assert worst_cost(Choice(name, PROVIDERS[name].default_model), 1000, 1000, {}, long_cache=True) > 0


@pytest.mark.parametrize(
    ("model", "minimum"),
    [
        ("anthropic:claude-sonnet-5-5", 512),
        ("anthropic:claude-sonnet-5", 1024),
        ("anthropic:claude-opus-4-7", 2048),
        ("anthropic:claude-haiku-4-5-20251001", 4096),
        ("gemini:gemini-2.5-pro", 2048),
        ("gemini:gemini-3.8-flash", 4096),
        ("openai:gpt-5.6-sol", 1024),
        ("llama.cpp:default", 1),
    ],
)
def test_the_minimum_that_is_cached_depends_on_the_model(model, minimum):
    assert cache_rules(Choice(*model.split(":"))).minimum == minimum
