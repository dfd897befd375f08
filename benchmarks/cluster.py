"""A batch on a real Ray cluster whose nodes share no folder, submitted from outside, while nodes come and go.

python -m benchmarks.cluster [--features 24] [--bus sqlite|redis]

The head and two workers start as deploy/greenline-node starts them. One worker is killed, another joins, and one
with another version is turned away. Then the actor that lends the log is killed or, with Redis, the head is replaced.
It needs Linux, `unshare` and `ip`.
"""

import argparse
import asyncio
import contextlib
import os
import secrets
import shlex
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator

import greenline
from benchmarks.nodes import OUTSIDE, Node, enter_own_network
from benchmarks.processes import kill, titled, until
from benchmarks.scratch import Scratch, scratch
from benchmarks.tally import HeldModel, faults, tally_calls, tally_features
from greenline.bus.events import Event
from greenline.bus.events.batch import Notice
from greenline.bus.events.task import TaskStarted
from greenline.client.remote import Remote
from greenline.errors import Refusal
from greenline.testing import StandIn

_HEAD = 10
URL = f"http://10.77.0.{_HEAD}:8765"
_KEY = "sk-known-to-the-head-alone"
_OTHER_VERSION = (
    "sed 's/^__version__ = .*/__version__ = \"0.0.1\"/' {0} > other.py; mount --bind other.py {0}"
).format(shlex.quote(greenline.__file__))


class Cluster:
    def __init__(self, project: Scratch, model_url: str, bus: str | None) -> None:
        self.nodes: list[Node] = []
        self.token, self._folder = secrets.token_hex(16), project.root.parent
        self._env = project.env | {"RAY_AUTH_TOKEN": secrets.token_hex(16)}
        self._secrets = {
            "GREENLINE_TOKEN": self.token,
            "OPENAI_API_KEY": _KEY,
            **({"GREENLINE_BUS": bus} if bus else {}),
        }
        self._flags = ["--model", "openai:scripted", "--base-url", model_url]

    def start_head(self, name: str) -> None:
        command = ["greenline-node", "head", *self._flags]
        self.nodes.append(Node(name, _HEAD, self._folder, self._env | self._secrets, command))
        until(lambda: self.nodes[-1].check() and "ready at" in self.nodes[-1].output.read_text(), name)

    def start_worker(self, name: str, number: int, prepare: str = "") -> Node:
        sizes = ["--num-cpus=1", "--object-store-memory=100000000"]
        command = ["greenline-node", "worker", f"10.77.0.{_HEAD}:6379", *sizes]
        self.nodes.append(node := Node(name, number, self._folder, self._env, command, prepare))
        until(lambda: all(map(Node.check, self.nodes)) and "Ray runtime started" in node.output.read_text(), name)
        return node

    def kill(self, *nodes: Node) -> None:
        for node in nodes:
            node.kill()
            self.nodes.remove(node)

    def events(self) -> list[Event]:
        """Of the batch, as a client sees them."""

        async def read() -> list[Event]:
            async with Remote(URL, self.token) as remote:
                batches = await remote.batches()
                session = await remote.session(batches[0].id) if batches else None
                return [entry.event async for entry in session.bus.replay(batch=session.view.id)] if session else []

        for node in self.nodes:
            node.check()
        time.sleep(1)
        with contextlib.suppress(Refusal):
            return asyncio.run(read())
        return []

    def tasks(self, role: str = "") -> Counter[str]:
        """How many each node has started."""
        started = (event.worker for event in self.events() if isinstance(event, TaskStarted))
        return Counter(worker.partition("@")[2] for worker in started if worker.startswith(role))

    def notices(self) -> list[str]:
        return [event.text for event in self.events() if isinstance(event, Notice)]


@contextlib.contextmanager
def redis(project: Scratch) -> Iterator[str]:
    password = secrets.token_hex(16)
    words = ["--bind", OUTSIDE, "--requirepass", password, "--appendonly", "yes", "--appendfsync", "always"]
    with subprocess.Popen(["redis-server", *words, "--dir", project.root.parent], stdout=subprocess.DEVNULL) as server:
        try:
            yield f"redis://:{password}@{OUTSIDE}:6379"
        finally:
            server.kill()


def say(text: str) -> None:
    print(time.strftime("%H:%M:%S"), text, flush=True)


def upset(cluster: Cluster, model: HeldModel, replace_head: bool) -> None:
    """The model answers only as far as each step needs, so the batch is under way at all of them."""

    def work_reaches(*names: str) -> None:
        nodes = [node for node in cluster.nodes if node.name in names]
        until(lambda: all(node.check() and titled(node.pid, "ray::Developer") for node in nodes), f"agents on {names}")
        until(lambda: model.step() or set(names) <= set(cluster.tasks("developer")), f"work on {names}")
        say(f"agents work on {', '.join(names)}")

    work_reaches("worker1", "worker2")
    (verifying,) = cluster.tasks("verifier")
    cluster.kill(*(node for node in cluster.nodes if node.name == verifying))
    say(f"killed {verifying}, with the verifier on it")
    cluster.start_worker("worker3", 13)
    stale = cluster.start_worker("stale", 14, _OTHER_VERSION)
    say(until(lambda: [text for text in cluster.notices() if "0.0.1" in text], "the refusal of a version")[0])
    cluster.kill(stale)
    work_reaches("worker3")
    if replace_head:
        # Ray's workers end with their head. Whatever runs the containers then starts them again.
        cluster.kill(*cluster.nodes)
        say("killed the head, its disk and its workers")
        cluster.start_head("head2")
        cluster.start_worker("worker4", 15)
        cluster.start_worker("worker5", 16)
        work_reaches("worker4", "worker5")
    else:
        kill(until(lambda: titled(cluster.nodes[0].pid, "ray::LogHost"), "the actor that lends the log"))
        say("killed the actor that lends the log")


def run(features: int, bus: str) -> list[str]:
    listed = tally_features(features, seed=1)
    model = HeldModel(tally_calls(listed))
    with contextlib.ExitStack() as stack:
        project = stack.enter_context(scratch())
        project.commit({}, listed)
        stand_in = stack.enter_context(StandIn(model, key=_KEY, host=OUTSIDE))
        cluster = Cluster(project, stand_in.base_url(), stack.enter_context(redis(project)) if bus == "redis" else None)
        stack.callback(lambda: cluster.kill(*cluster.nodes))
        stack.callback(model.allow, None)
        cluster.start_head("head")
        cluster.start_worker("worker1", 11)
        cluster.start_worker("worker2", 12)
        words = ["submit", "--server", URL, "--repo", str(project.root), "--flow", "direct", "--workers", "4"]
        submit = subprocess.Popen(
            [sys.executable, "-m", "greenline", *words],
            env=project.env | {"GREENLINE_TOKEN": cluster.token},
            stdout=subprocess.DEVNULL,
        )
        stack.callback(submit.kill)
        upset(cluster, model, replace_head=bus == "redis")
        model.allow(None)
        found = [f"`greenline submit` ended with {submit.returncode}"] if submit.wait() else []
        tasks, repeated = cluster.tasks(), sum(len(times) - 1 for times in model.asked.values())
        say(f"tasks by node: {dict(sorted(tasks.items()))}; {len(model.asked)} calls, {repeated} repeated")
        found += [f"{name} was given work" for name in tasks if not name.startswith("worker")]
        found += ["the key is in the log"] if _KEY in repr(cluster.events()) else []
        return found + faults(project, listed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", type=int, default=24)
    parser.add_argument("--bus", choices=["sqlite", "redis"], action="append", help="both if left out")
    given = parser.parse_args()
    enter_own_network()
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    for bus in given.bus or ["sqlite", "redis"]:
        say(f"with the log in {bus}")
        if found := run(given.features, bus):
            raise SystemExit("\n".join(found))
        say(f"all {given.features} features landed once; `greenline audit` and `git fsck` are clean")


if __name__ == "__main__":
    main()
