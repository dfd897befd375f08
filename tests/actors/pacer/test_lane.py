"""The pace of one model, on a simulated clock."""

import heapq
import itertools
import random

import pytest

from greenline.actors.pacer.lane import Lane
from greenline.bus.events.calls import CallSettled
from greenline.models.usage import Usage


def failure(call, fault="throttled", **more):
    where = {"batch": "b", "feature": "F", "role": "developer", "provider": "p", "model": "m"}
    return CallSettled(**where, call=call, usage=Usage(), seconds=0, fault=fault, **more)


def simulate(workers, calls, capacity, seed=0):
    """Runs against a server that takes `capacity(now)` calls at once. Returns the lane, refusals and the time."""
    lane, chance, names = Lane(), random.Random(seed), map(str, itertools.count())
    now, left, refused, ends = 0.0, calls, 0, []
    while left or ends:
        while left and len(ends) < workers and not lane.full and now >= lane.opens:
            taken = sum(good for _, _, good in ends) < capacity(now)
            lane.start(name := next(names))
            heapq.heappush(ends, (now + (chance.uniform(1, 3) if taken else 0.01), name, taken))
            left -= 1
        if not ends or now < lane.opens < ends[0][0]:
            now = lane.opens
            continue
        now, name, good = heapq.heappop(ends)
        if good:
            lane.succeeded(name, now)
        else:
            lane.failed(failure(name), now)
            left, refused = left + 1, refused + 1
    return lane, refused, now


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("workers", "capacity", "calls"), [(8, 2, 16), (8, 1, 24), (8, 2, 400), (64, 10, 1000)])
def test_it_finds_what_a_server_takes_with_few_refusals_and_little_idling(workers, capacity, calls, seed):
    _, refused, seconds = simulate(workers, calls, lambda now: capacity, seed)
    assert refused < calls / 2 and refused - workers < calls / 25
    assert seconds < 1.2 * calls * 2 / capacity + 3


def test_it_widens_to_every_worker_once_the_server_recovers():
    lane, _, _ = simulate(8, 200, lambda now: 1 if now < 30 else 100)
    assert lane.width >= 8


def test_calls_that_fail_together_back_off_as_one():
    lane = Lane()
    for name in "abcdefgh":
        lane.start(name)
    for name in "abcdefgh":
        lane.failed(failure(name, "overloaded"), 100)
    assert (lane.opens, lane.width) == (100.5, 1)


def test_a_named_wait_outlasts_shorter_ones_and_a_new_run():
    lane = Lane()
    for name, wait in (("a", 40), ("b", 1)):
        lane.start(name)
        lane.failed(failure(name, retry_after=wait), 100)
    lane.forgive()
    assert lane.opens == 140


def test_one_broken_call_among_good_ones_holds_up_nobody():
    lane = Lane()
    for now in range(0, 1000, 10):
        lane.start("bad"), lane.start("good")
        lane.failed(failure("bad", "transient"), now)
        assert lane.opens < now and lane.width is None and not lane.down(60)
        lane.succeeded("good", now)


@pytest.mark.parametrize(("answered", "down_after"), [(False, 3), (True, 300)])
def test_a_server_that_once_answered_is_given_longer_to_come_back(answered, down_after):
    lane = Lane()
    if answered:
        lane.succeeded("first", 0)
    for now in range(down_after + 1):
        assert not lane.down(300)
        lane.start("call")
        lane.failed(failure("call", "unreachable"), now)
    assert lane.down(300)
