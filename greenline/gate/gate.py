"""The gate of one batch: the jobs that a flow may ask of the verifier."""

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Outcome, Task
from greenline.bus.log import Lease
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.flows import outcomes
from greenline.gate import judge
from greenline.gate.bench import FLAKY, Bench
from greenline.gate.landing import Announce, Landing
from greenline.gate.opening import open_batch
from greenline.gate.proof import Refused
from greenline.gate.record import record
from greenline.gate.team_jobs import JOBS
from greenline.gate.trials import Trials
from greenline.git.store import Store

_JUDGES = {"probe": judge.probe, "confirm": judge.confirm}


class Gate:
    def __init__(self, bus: Bus, view: BatchView, store: Store, announce: Announce) -> None:
        self.bench = Bench(bus, view, store, Trials(bus, view.id, store))
        self.landing = Landing(self.bench, announce)

    async def do(self, task: Task, lease: Lease) -> Outcome:
        job, feature, dossier = task.options["do"], task.feature, task.dossier
        await self.bench.store.fetch(self.bench.view.head)
        if feature is None:
            async with self.landing.branch:
                try:
                    if landed := await (open_batch(self.bench) if job == "open" else self._close()):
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
        flow = self.bench.view.spec.flows.get(task.route.flow) if task.route else None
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
                return await JOBS[job](self.bench, self.landing, task, lease)
            return await _JUDGES[job](self.bench, feature, dossier)
        except Refused as refusal:
            name = FLAKY if refusal.reason == FLAKY else "fail"
            return Outcome(name, dossier.but(feedback=refusal.feedback), refusal.summary, refusal.reason)

    async def _close(self) -> Landed | None:
        """Records what no landing has: blocked features, and the last of the backlog."""
        bench = self.bench
        commit = await record(bench.store, bench.view, bench.head.commit, (), "Record the batch's results")
        if commit == bench.head.commit:
            return None
        head = await bench.store.ship(commit, bench.head)
        return Landed(batch=bench.view.id, turn=bench.view.landings, head=head)
