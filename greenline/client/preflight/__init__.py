"""Completes a batch's spec, and checks before anything starts that it can be served."""

from greenline.client.preflight import flows, holdout, isolation, models
from greenline.client.preflight.draft import Draft


async def preflight(draft: Draft) -> None:
    """Raises Refusal."""
    for step in (flows, isolation, holdout, models):
        await step.prepare(draft)
