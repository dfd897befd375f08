"""Drives the merge train with git and runs of commands, and moves the branch."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.features.proof import Proof, SuiteChange
from greenline.flows.flow import PERSON
from greenline.gate.context import FLAKY, GateContext, together
from greenline.gate.faults import Inconclusive
from greenline.gate.landing.boarding import Boarding
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.merging import Merger
from greenline.gate.landing.message import feature_message
from greenline.gate.landing.record import passed
from greenline.gate.landing.signing import delivered
from greenline.gate.landing.train import Abandon, Action, Arrive, Car, Regress, Stack, Train, Verify
from greenline.gate.proof.old_forms import require_old_forms
from greenline.gate.proof.rules import Rejected
from greenline.gate.proof.standing import NOTHING, expected, followed, own_proof
from greenline.gate.results import RunResult
from greenline.git.code import Code

Announce = Callable[[Landed, Lease], Awaitable[None]]
"""Publishes a landing, and returns once the view shows whether it took effect."""


@dataclass
class Rider:
    feature: Feature  # active, with the review lines of its work
    proof: Proof  # what it claims
    dossier: Dossier
    lease: Lease
    left: asyncio.Event = field(default_factory=asyncio.Event)
    at_tip: Proof | None = None  # what it must show there, because its command is a slow check
    evidence: str = ""
    check: RunResult | None = None
    refusal: Rejected | Inconclusive | None = None
    ahead: tuple["Rider", ...] = ()
    parent: str = ""
    commit: str = ""

    @property
    def landed(self) -> Feature:
        """Its feature, should it arrive."""
        if self.feature.follow_up and self.feature.follow_up.action == "drop":
            return self.feature.moved("not_started", dropped=True, follow_up=None, review=self.feature.review)
        return passed(self.feature, self.proof, f"{self.commit[:10]}: {self.evidence or 'nothing broke'}")


def _changes(riders: Sequence[Rider]) -> list[SuiteChange]:
    return [rider.dossier.suite for rider in riders if rider.dossier.suite]


def _followed(feature: Feature, changes: Sequence[SuiteChange]) -> Feature:
    """Its entry's command stays, or the user's own list would read as an edit of it."""
    after = followed(feature, changes)
    return feature if after is feature else after.but(verification=feature.verification)


class Landing:
    def __init__(self, gate: GateContext, announce: Announce) -> None:
        self._gate, self._announce = gate, announce
        self.boarding, self.earlier, self._merger = Boarding(), EarlierProofs(), Merger(gate)
        self.broke_the_check: set[str] = set()  # features whose next candidates get the whole check at once
        self._train = Train()
        self._riders: dict[str, Rider] = {}
        self._aboard: dict[str, Rider] = {}  # riders stay here for one train, even if withdrawn
        self._verifying: dict[Car, asyncio.Task[None]] = {}
        self._jobs: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._resolving: dict[str, set[str]] = {}  # features sent back with conflicts, and the files
        self.branch = asyncio.Lock()  # held by whoever builds on the head

    async def announce(self, landed: Landed, lease: Lease) -> None:
        await self._announce(landed, lease)
        await self._gate.landings.catch_up(self._gate.bus, self._gate.view)

    async def land(self, feature: Feature, dossier: Dossier, lease: Lease) -> Outcome:
        """Outcomes: pass; fail, if the candidate is at fault; conflict, if the branch has moved under it."""
        gate, proof, work = self._gate, dossier.proof, dossier.work
        if proof is None or work is None:
            return Outcome("unverified", dossier, "its flow reaches `land` without `verify`")
        await gate.store.fetch(dossier.base, work)
        while not self._has_landed(feature, lease):
            rider = await self._ride(Rider(feature.but(review=dossier.review), proof, dossier, lease))
            if self._has_landed(feature, lease):
                break
            refusal, head = rider.refusal, gate.head
            if isinstance(refusal, Inconclusive) or (refusal and refusal.reason == FLAKY):
                raise refusal
            merged = await self._merger.merge(head.commit, work.commit)
            if merged.conflicts and await self._wait_for_turn(feature.id, set(merged.conflicts)):
                continue
            if merged.conflicts:
                return await self._merger.send_back(merged, head, dossier)
            if refusal:
                moved = dossier.base is None or dossier.base.commit != head.commit
                self.broke_the_check.update([feature.id] if refusal.reason == "check" else [])
                dossier = dossier.but(base=head, work=await gate.store.work(merged.tree, head))
                return refusal.outcome(dossier, "conflict" if moved else "fail")
        return Outcome("pass", dossier, "landed")

    def _has_landed(self, feature: Feature, lease: Lease) -> bool:
        now = self._gate.view.features.get(feature.id, feature)
        return lease.topic in self._gate.landings.tasks or (now.state == "passing" and not feature.follow_up)

    async def _wait_for_turn(self, feature: str, files: set[str]) -> bool:
        """Conflicts in one file are resolved one after another: side by side, all but one would be wasted."""
        view, waited = self._gate.view, False
        if any(node.role == PERSON for flow in view.spec.flows.values() for node in flow.nodes.values()):
            return False  # the one ahead might wait for a person, and the batch must then be able to pause
        self._resolving.pop(feature, None)
        for other, theirs in list(self._resolving.items()):
            while files & theirs and self._resolving.get(other) is theirs:
                if other in view.features and view.features[other].state == "active":
                    waited = True
                    await view.changed()
                else:
                    del self._resolving[other]
        if not waited:
            self._resolving[feature] = files
        return waited

    async def _ride(self, rider: Rider) -> Rider:
        name = f"{rider.lease.topic}#{id(rider)}"
        self._riders[name] = rider
        self.boarding.forget(rider.feature.id)
        try:
            self._do(self._train.offer(name))
            await rider.left.wait()
            if self._failure:
                raise self._failure
            return rider
        finally:
            del self._riders[name]
            self._do(self._train.withdraw(name))
            if not self._riders:
                self._failure = None

    def _do(self, actions: Sequence[Action]) -> None:
        for action in actions:
            match action:
                case Stack():
                    self._start(self._stack())
                case Verify():
                    self._verifying[action.car] = self._start(self._verify(action.car))
                case Abandon():
                    self._verifying[action.car].cancel()
                case Regress():
                    self._start(self._regress(action))
                case Arrive():
                    self._start(self._arrive(action))

    def _start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._jobs.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """A fault of the machine, such as a full disk, ends the train and reaches everyone on it."""
        self._jobs.discard(task)
        if task.cancelled() or task.exception() is None:
            return
        self._failure, self._train = task.exception(), Train()
        self.stop()
        for rider in self._riders.values():
            rider.left.set()

    def stop(self) -> None:
        for job in self._jobs:
            job.cancel()
        self._leave_branch()

    def _leave_branch(self) -> None:
        if self._aboard:
            self._aboard = {}
            self.branch.release()

    def _riding(self) -> set[str]:
        return {rider.feature.id for rider in self._riders.values()}

    async def _stack(self) -> None:
        gate, start = self._gate, time.monotonic()
        if await gate.check_is_slow():
            await self.boarding.wait_for_company(gate.view, self._riding, await gate.seconds_of_check())
        await self.boarding.wait(spent=time.monotonic() - start)
        riders = {name: self._riders[name] for name in self._train.next_aboard}
        if riders:
            await self.branch.acquire()
        self._aboard, self._verifying = riders, {}
        store, cars, conflicted = gate.store, list[Car](), list[str]()
        await store.fetch(gate.head)
        tip = gate.head.commit
        for name, rider in riders.items():
            assert rider.dossier.work
            merge = await self._merger.merge(tip, rider.dossier.work.commit)
            if merge.conflicts:
                conflicted += [] if cars else [name]
                continue
            rider.ahead, rider.parent = tuple(riders[car.candidate] for car in cars), tip
            if merge.tree != await store.tree(tip):
                said = feature_message(rider.feature, rider.proof, rider.dossier.message, gate.settings.commit_pattern)
                tip = await store.commit(merge.tree, [tip], said)
            rider.commit, rider.refusal, rider.check, rider.at_tip = tip, None, None, None
            cars.append(Car(name, tip))
        self._do(self._train.stacked(cars, conflicted))

    def _standing(self, riders: Sequence[Rider]) -> dict[str, Feature]:
        """The features whose proofs must hold once these have landed."""
        features = {feature.id: feature for feature in self._gate.standing}
        for rider in riders:
            if changes := _changes([rider]):
                features = {name: _followed(feature, changes) for name, feature in features.items()}
            features[rider.feature.id] = rider.landed
        return {name: feature for name, feature in features.items() if feature.standing_proof}

    async def _verify(self, car: Car) -> None:
        rider, gate = self._aboard[car.candidate], self._gate
        try:
            before = partial(self._check_before, rider)
            jobs: list[Coroutine[Any, Any, RunResult | None]] = [self._require_own(rider)]
            _, rider.check = await together([*jobs, gate.require_check(car.commit, before)])
        except (Rejected, Inconclusive) as refusal:
            if isinstance(refusal, Inconclusive) and refusal.feature != rider.feature.id:
                raise
            rider.refusal = refusal
        self._do(self._train.verified(car, rider.refusal is None))

    async def _require_own(self, rider: Rider) -> None:
        gate, claim = self._gate, rider.feature.but(proof=rider.dossier.proof)
        before = [feature for feature in self._standing(rider.ahead).values() if feature.id != claim.id]
        changes = [*gate.landings.suite_changes, *_changes(rider.ahead)]
        proof = own_proof(claim, before, gate.view.features.values(), changes)
        rider.proof = rider.proof.but(tests=proof.tests)
        if proof.command == NOTHING or (proof.command == gate.settings.check and proof.shared and not proof.tests):
            return await gate.require_holdout(rider.commit, claim)
        if proof.command == gate.settings.check and await gate.check_is_slow():
            rider.at_tip, rider.evidence = proof, "the check holds"
            return None
        result = await gate.require_holds(
            rider.commit, claim.but(proof=proof), "proof", _changes([*rider.ahead, rider])
        )
        rider.evidence = result.last_line

    async def _check_before(self, rider: Rider) -> RunResult:
        """The check's last result ahead of the rider, less what the work since then may take away."""
        since = [rider]
        for at, ahead in reversed(list(enumerate(rider.ahead))):
            await asyncio.wait([list(self._verifying.values())[at]])
            if ahead.check:
                return expected(ahead.check, _changes(since))
            since.insert(0, ahead)
        return expected(await self._gate.check_at(since[0].parent), _changes(since))

    async def _regress(self, action: Regress) -> None:
        gate, last = self._gate, self._aboard[action.cars[-1].candidate]
        if not action.decides:
            gate = replace(gate, override=gate.settings.but(flaky_reruns=0))
        riders, start = [*last.ahead, last], time.monotonic()
        standing = self._standing(riders)
        standing.pop(last.feature.id, None)
        features = [feature.but(proof=feature.standing_proof) for feature in standing.values()]
        last.refusal = None
        try:
            last.check = last.check or await gate.require_whole_check(last.commit, partial(self._check_before, last))
            if last.at_tip:
                await gate.require_holds(last.commit, last.feature.but(proof=last.at_tip), "proof", _changes(riders))
            await self.earlier.require(gate, last.commit, features, last.check, _changes(riders))
            await require_old_forms(gate, last.commit, [*gate.landings.suite_changes, *_changes(riders)])
            self.boarding.patience = time.monotonic() - start
        except Rejected as refusal:
            last.refusal = refusal
        self._do(self._train.regressed(last.refusal is None))

    async def _deliver(self, riders: Sequence[Rider]) -> Code:
        head = self._gate.head
        if commits := list(dict.fromkeys(rider.commit for rider in riders if rider.commit != head.commit)):
            head, ids = await delivered(self._gate, commits, head)
            for rider in riders:
                rider.commit = ids.get(rider.commit, rider.commit)
        return head

    async def _arrive(self, action: Arrive) -> None:
        gate, riders = self._gate, [self._aboard[car.candidate] for car in action.cars]
        if riders:
            head = await self._deliver(riders)
            standing, own = self._standing(riders), {rider.feature.id: rider for rider in riders}
            others = (feature for feature in gate.standing if feature.id not in own)
            landed = Landed(
                batch=gate.view.id,
                turn=gate.view.landings,
                head=head,
                passing=tuple(standing.get(name) or rider.landed for name, rider in own.items()),
                followed=tuple(standing[each.id] for each in others if standing.get(each.id, each) is not each),
                commits={name: rider.commit for name, rider in own.items()},
                tasks=tuple(rider.lease.topic for rider in riders),
                check=gate.stored(riders[-1].check),
                suite_changes=tuple(_changes(riders)),
                lessons=tuple(rider.dossier.lesson for rider in riders if rider.dossier.lesson),
            )
            await self.announce(landed, riders[0].lease)
        for name in self._aboard.keys() - {*action.returned}:
            self._aboard[name].refusal = None  # it failed only for what was ahead of it
        for rider in (*riders, *(self._aboard[name] for name in action.returned)):
            rider.left.set()
        self._leave_branch()
        self._do(self._train.arrived())
