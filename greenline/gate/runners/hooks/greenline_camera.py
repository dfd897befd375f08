"""Takes a screenshot and a trace of each Playwright page as its test leaves it. No failure here may touch the test."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
from typing import Any

_FOLDER = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "camera")
_MOST = 6  # of one process

_shot: list[Any] = []
_traced: list[Any] = []  # the contexts whose trace is ours


def install(api: Any) -> None:
    if os.path.isdir(_FOLDER):
        with contextlib.suppress(AttributeError):  # a release of another shape
            _watch(api._generated)


def _watch(api: Any) -> None:
    _around(api.Browser, "new_context", then=_begin_trace)
    _around(api.Browser, "new_page", then=lambda page: _begin_trace(page.context))
    _around(api.Tracing, "start", first=_give_way)
    _around(api.Page, "close", first=_shoot)
    _around(api.BrowserContext, "close", first=_finish)
    _around(api.Browser, "close", first=_finish_all)


def _around(kind: Any, method: str, first: Any = None, then: Any = None) -> None:
    """Call `first` with the object before its method runs, and `then` with the result."""
    original = getattr(kind, method)

    @functools.wraps(original)
    def watched(self: Any, *given: Any, **options: Any) -> Any:
        if first:
            with contextlib.suppress(Exception):
                first(self)
        result = original(self, *given, **options)
        if then:
            with contextlib.suppress(Exception):
                then(result)
        return result

    setattr(kind, method, watched)


def _new_file(suffix: str) -> str:
    stem = os.path.join(_FOLDER, f"{time.time_ns()}-{os.getpid()}")
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] or os.path.basename(sys.argv[0])
    with open(f"{stem}.name", "w", encoding="utf-8") as label:
        label.write(test)
    return f"{stem}.{suffix}"


def _shoot(page: Any) -> None:
    if len(_shot) < _MOST and page not in _shot and page.url != "about:blank":
        _shot.append(page)
        page.screenshot(path=_new_file("png"), timeout=10000)


def _begin_trace(context: Any) -> None:
    if len(_shot) < _MOST:
        context.tracing.start(screenshots=True, snapshots=True)
        _traced.append(context)


def _give_way(tracing: Any) -> None:
    """The project's own trace wins."""
    for context in [context for context in _traced if context.tracing is tracing]:
        _traced.remove(context)
        tracing.stop()


def _finish_all(browser: Any) -> None:
    for context in browser.contexts:
        _finish(context)


def _finish(context: Any) -> None:
    for page in context.pages:
        with contextlib.suppress(Exception):
            _shoot(page)
    if context in _traced:
        _traced.remove(context)
        context.tracing.stop(path=_new_file("zip"))
