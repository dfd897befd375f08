"""Keeps as many actors running as the open batches need, places them on nodes, and replaces those that die."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from greenline.bus.bus import Bus, Entry
from greenline.bus.events import Event
from greenline.bus.events.batch import (
    BatchEnded,
    BatchRevised,
    BatchSubmitted,
    FeatureMoved,
    FeatureRemoved,
    Notice,
    Steered,
)
from greenline.bus.events.fleet import FLEET, Assigned, Pooled
from greenline.bus.events.gate import RUNNER, Landed, RunEnded, RunWanted
from greenline.bus.events.task import Task, TaskCancelled, TaskDone, TaskReady
from greenline.bus.open_batches import Views
from greenline.bus.retention import prune_log
from greenline.bus.view import BatchView
from greenline.errors import Refusal
from greenline.flows.flow import PARTS, PERSON, VERIFIER
from greenline.flows.routing import route
from greenline.settings import Settings

CONDUCTOR = "conductor"
HERE = ""
"""The node on which the fleet was started."""


class Service(Protocol):
    async def run(self) -> None:
        """Serves until it is cancelled or sent home. It may be killed at any point, and another then takes over."""
        ...


class Post(NamedTuple):
    """One actor's place in the fleet."""

    kind: str  # the conductor, the verifier, a runner or a role
    name: str  # no two actors ever have the same
    node: str = HERE


class _Together:
    """Light services share an actor, since each process costs a second to start."""

    def __init__(self, *services: Service) -> None:
        self._services = services

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            for service in self._services:
                group.create_task(service.run())


def build(post: Post, bus: Bus) -> Service:
    if post.kind == CONDUCTOR:
        from greenline.actors.conductor.service import Conductor
        from greenline.actors.pacer.service import Pacer

        return _Together(Conductor(bus), Pacer(bus))
    if post.kind == VERIFIER:
        from greenline.actors.verifier import Verifier

        return Verifier(bus, post.name, on_cluster=post.node != HERE)
    if post.kind == RUNNER:
        from greenline.actors.runner import Runner

        return Runner(bus, post.name)
    from greenline.actors.agent import Agent

    return Agent(bus, post.name, post.kind)


class Seat(NamedTuple):
    kind: str
    node: str
    replica: int = 0


def seat_agents(wanted: Mapping[str, int], slots: int, nodes: Sequence[str]) -> dict[Seat, int]:
    """The tasks that each actor may hold, for the `wanted` tasks at a time of each role.

    With several nodes, each gets an equal part and no more, so that none can take all the work.
    """
    seats = {}
    for role, tasks in wanted.items():
        for node, part in zip(nodes, _split(tasks, len(nodes)), strict=True):
            for replica, share in enumerate(_split(part, -(-part // slots))):
                seats[Seat(role, node, replica)] = share if len(nodes) > 1 else slots
    return seats


def _split(total: int, parts: int) -> list[int]:
    return [total // parts + (at < total % parts) for at in range(parts)]


Launch = Callable[[Post], Awaitable[None]]
"""Runs one post for as long as that lasts. Raises Died if its actor does."""

_KINDS = (BatchRevised, Steered, FeatureMoved, FeatureRemoved, Landed, TaskReady, TaskDone, TaskCancelled)
_VERIFIER_SLOTS = 4096  # its tasks mostly wait, for the train or for a run
_FRUITLESS_DEATHS = 25  # of one kind of actor, with no task done in between; far more than bad work can cause
_PRUNE_SECONDS = 86400


class Died(Exception):
    """An actor was killed, or its node was lost."""


class Site:
    """Where actors run. This one is a single machine."""

    def __init__(self) -> None:
        self.nodes = [HERE]  # those that take work, oldest first
        self.processors: dict[str, int] = {}  # of a cluster's nodes
        self.notices: list[str] = []
        self.changed = asyncio.Event()

    def ask_for(self, processors: int) -> None:
        """States how many could be used now."""


async def staff(bus: Bus, settings: Settings, launch: Launch, site: Site | None = None) -> None:
    """Runs until it is cancelled, or a service fails."""
    await _Staffing(bus, settings.slots, launch, site or Site()).run()


class _Staffing:
    def __init__(self, bus: Bus, slots: int, launch: Launch, site: Site) -> None:
        self._bus, self._slots, self._launch, self._site = bus, slots, launch, site
        self._views = Views(bus, (*_KINDS, RunWanted, RunEnded), self._seen)
        self._group = asyncio.TaskGroup()
        self._seated: dict[Seat, Assigned] = {}
        self._roles: dict[str, set[str]] = {}  # those that each open batch has needed
        self._runs: dict[str, RunWanted] = {}  # those that wait or run
        self._living: set[str] = set()  # also those that are finishing their work before they leave
        self._told: set[Notice] = set()
        self._deaths: Counter[str] = Counter()
        self._pool: int | None = None

    async def run(self) -> None:
        await self._bus.log.release(None)
        async for entry in self._bus.replay([Pooled], topic=Pooled.TOPIC):
            self._seen(entry)
        await self._views.start()
        async with self._group:
            for job in (self._views.follow(), self._follow_pool(), self._prune()):
                self._group.create_task(job)
            while True:
                self._site.changed.clear()
                await self._reseat()
                await self._site.changed.wait()

    async def _follow_pool(self) -> None:
        async for page in self._bus.follow([Pooled], topic=Pooled.TOPIC):
            self._seen(page[-1])

    async def _prune(self) -> None:
        while True:
            await prune_log(self._bus, time.time())
            await asyncio.sleep(_PRUNE_SECONDS)

    def _seen(self, entry: Entry) -> None:
        match event := entry.event:
            case Pooled():
                self._pool = event.workers
            case BatchSubmitted():
                self._roles[event.batch] = _first_role(self._views.open[event.batch])
            case TaskReady(task=task) if task.role not in (PERSON, VERIFIER):
                self._roles[event.batch].add(task.role)
            case TaskDone():
                self._deaths.clear()
            case RunWanted():
                self._runs[event.run] = event
            case RunEnded():
                self._runs.pop(event.run, None)
                if event.result:
                    del self._deaths[RUNNER]
            case BatchEnded():
                self._runs = {name: run for name, run in self._runs.items() if run.batch != event.batch}
                self._roles.pop(event.batch, None)
        self._site.changed.set()

    def _plan(self) -> dict[Seat, int]:
        views, nodes = self._views.open.values(), self._site.nodes
        wanted: Counter[str] = Counter()
        for view in views:
            wanted.update(dict.fromkeys(self._roles[view.id], _width(view)))
        busy = [progress.tasks.values() for view in views for progress in view.progress.values() if progress.tasks]
        agents = sum(any(task.role not in (VERIFIER, PERSON) for task in tasks) for tasks in busy)
        features = max(sum(not all(map(_rides, tasks)) for tasks in busy), len(views))
        self._site.ask_for(
            max(min(features, self._pool or features), min(agents, self._pool or agents) + len(self._runs))
        )
        if self._pool:
            wanted = Counter({role: min(tasks, self._pool) for role, tasks in wanted.items()})
        plan = {Seat(CONDUCTOR, HERE): 1}
        if views and nodes:
            settled = [seat for seat in self._seated if seat.kind == VERIFIER and seat.node in nodes]
            plan[settled[0] if settled else Seat(VERIFIER, nodes[-1])] = _VERIFIER_SLOTS
            asked = max(view.settings.verify_slots or 0 for view in views)
            for node in filter(HERE.__ne__, nodes):
                plan[Seat(RUNNER, node)] = asked or max(2, self._site.processors.get(node, 0))
        return plan | seat_agents(wanted, self._slots, nodes)

    async def _reseat(self) -> None:
        plan, events, posts = self._plan(), list[Event](), list[tuple[Seat, Post]]()
        for seat in self._seated.keys() - plan.keys():
            events.append(self._seated.pop(seat).but(slots=0))
        run_slots = sum(slots for seat, slots in plan.items() if seat.kind == RUNNER)
        for seat, slots in plan.items():
            now = self._seated.get(seat)
            name = now.worker if now else f"{seat.kind}-{os.urandom(4).hex()}"
            assigned = Assigned(batch=FLEET, worker=name, slots=slots, pool=self._pool)
            self._seated[seat] = assigned.but(run_slots=run_slots) if seat.kind == VERIFIER else assigned
            if self._seated[seat] != now:
                events.append(self._seated[seat])
            if now is None:
                posts.append((seat, Post(seat.kind, name, seat.node)))
        alive = {assigned.worker for assigned in self._seated.values()} | self._living
        for run in [run for run in self._runs.values() if run.asker not in alive]:
            events.append(RunEnded(batch=run.batch, run=self._runs.pop(run.run).run))
        notices = {Notice(batch=batch, text=text) for batch in self._views.open for text in self._site.notices}
        events += notices - self._told
        self._told = notices
        if events:
            await self._bus.publish(*events)
        for seat, post in posts:
            self._group.create_task(self._hold(seat, post))

    async def _hold(self, seat: Seat, post: Post) -> None:
        start, pause = time.monotonic(), 0.0
        self._living.add(post.name)
        try:
            await self._launch(post)
        except Died as death:
            self._deaths[post.kind] += 1
            if self._deaths[post.kind] >= _FRUITLESS_DEATHS * max(1, self._count(post.kind)):
                raise Refusal(f"the {post.kind} keeps dying, and gets nothing done: {death}") from None
            pause = start + 1 - time.monotonic()
        self._living.discard(post.name)
        await self._bus.log.release(post.name)
        await asyncio.sleep(pause)
        if seat in self._seated and self._seated[seat].worker == post.name:
            del self._seated[seat]
            self._site.changed.set()

    def _count(self, kind: str) -> int:
        return sum(seat.kind == kind for seat in self._seated)


def _width(view: BatchView) -> int:
    """The features that may be in progress at once. After `scale` has lowered that, those that still are."""
    states = Counter(feature.state for feature in view.features.values() if not feature.unverified)
    riding = sum(bool(each.tasks) and all(map(_rides, each.tasks.values())) for each in view.progress.values())
    return max(states["active"] - riding, min(view.settings.workers, states["active"] + states["not_started"]))


def _rides(task: Task) -> bool:
    return task.role == VERIFIER and task.options.get("do") == "land"


def _first_role(view: BatchView) -> set[str]:
    """The role that a new batch is likely to need first. Its actor starts while the base is being checked."""
    for feature in view.features.values():
        if feature.state == "not_started" and not feature.unverified:
            flow = view.spec.flows[route(feature, view.settings, view.spec.rules).flow]
            name, passed = flow.start, set[str]()
            while (node := flow.nodes[name]).role in (VERIFIER, PERSON, PARTS):
                passed.add(name)
                if not (onward := [edge.to for edge in node.edges if edge.to not in passed]):
                    return set()
                name = onward[0]
            return {node.role}
    return set()
