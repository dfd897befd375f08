"""The web demo's project: a shop on PostgreSQL, whose features are proved in Chromium."""

from greenline.agent.browser import chromium
from greenline.demo.scripted import load
from greenline.errors import Refusal
from greenline.testing.script import Script


def files_and_script() -> tuple[dict[str, str], Script]:
    if not (program := chromium()):
        raise Refusal("the web demo needs Chromium or Chrome, and PostgreSQL. Install them, and run it again.")
    return load("shop.toml", CHROMIUM=program)
