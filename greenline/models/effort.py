"""How hard a model thinks, in the levels that each one takes."""

from collections.abc import Sequence
from typing import get_args

from greenline.settings import Effort

LEVELS: tuple[Effort, ...] = get_args(Effort)


def nearest(effort: Effort | None, taken: Sequence[Effort]) -> Effort | None:
    """The next level up that the model takes, or else its highest. None leaves it to the model."""
    if effort is None or not taken:
        return None
    return next((level for level in LEVELS[LEVELS.index(effort) :] if level in taken), taken[-1])


def raised(effort: Effort | None) -> Effort | None:
    """For a late fix round. Thinking that is off stays off, and the dearest levels are the user's to choose."""
    return LEVELS[LEVELS.index(effort) + 1] if effort in ("minimal", "low", "medium") else effort
