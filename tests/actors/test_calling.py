"""Refusals and failures of providers, over whole batches with the real SDKs."""

import socket
import threading
import time
from dataclasses import replace

import pytest

from greenline.bus.events.calls import CallSettled
from greenline.errors import Refusal
from greenline.models.providers import PROVIDERS, Provider
from greenline.testing import Reply, StandIn, fail
from tests.agents import CLAUDE, RULES, counts, features, first, working
from tests.project import states

MODELS = [("anthropic", "claude-sonnet-5-5"), ("gemini", "gemini-3.8-flash"), ("openai", "gpt-5.6-sol")]


def test_eight_workers_on_a_server_that_takes_two_calls_meet_fewer_than_one_refusal_in_two(project):
    project.commit(features=features(8))
    crowded = threading.Event()

    def script(seen):
        """The first calls are held until the server has refused the rest of the crowd once."""
        while not crowded.wait(0.01):
            if stand_in.refused:
                crowded.set()
        return replace(working(3)(seen), hold=lambda: time.sleep(0.1))

    with StandIn(script, max_parallel=2) as stand_in:
        view = project.run_with(stand_in, flow="direct", workers=8, max_fixes=0)
    assert view.exit_code == 0
    assert len(stand_in.bills) == 32
    assert 0 < stand_in.refused < len(stand_in.bills) / 2


@pytest.mark.parametrize(("provider", "model"), MODELS)
def test_the_wait_that_a_server_names_is_obeyed(project, provider, model):
    project.commit(features=features(1))
    times, script = [], first([fail("throttled", retry_after=1)], working(1))
    with StandIn(lambda seen: times.append(time.monotonic()) or script(seen)) as stand_in:
        view = project.run_with(stand_in, provider, model, flow="direct", max_fixes=0)
    assert view.exit_code == 0
    assert times[1] - times[0] >= 1
    assert [each.retry_after for each in project.events(CallSettled)] == [1, None, None]
    assert counts(view.usage) == counts(stand_in.ledger)


def test_failed_calls_cost_no_fix_round_and_what_they_reported_is_counted(project):
    project.commit(features=features(1))
    with StandIn(first([fail("overloaded"), fail("cut")], working(1))) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, max_fixes=0)
    assert view.exit_code == 0
    calls = project.events(CallSettled)
    assert [(each.fault, each.cut_off) for each in calls[:3]] == [
        ("overloaded", False),
        ("transient", True),
        (None, False),
    ]
    assert calls[1].waited > 0.1 and calls[1].usage.input_tokens
    assert counts(view.usage) == counts(stand_in.ledger)


def test_a_node_that_cannot_connect_pauses_the_batch_and_blocks_nothing(project, monkeypatch):
    def refuse(choice, key, timeout):
        raise Refusal("this node has no licence file")

    monkeypatch.setitem(PROVIDERS, "house", Provider(adapter=refuse))
    view = project.commit(features=features(1)).run(model="house:small", flow="direct")
    assert (view.exit_code, view.paused.reason, states(view)) == (2, "this node has no licence file", {"F0": "active"})


def test_spent_quota_pauses_with_its_reason_and_no_call_is_paid_twice(project):
    project.commit(features=features(3))
    with StandIn(lambda seen: fail("quota") if seen.turn else working()(seen)) as stand_in:
        paused = project.run_with(stand_in, **CLAUDE)
        assert (paused.exit_code, paused.paused.cause) == (3, "quota")
        assert "anthropic:claude-sonnet-5-5 is out of quota" in paused.paused.reason
        assert "credit balance" in paused.paused.reason
        stand_in.script = working()
        view = project.run_with(stand_in, **CLAUDE)
    assert (view.id, view.exit_code, len(stand_in.bills)) == (paused.id, 0, 9)
    assert counts(view.usage) == counts(stand_in.ledger)


@pytest.mark.parametrize(("failure", "named"), [("key", "ANTHROPIC_API_KEY"), ("model", "claude-sonnet-5-5")])
def test_a_wrong_key_or_model_stops_the_batch_at_its_first_call_by_name(project, failure, named):
    project.commit(RULES, features(4))
    with StandIn(lambda seen: fail(failure)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE)
        assert (view.exit_code, len(stand_in.requests)) == (2, 1)
        assert named in view.paused.reason
        assert "blocked" not in states(view).values()
        stand_in.script = working(1)
        assert project.run_with(stand_in, **CLAUDE).exit_code == 0


def test_a_key_that_stops_working_midway_is_a_pause_since_tokens_were_spent(project):
    project.commit(features=features(1))
    with StandIn(lambda seen: fail("key") if seen.turn else working()(seen)) as stand_in:
        assert project.run_with(stand_in, **CLAUDE).exit_code == 3


def test_a_server_that_cannot_be_reached_is_named_and_blocks_nothing(project):
    project.commit(features=features(6))
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}"
        view = project.run(model="ollama:small", base_url=f"http://{address}/v1", flow="direct")
    assert view.exit_code == 2
    assert address in view.paused.reason
    assert "blocked" not in states(view).values()


@pytest.mark.parametrize("failure", ["server", "throttled"])
def test_a_server_that_keeps_failing_pauses_the_batch(project, failure):
    project.commit(features=features(2))
    with StandIn(lambda seen: fail(failure)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, outage_timeout=1)
        assert (view.exit_code, view.paused.cause) == (3, "outage")
        stand_in.script = working(1)
        assert project.run_with(stand_in, **CLAUDE, max_fixes=0).exit_code == 0


@pytest.mark.parametrize("failure", ["quota", "overloaded", "server"])
def test_a_role_goes_on_with_its_fallback_model(project, failure):
    project.commit(features=features(1))

    def script(seen):
        return fail(failure) if "sonnet" in seen.model and seen.turn else working(1)(seen)

    with StandIn(script) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, roles={"developer": {"fallback": "anthropic:claude-haiku-4-5"}})
    assert view.exit_code == 0
    assert [seen.model for seen, _ in stand_in.bills] == ["claude-sonnet-5-5", "claude-haiku-4-5"]
    assert any("fallback" in text for text in view.notices)


def test_a_request_that_the_server_rejects_blocks_that_feature_alone(project):
    project.commit(features=features(2))
    with StandIn(lambda seen: Reply("not this", status=400) if seen.feature == "F0" else working(1)(seen)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE)
    assert states(view) == {"F0": "blocked", "F1": "passing"}
    assert "not this" in view.features["F0"].blocker


def test_a_refusal_that_every_call_meets_pauses_with_the_providers_words_and_blocks_nothing(project):
    project.commit(features=features(3))
    with StandIn(lambda seen: Reply("This key needs a workspace id", status=400)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, workers=1)
    assert "needs a workspace id" in view.paused.reason and "blocked" not in states(view).values()
    with StandIn(working(1)) as stand_in:
        assert project.run_with(stand_in, **CLAUDE).exit_code == 0


def test_a_cut_off_reply_doubles_the_room_and_a_late_round_thinks_harder(project):
    def script(seen):
        return Reply("Half", stop="length") if seen.turn == 0 else working(4)(seen) if seen.turn > 2 else Reply("Done.")

    project.commit(features=features(1))
    with StandIn(script) as stand_in:
        assert (
            project.run_with(stand_in, **CLAUDE, effort="high", roles={"developer": {"effort": "low"}}).exit_code == 0
        )
    sent = [(seen.body["max_tokens"], seen.body["output_config"]["effort"]) for seen in stand_in.requests]
    assert sent[:4] == [(32000, "low"), (64000, "low"), (64000, "low"), (64000, "medium")]
