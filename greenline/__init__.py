"""Greenline: a batch of features goes in, and a branch of verified commits comes out."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from greenline.api import BatchInfo, BatchStatus, Client, Refusal

__all__ = ["BatchInfo", "BatchStatus", "Client", "Refusal", "__version__"]
__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    """Loads the Python API on first use, so that no command pays for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from greenline import api

    return getattr(api, name)
