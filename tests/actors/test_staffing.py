"""Actors that die, and actors that come and go with the work."""

import asyncio
import errno
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from greenline.actors import roles, worker
from greenline.actors.runtime.supervisor import seat_agents
from greenline.bus.events.batch import Steered
from greenline.bus.events.fleet import FLEET, Pooled
from greenline.bus.events.task import TaskStarted
from greenline.git.command import GitError
from tests.actors.mortal import Mortal
from tests.bus.servers import RedisServer
from tests.project import TOUCH, makes, states

pytestmark = pytest.mark.usefixtures("no_sandbox")


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setenv("GREENLINE_SANDBOX", "off")


@pytest.fixture
def before_work(monkeypatch):
    """Runs a function at the start of each of the developer's tasks."""

    def install(first):
        play = roles.play

        async def both(job):
            await first(job)
            return await play(job)

        monkeypatch.setattr(roles, "play", both)

    return install


class Gate:
    """Holds tasks until it is opened."""

    def __init__(self, fleet):
        self.fleet, self.held, self.open = fleet, [], asyncio.Event()

    async def __call__(self, job):
        self.held.append(job.feature.id)
        self.fleet.notify()
        await self.open.wait()

    def holds(self, count):
        return self.fleet.until(lambda: len(self.held) >= count)


def features(count):
    return [makes(f"F{number}") for number in range(count)]


def developers(project):
    """Which developer started each task."""
    return [started.worker for started in project.events(TaskStarted) if started.worker.startswith("developer")]


@given(tasks=st.integers(0, 300), slots=st.integers(1, 40), nodes=st.integers(1, 9))
def test_seats_hold_all_tasks_in_few_actors_and_spread_evenly(tasks, slots, nodes):
    seats = seat_agents({"role": tasks}, slots, [f"n{at}" for at in range(nodes)])
    by_node = Counter()
    for seat, share in seats.items():
        assert 1 <= share <= slots
        by_node[seat.node] += share
    assert len(by_node) == min(nodes, tasks)
    assert len(seats) < tasks / slots + nodes
    assert by_node.total() >= tasks
    if nodes > 1 and tasks:
        assert by_node.total() == tasks and max(by_node.values()) - min(by_node.values()) <= 1


def test_work_that_kills_its_worker_is_blocked_and_its_neighbours_are_not(project, before_work):
    fleet, tries = Mortal(), Counter()

    async def poison(job):
        tries[job.feature.id] += 1
        fleet.notify()
        if tries[job.feature.id] <= 3:  # all four die together, for as long as they share an actor
            await fleet.until(lambda: len(tries) == 4 and min(tries.values()) >= tries[job.feature.id])
            await asyncio.sleep(0 if job.feature.id == "F1" else 1000)
        if job.feature.id in ("F1", "F2"):
            fleet.kill("developer")
            await asyncio.sleep(1000)

    before_work(poison)
    view = fleet.run(project.commit(features=features(4)), agent_cmd=TOUCH)
    assert states(view) == {"F0": "passing", "F1": "blocked", "F2": "blocked", "F3": "passing"}
    assert "it kills its worker: the developer died 5 times" in view.features["F1"].blocker


@pytest.mark.parametrize("ending", [lambda: sys.exit(1), lambda: 1 / 0])
def test_a_role_that_fails_blocks_its_own_feature_alone(project, before_work, ending):
    async def fail(job):
        if job.feature.id == "F0":
            ending()

    before_work(fail)
    view = (fleet := Mortal()).run(project.commit(features=features(2)), agent_cmd=TOUCH)
    assert states(view) == {"F0": "blocked", "F1": "passing"}
    assert len(fleet.posts) == 3


def test_long_work_keeps_its_lease_while_another_actor_stands_idle(project, before_work, monkeypatch):
    monkeypatch.setattr(worker, "LEASE_SECONDS", 2)
    fleet, renewals = Mortal(), []

    async def outlast(job):
        if job.feature.id == "F0":
            renew = fleet.bus.log.renew
            fleet.bus.log.renew = lambda *given: (renewals.append(given), fleet.notify(), renew(*given))[-1]
            await fleet.until(lambda: sum((job.lease in leases) for leases, _ in renewals) > 5)

    before_work(outlast)
    listed = [makes("F0"), makes("F1", depends_on=["F0"])]
    assert fleet.run(project.commit(features=listed), agent_cmd=TOUCH, slots=1).exit_code == 0
    assert [post.kind for post in fleet.posts].count("developer") == 2
    assert len(developers(project)) == 2


def test_replicas_follow_scale_and_shrinking_lets_work_finish(project, before_work):
    before_work(gate := Gate(fleet := Mortal()))

    async def director():
        await gate.holds(1)
        await project.publish(lambda batch: Steered(batch=batch, action="scale", workers=4))
        await gate.holds(4)
        assert len(fleet.of("developer")) == 2
        await project.publish(lambda batch: Steered(batch=batch, action="scale", workers=1))
        await fleet.until(lambda: len(project.events(Steered)) == 2)
        gate.open.set()
        await fleet.until(lambda: len(fleet.of("developer")) == 1)
        assert len(project.landed()) < 7

    view = fleet.run(project.commit(features=features(7)), director, agent_cmd=TOUCH, workers=1, slots=2)
    assert view.exit_code == 0
    assert len(gate.held) == 7
    assert max(fleet.asked) == 4


def test_a_node_that_joins_gets_work_and_one_that_is_lost_gives_it_up(project, before_work):
    before_work(gate := Gate(fleet := Mortal(["a", "b"])))

    async def director():
        await gate.holds(4)
        await fleet.until(lambda: len(developers(project)) == 4)
        assert sorted(Counter(developers(project)).values()) == [2, 2]
        lost = [post for post in fleet.living if post.node == "b"]
        assert {post.kind for post in lost} == {"developer", "verifier", "runner"}
        fleet.move_to("a", "c")
        for post in lost:
            fleet.living[post].cancel()
        await gate.holds(6)
        gate.open.set()

    assert fleet.run(project.commit(features=features(4)), director, agent_cmd=TOUCH).exit_code == 0
    nodes = {post.name: post.node for post in fleet.posts}
    assert Counter(nodes[name.partition("@")[0]] for name in developers(project)) == {"a": 2, "b": 2, "c": 2}


def test_a_pool_caps_the_agents_and_can_be_raised(project, before_work):
    before_work(gate := Gate(fleet := Mortal()))

    async def pooled(job):
        if not gate.held:
            await fleet.bus.publish(Pooled(batch=FLEET, workers=2))
            await project.publish(lambda batch: Steered(batch=batch, action="scale", workers=5))

    async def director():
        await fleet.until(lambda: len(project.events(TaskStarted)) >= 8 if gate.held else False)
        assert len(developers(project)) == 2
        await fleet.bus.publish(Pooled(batch=FLEET, workers=None))
        await gate.holds(5)
        gate.open.set()

    before_work(pooled)
    assert fleet.run(project.commit(features=features(5)), director, agent_cmd=TOUCH, workers=1).exit_code == 0


@pytest.mark.parametrize(
    "fault",
    [OSError(errno.ENOSPC, "No space left on device", "/a/file"), GitError("git add failed: No space left on device")],
)
def test_a_full_disk_pauses_and_costs_the_feature_nothing(project, before_work, fault):
    faults = [fault]

    async def full(job):
        if faults:
            raise faults.pop()

    before_work(full)
    view = project.commit(features=features(1)).run(agent_cmd=TOUCH, max_fixes=0)
    assert (view.exit_code, view.paused.cause) == (3, "disk")
    assert "No space left on device. Make room" in view.paused.reason
    assert project.run(agent_cmd=TOUCH, max_fixes=0).exit_code == 0


def test_on_redis_every_actor_may_die_and_a_second_terminal_finds_the_batch(project, before_work, tmp_path):
    before_work(gate := Gate(fleet := Mortal()))

    async def director():
        await gate.holds(1)
        for kind in ("developer", "verifier", "conductor"):
            fleet.kill(kind)
        await project.publish(lambda batch: Steered(batch=batch, action="scale", workers=3))
        await gate.holds(4)
        gate.open.set()

    with RedisServer(tmp_path, "--requirepass", "hunter2") as server:
        url = server.url.replace("//", "//:hunter2@")
        view = fleet.run(project.commit(features=features(3)), director, agent_cmd=TOUCH, workers=1, bus=url)
    assert sorted(project.landed()) == ["F0", "F1", "F2"]
    assert "hunter2" not in view.spec.model_dump_json()
    assert not list((project.root / ".git").rglob("log.db"))
