"""Checks the batch's `holdout` commands."""

from greenline.client.preflight.draft import Draft
from greenline.errors import Refusal


async def prepare(draft: Draft) -> None:
    if any(feature.holdout for feature in draft.spec.features) and not draft.spec.settings.holdout_dir:
        raise Refusal("a feature has a `holdout` command. Pass --holdout-dir with the files that it needs.")
