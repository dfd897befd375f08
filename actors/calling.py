"""Makes a role's model calls: chooses the model, retries, and counts every token."""

import asyncio
import itertools
import os
import time

from greenline.agent.job import Answer, Commit, Job, Stopped
from greenline.bus.batch_events import Paused
from greenline.bus.bus import Entry
from greenline.bus.call_events import CallSettled
from greenline.bus.event import Event
from greenline.models.model import ModelError, Request
from greenline.models.providers import Choice, choose, connect
from greenline.models.usage import Usage
from greenline.settings import RoleSettings


def model_for(job: Job) -> Choice:
    """The node's model, then the stronger one of a late fix round, the feature's, the rule's and the role's."""
    settings = job.view.settings
    own = settings.roles.get(job.task.role, RoleSettings())
    stronger = own.stronger if job.dossier.attempt >= own.stronger_after else None
    return choose(
        settings,
        job.task.role,
        job.task.options.get("model") or stronger or job.feature.model or job.route.model,
    )


class Calling:
    """One for each agent actor. It implements `Caller`."""

    kinds: tuple[type[Event], ...] = ()  # the events that `seen` needs

    def seen(self, entry: Entry) -> None:
        """Told of each event of `kinds`, in order."""

    async def __call__(self, job: Job, request: Request, commit: Commit) -> None:
        for failures in itertools.count():
            choice, start = model_for(job), time.monotonic()
            model = await asyncio.to_thread(connect, choice, job.view.settings.call_timeout)
            try:
                completion = await model.complete(request, _nothing)
            except ModelError as error:
                settled = _settled(job, choice, error.usage or Usage(), start, error.fault)
                if error.fault == "context":
                    return await commit(Answer(), [settled])
                await job.publish(settled)
                if error.fault == "rejected":
                    raise Stopped(f"{choice} rejected the request: {error}") from None
                if error.fault in ("setup", "quota") or failures >= 8:
                    cause = "setup" if error.fault == "setup" else "quota"
                    await job.pause(Paused(batch=job.view.id, cause=cause, reason=f"{choice}: {error}"))
                else:
                    await asyncio.sleep(error.retry_after or 0.5 * 2**failures)
            else:
                return await commit(Answer(completion=completion), [_settled(job, choice, completion.usage, start)])


async def _nothing() -> None:
    pass


def _settled(job: Job, choice: Choice, usage: Usage, start: float, fault: str | None = None) -> CallSettled:
    return CallSettled(
        batch=job.view.id,
        call=os.urandom(8).hex(),
        feature=job.feature.id,
        role=job.task.role,
        provider=choice.provider,
        model=choice.name,
        usage=usage,
        seconds=time.monotonic() - start,
        fault=fault,
    )
