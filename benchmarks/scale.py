"""Time and peak memory of large batches, with a scripted model and trivial commands.

python -m benchmarks.scale [--features 100 1000] [--workers 64]
"""

import argparse
import contextlib
import subprocess
import time
from collections import Counter
from typing import NamedTuple

import psutil

from benchmarks.processes import family
from benchmarks.scratch import makes, scratch
from greenline.bus.events import Event
from greenline.bus.events.batch import FeatureMoved
from greenline.bus.events.gate import Landed, Ran
from greenline.testing import Reply, Seen, StandIn, call, say

_SAMPLE_SECONDS = 1.0


class Figures(NamedTuple):
    features: int
    in_progress: int  # the most at once
    seconds: int
    peak_mb: int
    events: int
    commands: int  # that the verifier ran


def script(seen: Seen) -> Reply:
    return say("Done.") if seen.turn else call("write_file", path=f"{seen.feature}.txt", content="done\n")


def memory(pid: int) -> int:
    """Of the command and all under it. Where the system can tell, a page that several share counts once."""
    total = 0
    for process in family(pid):
        with contextlib.suppress(psutil.Error):
            used = process.memory_full_info()
            total += getattr(used, "pss", used.rss)
    return total


def most_in_progress(events: list[Event]) -> int:
    active, most = set[str](), 0
    for event in events:
        if isinstance(event, FeatureMoved) and event.feature.state == "active":
            active.add(event.feature.id)
        elif isinstance(event, Landed):
            active -= event.commits.keys()
        most = max(most, len(active))
    return most


def measure(features: int, workers: int) -> Figures:
    with scratch() as project, StandIn(script) as stand_in:
        project.commit({}, [makes(f"F{number:04}") for number in range(features)])
        flags = ["--flow", "direct", "--workers", workers, "--model", "openai:scripted", "--base-url"]
        start, peak, told = time.monotonic(), 0, project.root.with_name("output")
        with told.open("w") as output:
            command = project.command(*flags, stand_in.base_url())
            run = subprocess.Popen(command, env=project.env, stdout=subprocess.DEVNULL, stderr=output)
        while run.poll() is None:
            peak = max(peak, memory(run.pid))
            with contextlib.suppress(subprocess.TimeoutExpired):
                run.wait(_SAMPLE_SECONDS)
        seconds = time.monotonic() - start
        if run.returncode:
            raise SystemExit(f"greenline run ended with exit {run.returncode}\n{told.read_text()[-3000:]}")
        events = [entry.event for entry in project.entries()]
        commands = Counter(map(type, events))[Ran]
        return Figures(features, most_in_progress(events), round(seconds), peak // 10**6, len(events), commands)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--features", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--workers", type=int, default=64)
    given = parser.parse_args()
    print(*(f"{name.replace('_', ' '):>12}" for name in Figures._fields))
    for features in given.features:
        print(*(f"{figure:>12,}" for figure in measure(features, given.workers)), flush=True)


if __name__ == "__main__":
    main()
