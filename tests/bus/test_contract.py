"""What every log promises. Each test runs against SQLite and against a real Redis."""

import asyncio
import functools
import os
import time

import pytest

from greenline.bus.log import Ask, Lease, Pool, Row, open_log
from greenline.bus.queue import PAGE, SUSPECT
from tests.bus.servers import RedisServer

FOREVER = 500  # a wait that only a write can end within the test's own time limit


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture(params=["sqlite", "redis"])
def place(request, tmp_path):
    if request.param == "sqlite":
        return tmp_path / "log.db"
    return f"{request.getfixturevalue('server').url}#{os.urandom(4).hex()}"


def contract(test):
    """Gives the test two connections to one log, as two processes would have."""

    async def connected(place):
        async with asyncio.timeout(100), open_log(place) as log, open_log(place) as other:
            await test(log, other)

    def run(place):
        asyncio.run(connected(place))

    run.__name__ = test.__name__
    return run


def row(key=None, kind="Said", batch="b", topic=None, body=b"", queue=None, **flags):
    flags = {"settles": False, "fenced": False, "progress": False} | flags
    return Row(key or os.urandom(8).hex(), kind, batch, topic, body, queue, **flags)


def work(topic, batch="b", queue="q"):
    return row(batch=batch, topic=topic, queue=queue, body=topic.encode())


def ask(consumer="one", queue="q", **terms):
    return Ask(queue, consumer, os.urandom(4).hex(), **({"limit": 100} | terms))


async def add(log, *rows, lease=None):
    return await log.append(rows, {}, lease)


async def bodies(log, after=0, kinds=None, batch=None, topic=None):
    found = []
    while True:
        page, after = await log.read(after, kinds, batch, topic, 0)
        if not page:
            return found
        found += [stored.body for stored in page]


async def topics(log, *who, **terms):
    return [claim.lease.topic for claim in await log.claim(ask(*who, **terms), 0)]


async def waiting(log, call):
    """Starts the call, and returns once it has had the time to find nothing."""
    task = asyncio.create_task(call)
    for _ in range(20):
        await log.blob("none")
        await asyncio.sleep(0)
    assert not task.done()
    return task


@contract
async def test_events_come_back_in_order_with_any_bytes_and_any_names(log, other):
    odd = "é\0 {x} %s *\n"
    await add(log, row(body=b"\0\xff"), row(odd, batch=odd, topic="é *", body=bytes(range(256)) * 4000))
    await add(other, row(body=b""))
    page, cursor = await other.read(0, None, None, None, 0)
    assert [(stored.seq, len(stored.body)) for stored in page] == [(1, 2), (2, 1_024_000), (3, 0)]
    assert cursor == 3 and abs(page[0].time - time.time()) < 100
    assert await bodies(log, batch=odd, topic="é *") == [bytes(range(256)) * 4000]


@contract
async def test_a_known_key_is_dropped(log, other):
    await add(log, row("k", body=b"first"), row("k", body=b"second"))
    await add(other, row("k", body=b"third"), row(body=b"new"))
    assert await bodies(log) == [b"first", b"new"]


@contract
async def test_reads_filter_by_kind_batch_and_topic(log, other):
    await add(log, row(kind="A", topic="t", body=b"1"), row(kind="B", topic="t1", body=b"2"))
    await add(log, row(kind="A", batch="", topic="t", body=b"3"))
    assert await bodies(log, kinds=["A"]) == [b"1", b"3"]
    assert await bodies(log, kinds=[]) == []
    assert await bodies(log, batch="") == [b"3"]
    assert await bodies(log, topic="t") == [b"1", b"3"]
    assert await bodies(log, after=1, topic="t") == [b"3"]


@contract
async def test_a_page_is_empty_only_at_the_end_of_a_long_log(log, other):
    await add(log, *(row(topic="t") for _ in range(2 * PAGE + 1)), row(kind="Rare", body=b"last"))
    page, cursor = await log.read(0, ["Rare"], None, None, 0)
    assert ([stored.body for stored in page], cursor) == ([b"last"], 2 * PAGE + 2)
    assert len(await bodies(log, topic="t")) == 2 * PAGE + 1


@contract
async def test_waiting_readers_and_claims_wake_at_a_write_from_elsewhere(log, other):
    reading = await waiting(log, log.read(0, None, None, "t", FOREVER))
    claiming = await waiting(log, log.claim(ask(), FOREVER))
    await add(other, row())
    await add(other, work("t"))
    assert [stored.seq for stored in (await reading)[0]] == [2]
    assert [claim.stored.body for claim in await claiming] == [b"t"]


@contract
async def test_rivals_never_get_the_same_work(log, other):
    await add(log, *(work(f"t{number}") for number in range(30)), work("elsewhere", queue="r"))
    asks = [topics(each, f"c{at}", limit=3) for at, each in enumerate([log, other] * 6)]
    taken = [topic for won in await asyncio.gather(*asks) for topic in won]
    assert sorted(taken) == sorted(f"t{number}" for number in range(30))


@contract
async def test_a_claim_whose_answer_was_lost_gets_the_same_answer_again(log, other):
    await add(log, work("t"), work("u"))
    again = functools.partial(other.claim, request := ask(limit=1), 0)
    assert await log.claim(request, 0) == await again()
    assert await topics(log, "two") == ["u"]


@contract
async def test_an_expired_lease_moves_on_and_its_late_result_is_dropped(log, other):
    await add(log, work("t"))
    (first,) = await log.claim(ask(seconds=0.05), 0)
    (second,) = await other.claim(ask("two"), FOREVER)
    assert (second.lease, second.strikes) == (Lease("t", 2), 1)
    assert await log.renew([first.lease, second.lease], 60) == [first.lease]
    late = row("done", topic="t", body=b"late", settles=True, fenced=True)
    assert not await add(log, late, row(body=b"its cost"), lease=first.lease)
    assert await add(other, late._replace(body=b"in time"), lease=second.lease)
    assert not await add(other, late._replace(body=b"double"), lease=second.lease)
    assert await bodies(log) == [b"t", b"its cost", b"in time"]
    await log.release(None)
    assert await topics(log) == []


@contract
async def test_a_renewed_lease_stays_and_a_holder_is_never_handed_its_own(log, other):
    await add(log, work("t"))
    (claim,) = await log.claim(ask(seconds=-1), 0)
    assert await topics(log) == []
    assert await log.renew([claim.lease], 60) == []
    assert await topics(other, "two") == []


@contract
async def test_a_death_is_a_strike_and_a_fresh_start_is_none_and_progress_clears_them(log, other):
    await add(log, work("t"))
    strikes = []
    for name, gone in [("a", "a"), ("b", "b"), ("c", None), ("d", "d"), ("e", "e")]:
        (claim,) = await log.claim(ask(name), 0)
        strikes.append(claim.strikes)
        if name == "d":
            await add(log, row(topic="t", progress=True), lease=claim.lease)
        await other.release(gone)
        assert not await add(log, lease=claim.lease)
    assert strikes == [0, 1, 2, 2, 1]


@contract
async def test_the_waiting_claim_of_a_dead_consumer_or_a_withdrawn_one_gets_nothing(log, other):
    dead = await waiting(log, log.claim(ask("dead"), FOREVER))
    withdrawn = await waiting(log, log.claim(request := ask(), FOREVER))
    await log.release("dead")
    await log.withdraw(request.ticket)
    assert await asyncio.gather(dead, withdrawn) == [[], []]


@contract
async def test_suspects_are_handed_out_alone(log, other):
    await add(log, work("t"), work("u"))
    for number in range(SUSPECT):
        assert await topics(log, f"c{number}") == ["t", "u"]
        await log.release(f"c{number}")
    await add(log, work("fresh"))
    assert await topics(log) == ["t"]
    assert await topics(log, suspects=False) == ["fresh"]


@contract
async def test_free_room_goes_to_the_batch_that_holds_least(log, other):
    await add(log, *(work(f"a{number}", "a") for number in range(5)))
    assert await topics(log, limit=2) == ["a0", "a1"]
    await add(log, *(work(f"b{number}", "b") for number in range(5)))
    assert await topics(log, limit=4) == ["b0", "b1", "a2", "b2"]


@contract
async def test_a_pool_limits_several_queues_together_and_spares_paused_batches(log, other):
    await add(log, work("v", "a", "exempt"), work("a0", "a"), work("a1", "a"), work("b0", "b", "r"))
    pool = Pool(2, ("exempt",))
    assert await topics(log, "v", "exempt") == ["v"]
    assert await topics(log, pool=pool) == ["a0"]
    assert await topics(other, "two", "r", pool=pool) == ["b0"]
    assert await topics(log, pool=pool) == []
    assert await topics(log, pool=pool._replace(paused=("b",))) == ["a1"]


@contract
async def test_pruning_forgets_the_old_and_keeps_blobs_that_were_stored_again(log, other):
    await log.append([work("t")._replace(key="k")], {"old": b"1", "again": b"2"}, None)
    await asyncio.sleep(0.01)  # the clock must move between the two
    await log.append([row(topic="t", body=b"new")], {"again": b"2"}, None)
    (_, new), _ = await log.read(0, None, None, None, 0)
    await log.prune(new.time - 0.005)
    assert [await other.blob(name) for name in ("old", "again")] == [None, b"2"]
    assert await bodies(other) == await bodies(other, topic="t") == [b"new"]
    assert await topics(log) == []
    await log.prune(new.time + 1)
    await add(log, row("k"))
    assert [stored.seq for stored in (await log.read(0, None, None, None, 0))[0]] == [3]
