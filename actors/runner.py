"""Runs on a cluster: the verifier puts them on the bus, and a runner on each node takes as many as it has room for."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from functools import partial

from greenline.actors.worker import STRIKES, Consumer
from greenline.bus.bus import Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.gate import RUNNER, RunEnded, RunWanted
from greenline.bus.log import Claim, LogFailed
from greenline.bus.view import BatchView
from greenline.gate.execution import RunRequest, execute, unable
from greenline.gate.results import Fault, RunResult
from greenline.gate.runs import Elsewhere
from greenline.git.code import Code
from greenline.git.store import Store


class Runner(Consumer):
    """It reports what it saw, and decides nothing."""

    kinds = (RunEnded,)
    waits_out_pauses = False

    def __init__(self, bus: Bus, name: str) -> None:
        super().__init__(bus, name, RUNNER)

    async def work(self, event: Event, claim: Claim) -> None:
        assert isinstance(event, RunWanted)
        view, ended = self.views.open.get(event.batch), RunEnded(batch=event.batch, run=event.run)
        if view:
            result = await self._result(event, view, claim.strikes)
            if result.fault:
                result = result.but(fault=result.fault.but(text=f"{result.fault.text} (on {self.node})"))
            ended = ended.but(result=self.bus.put(result.model_dump_json().encode()), node=self.node)
        await self.bus.publish(ended, lease=claim.lease)

    async def _result(self, wanted: RunWanted, view: BatchView, strikes: int) -> RunResult:
        request = RunRequest.model_validate_json(await self.bus.get(wanted.request))
        if strikes >= STRIKES:
            return unable(request, Fault(kind="limit", text=f"has killed its runner {strikes} times in a row"))
        try:
            await self.store(view).fetch(wanted.code)
            return await execute(self.bus, view.id, self.store(view), request)
        except LogFailed:
            raise
        except Exception as error:
            return unable(request, Fault(kind="machine", text=f"cannot run: {type(error).__name__}: {error}"))


class Dispatcher:
    """The verifier's end."""

    def __init__(self, bus: Bus, asker: str) -> None:
        self._bus, self._asker = bus, asker
        self._waiting: dict[str, asyncio.Future[str | None]] = {}

    def for_batch(self, view: BatchView, store: Store, slots: Callable[[], int]) -> Elsewhere:
        return Elsewhere(partial(self._execute, view, store), slots)

    def seen(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, RunEnded) and (answer := self._waiting.get(event.run)) and not answer.done():
            answer.set_result(event.result)

    async def _execute(self, view: BatchView, store: Store, request: RunRequest) -> RunResult:
        name = f"{view.id}.run.{os.urandom(8).hex()}"
        code, asked = await _shipped(view, store, request.commit), self._bus.put(request.model_dump_json().encode())
        answer = self._waiting[name] = asyncio.get_running_loop().create_future()
        try:
            await self._bus.publish(RunWanted(batch=view.id, run=name, asker=self._asker, code=code, request=asked))
            digest = await answer
        except asyncio.CancelledError:
            with contextlib.suppress(OSError, LogFailed):
                await self._bus.publish(RunEnded(batch=view.id, run=name))
            raise
        finally:
            del self._waiting[name]
        if digest is None:
            return unable(request, Fault(kind="machine", text="was dropped before it had run"))
        return RunResult.model_validate_json(await self._bus.get(digest))


async def _shipped(view: BatchView, store: Store, commit: str) -> Code:
    known = view.head or view.spec.source.head
    return known if commit == known.commit else await store.ship(commit, known)
