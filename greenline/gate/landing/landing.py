"""Drives the merge train with git and the judge, and moves the branch."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Boarded, Landed
from greenline.bus.events.task import Outcome
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.verdicts import Ask, Findings, Refuse
from greenline.gate.landing.as_merged import judge_as_merged
from greenline.gate.landing.boarding import Boarding, ConflictTurns
from greenline.gate.landing.checking import check_train
from greenline.gate.landing.delivery import landing_event, make_commit, record_behind, still_fits
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.merging import Merger
from greenline.gate.landing.riders import Rider, Ticket
from greenline.gate.landing.train import Abandon, Action, Arrive, Car, Check, Job, Return, Stack, Train, Verify
from greenline.gate.last_check import keep_check
from greenline.gate.outcomes import refused, review_lines, waiting
from greenline.git.code import Code

Announce = Callable[[Landed, Lease], Awaitable[None]]
"""Publishes a landing, and returns once the view shows whether it took effect."""


class Landing:
    def __init__(self, gate: GateContext, announce: Announce) -> None:
        self._gate, self._announce = gate, announce
        self.boarding, self.earlier, self._merger = Boarding(), EarlierProofs(), Merger(gate)
        self.broke_the_check: set[str] = set()  # features whose next candidates get the whole check at once
        self.branch = asyncio.Lock()  # held by whoever moves the head
        self._turns = ConflictTurns(gate.view)
        self._train = Train()
        self._tickets: dict[str, Ticket] = {}
        self._riders: dict[Car, Rider] = {}
        self._jobs: dict[Job, asyncio.Task[None]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._departure: asyncio.Task[None] | None = None

    async def announce(self, landed: Landed, lease: Lease) -> None:
        gate = self._gate
        await self._announce(landed, lease)
        await gate.landings.catch_up(gate.bus, gate.view)
        if await gate.check_is_slow() and (check := await gate.latest_check()):
            await keep_check(gate.store, gate.settings, gate.head.commit, check)

    async def land(self, feature: Feature, dossier: Dossier, lease: Lease) -> Outcome:
        """Outcomes: pass; fail, if the work is at fault; conflict, if the branch has moved under it; waits."""
        gate, work = self._gate, dossier.work
        if dossier.proof is None or work is None:
            return Outcome("unverified", dossier, "its flow reaches `land` without `verify`")
        await gate.store.fetch(dossier.base, work)
        objection = None
        while not self._has_landed(feature, lease):
            if unbuilt := gate.view.unbuilt(feature):
                objection = await self._ride_behind(unbuilt, Ticket(feature, dossier, lease))
                continue
            head = gate.head
            await gate.store.fetch(head)
            merged = await self._merger.merge(head.commit, dossier)
            if merged.unsettled:
                self.boarding.forget(feature.id)
                if not await self._turns.wait(feature.id, merged.unsettled):
                    return await self._merger.send_back(merged, head, dossier)
            elif isinstance(objection, Ask):
                review = review_lines(objection.then.findings, dossier.review)
                return waiting(gate.store, dossier.but(review=review), objection)
            elif objection:
                return await self._send_back(feature, dossier, head, merged.tree, objection)
            else:
                objection = await self._ride(Ticket(feature, dossier, lease))
        return Outcome("pass", dossier, "landed")

    async def _send_back(self, feature: Feature, dossier: Dossier, head: Code, tree: str, refusal: Refuse) -> Outcome:
        """The developer goes on from the merged files. Work that was right on its own base loses no fix round."""
        is_moved = dossier.base is None or dossier.base.commit != head.commit
        if refusal.reason in ("check", "old-tests"):
            self.broke_the_check.add(feature.id)
        dossier = dossier.but(base=head, work=await self._gate.store.work(tree, head))
        return refused(refusal, dossier, "conflict" if is_moved else "fail")

    def _has_landed(self, feature: Feature, lease: Lease) -> bool:
        now = self._gate.view.features.get(feature.id, feature)
        return lease.topic in self._gate.landings.tasks or (now.state == "passing" and not feature.follow_up)

    async def _ride_behind(self, unbuilt: set[str], ticket: Ticket) -> Refuse | Ask | None:
        """Work that had a head start boards only behind what it stands on. If that leaves, the conductor ends this."""
        if unbuilt.issubset(rider.id for rider in self._riders.values()):
            return await self._ride(ticket)
        self.boarding.forget(ticket.feature.id)
        await self.boarding.changed(self._gate.view)
        return None

    async def _ride(self, ticket: Ticket) -> Refuse | Ask | None:
        name = f"{ticket.lease.topic}#{id(ticket)}"
        self._tickets[name] = ticket
        self.boarding.forget(ticket.feature.id)
        try:
            self._do(self._train.offer(name))
            await ticket.answered.wait()
        finally:
            del self._tickets[name]
            self._do(self._train.withdraw(name))
        if isinstance(ticket.objection, Refuse | Ask | None):
            return ticket.objection
        raise ticket.objection

    def _do(self, actions: Sequence[Action]) -> None:
        for action in actions:
            match action:
                case Stack():
                    self._jobs[action] = self._start(self._stack(action))
                case Verify():
                    self._jobs[action] = self._start(self._verify(action))
                case Check():
                    self._jobs[action] = self._start(self._check(action))
                case Abandon():
                    self._jobs.pop(action.job).cancel()
                case Arrive():
                    self._start(self._arrive([self._riders[car] for car in action.cars]))
                case Return():
                    self._tickets[action.candidate].answered.set()
        self._riders = {car: self._riders[car] for car in self._train.cars}
        self.boarding.notify()
        if self._train.boarding and not self._departure:
            self._departure = self._start(self._depart())

    def _start(self, job: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(job)
        self._tasks.add(task)
        task.add_done_callback(self._ended)
        return task

    def _ended(self, task: asyncio.Task[None]) -> None:
        """A fault of the machine, such as a full disk, ends the train and reaches everyone on it."""
        self._tasks.discard(task)
        if task.cancelled() or (fault := task.exception()) is None:
            return
        self.stop()
        for ticket in self._tickets.values():
            if not ticket.answered.is_set():
                ticket.objection = fault
                ticket.answered.set()

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()
        self._train, self._jobs, self._riders, self._departure = Train(), {}, {}, None

    async def _depart(self) -> None:
        gate, check = self._gate, await self._gate.latest_check()
        slow_seconds = check.seconds if check and await gate.check_is_slow() else 0
        await self.boarding.wait(gate.view, self._riding, slow_seconds)
        while self._train.is_stacking:
            await asyncio.wait([task for job, task in self._jobs.items() if isinstance(job, Stack)])
        self._train.checks_at_once = max(1, gate.runner.slots(gate.settings) - 1) if slow_seconds else 1
        self._departure = None
        self._do(self._train.depart())

    def _riding(self) -> set[str]:
        return {ticket.feature.id for ticket in self._tickets.values()}

    async def _stack(self, job: Stack) -> None:
        gate, ticket = self._gate, self._tickets[job.car.candidate]
        ahead, dossier = self._riders[job.ahead] if job.ahead else None, ticket.dossier
        parent = ahead.commit if ahead else gate.head.commit
        ticket.objection = None
        merged = await self._merger.merge(parent, dossier)
        lacks = gate.view.unbuilt(ticket.feature).difference(each.id for each in (ahead.line if ahead else ()))
        if fits := not (merged.unsettled or lacks):
            assert dossier.proof
            review = review_lines(Findings(review=list(merged.review)), dossier.review)
            rider = Rider(ticket, ahead, parent, parent, gate.settings, dossier.proof, review, dossier.suite)
            await make_commit(gate, rider, merged.tree, parent)
            self._riders[job.car] = rider
        del self._jobs[job]
        self._do(self._train.stacked(job, fits))

    async def _verify(self, job: Verify) -> None:
        rider = self._riders[job.car]
        objection: Refuse | Ask | Inconclusive | None
        try:
            objection = await judge_as_merged(self._gate, self.earlier, rider)
        except Refuse as refusal:
            objection = refusal
        except Inconclusive as why:
            if why.feature != rider.id:
                raise
            objection = why
        if objection is None:
            await self._give_head_start(rider)
        rider.ticket.objection = objection
        del self._jobs[job]
        self._do(self._train.verified(job.car, objection is None))
        rider.judged.set()

    async def _give_head_start(self, rider: Rider) -> None:
        """Let the features that depend on this one start on its commit, instead of waiting for a slow check."""
        gate, lease = self._gate, rider.ticket.lease
        is_needed = any(rider.id in other.depends_on and not other.done for other in gate.view.features.values())
        if is_needed and await gate.check_is_slow():
            code = gate.head if rider.commit == gate.head.commit else await gate.store.ship(rider.commit, gate.head)
            holds = tuple(each.id for each in rider.line)
            boarded = Boarded(batch=gate.view.id, feature=rider.id, task=lease.topic, code=code, holds=holds)
            await gate.bus.publish(boarded, lease=lease)

    async def _check(self, job: Check) -> None:
        gate, last = self._gate, self._riders[job.car]
        head, culprit = None, None
        while head != gate.head and not culprit:  # the cars ahead may land meanwhile
            async with self.branch:
                head, riders, last.record = gate.head, last.line, None
                record = await record_behind(gate, riders)
            started = time.monotonic()
            culprit = await check_train(gate, self.earlier, head.commit, riders, record)
            self.boarding.patience = self.boarding.patience if culprit else time.monotonic() - started
        car = next((car for car, rider in self._riders.items() if rider is culprit), job.car) if culprit else None
        del self._jobs[job]
        self._do(self._train.checked(job.car, car))

    async def _arrive(self, riders: list[Rider]) -> None:
        gate = self._gate
        for rider in riders:
            rider.is_arriving = True
        async with self.branch:
            moved = await still_fits(gate, riders)
            if moved:
                await self.announce(await landing_event(gate, riders), riders[0].ticket.lease)
                moved = riders[0].ticket.lease.topic in gate.landings.tasks
        for rider in riders if moved else ():
            rider.has_landed, rider.ahead = True, None
            rider.ticket.answered.set()
        gone = {car.candidate for car in self._riders if car.candidate not in self._tickets}
        self._do(self._train.arrived(moved))
        for name in gone:
            self._do(self._train.withdraw(name))
