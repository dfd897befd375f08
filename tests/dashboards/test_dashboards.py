"""The dashboards and alerts, against a real Prometheus."""

import contextlib
import json
import math
import re
import shutil
import subprocess
import time
from string import Template
from urllib.parse import urlencode

import pytest
import yaml
from prometheus_client import CollectorRegistry, Counter, Gauge, start_http_server

from dashboards.boards import rendered
from greenline.testing import StandIn, call, fail, say
from tests.agents import RULES, features, first
from tests.project import ROOT, need
from tests.scraping import fetch, free_port, total

MONITORING = ROOT / "deploy" / "monitoring"
BOARDS = {path.name: json.loads(path.read_text()) for path in sorted((ROOT / "dashboards").glob("*.json"))}


def promtool(*words, text=None):
    need("promtool")
    done = subprocess.run(["promtool", *words], cwd=MONITORING, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_committed_dashboards_are_what_the_sdk_builds():
    assert {name: json.loads(text) for name, text in rendered().items()} == BOARDS, "run: python -m dashboards"


@pytest.mark.parametrize("name", BOARDS)
def test_every_panel_has_a_unit_a_description_and_a_place_of_its_own(name):
    cells = []
    for panel in BOARDS[name]["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        x, y, width, height = (panel["gridPos"][key] for key in "xywh")
        cells += [(column, row) for column in range(x, x + width) for row in range(y, y + height)]
    assert len(cells) == len(set(cells)) and max(cells)[0] < 24


def test_promtool_passes_the_configuration_the_rules_and_their_tests():
    promtool("check", "config", "prometheus.yml")
    promtool("test", "rules", "alerts.test.yml")
    alerts = set(re.findall(r"- alert: (\w+)", (MONITORING / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"alertname: (\w+)", (MONITORING / "alerts.test.yml").read_text()))


def test_the_recipe_mounts_what_exists_and_publishes_on_loopback_alone():
    services = yaml.safe_load((MONITORING / "compose.yaml").read_text())["services"].values()
    mounts = [volume.split(":")[0] for service in services for volume in service["volumes"] if volume[0] == "."]
    assert mounts and all((MONITORING / mount).exists() for mount in mounts)
    assert all(port.startswith("127.0.0.1:") for service in services for port in service["ports"])


class Prometheus:
    def __init__(self, port):
        self.port, self.started = port, time.time()

    def get(self, path, **query):
        return json.loads(fetch(self.port, f"/api/v1/{path}?{urlencode(query)}"))["data"]

    def values(self, expression, instant=True):
        """The numbers that a query gives, as Grafana would ask for them."""
        if instant:
            points = [each["value"] for each in self.get("query", query=expression)["result"]]
        else:
            found = self.get("query_range", query=expression, start=self.started, end=time.time() + 2, step=0.5)
            points = [point for each in found["result"] for point in each["values"]]
        return [float(value) for _, value in points if math.isfinite(float(value))]

    def wait_for(self, expression):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                if self.values(expression):
                    return
            time.sleep(0.2)
        pytest.fail(f"Prometheus never had {expression}")


@contextlib.contextmanager
def watching(folder, target):
    """Prometheus with the shipped configuration. Only the target's port differs."""
    need("prometheus")
    shutil.copytree(MONITORING, folder)
    (folder / "targets.yml").write_text((folder / "targets.yml").read_text().replace("9464", str(target)))
    port = free_port()
    command = ["prometheus", "--config.file=prometheus.yml", f"--web.listen-address=127.0.0.1:{port}"]
    with subprocess.Popen([*command, "--storage.tsdb.path=data", "--log.level=error"], cwd=folder) as process:
        try:
            yield Prometheus(port)
        finally:
            process.kill()


def an_earlier_run(prometheus, port):
    """Another project, with another model, was served on the same port."""
    registry = CollectorRegistry()
    cost = Counter("greenline_cost_dollars_total", "", ("provider", "model", "role"), registry=registry)
    cost.labels("openai", "earlier", "tester").inc(100)
    Gauge("greenline_workers", "", registry=registry).set(1)
    server, _ = start_http_server(port, "127.0.0.1", registry)
    prometheus.wait_for("greenline_cost_dollars_total")
    server.shutdown()
    server.server_close()


def test_prometheus_scrapes_a_real_run_and_the_panels_agree_with_the_ledger(project, tmp_path):
    project.commit(RULES, features(3))
    port, pages = free_port(), []

    def script(seen):
        """A first try that the gate refuses, and a repair once Prometheus has seen the run under way."""
        prometheus.wait_for("greenline_running_batches == 1")
        if seen.turn in (0, 2):
            name = seen.feature if seen.turn else f"{seen.feature}-wrong"
            return call("write_file", path=f"{name}.txt", content="done\n")
        if seen.turn == 3:
            prometheus.wait_for("greenline_gate_refusals_total")
            pages.append(fetch(port))
        return say("Done.")

    with watching(tmp_path / "prometheus", port) as prometheus, StandIn(first([fail("throttled")], script)) as stand_in:
        an_earlier_run(prometheus, port)
        model = ("--model", "anthropic:claude-sonnet-5-5", "--base-url", stand_in.base_url("anthropic"))
        done = project.cli("run", "--json", "--flow", "direct", *model, "--budget", 5, "--metrics-port", port)
        assert done.returncode == 0, done.stderr
        prometheus.wait_for("last_over_time(greenline_running_batches[1h]) == 0")

        def scraped(matcher):
            (tokens,) = prometheus.values(f"sum(last_over_time(greenline_tokens_total{{{matcher}}}[1h]))")
            return tokens

        billed = stand_in.ledger.model_dump(exclude={"cost_usd"})
        printed, reported = (
            json.loads(done.stdout)["usage"],
            json.loads(project.cli("report", "--json").stdout)["usage"],
        )
        assert all(billed.values()) and billed.items() <= printed.items() and printed == reported
        assert billed == {
            "input_tokens": scraped('kind!="output"'),
            "cached_tokens": scraped('kind="cache_read"'),
            "cache_write_tokens": scraped('kind="cache_write"'),
            "output_tokens": scraped('kind="output"'),
        }

        shown = {}
        for board in BOARDS.values():
            chosen = {"__range": "1h", "__rate_interval": "1h", "__rate_interval_ms": 3_600_000}
            for variable in board["templating"]["list"][1:]:
                metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
                assert prometheus.get(f"label/{label}/values", **{"match[]": metric})
                chosen[label] = variable["allValue"]
            for panel in board["panels"]:
                for target in panel["targets"]:
                    values = prometheus.values(Template(target["expr"]).substitute(chosen), target["instant"])
                    assert values, f"no data in {panel['title']}: {target['expr']}"
                    shown[panel["title"]] = values
    assert shown["Cache hit rate"] == [pytest.approx(stand_in.ledger.cache_share)]
    assert shown["Cost"] == [pytest.approx(printed["cost_usd"])]
    assert shown["Cost by role"] == shown["Cost"]
    assert max(shown["Cost an hour"]) == pytest.approx(printed["cost_usd"])  # over a window of one hour
    assert 60 * max(shown["Tokens a minute"]) == pytest.approx(max(shown["Tokens by kind"]))
    assert sum(shown["Tokens by kind"]) == stand_in.ledger.tokens
    assert any(share == pytest.approx(stand_in.ledger.cache_share) for share in shown["Hit rate by role"])
    assert (shown["Passing"], shown["Failed calls"], shown["Gate refusals by reason"]) == ([3], [1], [3])

    promtool("check", "metrics", text=pages[-1])
    for name in re.findall(r"(?<![:\w])greenline_(\w+)", (MONITORING / "alerts.yml").read_text()):
        assert total(pages[-1], name) is not None, f"an alert reads {name}, which no run exports"
