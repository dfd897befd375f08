"""Events of model calls. Each is wanted, then granted or denied by the pacer, and settled if it was granted."""

from typing import Literal

from greenline.bus.events import Event
from greenline.bus.events.batch import Paused
from greenline.models.usage import Usage
from greenline.record import Record

MissCause = Literal["first_use", "expired", "under_minimum", "prefix_changed", "summary", "unknown"]

_MISS_WORDS = {"under_minimum": "under the minimum"}


class Miss(Record):
    """Why a call read less from the cache than a warm one would."""

    cause: MissCause
    where: str | None = None  # for `prefix_changed`: the first part of the prompt that differs

    def __str__(self) -> str:
        words = _MISS_WORDS.get(self.cause, self.cause.replace("_", " "))
        return f"{words} in {self.where}" if self.where else words


class Outline(Record):
    """A prompt as hashes and sizes in bytes. It is as short for a long conversation as for a new one."""

    parts: tuple[str, ...]  # a running hash after the tools, each system text and the first message
    whole: str
    earlier: str | None  # `whole` of the prompt that got the latest reply in this one
    size: int
    shared_size: int  # of the tools and the system texts
    added_size: int  # of the latest reply and what follows it
    after_summary: bool = False

    @property
    def shared(self) -> str:
        return self.parts[-2]


class Terms(Record):
    """What the pacer must know of a model. Prices are the highest that can apply, in dollars a token."""

    provider: str
    model: str
    server: str | None = None
    priced: bool = True
    input_price: float = 0
    long_input_price: float = 0  # where it is cached for the longer lifetime
    output_price: float = 0
    cache_minimum: int = 0  # tokens
    cache_step: int = 0  # if set, only whole prompts are cached, for a later one that is this much longer
    cache_seconds: float | None = None  # none where no lifetime is promised
    long_cache_seconds: float | None = None

    @property
    def lane(self) -> tuple[str, str, str | None]:
        """Calls with the same lane share a rate limit and a cache."""
        return self.provider, self.model, self.server

    def __str__(self) -> str:
        return f"{self.provider}:{self.model}"


class CallWanted(Event):
    """An agent asks for permission to call a model, or with no `prompt`, to run an outside program."""

    fenced = True
    call: str
    task: str
    feature: str
    role: str
    terms: Terms
    prompt: Outline | None = None
    most_output: int = 1
    least_output: int = 1
    has_fallback: bool = False
    failures: int = 0  # of this prompt on this model, so far

    def key(self) -> str:
        return f"wanted/{self.call}"


class _Answer(Event):
    call: str

    def key(self) -> str:
        return f"answered/{self.call}"


class CallGranted(_Answer):
    """The call may be made. `tokens` and `dollars` are held for it until it settles."""

    max_output: int = 0
    tokens: float = 0
    dollars: float = 0
    width: int | None = None  # how many calls the model is given at once; none until it has refused one
    warms: bool = False  # others wait for its `CallBegan`
    long_cache: bool = False
    cached: int = 0  # the tokens that earlier calls are known to have left in the cache for it
    miss: Miss | None = None  # the miss that the pacer foresees


class CallDenied(_Answer):
    """The agent must ask again: with the settings as they now are, or for its fallback model."""

    fall_back: bool = False


class CallBegan(Event):
    """The reply to a call that warms a prefix has begun, so others can read the prefix from the cache."""

    call: str


class CallSettled(Event):
    """A call ended, well or badly. Totals are sums over these."""

    call: str
    feature: str | None
    role: str
    provider: str
    model: str
    usage: Usage
    seconds: float
    waited: float = 0  # seconds before it, for the pacer's permission or after a failure
    saved_usd: float | None = None  # its price with no cache less its cost; below zero where it wrote more than it read
    miss: Miss | None = None  # none for a hit, a failed call, or a server that does not report its cache
    fault: str | None = None
    error: str = ""
    retry_after: float | None = None
    cut_off: bool = False  # it may have been billed for more than `usage` says

    def key(self) -> str:
        return f"settled/{self.call}"


class PauseWanted(Event):
    """No outside program may start, and the pacer publishes `pause` once those at work have ended."""

    pause: Paused
    task: str | None = None  # the agent's task that waits for the pause to end
