"""Finds the keywords and patterns of routing rules in a feature's text, in any letter case."""

import re
from collections.abc import Callable

import re2

Finder = Callable[[str], str | None]  # It returns the words that matched.

_SPACED_LETTER = r"[^\W\u3040-\u9fff]"  # Chinese and Japanese put no space between words.
_LETTERS = r"\pL\pN_"
_SPACES = r"\s\v\pZ"
_TOKEN = re.compile(r"\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\]|\\.", re.DOTALL)  # a class or an escape


def keyword_finder(keyword: str) -> Finder:
    """A keyword matches whole words, with any white space between them. Raises ValueError."""
    words = keyword.split()
    if not words:
        raise ValueError("it is empty")
    start = f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[0][0]) else ""
    end = f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, words[-1][-1]) else ""
    literal = re.compile(start + r"\s+".join(map(re.escape, words)) + end, re.IGNORECASE)
    return lambda text: found[0] if (found := literal.search(text)) else None


def pattern_finder(pattern: str) -> Finder:
    """RE2 takes time in proportion to the text, so no pattern can stall a batch. Raises ValueError."""
    options = re2.Options()
    options.case_sensitive, options.longest_match, options.log_errors = False, True, False
    try:
        re2.compile(pattern, options)  # An error should quote the user's own text.
        compiled = re2.compile("(?m)" + _TOKEN.sub(_for_any_alphabet, pattern), options)
    except re2.error as error:
        raise ValueError(error.args[0].decode(errors="replace")) from None

    def find(text: str) -> str | None:
        found = compiled.search(text.replace("\r\n", "\n").encode(errors="replace").decode())
        return found[0] if found else None

    return find


def _for_any_alphabet(token: re.Match[str]) -> str:
    r"""To RE2, \w, \s and \b know only ASCII. This spells them so that `\büber\w+` works too."""
    text = token[0]
    if text.startswith("["):
        return re.sub(r"\\.", lambda escape: {r"\w": _LETTERS, r"\s": _SPACES}.get(escape[0], escape[0]), text)
    if text == r"\b" and not token.string.isascii():
        before, after = token.string[: token.start()], token.string[token.end() :]
        if not before or before.endswith(("(", "(?:", "|")):
            return f"(?:^|[^{_LETTERS}])"
        if not after or after.startswith((")", "|")):
            return f"(?:$|[^{_LETTERS}])"
    classes = {r"\w": f"[{_LETTERS}]", r"\W": f"[^{_LETTERS}]", r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]"}
    return classes.get(text, text)
