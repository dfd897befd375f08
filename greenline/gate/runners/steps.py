"""Follows the steps of a command's chain while it runs, so that none hides behind a red test.

Two things keep a chain going. A hooked runner with red tests exits 0 and says so on the channel, which works at any
depth of make files and scripts. And in the command's own text, a step that runs tests never stops the steps behind it.
The exit code that the command would have had is put together afterwards.
"""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from greenline.gate.commands import shell
from greenline.gate.results import Report, Step
from greenline.gate.runners import channel
from greenline.gate.runners.junit import Written

_MARK = re.compile(r"\x1e(\d+)\x1e")
_KEPT_OUTPUT = 2000

# Both functions hand on the exit code of what came before them. `&& :` keeps that from ending a shell with `set -e`.
FUNCTIONS = (
    "_greenline_begin() { local code=$?; : >|\"$GREENLINE_HOOKS/step-$1\"; printf '\\036%s\\036' $1;"
    " printf 'step\\t%s\\t\\n' $1 >>\"$GREENLINE_HOOKS/channel\"; return $code; }; "
    "_greenline_end() { local code=$?;"
    " printf 'step\\t%s\\t%s\\n' $1 $code >>\"$GREENLINE_HOOKS/channel\"; return ${2:-$code}; }; "
)


class Outcome(NamedTuple):
    steps: tuple[Step, ...]
    exit_code: int  # of the command as the user wrote it


def without_marks(output: str) -> str:
    return _MARK.sub("", output)


class Chain:
    def __init__(self, command: str, tests_at: Collection[int], go_on: bool = True) -> None:
        """`tests_at` holds the offsets of the simple commands that are known to lead to a test runner."""
        self._command, self._links = command, shell.chain(command)
        self._go_on = go_on
        self._runs_tests = [any(link.start <= at < link.end for at in tests_at) for link in self._links]

    def marked(self) -> str:
        """The command with a mark before and after each step. It needs `FUNCTIONS`, and keeps its line numbers."""
        if len(self._links) == 1:
            return self._command
        source, parts, end = shell.encoded(self._command), [], 0
        for at, link in enumerate(self._links):
            status = " 0" if self._goes_on_after(at) else ""
            parts.append(shell.decoded(source[end : link.start]))
            parts.append(f"{{ _greenline_begin {at} && :; {link.text}; _greenline_end {at}{status} && :; }}")
            end = link.end
        return "".join(parts) + shell.decoded(source[end:])

    def outcome(self, code: int, output: str, heard: Sequence["Told"], marks: channel.Marks) -> Outcome:
        """`code` and `output` are those of the marked command."""
        started = [at for at in range(len(self._links)) if at in marks] or [0]
        outputs = _outputs(output)
        steps, exit_code = [], 0
        for at in started:
            is_last = at == started[-1]
            # A step has no end mark if it ended its shell. If the command went on, that was no failure.
            own_code = marks.get(at) or (code if is_last else 0)
            told = [each for each in heard if each.step == at or (each.step not in started and is_last)]
            masked = max((each.masked for each in told), default=0)
            counts = self._links[at].decides or (is_last and code != 0)
            steps.append(
                Step(
                    command=self._links[at].text,
                    exit_code=own_code or masked,
                    runs_tests=self._runs_tests[at] or bool(told),
                    output=outputs.get(at, "").strip()[-_KEPT_OUTPUT:],
                    at_fault=counts and _is_unexplained(own_code, told),
                )
            )
            if counts or (masked and any(each.report.red for each in told)):
                exit_code = exit_code or own_code or masked
        # A run that was cut off keeps the code that says so.
        return Outcome(tuple(steps), code if code and not marks.get(started[-1]) else exit_code or code)

    def step_of(self, written: Written, hooks: Path) -> int:
        """The step during which a runner wrote its report."""
        marks = ((at, hooks / f"step-{at}") for at in range(len(self._links)))
        return max((at for at, mark in marks if mark.exists() and mark.stat().st_mtime_ns < written.at_ns), default=0)

    def _goes_on_after(self, at: int) -> bool:
        return self._go_on and self._runs_tests[at] and self._links[at].decides and at < len(self._links) - 1


class Told(NamedTuple):
    """What one runner said during a step."""

    step: int
    report: Report
    masked: int = 0  # the exit code that its hook replaced with 0
    can_mask: bool = True


def _is_unexplained(own_code: int, told: Sequence[Told]) -> bool:
    """Whether a step failed for a reason other than the red tests that were reported during it."""
    red = [each for each in told if each.report.red]
    masked = any(each.masked for each in told)
    if not red:
        return bool(own_code or masked)
    return bool(own_code) and masked and all(each.can_mask for each in red)


def _outputs(output: str) -> dict[int, str]:
    first, *rest = _MARK.split(output)
    return {0: first} | {int(at): text for at, text in zip(rest[::2], rest[1::2], strict=True)}
