"""An outside coding program as the developer."""

from greenline.agent import context
from greenline.agent.job import Job
from greenline.bus.call_events import CallSettled
from greenline.bus.task_events import Outcome
from greenline.models.usage import Usage
from greenline.workspace.process import Exit, clip
from greenline.workspace.sandbox import Access


async def run_outside(job: Job, instructions: str) -> Outcome:
    """Whatever the program leaves in the workspace is the candidate."""
    settings, attempt = job.view.settings, job.dossier.attempt + 1
    assert settings.agent_cmd
    command = settings.agent_cmd
    parts = [instructions, await context.project(job), context.brief(job)]
    prompt = "\n\n".join([*parts, context.repair(job)] if job.dossier.feedback else parts)

    async def run() -> Exit:
        done = await (await job.workspace()).run(
            command,
            env={"GREENLINE_FEATURE": job.feature.id, "GREENLINE_ATTEMPT": str(attempt)},
            stdin=prompt + "\n",
            timeout=settings.agent_timeout,
            access=Access(network=True, program=True),
        )
        await job.publish(
            CallSettled(
                batch=job.view.id,
                call=f"{job.task.id}/{job.lease.number}",
                feature=job.feature.id,
                role=job.task.role,
                provider="command",
                model="agent-cmd",
                usage=Usage.unknown(),
                seconds=done.seconds,
            )
        )
        return done

    done = await job.step("program", Exit, run)
    dossier = job.dossier.but(attempt=attempt, feedback="")
    if done.code in (126, 127) and job.work == job.base:
        return Outcome("stopped", dossier, f"the agent command could not run: {clip(done.output.strip(), 300)}")
    return Outcome("pass", dossier, f"the program ended with exit {done.code}")
