"""Refuses work that breaks a slow check, long before that check could say so. A pass here proves nothing."""

from greenline.gate import observing
from greenline.gate.commands.splitting import without_tests
from greenline.gate.context import GateContext
from greenline.gate.judge.case import Case
from greenline.gate.judge.holding import hold_likely_tests, hold_other_steps
from greenline.gate.judge.trials import Trial
from greenline.gate.likely import likely_tests
from greenline.gate.observing import together
from greenline.gate.proof.candidate import Candidate
from greenline.gate.results import RunResult

LIKELY_TESTS_SECONDS = 30.0  # a check that takes longer is worth a short run of its likeliest tests first
_SHARE_FOR_STEPS = 0.25  # of the check's time


async def warn_early(gate: GateContext, candidate: Candidate, case: Case) -> None:
    """Raises Refuse if one of the likeliest tests fails, or a quick step beside the tests, such as a linter."""
    check = await gate.latest_check()
    if check and check.report and case.commands.check_waits and not case.kind.undoes:
        await together([_try_other_steps(gate, candidate, check), _try_likely_tests(gate, candidate, case, check)])


async def _try_likely_tests(gate: GateContext, candidate: Candidate, case: Case, check: RunResult) -> None:
    if check.seconds > LIKELY_TESTS_SECONDS and (files := await likely_tests(candidate, check)):
        await gate.decide(lambda seen: hold_likely_tests(seen, case, tuple(files), check))


async def _try_other_steps(gate: GateContext, candidate: Candidate, check: RunResult) -> None:
    """Until the steps have been timed alone, they are taken to need all the time that no test accounts for."""
    if not (command := await without_tests(candidate.new, check.command)):
        return
    seconds = gate.runner.seconds.get(command, check.seconds - sum(check.seconds_by_file.values()))
    if seconds <= max(observing.SLOW_SECONDS, check.seconds * _SHARE_FOR_STEPS):
        trial = Trial(candidate.work.commit, command, "check", candidate.feature.id)
        await gate.decide(lambda seen: hold_other_steps(seen, trial, candidate.base.commit))
