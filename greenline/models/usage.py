"""Tokens and money, as providers report them."""

from typing import Self

from greenline.record import Record


class Usage(Record):
    """Input includes cached and written tokens. An unknown figure is None, and so is a sum that holds one."""

    input_tokens: int | None = 0
    cached_tokens: int | None = 0
    cache_write_tokens: int | None = 0
    output_tokens: int | None = 0
    cost_usd: float | None = 0.0

    @classmethod
    def unknown(cls) -> Self:
        return cls.model_validate(dict.fromkeys(cls.model_fields))

    def __add__(self, other: "Usage") -> "Usage":
        theirs = other.__dict__
        sums = {k: None if v is None or theirs[k] is None else v + theirs[k] for k, v in self.__dict__.items()}
        return Usage(**sums)

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens

    @property
    def cache_share(self) -> float | None:
        if self.cached_tokens is None or not self.input_tokens:
            return None
        return self.cached_tokens / self.input_tokens
