"""All that Greenline knows of each test runner, in one module for each. `runner.py` says what a module may tell."""

import re
from collections.abc import Iterator

from greenline.gate.known_runners import others
from greenline.gate.known_runners.bun import Bun
from greenline.gate.known_runners.cargo import Cargo
from greenline.gate.known_runners.cypress import Cypress
from greenline.gate.known_runners.deno import Deno
from greenline.gate.known_runners.dotnet import Dotnet
from greenline.gate.known_runners.go import Go
from greenline.gate.known_runners.jest import Jest
from greenline.gate.known_runners.mocha import Mocha
from greenline.gate.known_runners.nextest import Nextest
from greenline.gate.known_runners.node import Node
from greenline.gate.known_runners.phpunit import Phpunit
from greenline.gate.known_runners.playwright import Playwright
from greenline.gate.known_runners.pytest import Pytest
from greenline.gate.known_runners.rspec import Rspec
from greenline.gate.known_runners.runner import Runner
from greenline.gate.known_runners.unittest import Unittest
from greenline.gate.known_runners.vitest import Vitest

# Where two could run a file, the earlier one is preferred.
_PYTHON = (Pytest, Unittest)
_JAVASCRIPT = (Node, Playwright, Cypress, Vitest, Jest, Mocha, Bun, Deno)
_OTHER_LANGUAGES = (Go, Cargo, Nextest, Rspec, Phpunit, Dotnet)

RUNNERS: dict[str, Runner] = {kind.name: kind() for kind in (*_PYTHON, *_JAVASCRIPT, *_OTHER_LANGUAGES)}

# For each runner and each tool around one, the patterns of its settings' files, in the form of `.gitignore`.
SETTINGS = {name: runner.settings for name, runner in RUNNERS.items() if runner.settings} | others.SETTINGS

# Finds the name of a runner in a program's text.
MENTION = re.compile(rf"\b({'|'.join(runner.mention or runner.name for runner in RUNNERS.values())})\b")


def summaries() -> Iterator[str]:
    """The patterns of the lines in which runners sum up a run."""
    yield from (runner.summary for runner in RUNNERS.values() if runner.summary)
    yield from others.SUMMARIES
