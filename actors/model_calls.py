"""Makes a role's model calls: chooses the model, waits for the pacer, tries again, and counts every token."""

import asyncio
import hashlib
import json
import os
import time
from collections import Counter
from decimal import Decimal
from functools import partial
from typing import Any

from greenline.agent.job import Answer, Commit, Job, Stopped
from greenline.bus.bus import Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import Paused
from greenline.bus.events.calls import CallBegan, CallDenied, CallGranted, CallSettled, CallWanted, Miss, Outline, Terms
from greenline.errors import Refusal
from greenline.models.caching import cache_rules
from greenline.models.effort import raised
from greenline.models.model import Completion, Message, Model, ModelError, Request
from greenline.models.prices import cost, saving, worst_cost
from greenline.models.providers import Choice, choose, connect
from greenline.models.usage import Usage
from greenline.sandbox.process import clip
from greenline.settings import Effort, RoleSettings, Settings

_LEAST_OUTPUT = 256  # tokens; a cap never shortens a reply to fewer
_PLAINEST = (Message(role="user", text="This only tests the connection. Reply as briefly as you can."),)
_REJECTED_IN_A_ROW = 3  # features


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


def effort_for(job: Job) -> Effort | None:
    """A level more in late fix rounds."""
    own = job.view.settings.roles.get(job.task.role, RoleSettings())
    effort = own.effort or job.view.settings.effort
    return raised(effort) if job.dossier.attempt >= max(own.stronger_after, 1) else effort


def _fallback_for(job: Job) -> Choice | None:
    settings, role = job.view.settings, job.task.role
    named = settings.roles.get(role, RoleSettings()).fallback
    fallback = choose(settings, role, named) if named else None
    return None if fallback == model_for(job) else fallback


class ModelCalls:
    """One for each agent actor. It implements `Caller`.

    It never sleeps or gives up: after a failure it asks again, and the pacer decides what follows.
    """

    kinds: tuple[type[Event], ...] = (CallGranted, CallDenied)  # the events that `seen` needs

    def __init__(self) -> None:
        self._answers: dict[str, asyncio.Future[CallGranted | CallDenied]] = {}
        self._loaded: set[Choice] = set()
        self._loading = asyncio.Lock()
        self._rejected: set[tuple[str, str]] = set()  # batches and features, since a turn last came to its end

    def seen(self, entry: Entry) -> None:
        """Told of each event of `kinds`, in order."""
        if isinstance(event := entry.event, CallGranted | CallDenied):
            answer = self._answers.get(event.call)
            if answer and not answer.done():
                answer.set_result(event)

    async def admit(self, job: Job) -> None:
        terms = Terms(provider="command", model=job.view.settings.agent or "agent-cmd")
        while isinstance(await self._ask(job, terms=terms), CallDenied):
            pass

    async def __call__(self, job: Job, request: Request, commit: Commit) -> None:
        while True:
            request = request.but(effort=effort_for(job))
            completion, settled = await self._call(job, request)
            if settled.fault != "rejected":
                if completion and not completion.reply.calls:
                    self._rejected.clear()
                return await commit(Answer(completion=completion), [settled])
            await job.publish(settled)
            why = f"{settled.provider}:{settled.model} rejected"
            if not await self._rejects_all(job, request):
                raise Stopped(f"{why} the request: {settled.error}")
            self._rejected.clear()
            reason = f"{why} one request after another, so no feature is to blame: {settled.error}"
            await job.pause(Paused(batch=job.view.id, cause="setup", reason=reason))

    async def _rejects_all(self, job: Job, request: Request) -> bool:
        """Whether the refusal comes again without the feature's words, or has come for other features too."""
        self._rejected.add((job.view.id, job.feature.id))
        _, settled = await self._call(job, request.but(messages=_PLAINEST))
        await job.publish(settled)
        others = sum(batch == job.view.id for batch, _ in self._rejected)
        return settled.fault == "rejected" or others >= _REJECTED_IN_A_ROW

    async def _call(self, job: Job, request: Request) -> tuple[Completion | None, CallSettled]:
        """Calls until there is a reply, or the request itself is refused. The last call is not yet published."""
        prompt, least, waited, falling_back = outline(request), _LEAST_OUTPUT, 0.0, False
        failures: Counter[Choice] = Counter()
        while True:
            try:
                fallback = _fallback_for(job)
                choice = fallback if fallback and falling_back else model_for(job)
                model = await self._connect(choice, job.view.settings)
            except Refusal as refusal:  # this node lacks what the batch needs, which is no fault of the feature
                await job.pause(Paused(batch=job.view.id, cause="setup", reason=str(refusal)))
                continue
            terms = _terms(choice, job.view.settings, prompt.size, request.max_output)
            asked = time.monotonic()
            grant = await self._ask(
                job,
                terms=terms,
                prompt=prompt,
                most_output=request.max_output,
                least_output=least,
                has_fallback=fallback not in (None, choice),
                failures=failures[choice],
            )
            waited += time.monotonic() - asked
            if isinstance(grant, CallDenied):
                falling_back = grant.fall_back
                continue
            completion, settled = await _Call(job, choice, terms, grant, waited).make(model, request)
            cut_short = completion and completion.reply.stop == "length" and grant.max_output < request.max_output
            if (completion and not cut_short) or settled.fault in ("context", "rejected"):
                return completion, settled
            await job.publish(settled)
            if cut_short:  # by the cap, so it must not count against the work
                least = 2 * grant.max_output
            elif settled.fault != "throttled":
                failures = Counter({choice: failures[choice] + 1})
            waited, falling_back = 0.0, False

    async def _connect(self, choice: Choice, settings: Settings) -> Model:
        """The first time imports an SDK and the table of prices, which would hold up every other conversation."""
        if choice not in self._loaded:
            async with self._loading:
                await asyncio.to_thread(connect, choice, settings.call_timeout)
                await asyncio.to_thread(worst_cost, choice, 1, 1, settings.prices)
            self._loaded.add(choice)
        return connect(choice, settings.call_timeout)

    async def _ask(self, job: Job, **fields: Any) -> CallGranted | CallDenied:
        call = os.urandom(8).hex()
        where = {"batch": job.view.id, "task": job.task.id, "feature": job.feature.id, "role": job.task.role}
        self._answers[call] = asyncio.get_running_loop().create_future()
        try:
            await job.publish(CallWanted(call=call, **where, **fields))
            return await self._answers[call]
        finally:
            del self._answers[call]


def _terms(choice: Choice, settings: Settings, most_input: int, most_output: int) -> Terms:
    rules, worst = cache_rules(choice), partial(worst_cost, choice, most_input, prices=settings.prices)
    terms = Terms(
        provider=choice.provider,
        model=choice.name,
        server=choice.base_url,
        priced=False,
        cache_minimum=rules.minimum,
        cache_step=rules.step,
        cache_seconds=rules.lifetime,
        long_cache_seconds=rules.long_lifetime,
    )
    if (reading := worst(0)) is not None:
        long_reading = worst(0, long_cache=True) if rules.long_lifetime else reading
        terms = terms.but(
            priced=True,
            input_price=float(reading / most_input),
            long_input_price=float((long_reading or 0) / most_input),
            output_price=float(((worst(most_output) or 0) - reading) / most_output),
        )
    return terms


class _Call:
    """One call that has been granted."""

    def __init__(self, job: Job, choice: Choice, terms: Terms, grant: CallGranted, waited: float) -> None:
        self._job, self._choice, self._terms, self._grant, self._waited = job, choice, terms, grant, waited
        self._start, self._begun = time.monotonic(), False

    async def make(self, model: Model, request: Request) -> tuple[Completion | None, CallSettled]:
        grant = self._grant
        request = request.but(max_output=grant.max_output, long_cache=request.long_cache or grant.long_cache)
        try:
            completion = await model.complete(request, self._began)
        except ModelError as error:
            settled = self._settled(error.usage, 0)
            timed_out = settled.seconds >= self._job.view.settings.call_timeout and error.fault != "unreachable"
            return None, settled.but(
                fault=error.fault,
                error=clip(str(error), 1000),
                retry_after=error.retry_after,
                cut_off=self._begun or timed_out,
            )
        settled = self._settled(completion.usage, completion.long_write_tokens)
        return completion.but(usage=settled.usage), settled.but(miss=explain(settled.usage, grant, self._terms))

    async def _began(self) -> None:
        if self._grant.warms and not self._begun:
            await self._job.bus.publish(CallBegan(batch=self._grant.batch, call=self._grant.call))
        self._begun = True

    def _settled(self, usage: Usage | None, long_writes: int) -> CallSettled:
        job = self._job
        saved: Decimal | None = Decimal(0)
        if usage:
            priced = self._choice, usage, job.view.settings.prices, long_writes
            usage, saved = usage.but(cost_usd=_float(cost(*priced))), saving(*priced)
        return CallSettled(
            batch=job.view.id,
            call=self._grant.call,
            feature=job.feature.id,
            role=job.task.role,
            provider=self._choice.provider,
            model=self._choice.name,
            usage=usage or Usage(),
            seconds=time.monotonic() - self._start,
            waited=self._waited,
            saved_usd=_float(saved),
        )


def _float(dollars: Decimal | None) -> float | None:
    return None if dollars is None else float(dollars)


def outline(request: Request) -> Outline:
    tools = json.dumps([tool.model_dump() for tool in request.tools])
    running, hashes, sizes = hashlib.sha256(), [], [0]
    for data, size in (*map(_measure_text, (tools, *request.system)), *map(_measure_message, request.messages)):
        running.update(b"%d:%b" % (len(data), data))
        hashes.append(running.hexdigest()[:16])
        sizes.append(sizes[-1] + size)
    shared = 1 + len(request.system)
    replies = [at for at, message in enumerate(request.messages, shared) if message.role == "assistant"]
    size = sizes[-1] + (len(json.dumps(request.result_schema)) if request.result_schema else 0)
    return Outline(
        parts=tuple(hashes[: shared + 1]),
        whole=hashes[-1],
        earlier=hashes[replies[-1] - 1] if replies else None,
        size=size,
        shared_size=sizes[shared],
        added_size=size - sizes[replies[-1] if replies else 0],
        after_summary=request.after_summary,
    )


def _measure_text(text: str) -> tuple[bytes, int]:
    """The bytes that identify a part of a prompt, and the most tokens that it can take."""
    data = text.encode(errors="replace")
    return data, len(data)


def _measure_message(message: Message) -> tuple[bytes, int]:
    # A reply's native form repeats its text, and its thinking is bounded by the output that was reported.
    words = message.model_dump(exclude={"native": True, "pictures": True, "results": {"__all__": {"pictures"}}})
    data, size = _measure_text(json.dumps(words, ensure_ascii=False))
    for picture in message.all_pictures:
        data, size = data + picture.data.encode(), size + picture.most_tokens
    return data, size


def explain(usage: Usage, grant: CallGranted, terms: Terms) -> Miss | None:
    """Why the call missed, if it did: the provider's count says whether, and the pacer's forecast says why."""
    read, sent, foreseen = usage.cached_tokens, usage.input_tokens, grant.miss
    if read is None or sent is None:
        return None
    if foreseen and foreseen.cause == "summary":
        return foreseen
    # Caches hold whole blocks, so a hit falls a little short of the earlier prompt.
    if read and read >= grant.cached * (0.9 if foreseen else 0.5):
        return None
    if sent < terms.cache_minimum or (not foreseen and grant.cached and 0 <= sent - grant.cached < terms.cache_step):
        return Miss(cause="under_minimum")
    return foreseen or Miss(cause="unknown")
