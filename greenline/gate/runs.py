"""Runs commands on clean checkouts, a few at a time, and each once on a tree."""

import asyncio
import contextlib
from collections import Counter, OrderedDict
from collections.abc import Callable

from greenline.bus.bus import Bus
from greenline.bus.events.gate import Ran
from greenline.gate.results import RunResult
from greenline.gate.runners import run_reporting
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.sandbox.process import clip
from greenline.settings import Settings
from greenline.workspace.workspace import Workspace, borrow

_REMEMBERED = 4096
_KEPT_OUTPUT = 32_000

Key = tuple[str, str, str | None, int]
Overlay = Callable[[Workspace], contextlib.AbstractAsyncContextManager[None]]


class CommandRunner:
    def __init__(self, bus: Bus, batch: str, store: Store) -> None:
        self.bus, self._batch, self._store = bus, batch, store
        self._results: OrderedDict[Key, asyncio.Task[RunResult]] = OrderedDict()
        self._waiters: Counter[Key] = Counter()
        self._slots: dict[int, asyncio.Semaphore] = {}

    async def run(
        self,
        settings: Settings,
        commit: str,
        command: str,
        purpose: str,
        feature: str | None = None,
        rerun: int = 0,
        overlay: Overlay | None = None,
    ) -> RunResult:
        """The remembered result, or a new one. A run stops when nobody waits for it any more.

        Each value of `rerun` is a run of its own. With `overlay`, which lays hidden files over the
        checkout, the output is never stored.
        """
        key = (await self._store.tree(commit), command, settings.setup, -1 - rerun if overlay else rerun)
        if key not in self._results:
            self._results[key] = asyncio.create_task(self._run(settings, commit, command, purpose, feature, overlay))
        task = self._results[key]
        self._results.move_to_end(key)
        if len(self._results) > _REMEMBERED and next(iter(self._results.values())).done():
            self._results.popitem(last=False)
        self._waiters[key] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[key] -= 1
            if not self._waiters[key]:
                del self._waiters[key]
                if task.cancel() or task.cancelled() or task.exception():
                    self._results.pop(key, None)

    async def _run(
        self,
        settings: Settings,
        commit: str,
        command: str,
        purpose: str,
        feature: str | None,
        overlay: Overlay | None,
    ) -> RunResult:
        count = settings.verify_slots or settings.workers
        slots = self._slots.setdefault(count, asyncio.Semaphore(count))
        async with slots, borrow(self._store, settings, "holdout" if overlay else "gate") as workspace:
            if failure := await workspace.checkout(commit):
                output = f"{failure.output}\nThe set-up `{settings.setup}` failed (exit {failure.code})."
                result, seconds = RunResult(command=command, exit_code=failure.code, output=output), failure.seconds
            else:
                async with overlay(workspace) if overlay else contextlib.nullcontext():
                    result, seconds = await run_reporting(workspace, await Tree.at(self._store, commit), command)
        output = "" if overlay else clip(result.output, _KEPT_OUTPUT)
        await self.bus.publish(
            Ran(
                batch=self._batch,
                purpose=purpose,
                command="" if overlay else command,
                commit=commit,
                feature=feature,
                exit_code=result.exit_code,
                seconds=seconds,
                output=self.bus.put(output.encode()) if output else None,
            )
        )
        return result.but(output=output)
