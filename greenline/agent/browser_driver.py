"""Drives one page of Chromium inside an agent's sandbox, for the tool `browser`.

It runs as `browser_driver.py CHROMIUM`, and imports nothing of Greenline. Each line of input is a request in JSON,
and each line of output its answer.
"""

import base64
import contextlib
import json
import sys
from typing import Any
from urllib.parse import urljoin

from playwright.sync_api import Dialog, Error, Page, Request, sync_playwright

_ACTION_MS = 5000
_LOADING_MS = 30_000
_QUIET_MS = 100
_MOST_QUIET_WAITS = 30
_NO_CALLS_HOME = ("--disable-background-networking", "--disable-component-update")


class Driver:
    def __init__(self, page: Page) -> None:
        self._page = page
        self._events: list[str] = []
        self._pending: set[Request] = set()
        page.set_default_timeout(_ACTION_MS)
        page.set_default_navigation_timeout(_LOADING_MS)
        page.on("console", lambda said: self._note(f"console error: {said.text}" if said.type == "error" else ""))
        page.on("pageerror", lambda error: self._note(f"uncaught: {error.stack or error.message}"))
        page.on("dialog", self._accept)
        page.on("request", lambda request: self._pending.add(request))
        page.on("requestfinished", lambda request: self._pending.discard(request))
        page.on("requestfailed", lambda request: self._failed(request, request.failure))
        page.on("response", lambda got: self._failed(got.request, got.status) if got.status >= 400 else None)

    def _note(self, event: str) -> None:
        is_said_twice = event.startswith("console error: Failed to load resource")
        if event and not is_said_twice and event[:500] not in self._events:
            self._events.append(event[:500])

    def _failed(self, request: Request, why: object) -> None:
        self._pending.discard(request)
        if not request.url.endswith("/favicon.ico"):
            self._note(f"failed request: {request.method} {request.url} ({why})")

    def _accept(self, dialog: Dialog) -> None:
        self._note(f"accepted a dialog: {dialog.message}")
        dialog.accept()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        page, doing = self._page, "opening the page"
        try:
            if request["width"]:
                page.set_viewport_size({"width": request["width"], "height": 720})
            if request["url"] or page.url == "about:blank":
                page.goto(urljoin(page.url if page.url.startswith("http") else request["home"], request["url"]))
            for number, step in enumerate(request["steps"], 1):
                doing = f"step {number}"
                self._act(step["action"], step["target"], step["value"])
        except Error as error:
            self._note(f"{doing} failed, and no later step was tried: {' '.join(error.message.split())}")
        answer = {"url": page.url, "title": "", "outline": "", "screenshot": ""}
        with contextlib.suppress(Error):  # the page has crashed, or never stops loading
            self._settle()
            answer |= {"url": page.url, "title": page.title(), "outline": page.locator("body").aria_snapshot()}
            if request["screenshot"]:
                answer["screenshot"] = base64.b64encode(page.screenshot()).decode()
        events, self._events = self._events, []
        return answer | {"events": events}

    def _act(self, action: str, target: str, value: str) -> None:
        element = self._page.locator(target or "body")
        if action == "fill":
            element.fill(value)
        elif action == "select":
            element.select_option(value)
        elif action == "press":
            element.press(value)
        elif action == "hover":
            element.hover()
        elif action == "wait":
            element.first.wait_for()
        else:
            element.click()

    def _settle(self) -> None:
        """Wait for a moment without requests, so that the outline shows what the last step has brought about."""
        for _ in range(_MOST_QUIET_WAITS):
            self._page.wait_for_timeout(_QUIET_MS)
            if not self._pending:
                return
        self._pending.clear()  # they are streams


def _main(chromium: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=_NO_CALLS_HOME)
        driver = Driver(browser.new_page())
        for line in sys.stdin:
            print(json.dumps(driver.answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    try:
        _main(sys.argv[1])
    except Error as failure:
        print(failure.message)
