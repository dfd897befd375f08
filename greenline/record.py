"""The base of every value that is stored in the log."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Immutable. A later release may add fields with defaults, and never removes or renames one."""

    # Validators are built on first use, so short commands pay only for the types that they touch.
    model_config = ConfigDict(frozen=True, defer_build=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some fields changed."""
        return self.model_copy(update=changes)
