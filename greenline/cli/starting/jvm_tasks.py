"""Reads a call of Maven or Gradle in CI, and fits it to a check, which has no network.

Both tools fetch a plugin only when its task runs. So the set-up, which has the network, runs the same tasks once.
"""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

from greenline.gate.commands import programs


@dataclass(frozen=True)
class _Tool:
    tests: str  # a pattern for the tasks that run tests
    lint: str
    build: str
    skips_tests: str  # a pattern for the options that turn tests off
    value_flags: str  # the options whose value is the next word
    offline: str
    fetch: str  # the set-up, around the call


class JvmCall(NamedTuple):
    kind: Literal["build", "tests", "lint"]
    words: list[str]  # the call as the check makes it
    setup: str


_MAVEN = _Tool(
    tests="test|package|integration-test|verify",
    lint=r"[\w-]+:check",
    build="clean|validate|compile|test-compile",
    skips_tests=r"-D ?(skipTests|maven\.test\.skip)(=true)?",
    value_flags="-f --file -pl --projects -P --activate-profiles -s --settings -T --threads -D --define",
    offline="-o",
    fetch="{} -q --fail-never -Dmaven.test.failure.ignore && git clean -qfdx '*target/*'",
)
_GRADLE = _Tool(
    tests=r"([\w:-]*:)?(build|check|test|\w+Test)",
    lint=r"([\w:-]*:)?(\w+Check|detekt|lint)",
    build=r"([\w:-]*:)?(clean|assemble|classes|jar)",
    skips_tests="(-x|--exclude-task) (test|check)",
    value_flags="-x --exclude-task -p --project-dir --tests --warning-mode --console",
    offline="--no-daemon --offline --no-build-cache",
    fetch="({} --no-daemon -q --continue || true) && git clean -qfdx '*build/*'",
)
_TOOLS = {"mvn": _MAVEN, "mvnw": _MAVEN, "gradle": _GRADLE, "gradlew": _GRADLE}
_NEEDS_NETWORK = {"-U", "--update-snapshots", "--refresh-dependencies", "--scan"}


def is_jvm_tool(word: str) -> bool:
    return programs.program(word) in _TOOLS


def jvm_call(words: Sequence[str]) -> JvmCall | None:
    """Return None for another program, and for a call with a task that is not known, since that may publish."""
    launched = programs.launched(words)
    if not (tool := _TOOLS.get(programs.program(launched[0]))):
        return None
    start = words[: len(words) - len(launched) + 1]
    # Maven's `install` is `verify` and a copy into the user's own repository of packages.
    arguments = ["verify" if tool is _MAVEN and word == "install" else word for word in launched[1:]]
    arguments = [word for word in arguments if word not in _NEEDS_NETWORK]
    if not (kind := _kind(tool, arguments)):
        return None
    offline = [flag for flag in tool.offline.split() if flag not in arguments]
    return JvmCall(kind, [*start, *offline, *arguments], tool.fetch.format(shlex.join([*start, *arguments])))


def _kind(tool: _Tool, arguments: Sequence[str]) -> Literal["build", "tests", "lint"] | None:
    value_flags = tool.value_flags.split()
    tasks = [word for last, word in pairwise(["", *arguments]) if last not in value_flags and not word.startswith("-")]
    if not tasks or not all(re.fullmatch(f"{tool.tests}|{tool.lint}|{tool.build}", task) for task in tasks):
        return None
    skips_tests = re.search(f" (?:{tool.skips_tests}) ", f" {' '.join(arguments)} ")
    if not skips_tests and any(re.fullmatch(tool.tests, task) for task in tasks):
        return "tests"
    return "lint" if any(re.fullmatch(tool.lint, task) for task in tasks) else "build"
