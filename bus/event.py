"""What all events share, and their stored form."""

from importlib import import_module
from typing import Any, ClassVar

import msgpack

from greenline.bus.log import LogFailed
from greenline.record import Record

FORMAT = 1
"""The version of the log's format. A log or an event of a newer one is refused."""

_KINDS: dict[str, type["Event"]] = {}
_MODULES = ("batch_events", "task_events", "gate_events", "call_events", "fleet_events")


class Event(Record):
    """A fact. Its class name is its stored kind, so a class is never renamed."""

    batch: str

    fenced: ClassVar[bool] = False  # dropped when the lease that it is published under has ended

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _KINDS[cls.__name__] = cls

    def key(self) -> str | None:
        """The log keeps only the first event with a given key."""
        return None

    def topic(self) -> str | None:
        """The task that it belongs to, by which it can be read back."""
        return None

    def queue(self) -> str | None:
        """The consumer group that must take it as work, named by its topic."""
        return None

    def settles(self) -> bool:
        """Whether it takes its topic's work off the queue."""
        return False


def encode(event: Event) -> bytes:
    body: bytes = msgpack.packb([FORMAT, event.model_dump(mode="json")], unicode_errors="replace")
    return body


def decode(kind: str, body: bytes) -> Event:
    if kind not in _KINDS:
        for module in _MODULES:
            import_module(f"greenline.bus.{module}")
    try:
        version, fields = msgpack.unpackb(body)
        require_format(version)
        return _KINDS[kind].model_validate(fields)
    except (KeyError, TypeError, ValueError) as error:
        why = "a newer Greenline may have written it" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise LogFailed(f"the log holds an event that cannot be read ({kind[:60]!r}): {why[:300]}") from None


def require_format(version: int) -> None:
    if version > FORMAT:
        raise LogFailed(
            f"the log has format {version}, and this Greenline reads up to format {FORMAT}. Upgrade Greenline."
        )
