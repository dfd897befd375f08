from collections.abc import Sequence

class Pattern:
    """Raises ValueError, which says what is wrong. ASCII letters match in either case."""

    def __init__(self, source: str, /) -> None: ...
    @staticmethod
    def keyword(words: str, /) -> Pattern: ...

class Rules:
    def add(self, patterns: Sequence[Pattern], min_words: int, max_words: int | None, /) -> None: ...
    def match(self, text: str, /) -> list[tuple[int, str]]:
        """Each rule that the text meets, with what its pattern matched."""
