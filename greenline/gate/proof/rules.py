"""Judgements over results. Nothing here runs a command."""

from greenline.bus.dossier import Dossier
from greenline.bus.events.task import Outcome
from greenline.errors import named
from greenline.features.proof import Proof
from greenline.gate.results import RunResult
from greenline.sandbox.process import clip

_SHOWN_OUTPUT = 6000


class Rejected(Exception):
    """A candidate goes back. `reason` is one of a few fixed words, and `summary` is one line."""

    def __init__(self, reason: str, summary: str, result: RunResult | None = None) -> None:
        super().__init__(summary)
        self.reason, self.summary, self.result = reason, summary, result
        self.besides = ""  # what else the developer should know

    @property
    def feedback(self) -> str:
        return "\n\n".join(filter(None, [self.summary, quoted(self.result) if self.result else "", self.besides]))

    def outcome(self, dossier: Dossier, name: str = "fail") -> Outcome:
        return Outcome(name, dossier.but(feedback=self.feedback), self.summary, self.reason)


def no_test_written() -> Rejected:
    refusal = Rejected("no-test", "no test was written")
    refusal.besides = "Write one in a test file, and give the command that runs it."
    return refusal


def quoted(result: RunResult) -> str:
    return f"$ {result.command}\n{clip(result.output.strip(), _SHOWN_OUTPUT)}"


def proof_of(result: RunResult, origin: str, tests: set[str] | None = None, shared: bool = False) -> Proof:
    names = tuple(sorted(result.passed if tests is None else tests))
    kind = "tests" if result.report else "exit-code"
    fields = {"kind": kind, "origin": origin, "command": result.command, "tests": names, "shared": shared}
    return Proof.model_validate(fields)


def require_trusted(result: RunResult) -> None:
    if result.report and result.report.doubts:
        why = f"under `{result.command}`, the test runner or its assertions were tampered with"
        raise Rejected("tampered", f"{why}: {named(result.report.doubts)}", result)


def require_green(result: RunResult) -> None:
    require_trusted(result)
    if result.exit_code:
        raise Rejected("command", f"`{result.command}` fails (exit {result.exit_code})", result)
    if result.report and not result.green:
        failed = result.report.having("failed")
        what = "the run ended before its tests did" if result.report.broken else "no test ran and passed"
        what = f"these tests did not pass: {named(failed)}" if failed else what
        raise Rejected("tests", f"`{result.command}` exits 0, but {what}", result)


def require_proof(proof: Proof, result: RunResult) -> None:
    """The proof holds in this run of its command."""
    (require_trusted if proof.shared else require_green)(result)
    if absent := set(proof.tests) - result.passed:
        raise Rejected("tests", f"these tests must run and pass: {named(absent)}", result)


def require_no_loss(before: RunResult, after: RunResult, reason: str, may_vanish: bool = False) -> None:
    """Nothing that was green fails or vanishes. Tests that were red may stay red."""
    command, was, now = f"`{after.command}`", before.report, after.report
    if not (was and was.doubts):
        require_trusted(after)
    lost = before.passed - after.passed
    if failing := {test for test in lost if now and now.is_red(test)}:
        verb = "fail" if now and failing & now.tests.keys() else "cannot load or finish"
        raise Rejected(reason, f"in {command}, tests that passed now {verb}: {named(failing)}", after)
    if lost and not may_vanish:
        raise Rejected(reason, f"in {command}, tests that passed are gone or skipped: {named(lost)}", after)
    if was and (was.tests or (was.broken and not was.missing)) and not (now and (now.tests or now.broken)):
        raise Rejected(reason, f"{command} no longer runs any test", after)
    if after.green:
        return
    if before.green or not (was and now and now.awaits_work):
        why = f"fails (exit {after.exit_code})" if after.exit_code else "exits 0, but its report shows no clean pass"
        raise Rejected(reason, f"{command} {why}", after)
    if new := {test for test in (*now.having("failed"), *now.broken) if not was.is_red(test)}:
        raise Rejected(reason, f"in {command}, new failures appear: {named({t or 'the run' for t in new})}", after)


def turned_green(before: RunResult, after: RunResult) -> set[str]:
    """Tests that pass now, and before failed, were skipped or could not be reached."""
    was = before.report
    if was is None or not (was.tests or was.broken):
        return after.passed if before.exit_code else set()
    return {test for test in after.passed if was.is_red(test) or was.tests.get(test) == "skipped"}


def require_all_turned(before: RunResult, after: RunResult) -> None:
    """Each red test is there and green, and whatever could not load has a passing test."""
    if before.report is None:
        return
    absent = before.report.having("failed") - after.passed
    absent |= {part for part in before.report.broken if not any(test.startswith(part) for test in after.passed)}
    if absent:
        names = {name.removesuffix("::") or "the whole run" for name in absent}
        raise Rejected("tests", f"these tests were red, and must run and pass: {named(names)}", after)


def require_unaided(bare: RunResult, after: RunResult, excused: set[str]) -> None:
    """Old tests owe nothing to new test files, which can patch the code or stand in for it. `bare` lacks those."""
    report, passed = bare.report, after.passed - excused
    if report and (aided := {t for t in passed if report.is_red(t) or report.tests.get(t) == "skipped"}):
        why = f"these tests pass only with the test code that you added, and must pass without it: {named(aided)}"
        raise Rejected("tests", why, bare)
