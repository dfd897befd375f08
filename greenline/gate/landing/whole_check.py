"""What must hold before the branch moves to a commit, and the search for the car that keeps it from holding."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial

from greenline.features.feature import Feature
from greenline.features.proof import SuiteChange
from greenline.gate.context import GateContext
from greenline.gate.judge.case import Pin
from greenline.gate.judge.comparing import red_tests
from greenline.gate.judge.holding import hold_no_worse
from greenline.gate.judge.pins import require_landed_pin
from greenline.gate.judge.trials import Form, Trial
from greenline.gate.judge.verdicts import Refuse
from greenline.gate.landing.earlier import EarlierProofs
from greenline.gate.observing import together
from greenline.gate.proof.pinning import landed_pins
from greenline.gate.results import RunResult


async def require_whole_check(
    gate: GateContext,
    earlier: EarlierProofs,
    head: str,
    commit: str,
    features: Sequence[Feature],
    changes: Sequence[SuiteChange] = (),
    stumbled: set[str] | None = None,
) -> RunResult | None:
    """The check does no worse than on `head`, and the features' proofs and all pins hold. Returns the check's run.

    `changes` are what the work since `head` was allowed to do to tests.
    """

    async def check_and_proofs() -> RunResult | None:
        run = await gate.accepted_check(commit)
        if (command := gate.settings.check) and run is None:
            trial, base = Trial(commit, command, "check"), Trial(head, command, "check")
            run = await gate.decide(
                partial(hold_no_worse, trial=trial, base=base, reason="check", changes=changes), stumbled
            )
        await earlier.require(gate, head, commit, features, run, changes, stumbled)
        return run

    async def pinned(pin: Pin) -> None:
        released = {test for change in changes for test in change.released}
        await gate.decide(partial(require_landed_pin, pin=pin, head=head, commit=commit, released=released))

    pins = await landed_pins(gate, commit)
    if gate.settings.check and (aids := tuple(path for change in changes for path in change.may_aid)):
        pins.append(Pin("landed", gate.settings.check, (Form(head, aids),)))
    check, *_ = await together([check_and_proofs(), *map(pinned, pins)])
    return check


async def find_culprit(
    gate: GateContext, commits: Sequence[str], refusal: Refuse, require: Callable[[int], Awaitable[object]]
) -> tuple[int, Refuse]:
    """Return the place of the first commit that fails, and its refusal.

    `commits` begin with the branch's head, and the last one has met `refusal`. `require` checks the one at a place.
    """
    if len(commits) > 2 and (found := await _by_failing_tests(gate, commits, refusal)):
        return found
    good, bad = 0, len(commits) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            await require(middle)
            good = middle
        except Refuse as earlier:
            bad, refusal = middle, earlier
    return bad, refusal


async def _by_failing_tests(gate: GateContext, commits: Sequence[str], refusal: Refuse) -> tuple[int, Refuse] | None:
    """Bisect with the failing tests alone. That finds nothing where they fail only beside the others."""
    run = refusal.run
    if not (run and run.command == gate.settings.check and refusal.reason == "check"):
        return None
    if not (failing := tuple(sorted(refusal.failing & red_tests(run)))):
        return None

    def alone(at: int) -> Trial:
        return Trial(commits[at], run.command, "check", only=failing)

    good, bad = 0, len(commits) - 1
    while bad - good > 1:
        middle = (good + bad) // 2
        fails = any(map((await gate.run(alone(middle))).fails, failing))
        good, bad = (good, middle) if fails else (middle, bad)
    if red_tests(await gate.run(alone(good))):
        return None
    try:
        await gate.decide(partial(hold_no_worse, trial=alone(bad), base=alone(good), reason="check", may_vanish=True))
    except Refuse as confirmed:
        return bad, confirmed
    return None
