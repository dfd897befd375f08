"""A plugin for the project's own pytest, which reports each test's outcome."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F")

_runs: Any = sys.modules["greenline_run"]
_FALLBACK = re.compile(r"--continue-on-collection-errors --junitxml=.*?pytest\.xml'? ")


def install(config_module: Any) -> None:
    config_module.default_plugins = (*config_module.default_plugins, __name__)
    if "PYTEST_ADDOPTS" in os.environ:
        os.environ["PYTEST_ADDOPTS"] = _FALLBACK.sub("", os.environ["PYTEST_ADDOPTS"])


def pytest_plugin_registered(plugin: Any, manager: Any) -> None:
    """This module is registered before any plugin or conftest of the project has loaded."""
    if plugin is not sys.modules[__name__]:
        return
    run = _runs.begin("pytest")
    if run or "PYTEST_XDIST_WORKER" in os.environ or sys.argv[0] == "-c":
        manager.register(_Reporter(run))


def _hook(**options: bool) -> Callable[[F], F]:
    """What `pytest.hookimpl` does. This module loads while pytest is still being imported."""

    def mark(function: F) -> F:
        vars(function)["pytest_impl"] = options
        return function

    return mark


def pytest_addoption(parser: Any) -> None:
    parser.addoption("--greenline-share", metavar="NUMBER/COUNT", help="run only one share of the files of tests")


@_hook(hookwrapper=True)
def pytest_collection_modifyitems(config: Any, items: list[Any]) -> Any:
    """The files are dealt out by name, so every share deals alike. One that would be empty repeats the last file."""
    yield
    share = config.getoption("greenline_share")
    if share:
        number, count = map(int, share.split("/"))
        files = sorted({item.nodeid.partition("::")[0] for item in items})
        own = set(files[number - 1 :: count] or files[-1:])
        items[:] = [item for item in items if item.nodeid.partition("::")[0] in own]


def _canary() -> None:
    raise AssertionError("this test must fail")


class _Reporter:
    """Without a run, it waits to see whether it is in one of xdist's workers, where the tests really run."""

    def __init__(self, run: Any) -> None:
        self._run, self._watch = run, _runs.Watch()
        self._root, self._finished, self._broken = "", False, False
        self._unfinished: set[str] = set()

    @_hook(hookwrapper=True)
    def pytest_cmdline_parse(self) -> Any:
        error = (yield).excinfo
        if self._run and error and error[0].__name__ == "UsageError":
            self._run.end("withdrawn")

    @_hook(hookwrapper=True)
    def pytest_cmdline_main(self, config: Any) -> Any:
        self._root = str(getattr(config, "rootpath", None) or config.rootdir)
        if getattr(config, "workerinput", {}).get(__name__):
            self._run = _runs.Run("")
        if self._run and not self._run.stops_early:  # one red test must not hide the others
            config.option.continue_on_collection_errors, config.option.maxfail = True, 0
        yield
        if self._run and (config.option.help or config.option.version or config.option.collectonly):
            self._run.end("withdrawn")
        elif self._run and self._finished:
            self._run.end()

    @_hook(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[__name__] = bool(self._run)

    @_hook(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._unfinished.update(ids)

    def pytest_collection_finish(self, session: Any) -> None:
        if not hasattr(session.config, "workerinput"):
            self._unfinished.update(item.nodeid for item in session.items)

    def pytest_collectreport(self, report: Any) -> None:
        if self._run and report.nodeid.endswith(".py"):  # so that a file is known even if none of its tests runs
            self._run.took(self._id(report.nodeid), 0)
        if self._run and report.failed:
            name = self._id(report.nodeid)
            self._broken = True
            self._run.send("broken", name + "::" if name.endswith(".py") else name)
        elif self._run and report.skipped:
            self._run.send("skipped", self._id(report.nodeid) + "::")

    @_hook(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: Any) -> Any:
        raised = call.excinfo
        report = (yield).get_result()
        dodged = raised and raised.typename in ("Skipped", "SkipTest", "XFailed") and _runs.raised_under_test(raised.tb)
        if self._run and report.skipped and dodged:
            self._run.send("failed", self._id(report.nodeid))

    def pytest_runtest_logreport(self, report: Any) -> None:
        decides = report.failed or (not hasattr(report, "context") and (report.when == "call" or report.skipped))
        if self._run and self._run.is_main:
            self._run.took(self._id(report.nodeid), getattr(report, "duration", 0))
        if self._run and decides:
            self._unfinished.discard(report.nodeid)
            self._run.send(report.outcome, self._id(report.nodeid))

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if not self._run:
            return
        self._run.exit_code = int(exitstatus)
        if exitstatus in (4, 5) and not self._broken:
            self._run.send("missing")
        for test in () if self._run.was_stopped else self._unfinished:
            self._run.send("failed", self._id(test))
        for doubt in (*self._watch.doubts(), *_canary_doubts(session)):
            self._run.send("doubt", doubt)
        self._finished = True

    def _id(self, nodeid: str) -> str:
        """From the repository's root, wherever pytest takes its own to be."""
        path, mark, name = nodeid.partition("::")
        file = _runs.relative(os.path.join(self._root, path))
        return ("" if os.path.isabs(file) else file) + mark + name


def _canary_doubts(session: Any) -> list[str]:
    """Puts a failing test through the runner's own hooks, unseen by its output."""
    import pytest
    from _pytest.runner import CallInfo

    def raises_nothing() -> None:
        with pytest.raises(ValueError):
            pass

    try:
        item = pytest.Function.from_parent(session, name="canary", callobj=_canary)
        call = CallInfo.from_call(item.runtest, "call")
        held = not call.excinfo or not item.ihook.pytest_runtest_makereport(item=item, call=call).failed
    except Exception:  # a plugin that cannot handle a test without a file
        held = False
    held = held or not _runs.fails(raises_nothing) or pytest.approx(2) == 1
    return ["a test that must fail passes"] if held else []
