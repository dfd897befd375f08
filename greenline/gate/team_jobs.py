"""The verifier's jobs for flows with more roles than the developer."""

from collections.abc import Awaitable, Callable

from greenline.bus.events.task import Dossier, Outcome, Task
from greenline.bus.log import Lease
from greenline.features.feature import Feature
from greenline.gate import founding, judge
from greenline.gate.bench import Bench
from greenline.gate.landing import Landing
from greenline.gate.late_tests import verify_tests
from greenline.gate.quality import measured
from greenline.gate.readme import readme

Job = Callable[[Bench, Landing, Task, Lease], Awaitable[Outcome]]
Judge = Callable[[Bench, Feature, Dossier], Awaitable[Outcome]]


def _measuring(prove: Judge) -> Job:
    """Work that passes gets its quality figures."""

    async def job(bench: Bench, landing: Landing, task: Task, lease: Lease) -> Outcome:
        assert task.feature
        outcome = await prove(bench, task.feature, task.dossier)
        if outcome.name != "pass":
            return outcome
        return outcome._replace(dossier=await measured(bench, task.feature.id, outcome.dossier))

    return job


async def _skeleton(bench: Bench, landing: Landing, task: Task, lease: Lease) -> Outcome:
    assert task.feature
    return await founding.skeleton(bench, task.feature, task.dossier)


async def _found(bench: Bench, landing: Landing, task: Task, lease: Lease) -> Outcome:
    assert task.feature
    return await founding.found(bench, landing, task.feature, task.dossier, lease)


async def _block(bench: Bench, landing: Landing, task: Task, lease: Lease) -> Outcome:
    return Outcome("stopped", task.dossier, task.options["why"], "stopped")


JOBS: dict[str, Job] = {
    "verify": _measuring(judge.verify),
    "verify_tests": _measuring(verify_tests),
    "readme": _measuring(readme),
    "skeleton": _skeleton,
    "found": _found,
    "block": _block,
}
