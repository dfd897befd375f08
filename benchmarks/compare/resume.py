"""Resuming a paused batch whose log is long: the whole of the second `run`, which has one feature left.

The log is lengthened with copies of the calls and steps of the feature that has landed.
"""

import asyncio
import itertools
from collections.abc import Iterator
from functools import partial

from benchmarks.compare.ratio import Ratio, in_turn, timed
from benchmarks.scale import script
from benchmarks.scratch import BRANCH, Scratch, makes, scratch
from greenline.bus.events import Event
from greenline.bus.events.calls import CallGranted, CallSettled, CallWanted
from greenline.bus.events.task import Stepped
from greenline.client.run import opened
from greenline.git.repository import Repository
from greenline.testing import Reply, Seen, StandIn, fail


def _copies(events: list[Event]) -> Iterator[Event]:
    for number in itertools.count():
        for event in events:
            names = {name: f"{getattr(event, name)}.{number}" for name in ("task", "call") if hasattr(event, name)}
            yield event.but(**names)


async def _lengthen(project: Scratch, total: int) -> None:
    async with opened(Repository(project.root), BRANCH) as (bus, view):
        events = [entry.event async for entry in bus.replay(batch=view.id)]
        landed = next(at for at, event in enumerate(events) if getattr(event, "commits", None))
        work = [e for e in events[:landed] if isinstance(e, CallWanted | CallGranted | CallSettled | Stepped)]
        await bus.publish(*itertools.islice(_copies(work), total - len(events)))


def resume(events: int) -> float:
    quota = [fail("quota")]

    def runs_out_once(seen: Seen) -> Reply:
        return quota.pop() if quota and seen.feature == "B" else script(seen)

    with scratch() as project, StandIn(runs_out_once) as stand_in:
        project.commit({}, [makes("A"), makes("B", depends_on=["A"])])
        model = ("--model", "openai:scripted", "--base-url", stand_in.base_url())
        project.run(*model, quiet=True)
        asyncio.run(_lengthen(project, events))
        return timed(partial(project.land_all, *model))


def compare(repeats: int) -> Iterator[Ratio]:
    sides = in_turn(repeats, partial(resume, 100_000), partial(resume, 10_000))
    yield Ratio("Resuming a log of 100,000 events ÷ 10,000", *sides, at_most=10)
