"""The gate of one batch: the jobs that the conductor and the flows may ask of the verifier."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import NamedTuple

from greenline.bus.bus import Bus
from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome, Task
from greenline.bus.log import Lease, LogFailed
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.features.feature import Feature
from greenline.flows import outcomes
from greenline.gate.context import GateContext
from greenline.gate.faults import Inconclusive
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing import skeleton
from greenline.gate.landing.base import open_batch
from greenline.gate.landing.closing import close_batch, not_recorded
from greenline.gate.landing.landing import Announce, Landing
from greenline.gate.landing.merging import require_resolved
from greenline.gate.landing.message import conventional, feature_words
from greenline.gate.landing.record import shortened
from greenline.gate.landing.updating import update
from greenline.gate.outcomes import refused
from greenline.gate.proof import verify
from greenline.gate.proof.by_hand import hand_in
from greenline.gate.proof.challenge import challenge
from greenline.gate.proof.confirm import confirm
from greenline.gate.proof.late_tests import verify_tests
from greenline.gate.proof.readme import readme
from greenline.gate.proof.revert import revert
from greenline.gate.quality import measured
from greenline.gate.runs import CommandRunner, Elsewhere
from greenline.git.store import Store

logger = logging.getLogger(__name__)


class Asked(NamedTuple):
    gate: GateContext
    landing: Landing
    task: Task
    lease: Lease

    @property
    def feature(self) -> Feature:
        assert self.task.feature
        return self.task.feature


Job = Callable[[Asked], Awaitable[Outcome]]
Judgement = Callable[[GateContext, Feature, Dossier], Awaitable[Outcome]]


def _judging(judge: Judgement) -> Job:
    return lambda asked: judge(asked.gate, asked.feature, asked.task.dossier)


def _proving(prove: Judgement) -> Job:
    """For a job whose `pass` lets work land."""

    async def job(asked: Asked) -> Outcome:
        gate, feature = asked.gate, asked.feature
        if feature.id in asked.landing.broke_the_check:
            gate = replace(gate, override=gate.settings.but(check_every_commit=True))
        await require_resolved(gate.store, asked.task.dossier)
        dossier, objection = await _formatted(gate, feature, asked.task.dossier)
        if objection:
            return refused(objection, dossier)
        outcome = await prove(gate, feature, dossier)
        if outcome.name != "pass":
            return outcome
        dossier = await measured(gate, feature.id, await _with_accepted_message(gate, feature, outcome.dossier))
        if dossier.proof and not dossier.proof.shared:
            dossier = dossier.but(proof=shortened(dossier.proof))
        return outcome._replace(dossier=dossier)

    return job


async def _confirm(gate: GateContext, feature: Feature, dossier: Dossier) -> Outcome:
    """The test is formatted before it is locked. The hook's verdict waits for the code, without which it may fail."""
    dossier, _ = await _formatted(gate, feature, dossier.but(locked=()))
    return await confirm(gate, feature, dossier)


async def _formatted(gate: GateContext, feature: Feature, dossier: Dossier) -> tuple[Dossier, Refuse | None]:
    hooks, store, base, work = await gate.hooks(), gate.store, dossier.base, dossier.work
    if not (hooks.rules.hooks and base and work):
        return dossier, None
    await store.fetch(base, work, dossier.untested)
    tree, objection = await hooks.formatted(base, work.commit, feature.id, dossier.locked)
    if tree == await store.tree(work.commit):
        return dossier, objection
    if untested := dossier.untested:  # or the formatter's changes would count as the tester's
        before, _ = await hooks.formatted(base, untested.commit, feature.id, dossier.locked)
        dossier = dossier.but(untested=await store.work(before, base))
    return dossier.but(work=await store.work(tree, base, after=work.commit)), objection


async def _with_accepted_message(gate: GateContext, feature: Feature, dossier: Dossier) -> Dossier:
    base, work, proof, pattern = dossier.base, dossier.work, dossier.proof, gate.settings.commit_pattern
    if not (base and work and proof) or work == base:
        return dossier
    written = [dossier.message, *([] if pattern else [conventional(feature, proof, dossier.message)])]
    messages = [feature_words(feature, proof, each, pattern) for each in written]
    return dossier.but(message=written[await (await gate.hooks()).choose(base, work.commit, messages, feature.id)])


async def _open(asked: Asked) -> Outcome:
    gate, landing, task, lease = asked
    async with landing.branch:
        try:
            await landing.announce(await open_batch(gate, landing.earlier), lease)
        except (Inconclusive, LogFailed):
            raise
        except Refusal as refusal:
            return Outcome("fail", task.dossier, str(refusal))
    return Outcome("pass", task.dossier)


async def _close(asked: Asked) -> Outcome:
    """It always passes, since the log and the trailers can stand for the record."""
    gate, landing, task, lease = asked
    async with landing.branch:
        try:
            await gate.store.fetch(gate.view.head)
            if landed := await close_batch(gate, landing.earlier):
                await landing.announce(landed, lease)
        except LogFailed:
            raise
        except Exception as error:
            logger.exception("the record commit failed")
            with contextlib.suppress(OSError):
                await not_recorded(gate, f"{type(error).__name__}: {error}.")
    return Outcome("pass", task.dossier)


async def _block(asked: Asked) -> Outcome:
    return Outcome("stopped", asked.task.dossier, asked.task.options["why"], "stopped")


CLOSE = "close"
JOBS: dict[str, Job] = {
    "open": _open,
    CLOSE: _close,
    "update": lambda asked: update(asked.gate, asked.task),
    "probe": _judging(verify.probe),
    "confirm": _judging(_confirm),
    "verify": _proving(verify.verify),
    "verify_tests": _proving(verify_tests),
    "challenge": _judging(challenge),
    "readme": _proving(readme),
    "revert": _judging(revert),
    "hand_in": _judging(hand_in),
    "skeleton": _judging(skeleton.skeleton),
    "found": lambda asked: skeleton.found(asked.gate, asked.landing, asked.feature, asked.task.dossier, asked.lease),
    "land": lambda asked: asked.landing.land(asked.feature, asked.task.dossier, asked.lease),
    "block": _block,
}


class Gate:
    def __init__(
        self, bus: Bus, view: BatchView, store: Store, announce: Announce, elsewhere: Elsewhere | None = None
    ) -> None:
        self.gate = GateContext(bus, view, store, CommandRunner(bus, view.id, store, elsewhere))
        self.landing = Landing(self.gate, announce)

    async def do(self, task: Task, lease: Lease) -> Outcome:
        """Raises Inconclusive if a fault of the machine lasts that is no one feature's."""
        gate, boarding = self.gate, self.landing.boarding
        await gate.landings.catch_up(gate.bus, gate.view)
        if task.feature is None:
            return await JOBS[task.options["do"]](Asked(gate, self.landing, task, lease))
        await gate.store.fetch(gate.view.head)
        if coming := self._lands_next(task):
            boarding.expect(task.feature.id)
        passed = False
        try:
            outcome = await self._for_feature(Asked(gate, self.landing, task, lease))
            passed = outcome.name == "pass"
            return outcome
        finally:
            if not (coming and passed):
                boarding.forget(task.feature.id)

    def _lands_next(self, task: Task) -> bool:
        flow = self.gate.view.spec.flows.get(task.route.flow) if task.route else None
        if flow is None or task.node not in flow.nodes:
            return False
        following = (flow.nodes[edge.to] for edge in flow.nodes[task.node].edges if edge.outcome == "pass")
        return any(outcomes.job(node) == "land" for node in following)

    async def _for_feature(self, asked: Asked) -> Outcome:
        dossier = asked.task.dossier.but(needs=None, shown=None, doubt=None)
        try:
            return await JOBS[asked.task.options["do"]](asked)
        except Refuse as refusal:
            return refused(refusal, dossier)
        except Inconclusive as why:
            if why.feature != asked.feature.id:
                raise
            return Outcome("stopped", dossier, str(why), "inconclusive")
