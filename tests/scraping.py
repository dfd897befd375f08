"""Reading /metrics, for tests."""

import socket
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def fetch(port, path="/metrics"):
    with _DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=120) as response:
        return response.read().decode()


def total(text, name, **labels):
    """The sum of the matching samples, or None where there is none."""
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    found = [s.value for s in samples if s.name == f"greenline_{name}" and labels.items() <= s.labels.items()]
    return sum(found) if found else None
