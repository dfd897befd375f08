"""What services add to one of the verifier's runs, beyond the app's own start.

Each figure is the median time of the command `true` in a checked-out workspace, from the start of its sandbox to the
end of its last process. The app is Python's own web server, whose start is also timed with no Greenline around it.
"""

import argparse
import asyncio
import contextlib
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from benchmarks.scratch import Scratch
from greenline.bus.bus import Bus
from greenline.bus.log import open_log
from greenline.git.repository import Repository
from greenline.git.store import Store
from greenline.settings import Service, Settings
from greenline.workspace.workspace import borrow

TARGET_SECONDS = 2
APP = f"{sys.executable} -m http.server --bind 127.0.0.1"
WEB = Service(run=f"{APP} 5000", ready="http://127.0.0.1:5000", after=("db", "cache"))
CASES = {
    "none": {},
    "Redis": {"cache": Service(use="redis")},
    "PostgreSQL": {"db": Service(use="postgres")},
    "both and the app": {"db": Service(use="postgres"), "cache": Service(use="redis"), "web": WEB},
}


def own_start() -> float:
    with socket.create_server(("127.0.0.1", 0)) as trial:
        port = trial.getsockname()[1]
    began, opener = time.monotonic(), build_opener(ProxyHandler({}))
    with subprocess.Popen([*APP.split(), str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as app:
        try:
            while app.poll() is None:
                with contextlib.suppress(OSError), opener.open(f"http://127.0.0.1:{port}"):
                    return time.monotonic() - began
                time.sleep(0.01)
        finally:
            app.kill()
    raise SystemExit("the app did not start")


async def timed(store: Store, services: dict[str, Service], runs: int) -> float:
    """The first run is not counted, since it prepares PostgreSQL's data once for the machine."""
    seconds = []
    async with borrow(store, Settings(services=services), "gate") as workspace:
        await workspace.checkout(store.source.head.commit)
        for _ in range(runs + 1):
            began = time.monotonic()
            assert (await workspace.run("true", beside="services")).code == 0
            seconds.append(time.monotonic() - began)
    return statistics.median(seconds[1:])


async def measure(folder: Path, runs: int) -> None:
    scratch = Scratch(folder)
    scratch.commit({"index.html": "Hello"}, [])
    os.environ.update(scratch.env)
    async with open_log(folder / "log.db") as log:
        store = Store(await Repository(scratch.root).source(None), Bus(log))
        await store.fetch(store.source.head)
        seconds = {name: await timed(store, services, runs) for name, services in CASES.items()}
    alone = statistics.median(own_start() for _ in range(runs))
    for name, spent in {**seconds, "the app alone": alone}.items():
        print(f"{name:18}{spent:6.2f} s")
    added = seconds["both and the app"] - seconds["none"] - alone
    verdict = "met" if added <= TARGET_SECONDS else "missed"
    print(f"Services add {added:.2f} s at a load of {os.getloadavg()[0]:.0f}.")
    print(f"The target of {TARGET_SECONDS} s is {verdict}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    with tempfile.TemporaryDirectory() as made:
        asyncio.run(measure(Path(made), parser.parse_args().runs))
