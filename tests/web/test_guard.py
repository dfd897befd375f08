"""Who gets in, and what a submission may ask."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from greenline import Refusal, __version__
from greenline.bus.log import FORMAT
from greenline.client.remote import Remote
from greenline.client.wire import MAX_BLOB_BYTES, MAX_JSON_BYTES
from greenline.web.admission import GUARDED
from tests.project import TOUCH, makes, snapshot_of
from tests.web.served import TOKEN

KEY = "the-key-of-the-service"


def test_every_route_but_health_and_metrics_needs_the_token(service):
    described = service.start().request("GET", "/openapi.json").json()["paths"]
    routes = [(method, path) for path, methods in described.items() for method in methods]
    assert ("post", "/api/batches") in routes
    for method, path in [*routes, ("get", "/"), ("get", "/openapi.json"), ("get", "/static/main.js"), ("get", "/x")]:
        is_open = path in ("/health", "/metrics")
        assert ("security" not in described.get(path, {}).get(method, {"security": 1})) == is_open
        for token in (None, TOKEN[:-1]):
            assert service.request(method, path, token=token).status_code == (200 if is_open else 401), path


def test_the_pages_cookie_opens_its_files_and_no_route_of_the_api(service):
    signed_in = service.start().request("GET", f"/?token={TOKEN}", token=None)
    cookie = {"Cookie": signed_in.headers["set-cookie"].partition(";")[0]}
    assert TOKEN not in cookie["Cookie"]
    assert "default-src 'none'" in signed_in.headers["content-security-policy"]
    for path, status in [("/", 200), ("/static/main.js", 200), ("/api/batches", 401), (f"/api/log?token={TOKEN}", 401)]:
        assert service.request("GET", path, cookie, token=None).status_code == status


def test_a_foreign_host_or_origin_is_refused_even_with_the_token(service):
    service.start(names=["build"])
    for headers, status in [
        ({"Host": "other.example"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": service.url}, 200),
        ({"Host": "Build:80", "Origin": "https://build:80"}, 200),
        ({"Host": "[::1]:80"}, 200),
    ]:
        assert service.request("GET", "/api/batches", headers).status_code == status, headers


@pytest.mark.parametrize(("path", "limit"), [("/api/batches", MAX_JSON_BYTES), ("/api/blobs", MAX_BLOB_BYTES)])
def test_an_oversize_body_is_refused_before_any_of_it_is_sent(service, path, limit):
    with socket.create_connection(("127.0.0.1", service.start().port)) as connection:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {TOKEN}\r\n"
        connection.sendall(f"{head}Content-Length: {limit + 1}\r\n\r\n".encode())
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_bad_bodies_are_refused_with_their_faults(service):
    service.start()
    json = {"Content-Type": "application/json"}
    endless = (b" " * 2**20 for _ in range(17))
    for body, status in [(endless, 413), (b"{", 422), (b"[]", 422), (b"\xff", 400), (b"[" * 100_000, 400)]:
        response = service.request("POST", "/api/batches", json, content=body)
        assert response.status_code == status
        assert response.json()["faults"]
    assert service.request("POST", "/api/batches/none/orders", json={"action": "cancel"}).status_code == 404


def test_a_spec_that_names_the_services_own_disk_or_would_stop_the_conductor_is_refused(service, project, monkeypatch):
    service.start()
    sent, hand_over = [], Remote.hand_over
    monkeypatch.setattr(Remote, "hand_over", lambda remote, body: sent.append(body) or hand_over(remote, body))
    batch = service.client.submit(project.commit(features=[makes("A")]).root, agent_cmd=TOUCH)
    spec = sent[0].spec.but(settings=sent[0].spec.settings.but(branch="other"))
    source, (feature,) = spec.source, spec.features
    for changes in [
        {"source": source.but(key="../outside")},
        {"source": source.but(head=source.head.but(parcel=None))},
        {"source": source.but(head=source.head.but(parcel="0" * 64))},
        {"project": snapshot_of([feature, feature])},
        {"project": snapshot_of([feature.but(depends_on=("A",))])},
        {"project": snapshot_of([feature.but(flow="absent")])},
        {"flows": {}},
        {"flows": {name: flow.but(start="absent") for name, flow in spec.flows.items()}},
    ]:
        body = {"version": __version__, "format": FORMAT, "spec": spec.but(**changes).model_dump(mode="json")}
        assert service.request("POST", "/api/batches", json=body).status_code == 400, changes
    newer = {"version": "9.0.0", "format": 99, "spec": spec.model_dump(mode="json")}
    assert "Upgrade the service" in service.request("POST", "/api/batches", json=newer).json()["faults"][0]
    newer["spec"]["settings"]["invented"] = True
    assert "invented" in service.request("POST", "/api/batches", json=newer | {"format": FORMAT}).json()["faults"][0]
    assert service.client.wait(batch.id, project.root).exit_code == 0


@pytest.mark.parametrize(
    "asked",
    [
        {"sandbox": "off"},
        {"network": True},
        {"pass_env": ["OPENAI_API_KEY"]},
        {"forward_ports": [5432]},
        {"memory_mb": 10**6},
    ],
)
def test_a_submission_weakens_the_sandbox_only_if_the_operator_allows_it(service, project, asked):
    (name,) = asked
    project.commit(features=[makes("A")])
    with pytest.raises(Refusal, match=f"--allow {name}"):
        service.start(sandbox="auto").client.submit(project.root, agent_cmd=TOUCH, **asked)
    assert service.client.batches() == []
    service.stop()
    assert service.start(allow=[name]).client.submit(project.root, agent_cmd=TOUCH, **asked).total == 1


def test_the_guarded_settings_are_those_that_bear_on_the_services_machine():
    assert set(GUARDED) == {
        *("sandbox", "network", "forward_ports", "caches", "pass_env", "show_paths", "copy_files"),
        *("memory_mb", "max_processes", "plugins", "agent"),
    }


def test_a_submission_brings_no_plugin_unless_the_operator_allows_it(service, project):
    plugin = "from greenline.plugins import Addition\nflow = Addition('flow', 'mine', '')\n"
    project.commit({"plugin.py": plugin}, [makes("A")])
    with pytest.raises(Refusal, match="--allow plugins"):
        service.start().client.submit(project.root, agent_cmd=TOUCH, plugins=["plugin.py"])


@pytest.mark.parametrize("allowed", [False, True])
def test_the_services_key_reaches_a_submissions_own_program_only_if_allowed(service, project, monkeypatch, allowed):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    service.start(allow=["agent_cmd"] * allowed)
    project.commit(features=[makes("A")])
    batch = service.client.submit(project.root, agent_cmd='echo "key ${#OPENAI_API_KEY} ${#GREENLINE_TOKEN}" > A.txt')
    service.client.wait(batch.id, project.root)
    assert project.show("A.txt") == f"key {len(KEY) * allowed} 0"


@pytest.mark.parametrize("allowed", [False, True])
def test_the_services_key_goes_to_a_submissions_own_server_only_if_allowed(service, project, monkeypatch, allowed):
    heard = []

    class Listening(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(str(self.headers))
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(401)

    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    service.start(allow=["base_url"] * allowed)
    with ThreadingHTTPServer(("127.0.0.1", 0), Listening) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        asked = {"model": "openai:any", "base_url": f"http://127.0.0.1:{server.server_port}/v1", "flow": "direct"}
        batch = service.client.submit(project.commit(features=[makes("A")]).root, **asked)
        service.client.wait(batch.id, project.root)
        server.shutdown()
    assert heard
    assert (KEY in "".join(heard)) == allowed
    assert KEY.encode() not in service.request("GET", "/api/log").content


def test_a_model_for_which_the_service_has_no_key_is_refused_at_once(service, project):
    with pytest.raises(Refusal, match=r"on the service, .*ANTHROPIC_API_KEY"):
        service.start().client.submit(project.commit(features=[makes("A")]).root, model="anthropic")
