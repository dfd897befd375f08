"""Drives the merge train with git and the judge, and moves the branch."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Any

from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge import stumble_line
from greenline.gate.judge.verdicts import Ask, Findings, Refuse
from greenline.gate.landing.as_merged import judge_as_merged
from greenline.gate.landing.boarding import Boarding, ConflictTurns
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.merging import Merger
from greenline.gate.landing.message import feature_message
from greenline.gate.landing.riders import Rider, Ticket, changes_of, standing_after
from greenline.gate.landing.signing import delivered
from greenline.gate.landing.train import Abandon, Action, Arrive, Car, Check, Job, Return, Stack, Train, Verify
from greenline.gate.landing.whole_check import find_culprit, require_whole_check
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
            head = gate.head
            await gate.store.fetch(head)
            merged = await self._merger.merge(head.commit, dossier)
            if merged.conflicts:
                self.boarding.forget(feature.id)
                if not await self._turns.wait(feature.id, set(merged.conflicts)):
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
        if not merged.conflicts:
            assert dossier.proof
            review = review_lines(Findings(review=list(merged.review)), dossier.review)
            rider = Rider(ticket, ahead, parent, parent, gate.settings, dossier.proof, review, dossier.suite)
            await self._commit(rider, merged.tree, parent)
            self._riders[job.car] = rider
        del self._jobs[job]
        self._do(self._train.stacked(job, not merged.conflicts))

    async def _commit(self, rider: Rider, tree: str, parent: str) -> None:
        """Make the rider's commit, or make it again if its parent or its message has changed. Runs go by its tree."""
        store, pattern = self._gate.store, self._gate.settings.commit_pattern
        message = feature_message(rider.feature, rider.proof, rider.ticket.dossier.message, pattern)
        if tree == await store.tree(parent):
            rider.commit = parent
        elif (parent, message) != (rider.parent, rider.message):
            rider.commit = await store.commit(tree, [parent], message)
        rider.parent, rider.message = parent, message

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
        rider.ticket.objection = objection
        del self._jobs[job]
        self._do(self._train.verified(job.car, objection is None))
        rider.judged.set()

    async def _check(self, job: Check) -> None:
        last, head, culprit = self._riders[job.car], None, None
        while head != self._gate.head and not culprit:  # the cars ahead may land meanwhile
            head, riders = self._gate.head, last.line
            started = time.monotonic()
            try:
                await self._require(head, riders)
                self.boarding.patience = time.monotonic() - started
            except Refuse as refusal:
                culprit = await self._culprit(head, riders, refusal)
        car = next((car for car, rider in self._riders.items() if rider is culprit), job.car) if culprit else None
        del self._jobs[job]
        self._do(self._train.checked(job.car, car))

    async def _culprit(self, head: Code, riders: list[Rider], refusal: Refuse) -> Rider:
        commits = [head.commit, *(rider.commit for rider in riders)]
        place, own = await find_culprit(self._gate, commits, refusal, lambda at: self._require(head, riders[:at]))
        culprit = riders[place - 1]
        if culprit.is_arriving:  # it has passed the same check, so the fault lies behind it
            culprit, own = riders[-1], refusal
        culprit.ticket.objection = own
        return culprit

    async def _require(self, head: Code, riders: Sequence[Rider]) -> None:
        gate, last = self._gate, riders[-1]
        standing = standing_after(gate, riders)
        standing.pop(last.id, None)  # it has shown its own proof on this very tree, unless that takes the check
        features = [feature.but(proof=feature.standing_proof) for feature in standing.values()]
        features += [last.feature.but(proof=last.at_tip)] if last.at_tip else []
        stumbled = set[str]()
        changes = changes_of(riders)
        last.check = await require_whole_check(
            gate, self.earlier, head.commit, last.commit, features, changes, stumbled
        )
        last.review = review_lines(Findings(review=list(map(stumble_line, sorted(stumbled)))), last.review)

    async def _arrive(self, riders: list[Rider]) -> None:
        gate = self._gate
        for rider in riders:
            rider.is_arriving = True
        async with self.branch:
            moved = await self._still_fits(riders)
            if moved:
                await self.announce(await self._landed(riders), riders[0].ticket.lease)
                moved = riders[0].ticket.lease.topic in gate.landings.tasks
        for rider in riders if moved else ():
            rider.has_landed, rider.ahead = True, None
            rider.ticket.answered.set()
        gone = {car.candidate for car in self._riders if car.candidate not in self._tickets}
        self._do(self._train.arrived(moved))
        for name in gone:
            self._do(self._train.withdraw(name))

    async def _still_fits(self, riders: Sequence[Rider]) -> bool:
        """False if something else has moved the branch, or the batch was given another check or set-up."""
        gate = self._gate
        await gate.store.fetch(gate.head)
        commands = {(each.check, each.setup) for each in (gate.settings, *(rider.settings for rider in riders))}
        return len(commands) == 1 and await gate.store.tree(riders[0].parent) == await gate.store.tree(gate.head.commit)

    async def _landed(self, riders: Sequence[Rider]) -> Landed:
        gate, head = self._gate, self._gate.head
        parent = head.commit
        for rider in riders:
            await self._commit(rider, await gate.store.tree(rider.commit), parent)
            parent = rider.commit
        if commits := list(dict.fromkeys(rider.commit for rider in riders if rider.commit != head.commit)):
            head, signed = await delivered(gate, commits, head)
            for rider in riders:
                rider.commit = signed.get(rider.commit, rider.commit)
        standing, own = standing_after(gate, riders), {rider.id: rider for rider in riders}
        others = (feature for feature in gate.standing if feature.id not in own)
        return Landed(
            batch=gate.view.id,
            turn=gate.view.landings,
            head=head,
            passing=tuple(standing.get(name) or rider.as_landed for name, rider in own.items()),
            followed=tuple(standing[each.id] for each in others if standing.get(each.id, each) is not each),
            commits={name: rider.commit for name, rider in own.items()},
            tasks=tuple(rider.ticket.lease.topic for rider in riders),
            check=gate.stored(riders[-1].check),
            suite_changes=tuple(changes_of(riders)),
            lessons=tuple(rider.ticket.dossier.lesson for rider in riders if rider.ticket.dossier.lesson),
        )
