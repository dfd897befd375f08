"""Long histories on the pure core: the real fold, conductor and stored forms, with git and the workers played."""

import asyncio
import itertools

import pytest

from greenline.actors.conductor.batch import Batch
from greenline.bus.bus import Entry
from greenline.bus.entry import Refused, discarded
from greenline.bus.entry_forms import as_entry
from greenline.bus.events import decode, encode
from greenline.bus.events.batch import BatchSpec, BatchSubmitted, GitSeen, Steered
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import TaskDone, TaskReady
from greenline.bus.relist import Listing, relist
from greenline.bus.snapshot import GitShows, Snapshot
from greenline.bus.view import BatchView
from greenline.client.steering import give
from greenline.features.feature import Feature
from greenline.features.proof import Proof
from greenline.features.reading import parse_native
from greenline.features.writing import render_list
from greenline.flows.flow import Flow, Node
from greenline.forge.orders import drop_taken_out
from greenline.git.code import Code, Source
from greenline.settings import Settings
from tests.histories.requests import OnRequest
from tests.histories.wishes import History, shown_as

FLOWS = {
    n: Flow(name=n, start="work", nodes={"work": Node(role="developer")}) for n in ("w", "order.revise", "order.drop")
}
SOURCE = Source(path="", git_dir="", key="", head=Code(commit="base"))


class Core(OnRequest):
    TROUBLES = ("stuck", "asks", "doubtful")

    def __init__(self):
        self.view, self.cloned, self.numbers = None, Snapshot(), itertools.count(1)
        self.commits, self.taken, self.reverted, self.notes = {}, set(), set(), []  # a commit's value is its file
        self.head = "base"

    @property
    def has_log(self):
        return self.view is not None

    def write_list(self, wishes):
        self.listing = Listing(tuple(Feature(id=n, behavior=w.words, verification="true") for n, w in wishes.items()))

    def _known(self):
        return self.view.project.snapshot() if self.view else self.cloned

    def _shown(self):
        own = {entry.spec.id: set(entry.landed.commits) for entry in self._known().entries if entry.landed}
        return GitShows(
            ahead=bool(self.commits.keys() - self.taken),
            taken=tuple(name for name, commits in own.items() if commits <= self.taken),
            reverted={name: "you reverted it" for name, commits in own.items() if commits & self.reverted},
        )

    def _store(self, event):
        entry = Entry(seq := next(self.numbers), seq, decode(type(event).__name__, encode(event)))
        self.log.append(entry)
        self.view = BatchView(entry) if isinstance(event, BatchSubmitted) else self.view
        self.view.apply(entry)
        return entry

    def run(self, random):
        self._submit(self._known())
        self._follow(random)

    def _submit(self, known):
        project, self.log = relist(known, self.listing, self._shown()), []
        spec = BatchSpec(source=SOURCE, project=project, settings=Settings(flow="w", workers=2), flows=FLOWS)
        self._store(BatchSubmitted(batch=f"b{next(self.numbers)}", spec=spec))

    def _follow(self, random):
        conductor, news, tasks = Batch(self.log[0]), self.log[1:], []
        while True:
            if random.random() < 0.2:  # the conductor is started again
                conductor, news = Batch(self.log[0], self.log[1:]), []
            decided = [self._store(event).event for event in conductor.decide(news).values()]
            tasks += [event.task for event in decided if isinstance(event, TaskReady)]
            if self.view.ended:
                self.report = self.view.summary()
                return
            news = [self._store(event) for event in self._do(tasks.pop(random.randrange(len(tasks))))]

    def _do(self, task):
        view, feature = self.view, task.feature

        def done(outcome, **fields):
            fields = {"task": task.id, "feature": feature and feature.id, "dossier": task.dossier.but(**fields)}
            return TaskDone(batch=view.id, outcome=outcome, summary="why", **fields)

        if task.node == "open":
            opening = {"opens": True, "passing": tuple(view.claims)}
            return [Landed(batch=view.id, turn=view.landings, head=Code(commit=self.head), **opening), done("pass")]
        if feature is None:
            return [done("pass")]
        order, is_helped = feature.follow_up, "my-hint" in task.dossier.notes.get("user", "")
        if order and order.may_decline:
            return [done("answered")]
        if "in-vain" in order.comment if order else "stuck" in feature.behavior and not is_helped:
            return [done("gave_up")]
        if not order and "asks" in feature.behavior and not is_helped:
            return [done("waits", needs="answer")]
        if not order and "doubtful" in feature.behavior and not task.dossier.approved:
            return [done("waits", needs="approval", doubt="digest")]
        return [self._land(task)]

    def _land(self, task):
        feature, self.head = task.feature, f"c{next(self.numbers)}"
        if feature.follow_up and feature.follow_up.action == "drop":
            self.reverted.update(feature.commits)
            result = feature.moved("not_started", dropped=True, follow_up=None)
        else:
            self.commits[self.head] = feature.behavior.partition("[[")[2].partition("]]")[0]
            proof = Proof(kind="exit-code", command="true")
            result = feature.moved("passing", proof=proof, evidence=f"{self.head}: ok", follow_up=None)
        landing = {"passing": (result,), "commits": {feature.id: self.head}, "tasks": (task.id,)}
        return Landed(batch=self.view.id, turn=self.view.landings, head=Code(commit=self.head), **landing)

    def order(self, action, name, comment):
        self._store(GitSeen(batch=self.view.id, shown=self._shown()))
        order = Steered(batch=self.view.id, action=action, feature=name, comment=comment)
        is_refused = isinstance(self.view.project.after(order), Refused)
        self._store(order)  # one that is refused must change nothing either
        assert self.view.summary() == self.report
        return not is_refused

    def on_host(self, act):
        self._store(GitSeen(batch=self.view.id, shown=self._shown()))
        return asyncio.run(act(self))

    async def latest(self):
        return self.view

    async def steer(self, order):
        return await give(self, self.view, order)

    async def publish(self, *events):
        for event in events:
            self._store(event)

    def newest_work(self):
        return self.commits.get(self.head)

    def force_out(self, name, pushed, random):
        del self.commits[self.head]
        known, self.head = self._known(), pushed
        self._submit(known.but(entries=tuple(discarded(e) if e.spec.id == name else e for e in known.entries)))
        asyncio.run(drop_taken_out(self, [name], pushed))
        self._follow(random)

    def take(self, how):
        self.taken = set(self.commits)

    def revert(self, file):
        self.reverted |= {commit for commit, made in self.commits.items() if made == file}

    def commit(self, file):
        self.notes.append(file)

    def last_note(self):
        return None

    def clone(self):
        record = parse_native(render_list([*self.view.carried.values(), *self.view.features.values()], None))
        self.view, self.cloned = None, Snapshot(entries=tuple(map(as_entry, record)))

    def states(self):
        features = relist(self._known(), self.listing, self._shown()).features
        return {"status": {feature.id: shown_as(feature.native()) for feature in features}}

    def files(self):
        made = [file for commit, file in self.commits.items() if commit not in self.reverted]
        return {file: made.count(file) for file in made} | dict.fromkeys(self.notes, 1)

    def check_settled(self, history, story):
        ran = {each["id"]: shown_as(each) for each in self.report["features"] if each["id"] in history.wishes}
        assert ran == {name: wish.shown for name, wish in history.wishes.items()}, story


@pytest.mark.parametrize("first_seed", [0, 20])
def test_the_project_does_what_the_user_asked_for(first_seed):
    for seed in range(first_seed, first_seed + 20):
        History(Core(), seed).play(50)


@pytest.mark.slow
def test_it_does_so_in_many_more_histories():
    for seed in range(100, 500):
        History(Core(), seed).play(80)
