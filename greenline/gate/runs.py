"""Gets a command's result on a commit: remembered if it is known, and tried again while it is inconclusive."""

import asyncio
import os
from collections import Counter, OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import NamedTuple

from greenline.bus.bus import Bus
from greenline.gate.builds import Builds
from greenline.gate.execution import RunRequest, Staged, execute
from greenline.gate.faults import asks_for
from greenline.gate.results import Fault, RunResult
from greenline.git.store import Store
from greenline.git.tree import Tree
from greenline.settings import Settings
from greenline.workspace.manifests import MANIFEST

_REMEMBERED = 4096
_REMEMBERED_TESTS = 1_000_000  # in the reports of all remembered results
RETRY_WAITS = (0.0, 1.0, 4.0)  # seconds before each further try
_COSTLY_SECONDS = 60  # a longer run gets one further try only
_CACHE_KEY_SETTINGS = (
    "setup",
    "sandbox",
    "network",
    "forward_ports",
    "copy_files",
    "caches",
    "pass_env",
    "show_paths",
    "max_processes",
    "holdout_dir",
    "command_timeout",
    "memory_mb",
    "services",
    "service_timeout",
    "env",
)


class Elsewhere(NamedTuple):
    """Other nodes, which take the runs."""

    execute: Callable[[RunRequest], Awaitable[RunResult]]
    slots: Callable[[], int]


class Control(NamedTuple):
    """The branch as it stands. A fault that it does not show is the doing of the code that does."""

    settings: Settings
    commit: str


class _Key(NamedTuple):
    tree: str
    command: str
    settings: tuple[object, ...]
    hidden: str | None
    staged: Staged | None
    which: Hashable


def cache_key(settings: Settings) -> tuple[object, ...]:
    """Return the settings that can change a command's result."""
    return tuple(repr(getattr(settings, name)) for name in _CACHE_KEY_SETTINGS)


def processors() -> int:
    """The commands that a node runs at once. With two at least, one long run does not hold up all others."""
    return max(2, len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1)


class CommandRunner:
    def __init__(self, bus: Bus, batch: str, store: Store, elsewhere: Elsewhere | None = None) -> None:
        """Commands run on this node, unless `elsewhere` takes them."""
        self.bus, self._batch, self._store = bus, batch, store
        self._elsewhere, self._execute = elsewhere, elsewhere.execute if elsewhere else self._here
        self.builds = Builds(store)
        self.seconds: dict[str, float] = {}  # that each feature's command last took
        self._results: OrderedDict[_Key, RunResult] = OrderedDict()
        self._tests = 0
        self._running: dict[_Key, asyncio.Task[RunResult]] = {}
        self._waiters: Counter[asyncio.Task[RunResult]] = Counter()
        self._slots: dict[int, asyncio.Semaphore] = {}

    async def run(
        self,
        settings: Settings,
        commit: str,
        command: str,
        purpose: str,
        feature: str | None = None,
        which: Hashable = 0,
        hidden: str | None = None,
        control: Control | None = None,
        staged: Staged | None = None,
    ) -> RunResult:
        """Each value of `which` is a run of its own. A run stops when nobody waits for it any more."""
        settings = await self.builds.settings_for(settings, commit)
        key = _Key(await self._store.tree(commit), command, cache_key(settings), hidden, staged, which)
        if key in self._results:
            self._results.move_to_end(key)
            return self._results[key]
        if key not in self._running:
            request = RunRequest(
                settings=settings, commit=commit, command=command, purpose=purpose, feature=feature, hidden=hidden
            )
            self._running[key] = asyncio.create_task(self._settle(key, request.but(staged=staged), control))
        task = self._running[key]
        self._waiters[task] += 1
        try:
            return await asyncio.shield(task)
        finally:
            self._waiters[task] -= 1
            if not self._waiters[task]:
                del self._waiters[task], self._running[key]
                task.cancel()

    async def run_once(
        self, settings: Settings, commit: str, command: str, purpose: str, feature: str | None
    ) -> RunResult:
        """For code that is meant to fail: a fault is returned as it is, and nothing is remembered."""
        return await self._execute(
            RunRequest(settings=settings, commit=commit, command=command, purpose=purpose, feature=feature)
        )

    def slots(self, settings: Settings) -> int:
        """The commands that can run at once."""
        return self._elsewhere.slots() if self._elsewhere else settings.verify_slots or processors()

    def forget(self) -> None:
        """For when the machine may have changed, as it may over a pause."""
        self._results.clear()
        self._tests = 0

    async def _settle(self, key: _Key, request: RunRequest, control: Control | None) -> RunResult:
        result = await self._execute(request)
        costly = result.seconds >= min(_COSTLY_SECONDS, request.settings.command_timeout)
        costly |= bool(result.fault and result.fault.kind == "service")  # it has been waited for already
        waits, caused = RETRY_WAITS[:1] if costly else RETRY_WAITS, False
        for left, wait in zip(reversed(range(len(waits))), waits, strict=True):
            if not result.fault:
                break
            await asyncio.sleep(wait)
            # Try the base between two attempts, so that a short outage is not blamed on the candidate.
            caused = not left and await self._spares(control, request, result.fault)
            result = await self._execute(request)
        if (fault := result.fault) and (caused or fault.kind == "suspected"):
            note = "" if request.hidden else f"\n[The command {fault.text}]"
            result = result.but(fault=None, caused=fault.kind, output=result.output + note)
        if result.verdict != "inconclusive":
            self._remember(key, result)
        if request.feature and not request.staged:
            self.seconds[request.command] = result.seconds
        return result

    async def _spares(self, control: Control | None, request: RunRequest, fault: Fault) -> bool:
        """Whether the branch is free of the fault just now."""
        if control is None or fault.kind not in ("setup", "service", "tool", "limit"):
            return False
        settings, command = request.settings, request.command
        if fault.kind == "setup":  # with new words, so that what an earlier set-up left does not answer for it
            setup, command = control.settings.setup, "true"
            settings = control.settings.but(setup=setup and f"{setup}\n# {os.urandom(4).hex()}")
        else:
            settings = await self.builds.settings_for(control.settings, control.commit)
            command = "true" if fault.kind == "service" else command
        asked = request.but(settings=settings, commit=control.commit, command=command, purpose="control")
        result = await self._execute(asked)
        if result.fault or result.green or not fault.tool:
            return not result.fault
        # The branch may only have failed before it came to the program.
        changes = await self._store.changes(control.commit, request.commit)
        asked_there = await asks_for(await Tree.at(self._store, control.commit), command, fault.tool)
        return not asked_there or any(MANIFEST.search(change.path) for change in changes)

    def _remember(self, key: _Key, result: RunResult) -> None:
        self._results[key] = result
        self._tests += _size(result)
        while len(self._results) > _REMEMBERED or self._tests > _REMEMBERED_TESTS:
            self._tests -= _size(self._results.popitem(last=False)[1])

    async def _here(self, request: RunRequest) -> RunResult:
        count = self.slots(request.settings)
        async with self._slots.setdefault(count, asyncio.Semaphore(count)):
            return await execute(self.bus, self._batch, self._store, request)


def _size(result: RunResult) -> int:
    return len(result.report.tests) if result.report else 0
