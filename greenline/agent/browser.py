"""The tool `browser`: one page of the user's Chromium, which lasts for an agent's turn in the workspace's sandbox."""

import asyncio
import base64
import contextlib
import json
import os
import re
import shlex
import shutil
import sys
from glob import glob
from pathlib import Path
from typing import Any, Literal
from weakref import WeakKeyDictionary

from pydantic import BaseModel

from greenline.agent.job import Job
from greenline.agent.text import paragraphs
from greenline.agent.tool import Output, Tool, ToolFailed
from greenline.models.pictures import scaled
from greenline.sandbox.process import clip
from greenline.sandbox.session import Session, Streams
from greenline.settings import Settings
from greenline.workspace.running_app import RunningApp

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_PLACES = (
    "~/.cache/ms-playwright/chromium-*/chrome-linux*/chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_SHOWS_A_PAGE = re.compile(r"(^|/)(playwright|cypress)\.config\.\w+$|^((?!docs?/)[^/]+/)?index\.html$")
_OUTLINE_CHARACTERS = 12_000
_MOST_EVENTS = 20
_ANSWER_SECONDS = 180

_drivers: WeakKeyDictionary[Session, tuple[Streams, contextlib.AsyncExitStack]] = WeakKeyDictionary()


class Step(BaseModel):
    action: Literal["click", "fill", "select", "press", "hover", "wait"]
    target: str = ""
    value: str = ""


def chromium() -> str | None:
    installed = (shutil.which(name) for name in _PROGRAMS)
    elsewhere = (file for place in _PLACES for file in sorted(glob(os.path.expanduser(place)), reverse=True))
    return next(filter(None, installed), None) or next(elsewhere, None)


def home_page(settings: Settings) -> str | None:
    """Return the address of the last service that speaks HTTP, since a front end comes after what it calls."""
    addresses = [service.address or "" for service in settings.services.values()]
    found = [match[0] for address in addresses if (match := re.match(r"https?://[^/]+", address))]
    return f"{found[-1]}/" if found else None


async def has_page(job: Job) -> bool:
    """The answer is the same for a whole batch, so that its prompts share a cache."""
    files = await job.store.files((job.view.first_base or job.base).commit)
    return bool(home_page(job.view.settings)) or any(map(_SHOWS_A_PAGE.search, files))


@Tool
async def browser(
    job: Job, url: str = "", steps: tuple[Step, ...] = (), screenshot: bool = False, width: int = 0
) -> Output:
    """Open `url` (a path will do) or stay on the page, do the steps, and get its outline, errors and failed requests.

    A step's target is a Playwright selector, such as role=button[name="Add"], text=Total or #cart.
    The page does not reload by itself. Ask for a screenshot only to judge looks. `width` is the window's, in pixels.
    """
    app, notes = await (await job.workspace()).agents_app()
    home = home_page(job.view.settings)
    if not (home or url.startswith("http") or app.session in _drivers):
        raise ToolFailed("start the app in the background with execute_code, and give its whole address as `url`")
    asked = {"url": url, "home": home or "", "screenshot": screenshot, "width": width}
    async with job.busy(f"the browser {url}"[:200]):
        answer = await _ask(app, asked | {"steps": [step.model_dump() for step in steps]})
    events = "\n".join(answer["events"][:_MOST_EVENTS]) or "No console error and no failed request."
    server_failed = re.search(r"\(5\d\d\)|ERR_(CONNECTION|EMPTY)", events)
    text = paragraphs(
        f"{notes}{answer['title']} ({answer['url']})",
        events,
        "\n".join(app.services.complaints()) if server_failed else "",
        clip(answer["outline"], _OUTLINE_CHARACTERS) or "The page shows nothing.",
    )
    pictures = [await asyncio.to_thread(scaled, base64.b64decode(answer["screenshot"]))] if answer["screenshot"] else []
    return Output(text, tuple(pictures))


async def _ask(app: RunningApp, request: dict[str, Any]) -> dict[str, Any]:
    """A driver that fails is ended, and the next call starts another."""
    if app.session not in _drivers:
        source = Path(__file__).with_name("browser_driver.py").read_text()
        command = shlex.join([sys.executable, "-I", "-c", source, chromium() or "chromium"])
        held = await app.held.enter_async_context(contextlib.AsyncExitStack())
        _drivers[app.session] = await held.enter_async_context(app.session.talking_to(f"exec {command}")), held
    (reader, writer), held = _drivers[app.session]
    writer.write(json.dumps(request).encode() + b"\n")
    said = ""
    with contextlib.suppress(OSError):  # a timeout is one too
        async with asyncio.timeout(_ANSWER_SECONDS):
            async for line in reader:
                if line.startswith(b'{"url"'):
                    return dict(json.loads(line))
                said += line.decode(errors="replace")
    del _drivers[app.session]
    await held.aclose()
    raise ToolFailed(f"the browser has stopped answering, and its page is lost. {clip(said.strip(), 2000)}".strip())
