"""A feature's second command, run with files that no agent can read."""

from greenline.bus.view import BatchView
from greenline.features.feature import Feature
from greenline.gate.proof import Refused
from greenline.gate.trials import Trials


async def require_holdout(trials: Trials, view: BatchView, commit: str, feature: Feature) -> None:
    """Only pass or fail comes back."""
    if feature.holdout and not (await trials.run(view.settings, commit, feature.holdout, "holdout", feature.id)).green:
        raise Refused("holdout", "the held-out tests fail")
