"""The roles that agents play. Each is an async function from a Job to an Outcome."""

from collections.abc import Awaitable, Callable
from importlib import import_module
from pathlib import Path
from typing import cast

from greenline.agent.job import Job
from greenline.bus.task_events import Outcome

Role = Callable[[Job], Awaitable[Outcome]]

BUILT_IN = ("developer", "solver")


async def play(job: Job) -> Outcome:
    """Plays the role that the job's task names."""
    name = job.task.role
    if name not in BUILT_IN:
        return Outcome("stopped", job.dossier, f"there is no role {name}")
    return await cast(Role, getattr(import_module(f"{__name__}.{name}"), name))(job)


def prompt(name: str) -> str:
    return (Path(__file__).parent / "prompts" / f"{name}.md").read_text().strip()
