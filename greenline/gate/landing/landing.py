"""Drives the merge train with git and runs of commands, and moves the branch."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome
from greenline.bus.log import Lease
from greenline.errors import named
from greenline.features.feature import Feature
from greenline.flows.flow import PERSON
from greenline.gate.context import FLAKY, GateContext, together
from greenline.gate.landing.record import feature_message, record
from greenline.gate.landing.train import Abandon, Action, Arrive, Car, Regress, Stack, Train, Verify
from greenline.gate.proof.rules import Rejected
from greenline.gate.results import RunResult


class Boarding:
    """Holds a train for the candidates that are about to reach it.

    Each train runs the commands of all earlier features, however few it carries. So it waits for those that are being
    verified, though never for longer than those commands last took: waiting then costs at most what a second would.
    """

    def __init__(self) -> None:
        self.patience = 0.0  # seconds
        self._expected: set[str] = set()
        self._complete = asyncio.Event()

    def expect(self, feature: str) -> None:
        self._expected.add(feature)
        self._complete.clear()

    def forget(self, feature: str) -> None:
        """Stop holding the train for this feature."""
        self._expected.discard(feature)
        if not self._expected:
            self._complete.set()

    async def wait(self) -> None:
        try:
            async with asyncio.timeout(self.patience):
                while self._expected:
                    await self._complete.wait()
        except TimeoutError:
            self._expected.clear()  # a slow one holds up one train, and no more


Announce = Callable[[Landed, Lease], Awaitable[None]]
"""Publishes a landing, and returns once the view shows whether it took effect."""


@dataclass
class Rider:
    feature: Feature  # with the proof that it claims
    dossier: Dossier
    lease: Lease
    left: asyncio.Event = field(default_factory=asyncio.Event)
    own: RunResult | None = None
    check: RunResult | None = None
    refusal: Rejected | None = None
    ahead: tuple["Rider", ...] = ()
    parent: str = ""
    commit: str = ""


class Landing:
    def __init__(self, gate: GateContext, announce: Announce) -> None:
        self._gate, self.announce = gate, announce
        self.boarding = Boarding()
        self._train = Train()
        self._riders: dict[str, Rider] = {}
        self._aboard: dict[str, Rider] = {}  # riders stay here for one train, even if withdrawn
        self._verifying: dict[Car, asyncio.Task[None]] = {}
        self._jobs: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None
        self._resolving: dict[str, set[str]] = {}  # features sent back with conflicts, and the files
        self.branch = asyncio.Lock()  # held by whoever builds on the head

    async def land(self, feature: Feature, dossier: Dossier, lease: Lease) -> Outcome:
        """Outcomes: pass; fail, if the candidate is at fault; conflict, if the branch has moved under it."""
        gate = self._gate
        if dossier.proof is None or dossier.work is None:
            return Outcome("unverified", dossier, "its flow reaches `land` without `verify`")
        await gate.store.fetch(dossier.base, dossier.work)
        while not self._has_passed(feature):
            rider = await self._ride(Rider(feature.but(proof=dossier.proof), dossier, lease))
            if self._has_passed(feature):
                break
            if rider.refusal and rider.refusal.reason == FLAKY:
                raise rider.refusal
            head = gate.head
            merge = await gate.store.merge(head.commit, dossier.work.commit)
            if merge.conflicts and await self._wait_for_turn(feature.id, set(merge.conflicts)):
                continue
            refusal = rider.refusal
            if merge.conflicts:
                refusal = Rejected(
                    "conflict",
                    f"other work landed first, and conflicts with yours in {named(merge.conflicts)}. "
                    "The files now hold conflict markers: resolve them so that both sides keep working",
                )
            if refusal:
                moved = dossier.base is None or dossier.base.commit != head.commit
                work = await gate.store.work(merge.tree, head)
                dossier = dossier.but(base=head, work=work, feedback=refusal.feedback)
                return Outcome("conflict" if moved else "fail", dossier, refusal.summary, refusal.reason)
        return Outcome("pass", dossier, "landed")

    def _has_passed(self, feature: Feature) -> bool:
        return self._gate.view.features.get(feature.id, feature).state == "passing"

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
                    self._start(self._regress(action.cars))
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

    async def _stack(self) -> None:
        await self.boarding.wait()
        riders = {name: self._riders[name] for name in self._train.next_aboard}
        if riders:
            await self.branch.acquire()
        self._aboard, self._verifying = riders, {}
        store, cars, conflicted = self._gate.store, list[Car](), list[str]()
        await store.fetch(self._gate.head)
        tip = self._gate.head.commit
        for name, rider in riders.items():
            assert rider.dossier.work
            merge = await store.merge(tip, rider.dossier.work.commit)
            if merge.conflicts:
                conflicted += [] if cars else [name]
                continue
            rider.ahead, rider.parent = tuple(riders[car.candidate] for car in cars), tip
            if merge.tree != await store.tree(tip):
                tip = await store.commit(merge.tree, [tip], feature_message(rider.feature))
            rider.commit, rider.refusal = tip, None
            cars.append(Car(name, tip))
        self._do(self._train.stacked(cars, conflicted))

    async def _verify(self, car: Car) -> None:
        rider, gate = self._aboard[car.candidate], self._gate
        try:
            rider.own, rider.check = await together(
                [
                    require_own(gate, rider),
                    gate.require_check(car.commit, partial(self._check_ahead, rider)),
                ]
            )
        except Rejected as refusal:
            rider.refusal = refusal
        self._do(self._train.verified(car, rider.refusal is None))

    async def _check_ahead(self, rider: Rider) -> RunResult:
        if not rider.ahead:
            return await self._gate.check_at(rider.parent)
        await asyncio.wait([list(self._verifying.values())[len(rider.ahead) - 1]])
        return rider.ahead[-1].check or await self._check_ahead(rider.ahead[-1])

    async def _regress(self, cars: Sequence[Car]) -> None:
        gate, last = self._gate, self._aboard[cars[-1].candidate]

        async def holds(feature: Feature) -> None:
            try:
                await gate.require_holds(last.commit, feature, "earlier")
            except Rejected as why:
                if why.reason == FLAKY:
                    raise
                raise Rejected("earlier", f"it breaks {feature.id}: {why.summary}", why.result) from None

        start = time.monotonic()
        try:
            await together(holds(f) for f in (*gate.passing, *(rider.feature for rider in last.ahead)))
            self.boarding.patience = time.monotonic() - start
        except Rejected as refusal:
            last.refusal = refusal
        self._do(self._train.regressed(last.refusal is None))

    async def _arrive(self, action: Arrive) -> None:
        gate, riders = self._gate, [self._aboard[car.candidate] for car in action.cars]
        if riders:
            passing = [passed(rider.feature, rider.commit, rider.own) for rider in riders]
            subject = f"Record {named([feature.id for feature in passing])} as passing"
            head = await record(gate.store, gate.view, riders[-1].commit, passing, subject)
            check = riders[-1].check
            landed = Landed(
                batch=gate.view.id,
                turn=gate.view.landings,
                head=await gate.store.ship(head, gate.head),
                passing=tuple(passing),
                commits={rider.feature.id: rider.commit for rider in riders},
                tasks=tuple(rider.lease.topic for rider in riders),
                check=gate.bus.put(check.model_dump_json().encode()) if check else None,
            )
            await self.announce(landed, riders[0].lease)
        for rider in (*riders, *(self._aboard[name] for name in action.returned)):
            rider.left.set()
        self._leave_branch()
        self._do(self._train.arrived())


async def require_own(gate: GateContext, rider: Rider) -> RunResult:
    """The rider's proof on its car. Sharers need a test that nobody has claimed, and the last needs them all."""
    feature = rider.feature
    assert feature.proof
    if feature.proof.shared:
        before = [*gate.passing, *(ahead.feature for ahead in rider.ahead)]
        claimed = {test for other in before if other.proof and other.proof.shared for test in other.proof.tests}
        if claimed.issuperset(feature.proof.tests):
            raise Rejected("no-proof", "other work already turned the same tests green; add a test of your own")
        done = {feature.id, *(other.id for other in before)}
        if all(f.id in done for f in gate.view.features.values() if f.verification == feature.verification):
            feature = feature.but(proof=feature.proof.but(shared=False))
    return await gate.require_holds(rider.commit, feature, "proof")


def passed(feature: Feature, commit: str, result: RunResult | None) -> Feature:
    assert feature.proof and result
    return feature.but(
        state="passing",
        blocker=None,
        evidence=f"{commit[:10]}: {result.last_line}",
        verification=feature.verification or feature.proof.command,
    )
