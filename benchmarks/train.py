"""The merge train: many ready candidates and a slow check, with one verifier slot and with eight."""

import argparse
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from benchmarks.scratch import TOUCH, makes, scratch
from greenline.bus.events.gate import Landed, Ran
from greenline.bus.events.task import TaskReady


def measure(count: int, sleep: float, slots: int, bad: Collection[int] = ()) -> tuple[float, str]:
    """Seconds from the first ready candidate to the last landing. A bad one passes alone and fails when merged."""
    check = f"sleep {sleep}; ! {{ test -f bad && test $(ls F*.txt | wc -l) -gt 1; }}"
    agent = "".join([TOUCH, *(f"; [ $GREENLINE_FEATURE != F{at} ] || touch bad" for at in bad)])
    with scratch() as project:
        project.commit({}, [makes(f"F{at}") for at in range(count)])
        flags = ("--workers", count, "--verify-slots", slots, "--max-fixes", 0)
        result = project.run("--agent-cmd", agent, "--check", check, *flags, quiet=True)
        entries = project.entries()
    first = next(e.time for e in entries if isinstance(e.event, TaskReady) and e.event.task.node == "verify")
    trains = [entry.time for entry in entries if isinstance(entry.event, Landed) and entry.event.commits]
    checks = sum(isinstance(entry.event, Ran) and entry.event.purpose == "check" for entry in entries)
    left_out = {feature["id"] for feature in result["features"] if feature["state"] != "passing"}
    if left_out != {f"F{at}" for at in bad}:
        raise SystemExit(f"with {slots} slots, the features that did not land are {sorted(left_out)}")
    seconds = trains[-1] - first
    return seconds, f"{count - len(bad)} landed in {seconds:.0f} s, with {len(trains)} trains and {checks} checks"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=32)
    parser.add_argument("--sleep", type=float, default=5)
    arguments = parser.parse_args()
    count, sleep = arguments.candidates, arguments.sleep
    with ThreadPoolExecutor() as pool:  # it only sleeps, so it can run beside the others
        one = pool.submit(measure, count, sleep, 1)
        eight, with_bad = measure(count, sleep, 8), measure(count, sleep, 8, (count // 3, 2 * count // 3))
    print(f"1 slot:           {one.result()[1]}")
    print(f"8 slots:          {eight[1]}; {one.result()[0] / eight[0]:.1f} times as fast")
    print(f"8 slots, two bad: {with_bad[1]}")


if __name__ == "__main__":
    main()
