"""A branch's log, as runs change the bus."""

import pytest

from greenline.client.run import exclusive
from greenline.errors import Refusal
from greenline.git.repository import Repository
from tests.bus.servers import RedisServer
from tests.project import BRANCH, TOUCH, makes


def test_between_batches_the_bus_may_change_and_nothing_is_redone(project, tmp_path):
    with RedisServer(tmp_path) as server:
        for count, bus in enumerate([{}, {"bus": server.url}, {}, {"bus": server.url}], 1):
            project.commit(features=[makes(f"F{number}") for number in range(count)])
            assert project.run(agent_cmd=TOUCH, **bus).exit_code == 0
    assert project.landed() == ["F0", "F1", "F2", "F3"]
    with pytest.raises(Refusal, match=r"does not answer.*gone for good, delete .*/bus"):
        project.run(agent_cmd=TOUCH)


def test_an_open_batch_stays_in_its_log_under_any_address_of_the_server(project, tmp_path):
    project.commit(features=[makes("A")])
    waits = {"agent_cmd": TOUCH, "approve": "merge"}
    with RedisServer(tmp_path) as server:
        paused = project.run(bus=server.url, **waits)
        with pytest.raises(Refusal, match=f"the open batch is in {server.url}. Go on with it with --bus"):
            project.run(**waits)
        assert project.run(bus=f"{server.url}/0", **waits).id == paused.id


def test_a_second_run_on_a_branch_is_refused_and_one_on_another_branch_is_not(project):
    project.commit(features=[makes("A")])
    with exclusive(Repository(project.root), BRANCH):
        with pytest.raises(Refusal, match=r"another run \(process \d+\) is building"):
            project.run(agent_cmd=TOUCH)
        assert project.run(agent_cmd=TOUCH, branch="other").exit_code == 0
