"""What must hold before the branch moves to a commit."""

from collections.abc import Sequence
from functools import partial

from greenline.features.feature import Feature
from greenline.features.proof import SuiteChange
from greenline.gate.context import GateContext
from greenline.gate.judge.case import Pin
from greenline.gate.judge.holding import hold_no_worse
from greenline.gate.judge.pins import require_landed_pin
from greenline.gate.judge.trials import Form, Trial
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
