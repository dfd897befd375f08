"""Recognises the edit of a fixture that only supplies more: all of it stays, and it gains values under new names."""

import re
from collections.abc import Iterator, Sequence

from greenline.gate.protection.prose import code_lines

_TOKEN = re.compile(r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\w+|[:=]=|\n|\S""")
_FIELD = re.compile(r"""(?:(?:const|let|var) |self \. |\w+ \[ )?['"]?(?P<name>[\w-]+)['"]?(?: \])? (?::=|[:=]) \S""")
_LONGEST_HEAD = 6  # the tokens of `user["email"] = x`
_ASSERTION = re.compile(r"assert|expect|should", re.I)
_SEPARATORS = {",", ";", "\n"}
_OPENING, _CLOSING = set("([{"), set(")]}")


def only_gains_fields(path: str, before: str, after: str) -> bool:
    """True if the new text is the old one with further fields, named arguments or variables, outside its assertions."""
    old, new = _tokens(path, before), _tokens(path, after)
    kept = _without_new_fields(new, known={token.strip("'\"") for token in old})
    return [token for token in kept if token not in _SEPARATORS] == [token for token in old if token not in _SEPARATORS]


def _tokens(path: str, text: str) -> list[str]:
    return _TOKEN.findall("\n".join(line.code for line in code_lines(path, text)))


def _without_new_fields(tokens: Sequence[str], known: set[str]) -> Iterator[str]:
    """Yield the tokens but for each item that gives a value to a name which is not `known`."""
    at = 0
    while at < len(tokens):
        starts_item = at == 0 or tokens[at - 1] in _SEPARATORS or tokens[at - 1] in _OPENING
        field = _FIELD.match(" ".join(tokens[at : at + _LONGEST_HEAD])) if starts_item else None
        if field and field["name"] not in known:
            at = _end_of_item(tokens, at)
        else:
            end = _end_of_item(tokens, at) if _ASSERTION.search(tokens[at]) else at + 1
            yield from tokens[at:end]
            at = end


def _end_of_item(tokens: Sequence[str], start: int) -> int:
    """Return the place of the separator or the bracket that ends an argument, an entry or a statement."""
    depth = 0
    for at in range(start, len(tokens)):
        depth += (tokens[at] in _OPENING) - (tokens[at] in _CLOSING)
        if depth < 0 or (depth == 0 and tokens[at] in _SEPARATORS):
            return at
    return len(tokens)
