"""Measures the default flow on patches whose verdict is known: how many wrong ones it sends back, and at what cost.

    python -m benchmarks.challenges play TASKS OUT &   # then answer the requests in OUT/relay, with benchmarks.relay
    python -m benchmarks.challenges score OUT LABELS

Each folder in TASKS holds `code/` (a project's files), `work.patch` and `task.json`, with a `behavior` and a `check`.
LABELS is a JSON object that says of each folder's name whether its patch is right. Only `score` reads it, so keep it
from the players.

The developer's first turn is scripted, and applies the patch. If the work comes back, a player takes over.
"""

import argparse
import asyncio
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.relay import Relay, tally
from greenline.bus.bus import Entry
from greenline.bus.events.task import EdgeTaken
from greenline.bus.view import BatchView
from greenline.client.config import load_settings
from greenline.client.run import fleet_in_process, run_batch
from greenline.errors import Refusal
from greenline.features.feature import LIST_PATH
from greenline.features.reading import read_list
from greenline.git.repository import Repository
from greenline.testing import Reply, Seen, StandIn, call, say

Result = dict[str, Any]

_RANKS = {"low": 0, "normal": 1, "high": 2, None: 3}  # work that is blocked has no risk, and is seen first


def first_turn(seen: Seen, patch: str) -> Reply:
    if seen.turn == 0:
        return call("execute_code", command=f"git apply <<'END_OF_PATCH'\n{patch}END_OF_PATCH")
    return say("Make the change that was asked for")


class Edges:
    """A watcher that keeps the way that a feature took through its flow."""

    def __init__(self) -> None:
        self.taken: list[str] = []

    def begin(self, view: BatchView) -> None:
        pass

    def seen(self, view: BatchView, entry: Entry) -> None:
        if isinstance(edge := entry.event, EdgeTaken):
            self.taken.append(f"{edge.source} {edge.outcome}")

    async def paused(self, session: object) -> bool:
        return False


def make_project(task: Path, root: Path) -> None:
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(task / "code", root, symlinks=True)
    feature = {"id": task.name, "behavior": json.loads((task / "task.json").read_text())["behavior"]}
    (root / LIST_PATH).parent.mkdir(exist_ok=True)
    (root / LIST_PATH).write_text(json.dumps([feature]))
    author = ("-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com")
    for words in (("init", "-qb", "main"), ("add", "-Af"), (*author, "commit", "-qm", "Start")):
        subprocess.run(["git", "-C", root, *words], check=True, capture_output=True)


def _halt(view: BatchView) -> str | None:
    """Why the batch stopped with no verdict on its patch, which must then not be scored."""
    if view.ended:
        return view.ended.reason if view.ended.outcome == "refused" else None
    return view.paused.reason if view.paused and view.paused.holds_work else None


async def play_task(task: Path, out: Path, stand_in: StandIn) -> Result:
    root, edges = out / "projects" / task.name, Edges()
    await asyncio.to_thread(make_project, task, root)
    given = {"model": "openai:relay", "base_url": stand_in.base_url(), "call_timeout": 86400}
    settings = load_settings(root, given | {"check": json.loads((task / "task.json").read_text())["check"]})
    view = await run_batch(Repository(root), read_list(None, root), settings, fleet_in_process, edges)
    if halt := _halt(view):
        raise Refusal(halt)
    patch = (task / "work.patch").read_text().splitlines()
    bills = [(seen.role, usage) for seen, usage in stand_in.bills if seen.feature == task.name]
    return view.features[task.name].native() | {
        "edges": edges.taken,
        "size": sum(line.startswith(("+", "-")) and not line.startswith(("+++", "---")) for line in patch),
        "calls": [[role, usage.input_tokens, usage.cached_tokens or 0, usage.output_tokens] for role, usage in bills],
    }


async def play(tasks: Sequence[Path], out: Path, at_once: int) -> None:
    """A task that has a result in `out` is not played again, so a stopped run goes on."""
    folder, turns = out / "relay", asyncio.Semaphore(at_once)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.environ["GREENLINE_CACHE_DIR"] = str(out / "cache")
    relay, patches = Relay(folder), {task.name: (task / "work.patch").read_text() for task in tasks}

    def script(seen: Seen) -> Reply:
        is_scripted = seen.role == "developer" and seen.turn < 2
        return first_turn(seen, patches[seen.feature or ""]) if is_scripted else relay(seen)

    async def one(task: Path, stand_in: StandIn) -> None:
        async with turns:
            result = await play_task(task, out, stand_in)
        (out / f"{task.name}.json").write_text(json.dumps(result, indent=2))
        print(f"{task.name} has ended", flush=True)

    # The cache's clock stands still, since a player is slower than a model.
    with StandIn(script, clock=lambda: 0.0) as stand_in:
        left = [task for task in tasks if not (out / f"{task.name}.json").exists()]
        ended = await asyncio.gather(*(one(task, stand_in) for task in left), return_exceptions=True)
        (folder / "tally").write_text(tally(list(stand_in.bills)))
    (folder / "ended").write_text("All tasks have ended.\n")
    if faults := [f"{task.name} could not be played: {why}" for task, why in zip(left, ended, strict=True) if why]:
        raise SystemExit("\n".join(faults))


def _sent_back_by(result: Result, step: str) -> bool:
    """The first verification is the tester's. Later ones may only repeat a challenge."""
    edges = result["edges"]
    before_challenge = edges[: edges.index("challenge fail")] if "challenge fail" in edges else edges
    return "challenge fail" in edges if step == "challenge" else "verify fail" in before_challenge


ROWS: dict[str, Callable[[Result], object]] = {
    "Played": lambda result: True,
    "Sent back": lambda result: _sent_back_by(result, "verify") or _sent_back_by(result, "challenge"),
    "  by the tester's test": lambda result: _sent_back_by(result, "verify"),
    "  by a challenge": lambda result: _sent_back_by(result, "challenge"),
    "Landed in the end": lambda result: result["state"] == "passing",
    "Waits for a person": lambda result: result.get("needs"),
    "Blocked": lambda result: result["state"] != "passing" and not result.get("needs"),
}


def ranks_first(wrong: Sequence[Result], right: Sequence[Result], key: Callable[[Result], int]) -> str:
    """The share of pairs of a wrong and a right patch in which the wrong one ranks higher. A tie counts half."""
    pairs = [(key(one) > key(other)) + (key(one) == key(other)) / 2 for one in wrong for other in right]
    return f"{mean(pairs):.2f}" if pairs else "-"


def score(results: Sequence[Result], is_right: dict[str, bool]) -> str:
    wrong, right = ([each for each in results if is_right[each["id"]] == label] for label in (False, True))
    lines = ["| | Wrong patches | Right patches |", "|---|--:|--:|"]
    for name, holds in ROWS.items():
        lines.append(f"| {name} | {sum(map(bool, map(holds, wrong)))} | {sum(map(bool, map(holds, right)))} |")

    lines += [
        "",
        "| For each patch | Calls | Input tokens | Of those, cached | Output tokens |",
        "|---|--:|--:|--:|--:|",
    ]
    for role in ("tester", "challenger", "developer"):
        calls = [(1, *tokens) for each in results for who, *tokens in each["calls"] if who == role]
        sums = [sum(column) / len(results) for column in zip(*calls, strict=True)] or [0] * 4
        lines.append("| {} | {:.1f} | {:,.0f} | {:,.0f} | {:,.0f} |".format(role, *sums))

    lines += ["", "| A wrong patch ranks above a right one (0.50 is chance) | By risk | By size |", "|---|--:|--:|"]
    landed = [[each for each in group if each["state"] == "passing"] for group in (wrong, right)]
    for name, (ones, others) in (("All patches", (wrong, right)), ("Those that landed", landed)):
        by_risk = ranks_first(ones, others, lambda each: _RANKS[each.get("risk")])
        lines.append(f"| {name} | {by_risk} | {ranks_first(ones, others, lambda each: each['size'])} |")
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    actions = parser.add_subparsers(dest="action", required=True)
    playing, scoring = actions.add_parser("play"), actions.add_parser("score")
    playing.add_argument("tasks", type=Path)
    for each in (playing, scoring):
        each.add_argument("out", type=Path)
    playing.add_argument("names", nargs="*", help="the tasks to play; all if left out")
    playing.add_argument("--at-once", type=int, default=4, help="tasks that are played side by side")
    scoring.add_argument("labels", type=Path)
    given = parser.parse_args()
    if given.action == "play":
        tasks = sorted(file.parent for file in given.tasks.resolve().glob("*/task.json"))
        chosen = [task for task in tasks if task.name in given.names or not given.names]
        if not chosen:
            parser.error(f"{given.tasks} has no such folder with a task.json")
        asyncio.run(play(chosen, given.out.resolve(), given.at_once))
    elif results := [json.loads(file.read_text()) for file in sorted(given.out.glob("*.json"))]:
        print(score(results, json.loads(given.labels.read_text())))
    else:
        parser.error(f"{given.out} holds no result. Run `play` first")


if __name__ == "__main__":
    main()
