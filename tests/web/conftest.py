import contextlib
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from greenline.testing import StandIn, call, say
from tests.project import need
from tests.web.served import Held, Served


@pytest.fixture
def service(tmp_path):
    served = Served(tmp_path / "state")
    yield served
    served.stop()


@pytest.fixture
def model():
    """Makes a stand-in whose developer writes ID.txt, once a test lets the named features go."""

    def write_it(seen):
        return say("Done.") if seen.turn else call("write_file", path=f"{seen.feature}.txt", content="done\n")

    with contextlib.ExitStack() as stack:

        def make(*held, script=write_it):
            hold = Held(script, *held)
            stand_in = stack.enter_context(StandIn(hold))
            stack.callback(hold.let_go)
            hold.stand_in = stand_in
            hold.settings = {"model": "openai:scripted", "base_url": stand_in.base_url("openai"), "flow": "direct"}
            return hold

        yield make


# Chromium calls home by itself, so it gets no proxy and no name to resolve. It still probes for a route to
# one public IPv6 address; only a network namespace (`unshare -n`) keeps that on this machine.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]

expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    need("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def page(browser):
    """A test fails if a script throws, or does anything that the content security policy forbids."""
    with browser.new_context(viewport={"width": 1400, "height": 900}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
    assert faults == []
