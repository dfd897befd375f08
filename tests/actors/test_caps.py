"""Caps, over whole batches with the real SDKs."""

import asyncio
import threading
from dataclasses import replace

import pytest

from greenline.bus.events.calls import CallGranted, CallSettled
from greenline.errors import Refusal
from greenline.models.prices import cost
from greenline.models.providers import Choice
from greenline.testing import StandIn, call, say
from tests.agents import CLAUDE, counts, features, looping, working
from tests.project import TOUCH, states


def billed(stand_in):
    return sum(cost(Choice("anthropic", seen.model), usage, {}) for seen, usage in stand_in.bills)


def test_eight_looping_agents_stay_under_a_cap_in_tokens_across_restarts(project):
    project.commit(features=features(8))
    with StandIn(looping) as stand_in:
        for cap in (60_000, 60_000, 120_000):
            view = project.run_with(stand_in, **CLAUDE, workers=8, max_tokens=cap, max_output=2000)
            assert (view.exit_code, view.paused.cause) == (3, "cap")
            assert 0.9 * cap < stand_in.ledger.tokens <= cap
            assert counts(view.usage) == counts(stand_in.ledger)
            assert f"cap of {cap:,} tokens" in view.paused.reason and "Raise --max-tokens" in view.paused.reason
    assert len({(seen.feature, seen.turn) for seen in stand_in.requests}) == len(stand_in.requests)
    assert set(states(view).values()) == {"active"}
    assert [text for text in view.notices if "80%" in text] == [
        f"the batch has used 80% of its cap of {cap} tokens (--max-tokens)" for cap in ("60,000", "120,000")
    ]


def test_agents_that_use_every_token_that_they_are_allowed_stay_under_a_cap_in_dollars(project):
    project.commit(features=features(8))
    with StandIn(lambda seen: replace(looping(seen), text="word " * 780)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, workers=8, budget=0.25, max_output=1000)
    assert view.exit_code == 3
    assert 0.2 < billed(stand_in) <= 0.25
    assert view.usage.cost_usd == pytest.approx(float(billed(stand_in)))
    assert "cap of $0.25" in view.paused.reason


def test_calls_in_flight_at_a_crash_count_against_the_cap(project):
    project.commit(features=features(8))
    out, release = threading.Semaphore(0), threading.Event()

    def hangs_on_the_second_turn(seen):
        hold = (lambda: (out.release(), release.wait())) if seen.turn == 1 else None
        return replace(looping(seen), hold=hold)

    async def crash(stand_in):
        model = {"model": "anthropic:claude-sonnet-5-5", "base_url": stand_in.base_url("anthropic")}
        run = asyncio.create_task(project.start(**model, flow="direct", **settings))
        for _ in range(8):
            assert await asyncio.to_thread(out.acquire, timeout=120)
        run.cancel()
        await asyncio.wait([run])

    settings = {"workers": 8, "max_tokens": 60_000, "max_output": 1000}
    with StandIn(hangs_on_the_second_turn) as stand_in:
        asyncio.run(crash(stand_in))
        release.set()
        view = project.run_with(stand_in, **CLAUDE, **settings)
    assert view.exit_code == 3
    assert view.usage.tokens < stand_in.ledger.tokens <= 60_000
    assert "for calls that were cut off" in view.paused.reason


def test_a_cap_below_the_limit_of_one_reply_is_still_enough_for_a_small_job(project):
    project.commit(features=features(2))
    with StandIn(working(1)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, max_tokens=7000)
    assert view.exit_code == 0
    assert all(seen.body["max_tokens"] < 7000 for seen in stand_in.requests)


def test_a_reply_that_the_cap_cut_short_pauses_and_costs_no_fix_round(project):
    project.commit(features=features(1))
    text = "line\n" * 3000

    def script(seen):
        return say("Done.") if seen.turn else call("write_file", path="F0.txt", content=text)

    with StandIn(script) as stand_in:
        paused = project.run_with(stand_in, **CLAUDE, max_tokens=6000, max_fixes=0)
        assert (paused.exit_code, len(stand_in.bills)) == (3, 1) and stand_in.ledger.tokens <= 6000
        view = project.run_with(stand_in, **CLAUDE, max_tokens=60_000, max_fixes=0)
    assert (view.id, view.exit_code) == (paused.id, 0)
    assert project.show("F0.txt") == text.strip()


@pytest.mark.parametrize("cap", [{"feature_max_tokens": 12_000}, {"feature_budget": 0.02}])
def test_a_feature_at_its_own_cap_lets_the_others_land_first(project, cap):
    project.commit(features=features(4))
    with StandIn(lambda seen: looping(seen) if seen.feature == "F0" else working(1)(seen)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, workers=2, **cap)
        assert states(view) == {"F0": "active", "F1": "passing", "F2": "passing", "F3": "passing"}
        assert view.exit_code == 3
        assert view.paused.reason.startswith("F0 is at its cap") and f"Raise {next(iter(cap))}" in view.paused.reason
        used = view.progress["F0"].usage
        assert used.tokens <= cap.get("feature_max_tokens", 1e9) and used.cost_usd <= cap.get("feature_budget", 1e9)
        stand_in.script = lambda seen: say("Done.") if "F0.txt" in seen.last else working(seen.turn + 1)(seen)
        assert project.run_with(stand_in, **CLAUDE).exit_code == 0


def test_an_unknown_price_is_null_and_a_cap_in_dollars_on_it_is_refused_with_the_cure(project):
    project.commit(features=features(1))
    with StandIn(working(1)) as stand_in:
        with pytest.raises(Refusal, match="price of openai:scripted is unknown") as refusal:
            project.run_with(stand_in, flow="direct", budget=5)
        assert not stand_in.requests
        assert project.run_with(stand_in, flow="direct").summary()["usage"]["cost_usd"] is None
        assert {each.saved_usd for each in project.events(CallSettled)} == {None}

        project.commit({"greenline.toml": str(refusal.value).split("\n", 1)[1]}, features(2))
        usage = project.run_with(stand_in, flow="direct", budget=5).usage
    assert usage.cost_usd == pytest.approx((3 * usage.input_tokens + 15 * usage.output_tokens) / 1e6)


def test_a_fallback_with_no_price_is_refused_before_any_call(project):
    project.commit(features=features(1))
    with StandIn(working(1)) as stand_in, pytest.raises(Refusal, match="price of ollama:small"):
        project.run_with(stand_in, **CLAUDE, budget=5, roles={"developer": {"fallback": "ollama:small"}})


def test_an_outside_program_asks_before_each_run_and_the_user_is_told_the_limit_of_that(project):
    view = project.commit(features=features(2)).run(agent_cmd=TOUCH, budget=1)
    assert view.exit_code == 0
    assert len(project.events(CallGranted)) == 2
    assert any("no cap covers it" in text for text in view.notices)


def test_a_cap_is_shared_so_that_no_worker_idles(project):
    together = threading.Barrier(6, timeout=60)

    def script(seen):
        if seen.turn == 1:
            together.wait()
        return working(1)(seen)

    project.commit(features=features(6))
    with StandIn(script) as stand_in:
        assert project.run_with(stand_in, **CLAUDE, workers=6, budget=0.6).exit_code == 0
    assert stand_in.peak == 6 and not together.broken
