"""Asks a real local model for each role's typed result, once, through `greenline run`.

It shows whether a model that nobody scripted can give the result, and what happens when it cannot.
It says nothing about the quality of a result.
"""

import argparse
import json
import time

from benchmarks.local_model import served
from benchmarks.scratch import scratch
from greenline.bus.events.task import Stepped, TaskDone

ROLES = ("refiner", "reasoner", "reviewer", "evaluator", "planner", "designer", "writer", "architect", "tester")

_FEATURE = {"id": "add", "behavior": "add(a, b) in calc.py returns the sum of two numbers.", "flow": ".agent/one.toml"}
_REQUESTS = {
    "planner": "calc.py has add(a, b) and subtract(a, b).",
    "designer": "A web page with one icon: a red circle.",
    "architect": "A Python module calc with add(a, b).",
}
_BUILT = "printf 'def add(a, b):\\n    return a + b\\n' > calc.py"
_COMMAND = "python -c 'import calc; assert calc.add(1, 2) == 3'"
_AFTER_CODE = ("reviewer", "evaluator", "writer")


def flow(role: str) -> str:
    """The role, after verified work if it needs some, and then a person, so that the batch stops there."""
    steps = [f'role = "{role}"', 'role = "person"', 'role = "verifier"\ndo = "verify"']
    if role in _AFTER_CODE:
        steps[:0] = ['role = "developer"', 'role = "verifier"\ndo = "verify"']
    nodes = "".join(f'[nodes.n{at}]\n{step}\non.pass = "n{at + 1}"\n' for at, step in enumerate(steps))
    return f'start = "n0"\n{nodes}[nodes.n{len(steps)}]\nrole = "verifier"\ndo = "land"\n'


def attempt(role: str, url: str, max_output: int) -> None:
    feature = _FEATURE | {"behavior": _REQUESTS.get(role, _FEATURE["behavior"])}
    files = {".agent/one.toml": flow(role), "greenline.toml": f"max_output = {max_output}\nmax_steps = 4\n"}
    if role != "architect":
        files["calc.py"] = ""
    if role in _AFTER_CODE:
        feature["verification"] = _COMMAND
    with scratch() as project:
        project.commit(files, [feature])
        start = time.monotonic()
        result = project.run("--model", "openai:smollm2", "--base-url", url, "--agent-cmd", _BUILT, quiet=True)
        events = [entry.event for entry in project.entries()]
    replies = sum(isinstance(event, Stepped) and event.what == "reply" for event in events)
    done = [event for event in events if isinstance(event, TaskDone) and event.feature][-1]
    usable = "blocked" if done.outcome in ("stopped", "crashed") else "usable"
    print(f"{role}: {usable} after {replies} replies, outcome {done.outcome}, {time.monotonic() - start:.0f} s")
    said = result["features"][0]["blocker"] or done.dossier.notes.get(role) or done.summary
    print(f"    {json.dumps(said[:400], ensure_ascii=False)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("roles", nargs="*", metavar="ROLE", help=f"some of {', '.join(ROLES)}; all if left out")
    parser.add_argument("--max-output", type=int, default=350, help="tokens in one reply")
    arguments = parser.parse_args()
    if unknown := set(arguments.roles) - set(ROLES):
        parser.error(f"there is no role {unknown.pop()}")
    for role in arguments.roles or ROLES:
        with served() as url:
            attempt(role, url, arguments.max_output)


if __name__ == "__main__":
    main()
