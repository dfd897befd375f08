"""The conductor's decisions, with the verifier and the agents played by hand."""

from greenline.actors.conductor.batch import Batch
from greenline.bus.bus import Entry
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
from greenline.bus.events.task import TaskCancelled, TaskDone, TaskReady
from greenline.features.feature import Feature
from greenline.flows.flow import Edge, Flow, Node
from greenline.git.code import Code, Source
from greenline.settings import Settings

HEAD = Code(commit="0" * 40)
WORK = Node(role="developer", edges=(Edge(outcome="fail", to="work", limit="max_fixes"),))


def spec(*features, **settings):
    return BatchSpec(
        source=Source(path="", git_dir="", key="", head=HEAD),
        features=tuple(Feature(id=f, behavior=f) if isinstance(f, str) else f for f in features),
        settings=Settings(flow="work", **settings),
        flows={"work": Flow(name="work", start="work", nodes={"work": WORK})},
    )


class Conducted:
    """At every event, a conductor that starts afresh from the log must decide as the one that has run all along."""

    def __init__(self, *features, **settings):
        self.log, self.inputs, self.tasks, self.features = [], [], {}, {}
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
                self.tasks[each.task.feature and each.task.feature.id] = each.task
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
        return self.give(
            Landed(batch="b", turn=1, head=HEAD, passing=(task.feature.moved("passing"),), tasks=(task.id,))
        )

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
    assert batch.tasks == {}
    batch.give(BatchRevised(batch="b", spec=spec("A", "B")))
    assert batch.running == ["B"]
