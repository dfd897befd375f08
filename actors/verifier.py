"""The verifier: the only actor that moves the branch, or says that a feature passes."""

import logging

from greenline.actors.runner import Dispatcher
from greenline.actors.worker import Worker
from greenline.agent.job import LeaseEnded
from greenline.bus.bus import Bus, Entry
from greenline.bus.events.batch import BatchEnded, BatchRevised, FeatureMoved, FeatureRemoved, Paused, Steered
from greenline.bus.events.gate import Landed, RunEnded
from greenline.bus.events.task import Noted, Outcome, Task
from greenline.bus.log import Claim, Lease, LogFailed
from greenline.bus.queue import SUSPECT
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.flows.flow import VERIFIER
from greenline.gate.faults import Inconclusive
from greenline.gate.jobs import CLOSE, Gate

logger = logging.getLogger(__name__)

_TRIES = 3  # of a job in which Greenline itself fails
_SLOTS = 4096  # its tasks mostly wait, for the train or for a run


class Verifier(Worker):
    kinds = (FeatureMoved, FeatureRemoved, Noted, Steered, RunEnded)

    def __init__(self, bus: Bus, name: str = VERIFIER, on_cluster: bool = False) -> None:
        """On one machine it runs commands itself, which spares a process and the way through the log."""
        super().__init__(bus, name, VERIFIER, _SLOTS)
        self._dispatcher = Dispatcher(bus, name) if on_cluster else None
        self._stuck: dict[str, set[str]] = {}  # by batch: the features on which it keeps failing
        self._gates: dict[str, Gate] = {}

    def seen(self, entry: Entry) -> None:
        super().seen(entry)
        if self._dispatcher:
            self._dispatcher.seen(entry)
        if isinstance(entry.event, BatchEnded) and (gate := self._gates.pop(entry.event.batch, None)):
            gate.landing.stop()
        if isinstance(entry.event, BatchRevised) and (gate := self._gates.get(entry.event.batch)):
            gate.gate.runner.forget()
            gate.gate.learned.hooks_left_out.clear()

    def pause_for(self, view: BatchView, error: BaseException) -> Paused | None:
        if not isinstance(error, Inconclusive):
            return super().pause_for(view, error)
        full = error.result and error.result.fault and error.result.fault.kind == "disk"
        return Paused(batch=view.id, cause="disk" if full else "machine", reason=str(error))

    async def outcome(self, task: Task, claim: Claim, view: BatchView) -> Outcome:
        if task.options["do"] != CLOSE:
            return await super().outcome(task, claim, view)
        # Close the batch even while paused, or the two would deadlock.
        return Outcome("pass", task.dossier) if claim.strikes > SUSPECT else await self.handle(task, claim.lease, view)

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            for gate in self._gates.values():
                gate.landing.stop()

    async def handle(self, task: Task, lease: Lease, view: BatchView) -> Outcome:
        if view.id not in self._gates:
            store = self.store(view)
            elsewhere = self._dispatcher.for_batch(view, store, lambda: self.run_slots) if self._dispatcher else None
            self._gates[view.id] = Gate(self.bus, view, store, self._announce, elsewhere)
        for tries_left in reversed(range(_TRIES)):
            try:
                return await self._gates[view.id].do(task, lease)
            except (Refusal, LeaseEnded, LogFailed):
                raise
            except Exception as error:
                if super().pause_for(view, error):
                    raise
                logger.exception("the verifier failed on %s", task.id)
                if not tries_left:
                    await self._let_others_finish(task, view)
                    raise Inconclusive(_crash_words(task, error)) from error
        raise AssertionError("the last try returns or raises")

    async def _let_others_finish(self, task: Task, view: BatchView) -> None:
        """A crash is no verdict, so the feature is not blocked. The batch pauses once nothing else can go on."""
        if task.feature is None:
            return
        stuck = self._stuck.setdefault(view.id, set())
        stuck.add(task.feature.id)
        try:
            while not view.paused and _others_go_on(view, stuck):
                await view.changed()
        finally:
            stuck.discard(task.feature.id)

    async def _announce(self, landed: Landed, lease: Lease) -> None:
        await self.bus.publish(landed, lease=lease)
        await self.views.catch_up()


def _others_go_on(view: BatchView, stuck: set[str]) -> bool:
    """True while another feature is at work, or is about to take a free place."""
    active = {name for name, feature in view.features.items() if feature.state == "active"}
    has_room = len(active) < view.settings.workers
    return bool(active - stuck) or (has_room and any(map(view.could_start, view.features.values())))


def _crash_words(task: Task, error: Exception) -> str:
    whose = f" on {task.feature.id}" if task.feature else ""
    way_round = f", or go on without it after `greenline cancel {task.feature.id}`" if task.feature else ""
    return (
        f"the verifier failed{whose} ({type(error).__name__}: {error}). That is Greenline's own fault, "
        f"and the work is kept. Run again{way_round}."
    )
