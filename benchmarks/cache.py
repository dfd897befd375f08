"""The share of input that is read from the prompt cache. Simulated: the stand-in applies the documented rules.

The rows for Greenline are real runs. For the other layouts, the requests of its Claude run are sent again
to a fresh stand-in, with other cache marks and with the first calls of all workers made together.
"""

import argparse
import json
import threading
import time
import urllib.request
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from benchmarks.scratch import makes, scratch
from greenline.models.prices import cost
from greenline.models.providers import Choice
from greenline.testing import Reply, Script, Seen, StandIn, call, say

CLAUDE = Choice("anthropic", "claude-sonnet-5-5")
GEMINIS = {"Gemini 3.8": Choice("gemini", "gemini-3.8-flash"), "Gemini 4": Choice("gemini", "gemini-4-neon")}
RULES_BYTES, RESULT_BYTES = 16_000, 3_000
FIRST_TOKEN_SECONDS = 1.0  # so that a call which does not wait for the first one really finds the cache cold

Body = dict[str, Any]


class Shape(NamedTuple):
    features: int = 12
    calls: int = 12
    workers: int = 8


class Row(NamedTuple):
    layout: str
    calls: int
    cold: int  # calls that read nothing
    share: float
    dollars: float  # for the input alone
    uncached: float

    @classmethod
    def of(cls, layout: str, stand_in: StandIn, model: Choice) -> "Row":
        inputs = [usage.but(output_tokens=0) for _, usage in stand_in.bills]
        plain = [usage.but(cached_tokens=0, cache_write_tokens=0) for usage in inputs]
        dollars, uncached = (sum(float(cost(model, usage, {}) or 0) for usage in each) for each in (inputs, plain))
        cold = sum(not usage.cached_tokens for usage in inputs)
        return cls(layout, len(inputs), cold, stand_in.ledger.cache_share or 0, dollars, uncached)


def prose(subject: str, size: int) -> str:
    return "".join(f"Line {number} of {subject} says one more thing about it.\n" for number in range(size // 30))[:size]


def files(shape: Shape) -> dict[str, str]:
    sources = {f"src/{turn}.txt": prose(f"file {turn}", RESULT_BYTES) for turn in range(shape.calls - 1)}
    return sources | {"AGENTS.md": prose("the rules", RULES_BYTES)}


def agents(shape: Shape) -> Script:
    """Each reads a file on every call but the last. Its last read also makes its feature pass."""

    def script(seen: Seen) -> Reply:
        if seen.turn == 0:
            time.sleep(FIRST_TOKEN_SECONDS)
        if seen.turn < shape.calls - 2:
            return call("read_file", path=f"src/{seen.turn}.txt")
        if seen.turn == shape.calls - 2:
            return call("execute_code", command=f"echo done > {seen.feature}.txt; cat src/{seen.turn}.txt")
        return say("Done.")

    return script


def run(shape: Shape, model: Choice) -> StandIn:
    with scratch() as project, StandIn(agents(shape)) as stand_in:
        project.commit(files(shape), [makes(f"F{number}") for number in range(shape.features)])
        address = stand_in.base_url(model.provider)
        project.land_all("--flow", "direct", "--workers", shape.workers, "--model", model, "--base-url", address)
    return stand_in


def fixed_marks(body: Body) -> list[list[Body]]:
    return [body["tools"], body["system"], body["messages"][0]["content"]]


def with_newest(body: Body) -> list[list[Body]]:
    return [*fixed_marks(body), body["messages"][-1]["content"]]


def resend(requests: Sequence[Seen], marked: Callable[[Body], list[list[Body]]], crowd: int = 1) -> StandIn:
    """Marks the last block of each list that `marked` gives. The first `crowd` conversations begin together."""
    opening = [seen for seen in requests if seen.turn == 0][:crowd]
    together = threading.Barrier(len(opening))

    def script(seen: Seen) -> Reply:
        if seen.turn == 0 and any(seen.feature == each.feature for each in opening):
            together.wait()
        return say("Done.")

    def send(seen: Seen) -> None:
        body = json.loads(json.dumps(seen.body), object_hook=_unmarked)
        for blocks in marked(body):
            blocks[-1]["cache_control"] = {"type": "ephemeral"}
        request = urllib.request.Request(f"{stand_in.base_url('anthropic')}/v1/messages", json.dumps(body).encode())
        with direct.open(request) as response:
            response.read()

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with StandIn(script) as stand_in, ThreadPoolExecutor(crowd) as pool:
        list(pool.map(send, opening))
        for seen in requests:
            if not any(seen is each for each in opening):
                send(seen)
    return stand_in


def _unmarked(value: Body) -> Body:
    return {key: item for key, item in value.items() if key != "cache_control"}


def claude_rows(ours: StandIn, shape: Shape) -> list[Row]:
    layouts = {
        "Claude: tools, system and first message marked": resend(ours.requests, fixed_marks, shape.workers),
        "Claude: the newest block marked too": resend(ours.requests, with_newest, shape.workers),
        "Claude: Greenline": ours,
    }
    return [Row.of(layout, stand_in, CLAUDE) for layout, stand_in in layouts.items()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in Shape()._asdict().items():
        parser.add_argument(f"--{name}", type=int, default=default)
    shape = Shape(**vars(parser.parse_args()))
    if min(shape) < 1 or shape.calls < 2:
        parser.error("it takes a feature, a worker and two calls at least")
    rows = claude_rows(run(shape, CLAUDE), shape)
    rows += [Row.of(f"{name}: Greenline", run(shape, model), model) for name, model in GEMINIS.items()]
    print(f"Simulated: {shape.features} features of {shape.calls} calls, {shape.workers} workers")
    print(f"Rules and prices of {', '.join(each.name for each in (CLAUDE, *GEMINIS.values()))}\n")
    print("| Layout | Calls | Cold calls | Read from cache | Input cost | With no cache |\n|---|--:|--:|--:|--:|--:|")
    for row in rows:
        print(
            f"| {row.layout} | {row.calls} | {row.cold} | {row.share:.1%} | ${row.dollars:.2f} | ${row.uncached:.2f} |"
        )


if __name__ == "__main__":
    main()
