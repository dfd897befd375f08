"""One run of a Python test runner: its line to the gate, and the watch on its code."""

from __future__ import annotations

import atexit
import os
import sys
from os import O_WRONLY, close, write  # bound now, because tests may replace them
from os import open as open_file
from types import FunctionType, TracebackType
from typing import Any

_HERE = os.path.dirname(os.path.abspath(__file__))
_ROOT = os.environ["GREENLINE_ROOT"] + os.sep
_WATCHED = ("pytest", "_pytest", "pluggy", "unittest", "greenline_run", "greenline_pytest", "greenline_unittest")
_LONGEST = 470 if sys.platform == "darwin" else 900  # characters, so that a line is written in one piece

_early: list[Run] = []
_runner_folders: list[str] = []


def _write(run: str, event: str, value: str) -> None:
    line = "\t".join([run, event, value.replace("\n", " ")[:_LONGEST]])
    pipe = open_file(_HERE + "/channel", O_WRONLY)
    write(pipe, (line + "\n").encode(errors="replace"))
    close(pipe)


class Run:
    def __init__(self, mode: str) -> None:
        self._name, self._mode, self._pid = os.urandom(12).hex(), mode, os.getpid()
        self._is_red = False
        self.exit_code = 0  # with which the runner is about to exit
        self.is_main = bool(mode)  # and not one of its workers
        self._seconds: dict[str, float] = {}
        self.send("begin")
        self.stops_early = "GREENLINE_STOP_EARLY" in os.environ
        if mode and not self.stops_early:
            atexit.register(self._mask_exit)

    def send(self, event: str, value: str = "") -> None:
        self._is_red |= event in ("failed", "broken")
        _write(self._name, event, value)

    @property
    def was_stopped(self) -> bool:
        """It was asked to stop at the first failure and met one, so the tests that did not run have not failed."""
        return self.stops_early and self._is_red

    def took(self, test: str, seconds: float) -> None:
        """Adds to the time of the test's file."""
        scope = test.partition("::")[0] + "::"
        self._seconds[scope] = self._seconds.get(scope, 0) + seconds

    def end(self, event: str = "end") -> None:
        for scope, seconds in self._seconds.items():
            self.send("took", f"{round(seconds * 1000)} {scope}")
        self.send(event)
        if self._mode:
            os.environ["GREENLINE_REPORT"] = self._mode

    def _mask_exit(self) -> None:
        """A runner with red tests exits 0, so that the steps behind it run. The gate counts it as failed."""
        if self._is_red and self.exit_code and os.getpid() == self._pid:
            self.send("masked", str(self.exit_code))
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(0)


def begin(runner: str) -> Run | None:
    """None inside another run: a runner that a test starts is that test's business."""
    if _early:
        return _early.pop()
    mode = os.environ.pop("GREENLINE_REPORT", None)
    if mode and runner in os.environ.get("GREENLINE_WITHOUT", "").split(","):
        _write("runner", "left out", runner)
        os._exit(0)
    return Run(mode) if mode else None


def begin_early(runner: str) -> None:
    _early.extend(filter(None, [begin(runner)]))


def relative(path: str) -> str:
    path = os.path.realpath(path)
    return path[len(_ROOT) :] if path.startswith(_ROOT) else path


def in_project(file: str) -> bool:
    """The runner's own files are not the project's, even in the repository in which the runner is developed."""
    if relative(file).startswith(tuple(_runner_folders)):
        return False
    return not file.startswith("<") and not os.path.isabs(relative(file)) and "-packages" + os.sep not in file


def under_test(file: str) -> bool:
    """The project's own code, tests aside."""
    parts = relative(file).lower().split(os.sep)
    of_tests = any(p.startswith(("test", "conftest")) or p.endswith(("_test.py", "_tests.py", "tests")) for p in parts)
    return in_project(file) and not of_tests


def raised_under_test(traceback: TracebackType | None) -> bool:
    """Whether the innermost of the project's frames is code under test, which has no say in skipping."""
    last = ""
    while traceback:
        file = traceback.tb_frame.f_code.co_filename
        last, traceback = (file if in_project(file) else last), traceback.tb_next
    return bool(last) and under_test(last)


class Watch:
    """Notes the runner's functions before the project's code loads, to see afterwards who replaced any."""

    def __init__(self) -> None:
        self._known: list[tuple[Any, str, Any, Any]] = []
        for name in _WATCHED:
            _runner_folders.extend(relative(path) + os.sep for path in getattr(sys.modules.get(name), "__path__", ()))
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in _WATCHED and name != "unittest.mock":
                members = list(vars(module).values())
                classes = [c for c in members if isinstance(c, type) and c.__module__ == name]
                for owner in (module, *classes):
                    for key, value in vars(owner).items():
                        if callable(value) or isinstance(value, (property, classmethod, staticmethod)):
                            self._known.append((owner, key, value, _code(value)))

    def doubts(self) -> list[str]:
        """Installed plugins and the tests themselves may patch the runner. Code under test may not."""
        found = []
        for owner, key, value, code in self._known:
            now = vars(owner).get(key)
            if now is not value or _code(now) is not code:
                source = _code(now) or _code(getattr(now, "__init__", None))
                file = source.co_filename if source else ""
                if file == "<string>" or (file and under_test(file)):
                    found.append(f"{relative(file)} replaced {owner.__name__}.{key}")
        return found + _assertions_that_hold()


def _code(value: Any) -> Any:
    if isinstance(value, (classmethod, staticmethod)):
        value = value.__func__
    elif isinstance(value, property):
        value = value.fget
    return value.__code__ if isinstance(value, FunctionType) else None


def _assertions_that_hold() -> list[str]:
    """The canary: each of these is false, so each must fail."""
    if "unittest" not in sys.modules:
        return []
    case = sys.modules["unittest"].TestCase()
    false: dict[str, tuple[Any, ...]] = {
        **dict.fromkeys(["assertEqual", "assertAlmostEqual", "assertIs", "assertGreater"], (1, 2)),
        **dict.fromkeys(["assertNotEqual", "assertLess"], (1, 1)),
        **dict.fromkeys(["assertTrue", "assertIsNone", "fail"], (0,)),
        "assertFalse": (1,),
        "assertIn": (1, []),
        "assertListEqual": ([1], [2]),
        "assertMultiLineEqual": ("a", "b"),
        "assertRaises": (ValueError, int),
    }
    return [f"a false {name} passes" for name, values in false.items() if not fails(getattr(case, name), *values)]


def fails(function: Any, *arguments: Any) -> bool:
    try:
        function(*arguments)
    except BaseException:
        return True
    return False
