"""Runs the whole check on a train, and finds the car that keeps it from passing."""

from collections.abc import Sequence
from functools import partial

from greenline.gate.commands.splitting import without_tests
from greenline.gate.context import GateContext
from greenline.gate.judge import stumble_line
from greenline.gate.judge.comparing import red_tests
from greenline.gate.judge.holding import hold_no_worse
from greenline.gate.judge.trials import Trial
from greenline.gate.judge.verdicts import Findings, Refuse
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.landing.riders import Rider, changes_of, standing_after
from greenline.gate.landing.whole_check import require_whole_check
from greenline.gate.outcomes import review_lines
from greenline.git.tree import Tree


async def check_train(
    gate: GateContext, earlier: EarlierProofs, head: str, riders: Sequence[Rider], record: str | None
) -> Rider | None:
    """Return the rider that is to blame, with its refusal on its ticket, or None if the train may land.

    With `record`, the check runs on that commit. If it fails there and no rider explains that, the record stays behind.
    """
    commits = [head, *(rider.commit for rider in riders)]
    try:
        await _require(gate, earlier, head, riders, record)
        return None
    except Refuse as failed:
        refusal = failed
    found = await _by_what_fails(gate, commits, refusal) if record or len(riders) > 1 else None
    if record and not found:
        return await check_train(gate, earlier, head, riders, None)
    place, own = found or await _by_whole_check(gate, earlier, head, riders, refusal)
    culprit = riders[place - 1]
    if culprit.is_arriving:  # it has passed the same check, so the fault lies behind it
        culprit, own = riders[-1], refusal
    culprit.ticket.objection = own
    return culprit


async def _require(
    gate: GateContext, earlier: EarlierProofs, head: str, riders: Sequence[Rider], record: str | None = None
) -> None:
    last, stumbled = riders[-1], set[str]()
    proofs = {name: each.but(proof=each.standing_proof) for name, each in standing_after(gate, riders).items()}
    if last.at_tip:
        proofs[last.id] = last.feature.but(proof=last.at_tip)
    elif not record:
        proofs.pop(last.id, None)  # it has shown its own proof on this very tree
    commit, features = record or last.commit, list(proofs.values())
    last.check = await require_whole_check(gate, earlier, head, commit, features, changes_of(riders), stumbled)
    last.record = record
    last.review = review_lines(Findings(review=list(map(stumble_line, sorted(stumbled)))), last.review)


async def _by_whole_check(
    gate: GateContext, earlier: EarlierProofs, head: str, riders: Sequence[Rider], refusal: Refuse
) -> tuple[int, Refuse]:
    """Return how many riders it takes to fail, and the refusal there."""
    good, bad = 0, len(riders)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            await _require(gate, earlier, head, riders[:middle])
            good = middle
        except Refuse as sooner:
            bad, refusal = middle, sooner
    return bad, refusal


async def _by_what_fails(gate: GateContext, commits: Sequence[str], refusal: Refuse) -> tuple[int, Refuse] | None:
    """Bisect with the failing tests alone, or with no test if another step fails.

    That finds nothing where they fail only beside the others.
    """
    run = refusal.run
    if not (run and run.command == gate.settings.check and refusal.reason == "check"):
        return None
    tests = tuple(sorted(refusal.failing & red_tests(run)))
    command = run.command if tests else await without_tests(await Tree.at(gate.store, commits[-1]), run.command)
    if not command:
        return None

    def alone(at: int) -> Trial:
        return Trial(commits[at], command, "check", only=tests)

    async def fails(at: int) -> bool:
        return any(map((await gate.run(alone(at))).fails, tests or refusal.failing))

    good, bad = 0, len(commits) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if await fails(middle) else (middle, bad)
    if red_tests(await gate.run(alone(good))) or await fails(good):
        return None
    try:
        await gate.decide(partial(hold_no_worse, trial=alone(bad), base=alone(good), reason="check", may_vanish=True))
    except Refuse as confirmed:
        return bad, confirmed
    return None
