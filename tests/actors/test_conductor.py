"""The conductor's decisions, with the verifier and the agents played by hand."""

from pathlib import Path

import pytest

from greenline.actors.conductor import batch as deciding
from greenline.actors.conductor.batch import Batch
from greenline.bus.bus import Entry
from greenline.bus.dossier import Dossier
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSpec,
    BatchSubmitted,
    Decided,
    FeatureMoved,
    FeatureRemoved,
    Paused,
    Steered,
)
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import EdgeTaken, TaskCancelled, TaskDone, TaskReady
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.flows.flow import Edge, Flow, Node, Route
from greenline.flows.loading import load_flows
from greenline.git.code import Code, Source
from greenline.settings import Settings
from tests.project import snapshot_of

HEAD = Code(commit="0" * 40)
WORK = Node(role="developer", edges=(Edge(outcome="fail", to="work", limit="max_fixes"),))
ONE_STEP = ("work", "order.revise", "order.drop")
FLOWS = {
    name: flow
    for name, flow in load_flows((), Settings(approve=("tests",)), Path()).items()
    if name in ("direct", "project", "tested")
}


def spec(*features, **settings):
    return BatchSpec(
        source=Source(path="", git_dir="", key="", head=HEAD),
        project=snapshot_of(Feature(id=f, behavior=f) if isinstance(f, str) else f for f in features),
        settings=Settings(**{"flow": "work"} | settings),
        flows={name: Flow(name=name, start="work", nodes={"work": WORK}) for name in ONE_STEP} | FLOWS,
    )


class Conducted:
    """At every event, a conductor that starts afresh from the log must decide as the one that has run all along."""

    def __init__(self, *features, **settings):
        self.log, self.inputs, self.tasks, self.features, self.steps = [], [], {}, {}, {}
        self.give(BatchSubmitted(batch="b", spec=spec(*features, **settings)))
        self.give(Landed(batch="b", turn=0, head=HEAD, opens=True))
        self.end(None, "pass")

    def _store(self, *events):
        for event in events:
            self.log.append(Entry(len(self.log) + 1, float(len(self.log)), event))

    def give(self, event):
        self.inputs.append(event)
        self._store(event)
        if len(self.log) == 1:
            self.batch = Batch(self.log[0])
        answers = self.batch.decide(self.log[1:][-1:])
        assert Batch(self.log[0], self.log[1:]).decide() == answers
        self._store(*answers.values())
        assert Batch(self.log[0], self.log[1:]).decide() == {}
        decided = [each for each in answers.values() if not isinstance(each, Decided)]
        for each in decided:
            if isinstance(each, TaskReady):
                self.tasks[each.task.feature and each.task.feature.id] = self.steps[each.task.node] = each.task
            elif isinstance(each, TaskCancelled):
                del self.tasks[each.feature]
            elif isinstance(each, FeatureMoved):
                self.features[each.feature.id] = each.feature
        return decided

    def end(self, name, outcome, **fields):
        task = self.tasks.pop(name)
        dossier = task.dossier.but(**fields)
        return self.give(
            TaskDone(batch="b", task=task.id, feature=name, outcome=outcome, summary="why", dossier=dossier)
        )

    def land(self, name):
        task = self.tasks.pop(name)
        landed = task.feature.moved("passing", proof=Proof(kind="exit-code", command="true"), follow_up=None)
        if task.route.flow == "order.drop":
            landed = landed.moved("not_started", dropped=True)
        return self.give(Landed(batch="b", turn=1, head=HEAD, passing=(landed,), commits={name: "c"}, tasks=(task.id,)))

    def steer(self, action, name=None, **more):
        return self.give(Steered(batch="b", action=action, feature=name, **more))

    @property
    def running(self):
        return sorted(name for name in self.tasks if name)


def needs(name, *others):
    return Feature(id=name, behavior=name, depends_on=others)


def test_work_starts_as_soon_as_it_is_ready_and_not_in_waves():
    batch = Conducted("A", "B", needs("C", "A"))
    batch.land("A")
    assert batch.running == ["B", "C"]


def test_a_late_or_double_result_changes_nothing():
    batch = Conducted("A")
    batch.end("A", "fail")
    assert batch.give(batch.inputs[-1]) == []
    assert batch.tasks["A"].visit == 2


def test_retry_starts_a_blocked_feature_again_and_frees_its_dependents():
    batch = Conducted("A", needs("B", "A"), "C", max_fixes=0)
    batch.end("A", "fail")
    assert (batch.features["A"].state, batch.features["A"].blocker, batch.running) == ("blocked", "why", ["C"])
    batch.steer("retry", "A")
    batch.land("A")
    assert batch.running == ["B", "C"]


def test_cancel_stops_a_feature_until_retry_and_gives_its_place_to_another():
    batch = Conducted("A", "B", workers=1)
    batch.steer("cancel", "A")
    assert (batch.features["A"].state, batch.running) == ("not_started", ["B"])
    batch.steer("retry", "A")
    batch.land("B")
    assert batch.running == ["A"]


def test_cancelling_the_batch_records_it_and_ends():
    batch = Conducted("A", "B")
    batch.steer("cancel")
    assert (batch.running, batch.tasks[None].node) == ([], "close")
    assert batch.end(None, "pass") == [BatchEnded(batch="b", outcome="cancelled")]


def test_scaling_up_starts_work_and_scaling_down_lets_it_finish():
    batch = Conducted(*"ABCD", workers=1)
    batch.steer("scale", workers=3)
    batch.steer("scale", workers=1)
    assert batch.running == ["A", "B", "C"]
    batch.land("A"), batch.land("B")
    assert batch.running == ["C"]


def test_new_features_join_edited_ones_start_again_and_removed_ones_stop():
    batch = Conducted("Kept", "Edited", "Removed")
    before = dict(batch.tasks)
    edited = Feature(id="Edited", behavior="something else")
    decided = batch.give(BatchRevised(batch="b", spec=spec("Kept", edited, "New")))
    assert batch.running == ["Edited", "Kept", "New"]
    assert batch.tasks["Kept"] == before["Kept"]
    assert batch.tasks["Edited"].id != before["Edited"].id
    assert batch.tasks["Edited"].feature.behavior == "something else"
    assert FeatureRemoved(batch="b", feature="Removed") in decided


def test_a_pause_starts_nothing_new_until_the_batch_goes_on():
    batch = Conducted("A", "B", workers=1)
    batch.give(Paused(batch="b", cause="cap", reason=""))
    batch.land("A")
    assert (batch.tasks[None].node, batch.batch.view.stopped) == ("close", False)
    batch.end(None, "pass")
    assert (batch.tasks, batch.batch.view.stopped) == ({}, True)
    batch.give(BatchRevised(batch="b", spec=spec("A", "B")))
    assert batch.running == ["B"]


def test_a_release_that_routes_in_another_way_goes_on_with_what_was_decided(monkeypatch):
    batch = Conducted("A", "B", workers=1)
    batch.end("A", "fail")
    monkeypatch.setattr(deciding, "route", lambda *_: Route(flow="direct"))
    batch.end("A", "fail")
    assert (batch.tasks["A"].id, batch.tasks["A"].route.flow) == ("b.A.1.work.3", "work")
    batch.land("A")
    assert batch.tasks["B"].node == "probe"


def test_each_edge_between_features_is_an_event():
    batch = Conducted("A", "B", needs("C", "A", "B"), needs("D", "A"))
    edges = [each for name in "AB" for each in batch.land(name) if isinstance(each, EdgeTaken)]
    assert [(edge.source, edge.target, edge.between_features) for edge in edges] == [
        ("A", "C", True), ("A", "D", True), ("B", "C", True)
    ]  # fmt: skip


@pytest.mark.parametrize(("workers", "running"), [(1, ["A"]), (2, ["A", "B", "C"])])
def test_a_feature_on_the_train_gives_up_its_worker_unless_there_is_only_one(workers, running):
    batch = Conducted(*"ABCD", flow="direct", workers=workers)
    batch.end("A", "green")
    assert batch.running == running


def test_features_with_one_scope_run_one_at_a_time_beside_others():
    scopes = {"A": "src/**", "B": "src/**", "C": "src/a.py", "D": "docs/**"}
    batch = Conducted(*(Feature(id=name, behavior=name, scope=(glob,)) for name, glob in scopes.items()))
    for running in ("AD", "BD", "CD"):
        assert batch.running == list(running)
        batch.land(running[0])


def waiting_for_approval():
    batch = Conducted("A", needs("B", "A"), flow="direct")
    batch.end("A", "red"), batch.end("A", "pass", attempt=1)
    batch.end("A", "waits", needs="approval", doubt="digest", review=("tests/a.py is changed",))
    return batch


def test_work_that_waits_is_blocked_with_the_command_and_approval_verifies_it_again_with_no_agent():
    batch = waiting_for_approval()
    blocked = batch.features["A"]
    assert (blocked.state, blocked.needs, blocked.review) == ("blocked", "approval", ("tests/a.py is changed",))
    assert "`greenline approve A`" in blocked.blocker
    batch.steer("approve", "A", task="an earlier step")
    assert batch.running == []
    batch.steer("approve", "A", task=batch.steps["verify"].id)
    task = batch.tasks["A"]
    assert (task.node, task.dossier.approved, task.dossier.attempt) == ("verify", "digest", 1)


def test_approved_work_that_meets_a_conflict_goes_through_the_whole_flow_again():
    batch = waiting_for_approval()
    batch.steer("approve", "A")
    for outcome, following in (("pass", "land"), ("conflict", "developer"), ("pass", "verify"), ("pass", "land")):
        batch.end("A", outcome)
        assert batch.tasks["A"].node == following


@pytest.mark.parametrize("action", ["reject", "retry"])
def test_a_comment_goes_to_the_author_with_the_kept_work_and_approves_nothing(action):
    batch = waiting_for_approval()
    batch.steer(action, "A", comment="keep the old test")
    task = batch.tasks["A"]
    assert (task.node, task.dossier.attempt, task.dossier.approved) == ("developer", 1, None)
    assert "keep the old test" in task.dossier.feedback


@pytest.mark.parametrize(
    ("action", "merge", "step"),
    [("retry", "pass", "developer"), ("retry", "conflict", "developer"), ("approve", "pass", "verify"),
     ("approve", "conflict", "developer")],
)  # fmt: skip
def test_saved_work_on_an_older_base_is_moved_onto_the_head_before_its_step(action, merge, step):
    batch = Conducted("A", flow="direct")
    batch.end("A", "red", base=Code(commit="1" * 40)), batch.end("A", "pass", attempt=1)
    batch.end("A", "waits", needs="approval", doubt="digest")
    batch.steer(action, "A", comment="go on")
    assert (batch.tasks["A"].role, batch.tasks["A"].options["do"]) == ("verifier", "update")
    batch.end("A", merge, base=HEAD)
    task = batch.tasks["A"]
    assert (task.node, task.visit, task.dossier.base) == (step, 1, HEAD)
    for _ in range(2 if step == "developer" else 1):
        batch.end("A", "pass")
    assert batch.tasks["A"].node == "land"


def test_a_retry_with_no_comment_starts_from_nothing():
    batch = waiting_for_approval()
    batch.steer("retry", "A")
    assert (batch.tasks["A"].node, batch.tasks["A"].dossier) == ("probe", Dossier())


def test_an_approval_is_only_for_the_step_that_the_person_saw():
    batch = Conducted("A", flow="tested")
    batch.end("A", "needs_test"), batch.end("A", "pass"), batch.end("A", "pass")
    first = batch.tasks["A"]
    batch.steer("reject", "A", task=first.id, comment="again")
    batch.end("A", "pass"), batch.end("A", "pass")
    assert batch.steer("approve", "A", task=first.id)[0].cause == "approval"
    assert (batch.tasks["A"].role, batch.tasks["A"].visit) == ("person", 2)


def test_an_answer_in_one_branch_goes_on_with_the_work_of_the_other():
    batch = Conducted("A", flow="project")
    while batch.tasks["A"].node not in ("planner", "designer"):
        batch.end("A", "pass")
    batch.tasks["A"] = batch.steps["planner"]
    batch.end("A", "waits", needs="answer")
    batch.tasks["A"] = batch.steps["designer"]
    batch.end("A", "pass", notes={"designer": "blue"})
    assert batch.features["A"].needs == "answer"
    batch.steer("retry", "A", comment="two parts")
    batch.end("A", "pass")
    assert (batch.tasks["A"].node, batch.tasks["A"].dossier.notes["designer"]) == ("found", "blue")


def test_features_that_wait_for_a_person_never_pause_the_batch():
    batch = Conducted(*"ABCDEFG", workers=1, max_fixes=0)
    for name in "ABCDEF":
        batch.end(name, "waits", needs="answer")
    assert batch.running == ["G"]


def test_a_feature_is_dropped_after_its_dependents_and_stays_out_until_retry():
    batch = Conducted("A", needs("B", "A"), "C", needs("D", "A", "C"))
    batch.land("A"), batch.land("B")
    batch.steer("drop", "B"), batch.steer("drop", "A")
    assert (batch.running, batch.tasks["B"].route.flow) == (["B", "C"], "order.drop")
    batch.land("B"), batch.land("A"), batch.land("C")
    view = batch.batch.view
    assert (batch.running, view.why_not(view.features["D"])) == ([], "waits for A (dropped)")
    batch.steer("retry", "A")
    assert batch.tasks["A"].route.flow == "work"


def test_a_revision_keeps_the_old_proof_standing_and_cancel_takes_it_back():
    batch = Conducted("A", "B")
    batch.land("A")
    landed = batch.batch.view.features["A"]
    batch.steer("revise", "A", comment="rounder")
    revised = batch.tasks["A"].feature
    assert (revised.follow_up.comment, revised.standing_proof) == ("rounder", landed.proof)
    batch.steer("cancel", "A")
    assert (batch.features["A"], batch.running) == (landed, ["B"])


def test_a_feature_that_lands_as_it_is_dropped_is_reverted():
    batch = Conducted("A", "B")
    task = batch.tasks["A"]
    batch.steer("drop", "A")
    batch.tasks["A"] = task
    batch.land("A")
    assert batch.tasks["A"].route.flow == "order.drop"


def pause_after(batch, cause, **more):
    """Seconds until the batch goes on by itself."""
    batch.give(Paused(batch="b", cause=cause, reason="", **more))
    view = batch.batch.view
    return view.resumes_at and view.resumes_at - view.time


def test_a_limit_is_waited_out_with_growing_gaps_or_until_its_reset_and_a_cap_never():
    batch, gaps = Conducted("A", wait=3600), []
    for _ in range(3):
        gaps.append(pause_after(batch, "quota"))
        batch.give(BatchRevised(batch="b", spec=batch.batch.view.spec, same_list=True))
    assert gaps == [20, 40, 80]
    assert pause_after(batch, "outage", until=len(batch.log) + 1000) == 1000
    assert pause_after(Conducted("A", wait=3600), "quota", until=9000) is None
    assert pause_after(Conducted("A", wait=3600), "cap") is None
    assert pause_after(Conducted("A"), "quota") is None


def test_the_wait_is_for_all_pauses_together():
    batch = Conducted("A", wait=1)
    assert pause_after(batch, "quota") == 1
    batch.give(BatchRevised(batch="b", spec=batch.batch.view.spec, same_list=True))
    assert pause_after(batch, "quota") is None
