"""Tells a run that the machine spoiled from one that the code failed."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from greenline.errors import Refusal
from greenline.gate.commands.trace import trace
from greenline.gate.results import Fault, RunResult
from greenline.git.tree import Tree
from greenline.sandbox.process import OUT_OF_MEMORY, TIMED_OUT
from greenline.settings import Settings

IsInstalled = Callable[[str], Awaitable[bool]]

FULL_BYTES = 2**20
_SHORT_BYTES = 2**30  # a command may fill this much and free it again between two looks at the disk
_NO_ROOM = re.compile(r"No space left on device|Dis[kc] quota exceeded|\bENOSPC\b|database or disk is full", re.I)
_STARVED = re.compile(r"Cannot allocate memory|Too many open files|fork: (retry: )?Resource temporarily unavailable")
_NOT_FOUND = re.compile(
    r"""(?: (?::\ (?:line\ )?\d+|sh):\ (?P<shell>[\w.+/-]+):\ (?:command\ )?not\ found
          | ^g?make(?:\[\d+\])?:\ (?P<made>[\w.+/-]+):\ No\ such\ file.*\n.*Error\ 127
          | ^(?:/usr/bin/)?env:\ \W?(?P<started>[\w.+/-]+)\W?:\ No\ such\ file.*
          | ^\S*python[\d.]*:\ No\ module\ named\ (?P<module>pytest|coverage|tox|nox|mypy|ruff|flake8) )$""",
    re.X | re.M,
)
_ERROR = re.compile(r"(E +)?[\w.]*(Error|Exception)\b")
_CURES = {
    "setup": "Mend the set-up or the network",
    "service": "See `greenline doctor` for its log, mend that",
    "disk": "Make room",
    "tool": "Install it or add it to the set-up",
    "limit": "Make it end by itself within `command_timeout` and `memory_mb`",
}


class Inconclusive(Refusal):
    """A fault that lasts. It pauses the batch, or blocks `feature` alone if the cause is that one's own command."""

    def __init__(self, why: str, result: RunResult | None = None, feature: str | None = None) -> None:
        super().__init__(why)
        self.result, self.feature = result, feature

    @classmethod
    def of(cls, result: RunResult, feature: str | None = None) -> "Inconclusive":
        assert result.fault
        what = f"`{result.command[:200]}`" if result.command else "a holdout command"
        cure = _CURES.get(result.fault.kind, "Mend that")
        return cls(f"{what} {result.fault.text}. {cure}, and {'retry' if feature else 'run again'}.", result, feature)

    @classmethod
    def changed(cls, what: str, result: RunResult) -> "Inconclusive":
        said = [line.strip() for line in result.output.splitlines() if _ERROR.match(line)] or [result.last_line]
        return cls(
            f"{what} passed on this same code before, and fails now: {said[-1][:200]}\n"
            "So the environment has changed (a variable, a service, a tool), and no agent was asked to mend it. "
            "Put it back and run again.",
            result,
        )


class Room(NamedTuple):
    """The free bytes on a workspace's disk."""

    before: int
    least: int


async def fault_of(
    result: RunResult, tree: Tree, settings: Settings, room: Room, is_installed: IsInstalled
) -> Fault | None:
    if result.green:
        return None
    output, report = result.output, result.report
    if room.least < FULL_BYTES or (room.least < _SHORT_BYTES and _NO_ROOM.search(output)):
        ample = room.before > 4 * _SHORT_BYTES
        return Fault(kind="limit" if ample else "disk", text="ran out of room: No space left on device")
    if output.startswith("bwrap: "):
        return Fault(kind="machine", text=f"cannot start in the sandbox: {result.last_line}")
    if limit := _limit_met(result, settings):
        in_a_test = report and any(part.partition("::")[0] not in tree.files for part in report.broken)
        return Fault(kind="suspected" if in_a_test else "limit", text=limit)
    if found := _NO_ROOM.search(output) or _STARVED.search(output):
        return Fault(kind="suspected", text=f"says: {found[0]}")
    return None if report and report.red else await _missing_tool(result, tree, is_installed)


def _limit_met(result: RunResult, settings: Settings) -> str | None:
    if result.exit_code == TIMED_OUT and result.seconds >= settings.command_timeout:
        return f"never ends: it was stopped after {settings.command_timeout:g} s"
    if result.exit_code in (OUT_OF_MEMORY, -9):
        if result.output.endswith(" processes]"):
            return f"was stopped at {settings.max_processes} processes (the setting max_processes)"
        return f"was killed, as for lack of memory (the limit is {settings.memory_mb} MB)"
    return None


async def _missing_tool(result: RunResult, tree: Tree, is_installed: IsInstalled) -> Fault | None:
    """Find a program that the way to the tests asks for, and that no file of the repository could be.

    A message only names the suspect. It is looked for here, and the caller then tries the command on the base.
    """
    for match in _NOT_FOUND.finditer(result.output):
        name = match[match.lastgroup or 0]
        if "/" not in name and await asks_for(tree, result.command, name):
            has_own_path = "PATH" in (await trace(tree, result.command)).variables
            is_there = has_own_path or (not match["module"] and await is_installed(name))
            text = f"needs `{name}`, which is not installed"
            return Fault(kind="suspected" if is_there else "tool", text=text, tool=name)
    return None


async def asks_for(tree: Tree, command: str, tool: str) -> bool:
    """Whether the command names the program, or a make file or a script on its way to the tests does."""
    traced = await trace(tree, command)
    way = [command, *[await tree.text(path) for path in {*traced.judges, *dict(traced.scripts)}]]
    return any(tool in re.findall(r"[\w.+-]+", text) for text in way)
