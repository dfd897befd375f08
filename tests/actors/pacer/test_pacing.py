"""The pacer's decisions, with no bus and on a simulated clock."""

import itertools

import pytest

from greenline.actors.model_calls import explain, outline
from greenline.actors.pacer.pacing import Pacing
from greenline.bus.bus import Entry
from greenline.bus.events.batch import BatchRevised, BatchSpec, BatchSubmitted, FeatureMoved, Notice, Paused
from greenline.bus.events.calls import CallBegan, CallDenied, CallGranted, CallSettled, CallWanted, Terms
from greenline.bus.events.gate import Ran
from greenline.bus.events.task import Task, TaskCancelled, TaskReady, TaskStarted
from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.flows.flow import Route
from greenline.git.code import Code, Source
from greenline.models.model import Message, Request, ToolSpec
from greenline.models.usage import Usage
from greenline.settings import Settings
from tests.project import snapshot_of

TERMS = Terms(provider="p", model="m", cache_minimum=1024, cache_seconds=300, long_cache_seconds=3600)
SYSTEM = ("You are the developer.", "rules " * 2000)


def request(feature="A", turns=0, **changes):
    exchange = (Message(role="assistant", text="Next."), Message(role="user", text="Go on."))
    return Request(system=SYSTEM, messages=(Message(role="user", text=feature), *exchange * turns)).but(**changes)


def spec(**settings):
    source = Source(path="/r", git_dir="/r/.git", key="r", head=Code(commit="0"))
    features = tuple(Feature(id=name, behavior=name) for name in "ABC")
    return BatchSpec(source=source, project=snapshot_of(features), settings=Settings(**settings), flows={})


class Bench:
    """A log and a pacer. Each feature has one task, of the same name."""

    def __init__(self, **settings):
        self.now, self.log, self.wanted, self._calls = 0.0, [], {}, map(str, itertools.count())
        self.pacing = Pacing()
        self.tell(BatchSubmitted(batch="b", spec=spec(**settings)))

    def _apply(self, entry):
        if isinstance(entry.event, BatchSubmitted):
            self.view = BatchView(entry)
        self.view.apply(entry)
        self.pacing.apply(entry.event, self.view, entry.time)

    def tell(self, *events, after=0):
        """Returns what the pacer decides."""
        self.now += after
        self._append(events)
        self._append(decided := self.pacing.decide(self.now))
        return decided

    def _append(self, events):
        for event in events:
            self.log.append(Entry(len(self.log) + 1, self.now, event))
            self._apply(self.log[-1])

    def restart(self):
        self.pacing = Pacing()
        for entry in self.log:
            self._apply(entry)
        self.pacing.take_over()
        return self.tell()

    def ask(self, feature, asked=None, after=0, **more):
        fields = {"terms": TERMS, "prompt": outline(asked or request(feature)), "most_output": 1000} | more
        wanted = CallWanted(
            batch="b", call=next(self._calls), task=feature, feature=feature, role="developer", **fields
        )
        self.wanted[feature] = wanted
        return self.tell(wanted, after=after)

    def settle(self, feature, tokens=3000, output=10, **more):
        fields = {"usage": Usage(input_tokens=tokens, output_tokens=output), "seconds": 0} | more
        where = {"batch": "b", "feature": feature, "role": "developer", "provider": "p", "model": "m"}
        return self.tell(CallSettled(call=self.wanted[feature].call, **where, **fields))

    def activate(self, name, role="developer"):
        feature = self.view.features[name].moved("active")
        task = Task(id=name, role=role, node=role, feature=feature, route=Route.model_construct(flow="direct"))
        return self.tell(FeatureMoved(batch="b", feature=feature), TaskReady(batch="b", task=task))


def kinds(events):
    return [type(event) for event in events]


def warmed(tokens=3000, **settings):
    bench = Bench(**settings)
    bench.ask("A"), bench.settle("A", tokens)
    return bench


def test_one_call_warms_a_prefix_and_the_rest_follow_when_its_reply_begins():
    bench = Bench()
    (leader,) = bench.ask("A")
    assert leader.warms and not bench.ask("B") and not bench.ask("C")
    followers = bench.tell(CallBegan(batch="b", call=leader.call))
    assert [(each.warms, each.miss) for each in followers] == [(False, None)] * 2


@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
def test_the_next_call_warms_the_prefix_if_the_first_does_not(ending):
    bench = Bench()
    bench.ask("A"), bench.ask("B"), bench.ask("C")
    cancelled = TaskCancelled(batch="b", task="A")
    decided = bench.settle("A", 0, 0, fault="transient") if ending == "fails" else bench.tell(cancelled)
    assert [(each.call, each.warms) for each in decided] == [(bench.wanted["B"].call, True)]


def test_a_slow_warming_call_holds_the_others_for_half_a_minute_at_most():
    bench = Bench()
    bench.ask("A"), bench.ask("B")
    assert bench.pacing.wake == 30
    assert kinds(bench.tell(after=30)) == [CallGranted]


def test_nobody_waits_where_only_whole_prompts_are_cached():
    bench, terms = Bench(), TERMS.but(cache_step=2050)
    assert bench.ask("A", terms=terms) and bench.ask("B", terms=terms)
    bench.settle("A")
    grants = bench.ask("C", terms=terms) + bench.ask("A", request(turns=1), terms=terms)
    told = [str(explain(Usage(input_tokens=3100), grant, terms)) for grant in grants]
    assert told == ["first use", "under the minimum"]


def test_an_expired_prefix_is_warmed_again():
    bench = warmed()
    assert bench.ask("B", after=400)[0].warms and not bench.ask("C")


TOOL = ToolSpec(name="new", description="", parameters={})
EDITED = request(turns=2).messages[:1] + tuple(each.but(text="Edited.") for each in request(turns=2).messages[1:])


@pytest.mark.parametrize(
    ("asked", "after", "read", "told"),
    [
        (request(turns=1), 1, 2944, None),
        (request("B"), 1, 2000, None),
        (request(turns=1), 400, 2944, None),
        (request(turns=1), 400, 0, "expired"),
        (request(turns=1), 400, 2000, "expired"),
        (request(turns=1), 1, 0, "unknown"),
        (request(turns=1, tools=(TOOL,)), 1, 0, "prefix changed in the tools"),
        (request(turns=1, system=("Other.", SYSTEM[1])), 1, 0, "prefix changed in the role's instructions"),
        (request("B", system=(SYSTEM[0], "other " * 2000)), 1, 0, "prefix changed in the project's rules and map"),
        (request("Other", turns=1), 1, 2000, "prefix changed in the first message"),
        (request(messages=EDITED), 1, 2000, "prefix changed in the conversation's history"),
        (request("So far", after_summary=True), 1, 2000, "summary"),
    ],
)
def test_each_miss_has_its_cause_even_after_a_restart(asked, after, read, told):
    bench = warmed()
    bench.restart()
    (grant,) = bench.ask("A", asked, after)
    miss = explain(Usage(input_tokens=3100, cached_tokens=read), grant, TERMS)
    assert (miss and str(miss)) == told


def test_a_slow_command_or_a_long_gap_asks_for_the_longer_lifetime():
    slow = Ran(batch="b", purpose="check", command="make", commit="0", exit_code=0, seconds=280)
    assert not warmed().ask("A", request(turns=1), after=100)[0].long_cache
    assert warmed().ask("A", request(turns=1), after=280)[0].long_cache
    bench = Bench()
    bench.tell(slow)
    assert bench.ask("A")[0].long_cache
    assert not bench.ask("B", terms=TERMS.but(model="other", long_cache_seconds=None))[0].long_cache


def test_a_gap_across_a_restart_says_nothing_of_the_tests():
    bench = warmed()
    bench.tell(BatchRevised(batch="b", spec=spec()), after=600)
    assert not bench.ask("A", request(turns=1))[0].long_cache


def test_under_a_cap_the_first_call_goes_alone_and_shows_what_the_server_charges():
    bench, short = Bench(max_tokens=100_000), request(system=("Short.",))
    assert bench.ask("A", short) and not bench.ask("B", short) and not bench.ask("C", short)
    (grant,) = bench.settle("A", 40_000)
    assert grant.tokens > 41_000


def test_a_new_pacer_has_waiting_callers_ask_again_and_counts_what_was_out():
    bench = warmed(max_tokens=10_000)
    assert bench.ask("B") and not bench.ask("C")
    assert kinds(bench.restart()) == [CallDenied]
    (paused,) = bench.ask("C")
    assert "for calls that were cut off" in paused.reason


def test_a_lost_call_that_settles_after_all_gives_its_room_back():
    bench = warmed(max_tokens=10_000)
    bench.ask("B")
    bench.tell(TaskStarted(batch="b", task="B", worker="another"))
    bench.settle("B", 1000)
    assert kinds(bench.ask("C")) == [CallGranted]


def test_a_call_whose_counts_are_unknown_is_charged_its_worst_case():
    bench = Bench(max_tokens=20_000)
    (grant,) = bench.ask("A")
    bench.settle("A", usage=Usage.unknown())
    assert f"it has used {grant.tokens:,.0f} tokens" in bench.ask("A", request(turns=1))[0].reason


def test_the_pause_waits_for_the_verifier_but_not_for_ever():
    bench = warmed(4500, max_tokens=8000)
    bench.activate("A"), bench.activate("B", "verifier")
    assert not bench.ask("A", request(turns=1)) and not bench.tell(after=59)
    assert kinds(bench.tell(after=1)) == [Paused]


def test_raising_the_cap_has_the_held_calls_ask_again():
    bench = warmed(4500, max_tokens=8000)
    assert kinds(bench.ask("B")) == [Paused]
    assert kinds(bench.tell(BatchRevised(batch="b", spec=spec(max_tokens=50_000)))) == [CallDenied]
    assert kinds(bench.ask("B")) == [CallGranted]


def test_an_outside_program_is_checked_between_runs_and_never_cut_off():
    bench = Bench(budget=1)
    assert kinds(bench.ask("A", prompt=None) + bench.ask("B", prompt=None)) == [CallGranted] * 2
    assert kinds(bench.settle("A", usage=Usage(cost_usd=1.2))) == [Notice]
    assert not bench.ask("A", prompt=None) and not bench.tell(after=3000)
    (paused,) = bench.tell(TaskCancelled(batch="b", task="B"))
    assert "at its cap of $1.00: it has used $1.20" in paused.reason


def test_a_model_with_no_price_is_refused_under_a_cap_in_dollars():
    (paused,) = Bench(feature_budget=1).ask("A", terms=TERMS.but(priced=False))
    assert paused.cause == "setup" and '[prices."p:m"]' in paused.reason


def test_a_wait_holds_every_caller_of_that_model_and_no_other():
    bench = warmed()
    bench.ask("A")
    assert kinds(bench.settle("A", 0, 0, fault="throttled", retry_after=45)) == [Notice]
    assert not bench.ask("B") and bench.pacing.wake == 45
    assert kinds(bench.ask("C", terms=TERMS.but(model="other"))) == [CallGranted]
    assert bench.ask("A", has_fallback=True)[-1].fall_back
    assert kinds(bench.tell(after=45)) == [CallGranted]


def test_a_wait_of_hours_is_a_pause():
    bench = Bench()
    bench.ask("A"), bench.settle("A", 0, 0, fault="throttled", retry_after=86_400)
    assert bench.ask("A")[0].cause == "quota"
