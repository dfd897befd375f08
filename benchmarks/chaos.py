"""Kills actors, Ray and every process at random while a batch runs, and checks that nothing is lost or done twice.

python -m benchmarks.chaos [--features 40] [--kills 50] [--seed 1] [--bus redis://...] [--developer model|program]

It runs one batch with Greenline's own developers, and one with an outside program in their place.
"""

import argparse
import itertools
import json
import random
import shlex
import subprocess
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from benchmarks.processes import alive, cut_power, family, kill, titled, until
from benchmarks.scratch import Scratch, scratch, sleeping_suite
from benchmarks.tally import Call, HeldModel, faults, tally_calls, tally_features
from greenline.bus.events.gate import Landed
from greenline.bus.events.task import Stepped
from greenline.testing import StandIn

ACTORS = ("ray::Developer", "ray::Verifier", "ray::Conductor")
EVERYTHING, COMMAND = "every process", "the command"
WIDER = (
    EVERYTHING,
    COMMAND,
    EVERYTHING,
    "raylet",
    EVERYTHING,
    "greenline.actors.runtime.driver",
    EVERYTHING,
    "gcs_server",
)

_SPLIT_CHECK = 'check = "python -m pytest -q"\nsplit_check = true\nverify_slots = 6\n'

# An outside program that makes the same calls as a developer. All that it remembers is in its files.
_PROGRAM = """
import json, os, pathlib, subprocess, sys, urllib.request
feature, attempt = os.environ["GREENLINE_FEATURE"], int(os.environ["GREENLINE_ATTEMPT"])
file = pathlib.Path(f"{feature}.txt")
while True:
    turn = len(file.read_text().split() if file.exists() else []) + attempt - 1
    messages = [{"role": "user", "content": f"# Feature {feature}"}, *[{"role": "assistant", "content": "."}] * turn]
    with urllib.request.urlopen(sys.argv[1], json.dumps({"model": "m", "messages": messages}).encode()) as answer:
        calls = json.load(answer)["choices"][0]["message"]["tool_calls"]
    if not calls:
        break
    subprocess.run(json.loads(calls[0]["function"]["arguments"])["command"], shell=True, check=True)
"""


@dataclass
class Result:
    kills: Counter[str] = field(default_factory=Counter)
    calls: int = 0
    repeated: int = 0
    in_flight: int = 0  # summed over the kills that reached an agent
    faults: list[str] = field(default_factory=list)


def victims(kills: int, chance: random.Random) -> list[str]:
    """One kill in six is wider than an actor, and the rest are spread evenly over the actors."""
    wider = list(itertools.islice(itertools.cycle(WIDER), -(-kills // 6)))
    actors = itertools.cycle(ACTORS)
    return chance.sample([*wider, *itertools.islice(actors, kills - len(wider))], kills)


class Havoc:
    def __init__(self, project: Scratch, flags: list[str], chance: random.Random) -> None:
        self._project, self._flags, self._chance = project, flags, chance
        self.errors = project.root.with_name("stderr")
        self.start()

    def start(self) -> None:
        with self.errors.open("a") as errors:
            self.run = subprocess.Popen(
                self._project.command(*self._flags), env=self._project.env, stdout=subprocess.PIPE, stderr=errors
            )

    def check(self) -> bool:
        if self.run.poll() is not None:
            raise SystemExit(
                f"the run ended early, with exit {self.run.returncode}:\n{self.errors.read_text()[-3000:]}"
            )
        return True

    def strike(self, victim: str) -> None:
        """Returns when all that the kill takes with it is gone."""
        title = victim if victim not in (EVERYTHING, COMMAND) else "ray::Conductor"
        target = self._chance.choice(until(lambda: self.check() and titled(self.run.pid, title), title))
        doomed = [target] if victim in ACTORS else family(self.run.pid)[1:]
        if victim == EVERYTHING:
            cut_power(self.run.pid)
        else:
            self.run.kill() if victim == COMMAND else kill([target])
        until(lambda: not alive(doomed), f"processes to end after the kill of {victim}", 60)
        if victim in (EVERYTHING, COMMAND):
            self.run.communicate()
            self.start()


def chaos(
    features: int,
    kills: int,
    seed: int,
    workers: int = 8,
    bus: str | None = None,
    program: bool = False,
    suite: int = 0,
) -> Result:
    chance, result, listed = random.Random(seed), Result(), tally_features(features, seed)
    result.calls = tally_calls(listed)
    model, marks = HeldModel(result.calls), sorted(chance.choices(range(1, result.calls), k=kills))
    plan = [(mark, chance.random(), who) for mark, who in zip(marks, victims(kills, chance), strict=True)]
    spans = []
    with scratch() as project, StandIn(model) as stand_in:
        project.commit(sleeping_suite(8, suite) | {"greenline.toml": _SPLIT_CHECK} if suite else {}, listed)
        project.env["GREENLINE_SLOTS"] = str(-(-workers // 2))  # two developers, so that one outlives the other
        flags = ["--flow", "direct", "--workers", str(workers), *(["--bus", bus] if bus else [])]
        own = ["--model", "openai:scripted", "--base-url", stand_in.base_url()]
        outside = ["--agent-cmd", shlex.join(["python", "-c", _PROGRAM, f"{stand_in.base_url()}/chat/completions"])]
        havoc = Havoc(project, [*flags, *(outside if program else own)], chance)
        try:
            for mark, delay, victim in plan:
                model.allow(mark)
                until(lambda: havoc.check() and len(model.asked) >= mark, f"call {mark}")  # noqa: B023
                time.sleep(delay)
                began = time.time()
                havoc.strike(victim)
                result.kills[victim] += 1
                if victim not in ACTORS[1:]:
                    spans.append((began, time.time()))
                print(f"kill {result.kills.total()} of {kills}, at call {len(model.asked)}: {victim}", flush=True)
            model.allow(None)
            output = havoc.run.communicate()[0]
        finally:
            model.allow(None)
            havoc.run.kill()
        if havoc.run.returncode:
            left = [f for f in json.loads(output or "{}").get("features", ()) if f["state"] == "blocked"]
            result.faults.append(f"exit {havoc.run.returncode}: {left or havoc.errors.read_text()[-2000:]}")
        result.faults += faults(project, listed)
        _count_repeats(result, model, project, spans)
    return result


def _count_repeats(result: Result, model: HeldModel, project: Scratch, spans: list[tuple[float, float]]) -> None:
    """A call is in flight from its request until its reply, or the edit that a program made of it, is in the log."""
    turns, logged = Counter[str](), dict[Call, float]()
    steps = defaultdict[str, list[float]](list)
    entries = project.entries()
    saved = {entry.event.head.commit for entry in entries if isinstance(entry.event, Landed)}
    for _, when, event in entries:
        if not (isinstance(event, Stepped) and event.feature):
            continue
        steps[event.feature].append(when)
        # Each new state of a program's files holds at least one more edit.
        edited = event.what in ("saved", "program") and event.work and event.work.commit not in saved
        if edited and event.work:
            saved.add(event.work.commit)
        if event.what == "reply" or edited:
            logged[event.feature, turns[event.feature]] = when
            turns[event.feature] += 1
    for call, times in model.asked.items():
        # A program's last call makes no edit, and one save may hold several. Then its feature's next step counts.
        answered = logged.get(call) or min((when for when in steps[call[0]] if when > times[-1]), default=float("inf"))
        flights = sum(times[0] <= ended + 1 and answered >= began for began, ended in spans)  # a request takes a moment
        result.repeated, result.in_flight = result.repeated + len(times) - 1, result.in_flight + flights
        if len(times) - 1 > flights or times[-1] > answered:
            result.faults.append(f"call {call} was made {len(times)} times, and was in flight at {flights} kills")
    if len(model.asked) != result.calls:
        result.faults.append(f"the script needs {result.calls} different calls, and got {len(model.asked)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"features": 40, "kills": 50, "seed": 1, "workers": 8}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument(
        "--suite", type=int, default=0, help="the seconds of a split check, behind which trains overlap"
    )
    parser.add_argument("--bus", help="a Redis URL; the embedded log if left out")
    parser.add_argument("--developer", choices=["model", "program"], help="only one of the two batches")
    options = vars(parser.parse_args())
    chosen = options.pop("developer")
    for developer in [chosen] if chosen else ["model", "program"]:
        print(f"the developer is a {developer}", flush=True)
        _report(chaos(**options, program=developer == "program"))


def _report(result: Result) -> None:
    print(f"\n{result.kills.total()} kills: " + ", ".join(f"{n} x {who}" for who, n in result.kills.most_common()))
    print(
        f"{result.calls} calls, {result.repeated} repeated, {result.in_flight} in flight at kills that reached agents"
    )
    if result.faults:
        raise SystemExit("\n".join(result.faults))
    print("each feature landed once and holds; `greenline audit` and `git fsck` are clean")


if __name__ == "__main__":
    main()
