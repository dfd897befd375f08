"""The metrics, and the endpoint that serves them."""

import asyncio
import socket
import urllib.error

import pytest

from greenline.actors.metrics import Metrics
from greenline.actors.metrics.exporter import Scrapers
from greenline.client.run import opened
from greenline.errors import Refusal
from greenline.git.repository import Repository
from greenline.testing import StandIn
from tests.agents import CLAUDE, features, looping, working
from tests.project import BRANCH, TOUCH, Project, makes, shell_agent
from tests.scraping import fetch, free_port, total


def entries(project):
    async def read():
        async with opened(Repository(project.root), BRANCH) as (bus, _):
            return [entry async for entry in bus.replay()]

    return asyncio.run(read())


def rendered(*logs):
    metrics = Metrics()
    for log in logs:
        for entry in log:
            metrics.apply(entry)
    return metrics.render().decode()


def test_progress_is_counted_once_however_often_the_log_is_delivered(project):
    project.commit(features=[makes("Good"), makes("Mended"), makes("Bad"), makes("Held", depends_on=["Bad"])])
    project.run(agent_cmd=shell_agent(Good=TOUCH, Mended_1="echo > other.txt", Mended_2=TOUCH), max_fixes=2)
    log = entries(project)
    text = rendered(log)
    assert [total(text, "features", state=state) for state in ("passing", "blocked", "not_started")] == [2, 1, 1]
    assert total(text, "verified_completion_ratio") == pytest.approx(2 / 3)
    assert total(text, "fix_rounds_total") == 1 + 2
    assert total(text, "gate_refusals_total", reason="empty") == 3 and total(text, "gate_refusals_total") == 4
    assert total(text, "landed_features_total") == total(text, "train_length_sum") == 2
    assert total(text, "queue_depth") == total(text, "busy_workers") == total(text, "running_batches") == 0
    assert total(text, "tokens_total") is None and total(text, "cost_dollars_total") is None
    assert "Mended" not in text
    assert rendered([each for entry in log for each in (entry, entry)], log) == text

    busy = [rendered(log[:end]) for end in range(len(log))]
    assert max(total(each, "busy_workers", role="developer") or 0 for each in busy) in (1, 2, 3)
    assert max(total(each, "queue_depth", role="verifier") for each in busy) == 3


def test_counters_add_up_batches_and_gauges_show_the_latest_of_each_repository(project, tmp_path):
    other = Project(tmp_path / "other")
    other.commit(features=features(1)).run(agent_cmd=TOUCH)
    project.commit(features=features(1)).run(agent_cmd=TOUCH)
    project.commit(features=features(2)).run(agent_cmd=TOUCH)
    text = rendered(entries(project), entries(other))
    assert total(text, "landed_features_total") == total(text, "features") == 3


def test_a_paused_batch_shows_its_cause_and_its_cap(project):
    project.commit(features=features(1))
    with StandIn(looping) as stand_in:
        view = project.run_with(stand_in, **CLAUDE, max_tokens=10_000)
    text = rendered(entries(project))
    assert total(text, "cap_used_ratio", unit="tokens") == view.usage.tokens / 10_000
    assert total(text, "paused_batches", cause="cap") == total(text, "paused_batches") == 1
    assert total(text, "busy_workers") == total(text, "calls_waiting") == 0


def test_a_finished_run_stays_up_for_one_more_scrape(project):
    project.commit(features=features(1))
    port, ended = free_port(), asyncio.Event()

    async def scrape_late(stand_in):
        model = {"model": "ollama:small", "base_url": stand_in.base_url("ollama"), "flow": "direct"}
        on = lambda view, event: view.ended and ended.set()  # noqa: E731
        run = asyncio.create_task(project.start(on, metrics_port=port, **model))
        await ended.wait()
        with pytest.raises(urllib.error.HTTPError, match="404"):
            await asyncio.to_thread(fetch, port, "/")
        text = await asyncio.to_thread(fetch, port)
        while not run.done():
            await asyncio.wait([run], timeout=0.2)
            await asyncio.gather(asyncio.to_thread(fetch, port), return_exceptions=True)
        return text

    with StandIn(working(1)) as stand_in:
        text = asyncio.run(scrape_late(stand_in))
    assert total(text, "tokens_total") == stand_in.ledger.tokens
    assert total(text, "tokens_total", kind="cache_read") is None


def test_a_port_that_is_taken_is_refused_before_a_batch_begins(project):
    project.commit(features=features(1))
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Refusal, match="another --metrics-port"):
        project.run(agent_cmd=TOUCH, metrics_port=taken.getsockname()[1])
    with pytest.raises(Refusal, match="no batch has run"):
        entries(project)


@pytest.mark.parametrize(
    ("scrapes", "ended", "wait"),
    [
        ([], 10, 6),  # a short run that Prometheus has not come to yet
        ([], 100, 0),  # nobody watches
        ([("curl", 5)], 100, 0),
        ([("Prometheus", 5)], 10, 56),
        ([("Prometheus", 90), ("Prometheus", 98)], 100, 9),
        ([("Prometheus", 90), ("Prometheus", 98), ("curl", 101)], 100, 9),
        ([("Prometheus", 93), ("Prometheus", 101)], 100, 0),
        ([("Prometheus", 10), ("Prometheus", 25)], 100, 0),  # it has gone
    ],
)
def test_the_end_waits_only_for_a_scrape_that_is_due(scrapes, ended, wait):
    scrapers = Scrapers(opened=0)
    for name, when in scrapes:
        scrapers.seen(name, when, scheduled=name == "Prometheus")
    assert max(0, scrapers.deadline(ended) - ended) == wait
