"""The gate of one batch: the jobs that a flow may ask of the verifier."""

from collections.abc import Awaitable, Callable

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome, Task
from greenline.bus.log import Lease
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.flows import outcomes
from greenline.gate.context import FLAKY, GateContext
from greenline.gate.landing import skeleton
from greenline.gate.landing.base import open_batch
from greenline.gate.landing.landing import Announce, Landing
from greenline.gate.landing.record import record
from greenline.gate.proof import verify
from greenline.gate.proof.late_tests import verify_tests
from greenline.gate.proof.readme import readme
from greenline.gate.proof.rules import Rejected
from greenline.gate.quality import measured
from greenline.gate.runs import CommandRunner
from greenline.git.store import Store

Job = Callable[[GateContext, Landing, Task, Lease], Awaitable[Outcome]]
Judge = Callable[[GateContext, Feature, Dossier], Awaitable[Outcome]]


def _measuring(prove: Judge) -> Job:
    """Work that passes gets its quality figures."""

    async def job(gate: GateContext, landing: Landing, task: Task, lease: Lease) -> Outcome:
        assert task.feature
        outcome = await prove(gate, task.feature, task.dossier)
        if outcome.name != "pass":
            return outcome
        return outcome._replace(dossier=await measured(gate, task.feature.id, outcome.dossier))

    return job


async def _skeleton(gate: GateContext, landing: Landing, task: Task, lease: Lease) -> Outcome:
    assert task.feature
    return await skeleton.skeleton(gate, task.feature, task.dossier)


async def _found(gate: GateContext, landing: Landing, task: Task, lease: Lease) -> Outcome:
    assert task.feature
    return await skeleton.found(gate, landing, task.feature, task.dossier, lease)


async def _block(gate: GateContext, landing: Landing, task: Task, lease: Lease) -> Outcome:
    return Outcome("stopped", task.dossier, task.options["why"], "stopped")


JOBS: dict[str, Job] = {
    "verify": _measuring(verify.verify),
    "verify_tests": _measuring(verify_tests),
    "readme": _measuring(readme),
    "skeleton": _skeleton,
    "found": _found,
    "block": _block,
}


_JUDGES = {"probe": verify.probe, "confirm": verify.confirm}


class Gate:
    def __init__(self, bus: Bus, view: BatchView, store: Store, announce: Announce) -> None:
        self.gate = GateContext(bus, view, store, CommandRunner(bus, view.id, store))
        self.landing = Landing(self.gate, announce)

    async def do(self, task: Task, lease: Lease) -> Outcome:
        job, feature, dossier = task.options["do"], task.feature, task.dossier
        await self.gate.store.fetch(self.gate.view.head)
        if feature is None:
            async with self.landing.branch:
                try:
                    if landed := await (open_batch(self.gate) if job == "open" else self._close()):
                        await self.landing.announce(landed, lease)
                except Refusal as refusal:
                    return Outcome("fail", dossier, str(refusal))
            return Outcome("pass", dossier)
        coming = self._lands_next(task)
        if coming:
            self.landing.boarding.expect(feature.id)
        passed = False
        try:
            outcome = await self._for_feature(feature, task, lease)
            passed = outcome.name == "pass"
            return outcome
        finally:
            if not (coming and passed):
                self.landing.boarding.forget(feature.id)

    def _lands_next(self, task: Task) -> bool:
        flow = self.gate.view.spec.flows.get(task.route.flow) if task.route else None
        if flow is None or task.node not in flow.nodes:  # work by hand has no flow
            return False
        following = (flow.nodes[edge.to] for edge in flow.nodes[task.node].edges if edge.outcome == "pass")
        return any(outcomes.job(node) == "land" for node in following)

    async def _for_feature(self, feature: Feature, task: Task, lease: Lease) -> Outcome:
        job, dossier = task.options["do"], task.dossier
        try:
            if job == "land":
                return await self.landing.land(feature, dossier, lease)
            if job in JOBS:
                return await JOBS[job](self.gate, self.landing, task, lease)
            return await _JUDGES[job](self.gate, feature, dossier)
        except Rejected as refusal:
            name = FLAKY if refusal.reason == FLAKY else "fail"
            return Outcome(name, dossier.but(feedback=refusal.feedback), refusal.summary, refusal.reason)

    async def _close(self) -> Landed | None:
        """Records what no landing has: blocked features, and the last of the backlog."""
        gate = self.gate
        commit = await record(gate.store, gate.view, gate.head.commit, (), "Record the batch's results")
        if commit == gate.head.commit:
            return None
        head = await gate.store.ship(commit, gate.head)
        return Landed(batch=gate.view.id, turn=gate.view.landings, head=head)
