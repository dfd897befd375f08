"""What all events share, and their stored form."""

from importlib import import_module
from typing import Any, ClassVar

import msgpack

from greenline.bus.formats import upgraded
from greenline.bus.log import FORMAT, LogFailed, require_format
from greenline.record import Record

_KINDS: dict[str, type["Event"]] = {}
_MODULES = ("batch", "task", "gate", "calls", "fleet")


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
            import_module(f"greenline.bus.events.{module}")
    try:
        version, fields = msgpack.unpackb(body)
        require_format(version)
        return _KINDS[kind].model_validate(upgraded(version, fields))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        why = "a newer Greenline may have written it" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise LogFailed(f"the log holds an event that cannot be read ({kind[:60]!r}): {why[:300]}") from None
