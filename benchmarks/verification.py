"""What verification costs, beside an earlier release if one is given.

python -m benchmarks.verification [--beside PATH/bin/greenline] [ROW ...]

The row `nodes` needs Linux, `unshare` and `ip`, and must be asked for alone.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.cluster import URL, Cluster
from benchmarks.compare import overhead
from benchmarks.compare import start as starting
from benchmarks.compare.ratio import in_turn
from benchmarks.compare.schedule import Graph, with_greenline
from benchmarks.nodes import OUTSIDE, enter_own_network
from benchmarks.scale import script
from benchmarks.scratch import BRANCH, TOUCH, Scratch, makes, scratch, sleeping_suite
from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskDone
from greenline.testing import StandIn

Release = Path | None  # none for this one
Row = Callable[[Release], Iterator[str]]

_PYTEST = "python -m pytest -q"
_SECONDS_TO_MISS_A_NODE = 90  # for Ray


def _runs(project: Scratch, purpose: str | None = None) -> int:
    events = (entry.event for entry in project.entries())
    return sum(isinstance(event, Ran) and purpose in (None, event.purpose) for event in events)


def _tested(names: Sequence[str], command: str, sleep: int = 0) -> tuple[dict[str, str], list[dict[str, object]]]:
    """For each name a test that passes once NAME.txt is there, and a feature whose command selects it."""
    text = "import os, time, unittest\nclass T(unittest.TestCase):\n    def test(self):\n        time.sleep({})\n"
    text += "        assert os.path.exists({!r})\n"
    files = {f"tests/test_{name}.py": text.format(sleep, f"{name}.txt") for name in names}
    return files, [makes(name, verification=f"{command} tests/test_{name}.py") for name in names]


def chain(release: Release) -> Iterator[str]:
    for count in (50, 300):
        old, new = [f"F{at}" for at in range(count)], ["A", "B", "C"]
        with scratch(release) as project:
            files, listed = _tested(old, _PYTEST)
            project.commit(files | {f"{name}.txt": "" for name in old}, [f | {"state": "passing"} for f in listed])
            flags = ("--agent-cmd", TOUCH, "--check", _PYTEST)
            project.land_all(*flags)
            project.git("merge", "-q", BRANCH)
            project.land_all(*flags)
            yield f"{count} passing features and nothing new: {_runs(project)} runs"
            files, more = _tested(new, _PYTEST)
            more = [feature | {"depends_on": new[:at][-1:]} for at, feature in enumerate(more)]
            project.commit(files, [*project.listed(), *more])
            project.land_all(*flags)
            yield f"3 features in a chain beside {count}: {_runs(project)} runs"


def checks(release: Release) -> Iterator[str]:
    """Agents take 10 s. A bad feature passes alone, and fails the check once another has landed."""

    def count(bad: Sequence[str]) -> str:
        check = "sleep 20; ! { test -f bad && test $(ls F*.txt | wc -l) -gt 1; }"
        agent = "".join([f"sleep 10; {TOUCH}", *(f"; [ $GREENLINE_FEATURE != {name} ] || touch bad" for name in bad)])
        with scratch(release) as project:
            project.commit({}, [makes(f"F{at}") for at in range(32)])
            flags = ("--agent-cmd", agent, "--check", check, "--workers", 8, "--verify-slots", 8, "--max-fixes", 0)
            start, result = time.monotonic(), project.run(*flags, quiet=True)
            if (left := {each["id"] for each in result["features"] if each["state"] != "passing"}) != set(bad):
                raise SystemExit(f"the features that did not land are {sorted(left)}")
            return f"32 features, {len(bad)} bad: {_runs(project, 'check')} checks, in {time.monotonic() - start:.0f} s"

    with ThreadPoolExecutor() as pool:  # they mostly sleep
        yield from pool.map(count, [(), ("F10", "F21")])


def scale(release: Release, most: int = 1000) -> Iterator[str]:
    for count in (most // 10, most):
        with scratch(release) as project:
            project.commit(*_tested([f"F{at:04}" for at in range(count)], "python -m unittest"))
            start = time.monotonic()
            project.land_all("--agent-cmd", TOUCH, "--workers", 64)
            yield f"{count} features that select tests: {time.monotonic() - start:.0f} s, {_runs(project)} runs"


def suite(release: Release) -> Iterator[str]:
    """Six features, of which three form a chain, with instant agents, a suite of 60 s and 8 slots."""

    def timed(config: str) -> str:
        files, listed = _tested("ABCDEF", _PYTEST)
        for feature, needed in zip(listed[1:], "AB", strict=False):
            feature["depends_on"] = [needed]
        with scratch(release) as project:
            project.commit(sleeping_suite(24, 60) | files | {"greenline.toml": config}, listed)
            start = time.monotonic()
            project.land_all("--agent-cmd", TOUCH, "--check", _PYTEST, "--workers", 8, "--verify-slots", 8)
            suites = (time.monotonic() - start) / 60
            return f"6 features beside a 60 s suite {config}: {suites:.2f} suites, {_runs(project)} runs"

    yield from map(timed, [""] if release else ["", "split_check = true"])


def nodes(release: Release) -> Iterator[str]:
    """One feature lands beside a split suite of 10 minutes, on nodes of two slots. A first batch times the files."""
    if release:
        return
    with scratch() as project, StandIn(script, host=OUTSIDE) as stand_in:
        cluster, listed = Cluster(project, stand_in.base_url(), None), list[dict[str, object]]()
        words = ["submit", "--server", URL, "--repo", str(project.root), "--flow", "direct", "--verify-slots", "2"]
        files = sleeping_suite(48, 600) | {"greenline.toml": f'check = "{_PYTEST}"\nsplit_check = true\n'}

        def timed(name: str) -> float:
            listed.append(makes(name))
            project.commit(files, listed)
            env, start = project.env | {"GREENLINE_TOKEN": cluster.token}, time.monotonic()
            done = subprocess.run([sys.executable, "-m", "greenline", *words], env=env, capture_output=True, text=True)
            if done.returncode:
                raise SystemExit(f"{done.stdout}{done.stderr}The head said:\n{cluster.nodes[0].output.read_text()}")
            seconds = time.monotonic() - start
            project.git("merge", "-q", BRANCH)
            listed[:] = project.listed()
            return seconds

        try:
            cluster.start_head("head")
            workers = [cluster.start_worker(f"worker{at}", 11 + at) for at in range(4)]
            timed("F0")
            on_four = timed("F1")
            (verifying,) = cluster.tasks("verifier")
            cluster.kill(*(worker for worker in workers if worker.name != verifying))
            time.sleep(_SECONDS_TO_MISS_A_NODE)
            on_one = timed("F2")
            yield f"a split suite on one node ÷ on four: {on_one:.0f} s ÷ {on_four:.0f} s = {on_one / on_four:.1f}"
        finally:
            cluster.kill(*cluster.nodes)


def schedule(release: Release) -> Iterator[str]:
    graph = Graph.random(0, 48, 2, seconds=(5, 15))
    seconds, bound = with_greenline(graph, 8, release), graph.bound(8)
    yield f"48 features, 8 workers ÷ the lower bound: {seconds:.0f} s ÷ {bound:.0f} s = {seconds / bound:.2f}"
    graph = Graph.random(0, 64, 0)
    seconds, sleep = with_greenline(graph, 16, release), sum(graph.seconds) / 16
    yield f"16 workers against the agents' sleep alone: {sleep:.0f} s ÷ {seconds:.0f} s = {sleep / seconds:.0%}"


def start_up(release: Release) -> Iterator[str]:
    bare, ours = map(
        statistics.median, in_turn(5, partial(starting.bare, release), partial(starting.ours, "gemini", release))
    )
    yield f"to the first model call ÷ `ray.init` and one actor: {ours:.1f} s ÷ {bare:.1f} s = {ours / bare:.1f}"


def cost(release: Release) -> Iterator[str]:
    own, bare = overhead.ours(release), overhead.bare(earlier=True)
    yield f"our cost for a feature ÷ the bare script: {own:.2f} s ÷ {bare:.2f} s = {own / bare:.1f}"


def changelog(release: Release) -> Iterator[str]:
    """The agent resolves a conflict by keeping both sides."""
    files = "CHANGELOG.md pkg/__init__.py"
    adds = 'echo "- $GREENLINE_FEATURE" >> CHANGELOG.md; echo "from . import $GREENLINE_FEATURE" >> pkg/__init__.py'
    agent = f"if [ $GREENLINE_ATTEMPT = 1 ]; then {TOUCH}; {adds}; else sed -i '/^[<=>]\\{{7\\}}/d' {files}; fi"
    with scratch(release) as project:
        project.commit(dict.fromkeys(files.split(), "# Start\n"), [makes(f"F{at}") for at in range(8)])
        project.land_all("--agent-cmd", agent, "--workers", 8)
        done = [entry.event for entry in project.entries() if isinstance(entry.event, TaskDone)]
        rounds = {(each.feature, each.dossier.attempt) for each in done if each.dossier.attempt}
        yield f"8 features that each add a changelog line and an export: {len(rounds)} agent rounds"


ROWS: dict[str, Row] = {
    row.__name__: row for row in (suite, chain, checks, scale, schedule, start_up, cost, changelog, nodes)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--beside", type=Path, help="the `greenline` command of an earlier release")
    parser.add_argument("--features", type=int, default=1000, help="the larger batch of the row `scale`")
    given = parser.parse_args()
    rows = ROWS | {"scale": partial(scale, most=given.features)}
    if unknown := set(given.rows) - ROWS.keys():
        parser.error(f"there is no row {min(unknown)}")
    if "nodes" in given.rows:
        enter_own_network()
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            del os.environ[name]
    for name in given.rows or list(ROWS)[:-1]:
        for release in [None, *filter(None, [given.beside])]:
            for line in rows[name](release):
                print(f"{'earlier' if release else 'this':8}{line} (load {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    main()
