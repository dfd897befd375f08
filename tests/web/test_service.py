"""Batches on a service, through the commands and the Python API."""

import json
import signal
import socket
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from greenline import Refusal
from greenline.client.remote import Remote
from tests.project import BRANCH, TOUCH, Project, makes, shell_agent
from tests.web.served import TOKEN


def states(status):
    return {feature.id: feature.state for feature in status.features}


def test_submit_ends_as_run_does_and_status_log_and_retry_work_against_the_service(service, project):
    service.start()
    project.commit(features=[makes("A"), makes("B", depends_on=["A"])])
    agent = shell_agent(A=TOUCH, B="echo trying-B")
    done = service.cli(project, "submit", "--agent-cmd", agent, "--max-fixes", 0, "--json")
    assert done.returncode == 1, done.stderr
    result = json.loads(done.stdout)
    assert [entry["state"] for entry in result["features"]] == ["passing", "blocked"]
    assert result["head"] == project.git("rev-parse", BRANCH)
    assert json.loads(service.cli(project, "status", "--json").stdout) == result
    assert "trying-B" in service.cli(project, "log", "B").stdout
    assert "has started" in service.cli(project, "retry", "B").stdout
    retried, first = service.client.batches()
    assert states(service.client.wait(retried.id, project.root)) == {"A": "passing", "B": "blocked"}
    assert any("trying-B" in item.text for item in service.client.log(retried.id, "B"))
    assert project.landed() == ["A"]
    with pytest.raises(Refusal, match="has followed"):
        service.client.retry(first.id)


def test_a_repeated_submission_starts_nothing_while_it_runs_or_after_it_has_ended(service, project, model):
    service.start()
    held = model("A")
    project.commit(features=[makes("A")])
    with ThreadPoolExecutor() as pool:
        ids = set(pool.map(lambda _: service.client.submit(project.root, **held.settings).id, range(3)))
    held.arrived["A"].wait()
    ids.add(service.client.submit(project.root, **held.settings).id)
    held.let_go()
    service.until(*ids, lambda status: status.phase == "finished")
    assert "A.txt" not in project.git("log", "--all", "--name-only")
    ids.add(service.client.submit(project.root, **held.settings).id)
    assert [info.id for info in service.client.batches()] == list(ids)
    assert len(held.stand_in.requests) == 2
    assert project.landed() == ["A"]


def test_a_request_that_is_sent_again_long_after_redoes_nothing(service, project, monkeypatch):
    service.start()
    sent, hand_over = [], Remote.hand_over
    monkeypatch.setattr(Remote, "hand_over", lambda remote, body: sent.append(body) or hand_over(remote, body))
    first = service.client.submit(project.commit(features=[makes("A")]).root, agent_cmd=TOUCH)
    service.client.wait(first.id, project.root)
    body = sent[0].model_dump(mode="json")
    assert service.request("POST", "/api/batches", json=body).json() == {"batch": first.id, "repeated": True}
    second = service.client.submit(project.commit(features=[makes("A"), makes("B")]).root, agent_cmd=TOUCH)
    assert service.client.wait(second.id, project.root).exit_code == 0
    assert service.request("POST", "/api/batches", json=body).status_code == 409
    assert project.landed() == ["A", "B"]


def test_two_repositories_are_built_at_once_and_steered_apart(service, project, model, tmp_path):
    service.start()
    held, other = model("A", "B"), Project(tmp_path / "other").commit(features=[makes("B")])
    one = service.client.submit(project.commit(features=[makes("A")]).root, **held.settings)
    two = service.client.submit(other.root, **held.settings)
    for arrived in held.arrived.values():
        arrived.wait()
    guess = service.cli(project, "cancel", "--repo", tmp_path)
    assert guess.returncode == 2
    assert one.id in guess.stderr and two.id in guess.stderr
    assert service.cli(project, "cancel").returncode == 0
    assert service.client.wait(one.id, project.root).phase == "cancelled"
    held.let_go()
    assert service.client.wait(two.id, other.root).exit_code == 0
    assert (other.landed(), "A.txt" in project.files()) == (["B"], False)


def test_an_open_batch_and_its_follower_go_on_when_the_service_restarts(service, project, model):
    service.start()
    held = model("B")
    batch = service.client.submit(
        project.commit(features=[makes("A"), makes("B", depends_on=["A"])]).root, **held.settings
    )
    held.arrived["B"].wait()
    words = ("submit", "--batch", batch.id, "--server", service.url)
    with project.spawn(*words, env={"GREENLINE_TOKEN": TOKEN}) as follower:
        try:
            follower.stderr.readline()  # the batch's notice, so it has begun to follow
            service.stop()
            assert any("waiting for it to come back" in line for line in follower.stderr)
            held.let_go()
            service.start()
            assert follower.wait() == 0
        finally:
            follower.kill()
    assert project.landed() == ["A", "B"]
    assert sum(seen.feature == "A" for seen in held.stand_in.requests) == 2


def test_a_client_says_what_is_wrong_with_the_address_or_the_token(service, project):
    service.start()
    project.commit(features=[makes("A")])
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for server, token, fault in [
            (service.url, "", "needs a token"),
            (service.url, "wrong", "refuses this token"),
            (f"127.0.0.1:{deaf.getsockname()[1]}", TOKEN, "cannot be reached"),
            ("ftp://", TOKEN, "not the address of a service"),
        ]:
            done = project.cli("submit", "--server", server, env={"GREENLINE_TOKEN": token})
            assert (done.returncode, fault in done.stderr) == (2, True), done.stderr


def test_the_real_service_makes_a_token_builds_on_its_own_ray_and_stops_on_a_signal(project, tmp_path):
    project.commit(features=[makes("A")])
    with project.spawn("serve", "--port", 0, "--repo", tmp_path, "--agent-cmd", TOUCH) as server:
        try:
            said = dict(server.stdout.readline().split(None, 1) for _ in range(4))
            url, token = said["submit:"].split()[-1], said["token:"].strip().partition("=")[2]
            done = project.cli("submit", "--server", url, env={"GREENLINE_TOKEN": token})
            assert done.returncode == 0, done.stderr
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/metrics") as response:
                assert "greenline_features" in response.read().decode()
        finally:
            server.send_signal(signal.SIGTERM)
            _, complaints = server.communicate()
    assert project.landed() == ["A"]
    assert server.returncode == 0, complaints


def test_a_batch_that_comes_second_gets_the_next_free_worker_of_the_pool(service, project, model, tmp_path):
    service.start(workers=2)
    held, other = model("A", "B", "C", "X"), Project(tmp_path / "other").commit(features=[makes("X")])
    project.commit(features=[makes("A"), makes("B"), makes("C")])
    service.client.submit(project.root, **held.settings)
    first_two = sorted(held.arrivals.get() for _ in range(2))
    second = service.client.submit(other.root, **held.settings)
    service.until(second.id, lambda _: any(item.title == "developer" for item in service.client.log(second.id)))
    held.let_go(first_two[0])
    assert held.arrivals.get() == "X"
    assert service.cli(project, "scale", 3, "--pool").returncode == 0
    assert {*first_two, held.arrivals.get()} == {"A", "B", "C"}


def test_an_older_client_is_told_to_upgrade(service):
    service.start()
    reading = service.request("GET", "/api/log?format=2")
    sending = service.request("POST", "/api/batches", json={"version": "0.2.0", "format": 2, "spec": {}})
    assert all("Upgrade your Greenline" in answer.json()["faults"][0] for answer in (reading, sending))
