"""How soon work that breaks an old test gets its verdict, as a share of the time that the whole suite takes.

    python -m benchmarks.breaks ~/src/pytest src/_pytest --check "python -m pytest -q testing"

Each feature adds a file that its own command asks for, and makes one function of a Python module raise. The modules
are drawn at random, and the function is the longest in each. The agent is a script, and gets no second round.
"""

import argparse
import ast
import random
import statistics
import subprocess
from pathlib import Path

from benchmarks.scratch import TOUCH, makes, scratch
from greenline.bus.bus import Entry
from greenline.bus.events.batch import FeatureMoved
from greenline.bus.events.gate import Ran
from greenline.bus.events.task import TaskReady


def sabotage(root: Path, module: Path) -> str | None:
    """Return a command that makes the module's longest function raise, if it has one."""
    functions = [node for node in ast.walk(ast.parse(module.read_text())) if isinstance(node, ast.FunctionDef)]
    if not functions:
        return None
    first = max(functions, key=lambda function: len(ast.unparse(function))).body[0]
    return f"sed -i '{first.lineno}i\\{' ' * first.col_offset}raise RuntimeError' {module.relative_to(root)}"


def seconds_to_verdict(entries: list[Entry], name: str) -> float | None:
    """Return the time from the candidate's arrival at the verifier to its refusal. It is None if the work landed."""
    arrived = refused = None
    for entry in entries:
        match entry.event:
            case TaskReady(task=task) if task.feature and task.feature.id == name and task.node == "verify":
                arrived = arrived or entry.time
            case FeatureMoved(feature=feature) if feature.id == name and feature.state == "blocked":
                refused = entry.time
    return refused - arrived if arrived and refused else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clone", type=Path)
    parser.add_argument("source", help="the folder of the modules")
    parser.add_argument("--check", required=True)
    parser.add_argument("--setup", default="true")
    parser.add_argument("--features", type=int, default=7)
    parser.add_argument("--release", type=Path, help="the `greenline` command of another installation, to run instead")
    given = parser.parse_args()
    with scratch(given.release) as project:
        subprocess.run(["git", "clone", "-q", given.clone, project.root], check=True)
        modules = sorted((project.root / given.source).rglob("*.py"))
        random.Random(0).shuffle(modules)
        edits = [edit for module in modules if (edit := sabotage(project.root, module))][: given.features]
        named = {f"F{at}": edit for at, edit in enumerate(edits)}
        branches = " ".join(f"{name}) {edit};;" for name, edit in named.items())
        agent = f"{TOUCH}; case $GREENLINE_FEATURE in {branches} esac"
        project.commit({}, [makes(name) for name in named])
        flags = ("--check", given.check, "--setup", given.setup, "--max-fixes", 0)
        project.env["GREENLINE_MAX_CONFLICTS"] = "0"
        project.run("--agent-cmd", agent, "--workers", 1, *flags, quiet=True)
        entries = project.entries()
    runs = [entry.event for entry in entries if isinstance(entry.event, Ran)]
    suite, shares = next(run.seconds for run in runs if run.command == given.check), []
    for name, edit in named.items():
        seconds = seconds_to_verdict(entries, name)
        shares += [seconds / suite] if seconds else []
        print(edit.rpartition(" ")[2], f"{seconds:.0f} s" if seconds else "broke no test")
    print(f"the suite takes {suite:.0f} s; the median share of {len(shares)} breaks is {statistics.median(shares):.2f}")


if __name__ == "__main__":
    main()
