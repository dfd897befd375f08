"""From `greenline run` to the first model call, beside starting Ray and one actor."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.compare.ratio import Ratio, in_turn
from benchmarks.scratch import makes, scratch
from greenline.testing import Reply, Seen, StandIn, call, say

# The same private Ray, since Ray's own defaults call home. Without its dashboard it also starts sooner.
_BARE = """
import pathlib, sys, time
from greenline.actors.runtime import private_ray
private_ray.start(pathlib.Path(sys.argv[1]))
import ray

@ray.remote(num_cpus=0)
class One:
    def now(self):
        return time.time()

print(ray.get(One.remote().now.remote()), flush=True)
"""


def bare(release: Path | None = None) -> float:
    python = release.with_name("python") if release else sys.executable
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        start = time.time()
        return float(subprocess.run([python, "-c", _BARE, folder], cwd=folder, capture_output=True).stdout) - start


def ours(provider: str, release: Path | None = None) -> float:
    calls: list[float] = []

    def script(seen: Seen) -> Reply:
        calls.append(time.time())
        return say("Done.") if seen.turn else call("write_file", path="A.txt", content="")

    with scratch(release) as project, StandIn(script) as stand_in:
        project.commit({}, [makes("A")])
        start = time.time()
        project.run("--model", provider, "--base-url", stand_in.base_url(provider), quiet=True)
    return calls[0] - start


def compare(repeats: int) -> Iterator[Ratio]:
    beside, first = in_turn(repeats, bare, lambda: ours("gemini"))
    yield Ratio("From `run` to the first model call ÷ `ray.init` and one actor", first, beside, at_most=1.5)
