"""Judgements over results. Nothing here runs a command."""

from collections.abc import Collection

from greenline.features.feature import Proof
from greenline.gate.report import Result
from greenline.workspace.process import clip

_SHOWN_OUTPUT = 6000


class Refused(Exception):
    """A candidate goes back. `reason` is one of a few fixed words, and `summary` is one line."""

    def __init__(self, reason: str, summary: str, result: Result | None = None) -> None:
        super().__init__(summary)
        self.reason, self.summary, self.result = reason, summary, result

    @property
    def feedback(self) -> str:
        if self.result is None:
            return self.summary
        return f"{self.summary}\n\n$ {self.result.command}\n{clip(self.result.output.strip(), _SHOWN_OUTPUT)}"


def named(things: Collection[str]) -> str:
    first = sorted(things)[:3]
    return ", ".join(first) + (f" and {len(things) - 3} more" if len(things) > 3 else "")


def require_proof(proof: Proof, result: Result) -> None:
    """The proof holds in this run of its command."""
    if not proof.shared and result.exit_code:
        raise Refused("command", f"`{proof.command}` fails (exit {result.exit_code})", result)
    if absent := set(proof.tests) - result.passed:
        raise Refused("tests", f"these tests must run and pass: {named(absent)}", result)
    if not proof.shared and not result.green:
        raise Refused("tests", f"`{proof.command}` exits 0, but its report shows no clean pass", result)


def require_no_loss(before: Result, after: Result, reason: str) -> None:
    """Nothing that was green fails or vanishes. Tests that were red may stay red."""
    command = f"`{after.command}`"
    if lost := before.passed - after.passed:
        raise Refused(reason, f"in {command}, tests that passed now fail or are gone: {named(lost)}", after)
    if after.green:
        return
    if before.green or not (before.report and after.report) or not (after.report.red or after.report.missing):
        raise Refused(reason, f"{command} fails (exit {after.exit_code})", after)
    failing = after.report.having("failed") | set(after.report.broken)
    if new := {test for test in failing if not before.report.is_red(test)}:
        raise Refused(reason, f"in {command}, new failures appear: {named(new)}", after)


def turned_green(before: Result, after: Result) -> set[str]:
    """Tests that pass now, and failed or could not load before."""
    return {test for test in after.passed if before.report is None or before.report.is_red(test)}


def require_all_turned(before: Result, after: Result) -> None:
    """Each red test is there and green, and each file that could not load has a passing test."""
    if before.report is None:
        return
    absent = before.report.having("failed") - after.passed
    absent |= {path for path in before.report.broken if not any(t.startswith(path) for t in after.passed)}
    if absent:
        raise Refused("tests", f"these tests were red, and must run and pass: {named(absent)}", after)
