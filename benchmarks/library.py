"""Real code: blanks function bodies in cachetools (MIT licence), and has a scripted model put them back.

Each function is a feature. Its command names the library's own tests, and it depends on the other
blanked functions that those tests call, as a trace of the suite shows.
"""

import argparse
import ast
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

import pytest

from benchmarks.packages import unpack
from benchmarks.scratch import BRANCH, scratch
from greenline.bus.events.gate import Ran
from greenline.testing import StandIn, by_feature, call

_PYTEST = "PYTHONPATH=src python -m pytest -q"


class Function(NamedTuple):
    name: str
    path: str
    start: int  # of its body, after any docstring; lines count from 0
    end: int
    indent: int

    @property
    def stub(self) -> str:
        return f'{" " * self.indent}raise NotImplementedError("{self.name}")\n'


def functions(root: Path) -> Iterator[Function]:
    for file in sorted(root.glob("src/cachetools/*.py")):
        module = ast.parse(file.read_text())
        scopes = [("", module), *((f"{c.name}.", c) for c in module.body if isinstance(c, ast.ClassDef))]
        for prefix, scope in scopes:
            for node in scope.body:
                if isinstance(node, ast.FunctionDef) and (body := node.body[ast.get_docstring(node) is not None :]):
                    first = min(part.lineno for part in (body[0], *getattr(body[0], "decorator_list", ())))
                    path, end = str(file.relative_to(root)), node.end_lineno or 0
                    yield Function(prefix + node.name, path, first - 1, end, body[0].col_offset)


class Tracer:
    """A pytest plugin: the library's functions that each test calls. Those called on import are under ""."""

    def __init__(self, root: Path) -> None:
        self.calls: dict[str, set[tuple[str, str]]] = {"": set()}
        self._root, self._test = f"{root}/", ""

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        if event == "call":
            self.calls[self._test].add((frame.f_code.co_filename.removeprefix(self._root), frame.f_code.co_qualname))

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test = item.nodeid
        self.calls[self._test] = set()


def trace(root: Path) -> dict[str, set[tuple[str, str]]]:
    tracer = Tracer(root)
    sys.path.insert(0, str(root / "src"))
    sys.dont_write_bytecode = True
    threading.setprofile(tracer)
    sys.setprofile(tracer)
    code = pytest.main(["-qq", "-p", "no:cacheprovider", "--rootdir", str(root), str(root / "tests")], [tracer])
    sys.setprofile(None)
    if code:
        raise SystemExit("the library's own suite fails before any change")
    return tracer.calls


def choose(root: Path, count: int) -> list[tuple[Function, list[str], list[str]]]:
    """Functions with their tests and dependencies. One is taken when a test needs no other that is undecided."""
    calls = trace(root)
    named = [function for function in functions(root) if (function.path, function.name) not in calls[""]]
    known = {(f.path, f.name): f for f in named if sum(other.name == f.name for other in named) == 1}
    needs = {test: {known[c] for c in called if c in known} for test, called in calls.items() if test}
    chosen: list[tuple[Function, list[str], list[str]]] = []
    decided: set[Function] = set()
    while len(chosen) < count and (waiting := [test for test in needs if needs[test] - decided]):
        test = min(waiting, key=lambda test: len(needs[test] - decided))
        function = max(sorted(needs[test] - decided), key=lambda function: function.end - function.start)
        tests = [other for other in waiting if needs[other] == needs[test]]
        chosen.append((function, tests, [earlier.name for earlier, _, _ in chosen if earlier in needs[test]]))
        decided |= needs[test]
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--functions", type=int, default=24)
    with scratch() as project:
        unpack("cachetools==6.2.1", project.root.parent).rename(project.root)
        chosen = choose(project.root, parser.parse_args().functions)
        original = {function.path: (project.root / function.path).read_text() for function, _, _ in chosen}
        blanked = {path: text.splitlines(keepends=True) for path, text in original.items()}
        features: list[dict[str, Any]] = []
        replies = {}
        for function, tests, needs in sorted(chosen, key=lambda each: -each[0].start):
            name, path, lines = function.name, function.path, blanked[function.path]
            body, lines[function.start : function.end] = "".join(lines[function.start : function.end]), [function.stub]
            command = f"{_PYTEST} {shlex.join(tests)}"
            features.append({"id": name, "behavior": f"{name} works", "verification": command, "depends_on": needs})
            replies[name] = [call("read_file", path=path), call("edit_file", path=path, old=function.stub, new=body)]
        project.commit({path: "".join(lines) for path, lines in blanked.items()}, features)
        start = time.monotonic()
        with StandIn(by_feature(replies)) as stand_in:
            model = ("--model", "openai:scripted", "--base-url", stand_in.base_url("openai"))
            result = project.run(*model, "--workers", 8, "--flow", "direct", "--check", _PYTEST)
        seconds, suite = time.monotonic() - start, project.passes_outside(_PYTEST)
        runs = sum(isinstance(entry.event, Ran) for entry in project.entries())
        same = all(project.git("show", f"{BRANCH}:{path}") == text.strip() for path, text in original.items())
    landed = sum(feature["state"] == "passing" for feature in result["features"])
    edges = sum(len(feature["depends_on"]) for feature in features)
    print(f"{landed} of {len(features)} landed ({edges} dependencies) in {seconds:.0f} s (scripted model)")
    print(f"the verifier ran {runs} commands; the source is {'' if same else 'NOT '}the original's")
    print(f"the library's suite on the branch: {suite.stdout.strip().splitlines()[-1]}")
    if landed < len(features) or suite.returncode or not same:
        raise SystemExit(1)


if __name__ == "__main__":
    main()
