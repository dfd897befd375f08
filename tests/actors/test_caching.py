"""The prompt cache, over whole batches with the real SDKs."""

import json
import threading
from dataclasses import replace

from greenline.bus.events.calls import CallSettled
from greenline.testing import StandIn, call, fail, say
from tests.agents import CLAUDE, RULES, features, working
from tests.project import makes


def misses(project):
    return [each.miss and str(each.miss) for each in project.events(CallSettled) if not each.fault]


def test_the_shared_prefix_is_the_same_bytes_across_features_workers_landings_and_restarts(project):
    project.commit(RULES, [*features(2), makes("Late", depends_on=["F0", "F1"])])
    with StandIn(lambda seen: fail("quota") if seen.feature == "Late" else working()(seen)) as stand_in:
        assert project.run_with(stand_in, **CLAUDE, workers=2, slots=1).exit_code == 3
        assert len(project.landed()) == 2
        stand_in.script = working()
        # Another process, with another order of sets and other folders.
        elsewhere = {"PYTHONHASHSEED": "7", "GREENLINE_CACHE_DIR": str(project.root.with_name("other-cache"))}
        model = ("--model", "anthropic:claude-sonnet-5-5", "--base-url", stand_in.base_url("anthropic"))
        assert project.cli("run", "--flow", "direct", *model, env=elsewhere).returncode == 0
    assert len({json.dumps([seen.body["tools"], seen.body["system"]]) for seen in stand_in.requests}) == 1
    assert [usage.cached_tokens > 0 for _, usage in stand_in.bills] == [False] + [True] * 8
    for name in ("F0", "F1", "Late"):
        turns = [seen.messages for seen, _ in stand_in.bills if seen.feature == name]
        assert turns[:-1] == [turns[-1][: len(turn)] for turn in turns[:-1]]


def test_others_follow_the_warming_call_as_soon_as_its_reply_begins(project):
    project.commit(RULES, features(4))
    together = threading.Barrier(4, timeout=25)
    with StandIn(lambda seen: replace(working(1)(seen), hold=None if seen.turn else together.wait)) as stand_in:
        view = project.run_with(stand_in, **CLAUDE)
    assert view.exit_code == 0 and not together.broken
    assert [miss for miss in misses(project) if miss] == ["first use"]
    assert sum(each.saved_usd for each in project.events(CallSettled)) > 0


def test_no_call_waits_for_a_prefix_that_is_too_short_to_cache(project):
    project.commit(RULES, features(4))
    together = threading.Barrier(4, timeout=25)

    def script(seen):
        together.wait()
        return working(1)(seen)

    with StandIn(script) as stand_in:
        view = project.run_with(stand_in, "anthropic", "claude-haiku-4-5", flow="direct")
    assert view.exit_code == 0 and not together.broken
    assert set(misses(project)) == {"under the minimum"}


def test_a_miss_after_a_summary_is_put_down_to_it(project):
    project.commit(RULES | {"long.txt": "A line of text.\n" * 600}, features(1))

    def script(seen):
        if "nearly full" in seen.last:
            return say("I read the file.")
        return working(1)(seen) if "Work so far" in seen.messages[0][1] else call("read_file", path="long.txt")

    with StandIn(script) as stand_in:
        assert project.run_with(stand_in, **CLAUDE, context_tokens=5000).exit_code == 0
    assert misses(project)[:5] == ["first use", None, None, "summary", None]


def test_a_miss_that_nothing_explains_is_unknown(project):
    project.commit(RULES, features(1))
    with StandIn(working(1), clock=lambda: 1000 * len(stand_in.requests)) as stand_in:
        project.run_with(stand_in, **CLAUDE)
    assert misses(project) == ["first use", "unknown"]


def test_a_server_that_does_not_report_its_cache_has_no_misses_and_no_hit_rate(project):
    project.commit(features=features(1))
    with StandIn(working(1)) as stand_in:
        view = project.run_with(stand_in, "ollama", "small", flow="direct")
    assert (view.usage.cached_tokens, misses(project)) == (None, [None, None])
