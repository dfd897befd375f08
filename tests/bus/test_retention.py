"""What the log keeps."""

import asyncio
import time

from greenline.bus.bus import Bus
from greenline.bus.events.batch import BatchEnded, BatchSpec, BatchSubmitted, Notice
from greenline.bus.events.fleet import FLEET, Pooled
from greenline.bus.log import open_log
from greenline.bus.retention import KEPT_BATCHES, prune_log
from greenline.bus.snapshot import Snapshot
from greenline.git.code import Code, Source
from greenline.settings import Settings

DAY = 86400
SOURCE = Source(path="/p", git_dir="/p/.git", key="k", head=Code(commit="c"))
SPEC = BatchSpec(source=SOURCE, project=Snapshot(), settings=Settings(), flows={})


def kept(tmp_path, monkeypatch, spans):
    """The batches that pruning leaves whole, of those that ran from and to so many days ago. It leaves no part."""
    moments = [(start, BatchSubmitted(batch=name, spec=SPEC)) for name, (start, _) in spans.items()]
    moments += [(end, BatchEnded(batch=name)) for name, (_, end) in spans.items() if end is not None]
    moments.append((1000, Pooled(batch=FLEET, workers=3)))

    async def pruned():
        now, blobs = time.time(), {}
        async with open_log(tmp_path / "log.db") as log:
            bus = Bus(log)
            for days, event in sorted(moments, key=lambda moment: -moment[0]):
                monkeypatch.setattr(time, "time", lambda days=days: now - days * DAY)
                inner = blobs.setdefault(event.batch, bus.put(repr(event).encode()))
                await bus.publish(event, Notice(batch=event.batch, text=bus.put(f"a parcel needs {inner}".encode())))
            monkeypatch.undo()
            await prune_log(bus, now)
            events = [entry.event async for entry in bus.replay()]
            return events, {batch for batch, digest in blobs.items() if await log.blob(digest)}

    events, with_blobs = asyncio.run(pruned())
    assert Pooled(batch=FLEET, workers=3) in events
    names = {event.batch for event in events} - {FLEET}
    assert names == with_blobs - {FLEET} == {event.batch for event in events if isinstance(event, BatchSubmitted)}
    return names


def recent(days):
    return {f"new{at}": (days - at, days - at - 0.5) for at in range(KEPT_BATCHES)}


def test_old_batches_go_with_their_blobs_and_the_newest_few_stay_however_old(tmp_path, monkeypatch):
    assert kept(tmp_path, monkeypatch, {"old": (300, 299), **recent(200)}) == set(recent(200))


def test_a_batch_that_is_open_or_ended_lately_stays(tmp_path, monkeypatch):
    spans = {"old": (300, 299), "open": (200, None), "long": (100, 20), **recent(10)}
    assert kept(tmp_path, monkeypatch, spans) == set(spans) - {"old"}


def test_an_abandoned_batch_stays_whole_and_holds_no_other_back(tmp_path, monkeypatch):
    spans = {"open": (300, None), "old": (200, 199), **recent(10)}
    assert kept(tmp_path, monkeypatch, spans) == set(spans) - {"old"}


def test_no_batch_is_cut_in_two(tmp_path, monkeypatch):
    spans = {"old": (300, 299), "before": (60.5, 60.4), "overlaps": (60, 40), "long": (50, 20), **recent(10)}
    assert kept(tmp_path, monkeypatch, spans) == set(spans) - {"old"}
