"""A real model: the shortest HumanEval problems (OpenAI, MIT licence) as one batch, on SmolLM2-1.7B."""

import argparse
import gzip
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.local_model import served
from benchmarks.packages import unpack
from benchmarks.scratch import scratch
from greenline.bus.events.task import Stepped, TaskDone

_CONFIG = "max_output = 300\ntemperature = 0\nmax_steps = 6\ncommand_timeout = 60\ncall_timeout = 1800\n"


def shortest(count: int) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        data = next(unpack("human-eval==1.0.3", Path(folder), source=False).rglob("HumanEval.jsonl.gz"))
        problems = [json.loads(line) for line in gzip.decompress(data.read_bytes()).splitlines()]
    return sorted(problems, key=lambda problem: len(problem["prompt"] + problem["canonical_solution"]))[:count]


def batch(problems: list[dict[str, Any]]) -> tuple[dict[str, str], list[dict[str, Any]]]:
    files, features = {"greenline.toml": _CONFIG}, []
    for problem in problems:
        name, function = f"p{problem['task_id'].partition('/')[2]}", problem["entry_point"]
        files[f"{name}.py"] = problem["prompt"].strip("\n") + "\n"
        files[f"tests/test_{name}.py"] = (
            f"from {name} import {function}\n{problem['test']}\n\ndef test_{name}():\n    check({function})\n"
        )
        features.append(
            {
                "id": name,
                "behavior": f"Complete the function {function} in {name}.py.",
                "verification": f"python -m pytest -q --tb=short tests/test_{name}.py",
                "scope": [f"{name}.py"],
            }
        )
    return files, features


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flow", choices=["fast", "direct"], default="fast")
    parser.add_argument("--problems", type=int, default=12)
    arguments = parser.parse_args()
    with scratch() as project, served() as url:
        project.commit(*batch(shortest(arguments.problems)))
        flags = ("--model", "openai:smollm2", "--base-url", url, "--flow", arguments.flow, "--max-fixes", 1)
        start = time.monotonic()
        result = project.run(*flags, "--workers", 1)
        while any(feature["state"] == "not_started" for feature in result["features"]):  # paused by a bad streak
            result = project.run(*flags, "--workers", 1)
        seconds, events = time.monotonic() - start, [entry.event for entry in project.entries()]
        attempts = {event.feature: event.dossier.attempt for event in events if isinstance(event, TaskDone)}
        steps = Counter(event.what for event in events if isinstance(event, Stepped))
        landed = [feature for feature in result["features"] if feature["state"] == "passing"]
        again = sum(project.passes_outside(feature["verification"]).returncode == 0 for feature in landed)
    usage = result["usage"]
    print(f"flow {arguments.flow}, {arguments.problems} problems, {seconds:.0f} s (real local model)")
    print(f"landed at the first try: {sum(attempts[feature['id']] == 1 for feature in landed)}")
    print(f"landed after fixes:      {len(landed)}, of which {again} pass outside Greenline")
    print(f"replies: {steps['reply']}; rounds of tool calls or file writes: {steps['tools']}")
    print(f"tokens: {usage['input_tokens']} in, {usage['cached_tokens']} of them cached, {usage['output_tokens']} out")
    if again != len(landed):
        raise SystemExit("a feature that landed fails outside Greenline")


if __name__ == "__main__":
    main()
