"""A prompt cache that follows the providers' documented rules."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

BYTES_IN_A_TOKEN = 4
TOKENS_IN_A_PICTURE = 1000
# A PNG or a JPEG in base64, as a whole JSON string or as the end of a data URL.
_PICTURE = re.compile(r'(?<=[",])(?:iVBORw0KGgo|[/_]9j[/_])[\w+/=-]+(?=")')
_PAGE = 64 * BYTES_IN_A_TOKEN  # implicit caches match whole pages
_UNPROMISED_LIFETIME = 600.0


def encoded(value: Any) -> bytes:
    """The bytes that are billed and cached. Each picture stands as filler of a fixed number of tokens."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _PICTURE.sub(_filler, text).encode(errors="replace")


def pictures_in(body: Any) -> tuple[bytes, ...]:
    """The image files in a request of any wire format."""
    return tuple(base64.b64decode(found, altchars=b"-_") for found in _PICTURE.findall(json.dumps(body)))


def _filler(picture: re.Match[str]) -> str:
    return hashlib.sha256(picture[0].encode()).hexdigest().ljust(TOKENS_IN_A_PICTURE * BYTES_IN_A_TOKEN)


def tokens(size: int) -> int:
    return -(-size // BYTES_IN_A_TOKEN)


class Prefix(NamedTuple):
    digest: str
    tokens: int


class Prompt(NamedTuple):
    """A request as a cache sees it. The last prefix is all of it."""

    prefixes: Sequence[Prefix]
    reads: Collection[int]  # the prefixes that are looked for
    writes: Mapping[int, float | None]  # those that are stored, with their lifetimes
    paid_writes: bool = False

    @property
    def tokens(self) -> int:
        return self.prefixes[-1].tokens


def prefixes(model: str, blocks: Sequence[bytes]) -> list[Prefix]:
    digest, size, found = hashlib.sha256(model.encode()), 0, []
    for block in blocks:
        digest.update(block)
        size += len(block)
        found.append(Prefix(digest.hexdigest(), tokens(size)))
    return found


def implicit(model: str, blocks: Sequence[bytes], lifetime: float | None) -> Prompt:
    """Every full page is stored, at no charge."""
    data = b"".join(blocks)
    pages = [data[at : at + _PAGE] for at in range(0, len(data), _PAGE)]
    full = range((len(data) - 1) // _PAGE)
    return Prompt(prefixes(model, pages), full, dict.fromkeys(full, lifetime))


class Bill(NamedTuple):
    input: int  # with what was read and written
    read: int
    written: int
    written_long: int
    output: int = 0


class Cache:
    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._entries: dict[str, tuple[float, float]] = {}  # last use and lifetime

    def read(self, prompt: Prompt, minimum: int) -> Bill:
        """What a request costs as it arrives. A hit renews the entry."""
        now, read = self._clock(), 0
        for at in prompt.reads:
            digest, size = prompt.prefixes[at]
            used, lifetime = self._entries.get(digest, (now, 0))
            if now - used < lifetime:
                self._entries[digest] = (now, lifetime)
                read = max(read, size)
        stored = [(prompt.prefixes[at].tokens, life) for at, life in prompt.writes.items() if prompt.paid_writes]
        end = max([read, *(size for size, _ in stored if size >= minimum)])
        long_end = max([read, *(size for size, life in stored if size >= minimum and (life or 0) >= 3600)])
        return Bill(prompt.tokens, read, end - read, long_end - read)

    def write(self, prompt: Prompt, minimum: int) -> None:
        """Called as the reply begins. A request that came sooner has paid in full."""
        for at, lifetime in prompt.writes.items():
            digest, size = prompt.prefixes[at]
            if size >= minimum:
                self._entries[digest] = (self._clock(), lifetime or _UNPROMISED_LIFETIME)
