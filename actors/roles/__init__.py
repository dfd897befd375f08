"""The roles that agents play. Each is an async function from a Job to an Outcome."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import cast

from greenline.actors.roles.toolbox import plugins_of
from greenline.agent.job import Job, Stopped
from greenline.bus.events.task import Outcome
from greenline.flows.outcomes import AGENTS

Role = Callable[[Job], Awaitable[Outcome]]


async def play(job: Job) -> Outcome:
    """Plays the role that the job's task names."""
    name, plugins = job.task.role, await plugins_of(job)
    if job.task.options.get("amend"):
        from greenline.actors.roles.amending import amend

        role: Role = amend
    elif name in AGENTS:
        role = cast(Role, getattr(import_module(f"{__name__}.{name}"), name))
    elif name in plugins.of("role"):
        role = plugins.of("role")[name]
    else:
        raise Stopped("; ".join([f"there is no role {name} on this node", *plugins.faults]))
    arrived = job.dossier
    outcome = await role(job)
    if not isinstance(outcome, Outcome):
        raise Stopped(f"the role {name} must return an Outcome, not {type(outcome).__name__}")
    dossier = outcome.dossier
    if name == "evaluator":  # it may go back to an earlier attempt
        arrived = arrived.but(base=dossier.base)
    if name != "tester":
        dossier = dossier.but(untested=arrived.untested, listed_criteria=arrived.listed_criteria, ruling=arrived.ruling)
    if name in ("developer", "solver"):  # no developer chooses its own proof
        dossier = dossier.but(verification=arrived.verification, named_kind=arrived.named_kind)
    if job.keeps_files and ((ignored := await job.ignored_sources()) or "ignored" in dossier.data):
        dossier = dossier.but(data=dossier.data | {"ignored": ignored})
    return outcome._replace(dossier=dossier.after_role(arrived))


def prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text().strip()
