"""The one mask for text that leaves: to a model, the log, a commit, a forge or a notice.

A process knows the secrets of its own environment, and learns those in the files that it shows to commands.
"""

import json
import os
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import Any, TypeVar, cast

from pydantic import BaseModel

from greenline.secrets.finding import Secret, in_variables

T = TypeVar("T", bound=BaseModel)
_Replacements = tuple[tuple[str, str], ...]  # each secret text, and its mark

_learned: dict[Secret, None] = {}  # in the order in which they were learned
_public: set[str] = set()


def learn(secrets: Iterable[Secret]) -> None:
    _learned.update(dict.fromkeys(secrets))


def excuse(texts: Iterable[str]) -> None:
    """Stop masking texts that the user has committed. Agents must read and edit that code as it is."""
    _public.update(texts)


def known_texts() -> list[str]:
    return [text for text, _ in _replacements()]


def mask(text: str) -> str:
    """Return `text` with a mark such as `[hidden: API_KEY]` in the place of each known secret."""
    return _replaced(text, _replacements())


def unmask(text: str, original: str) -> str:
    """Put back the secrets of `original` whose marks stand in `text`, which is an edit of its masked form.

    A mark of any other secret stays a mark, so nobody gets a secret by asking for it.
    """
    for secret, mark in _replacements():
        if secret in original:
            text, original = text.replace(mark, secret), original.replace(secret, "")
    return text


def mask_fields(record: T, names: Collection[str]) -> T:
    """Return a record in which the fields with these names are masked, at any depth."""
    if not (replacements := _replacements()):
        return record

    def masked(value: Any, chosen: bool) -> Any:
        if isinstance(value, str):
            return _replaced(value, replacements) if chosen else value
        if isinstance(value, BaseModel):
            fields = {name: masked(field, name in names) for name, field in value}
            changed = {name: fields[name] for name, field in value if fields[name] != field}
            return value.model_copy(update=changed) if changed else value
        if isinstance(value, dict):
            return {key: masked(item, chosen) for key, item in value.items()}
        if type(value) in (tuple, list):
            return type(value)(masked(item, chosen) for item in value)
        return value

    return cast(T, masked(record, chosen=False))


def _replaced(text: str, replacements: _Replacements) -> str:
    for secret, mark in replacements:
        text = text.replace(secret, mark)
    return text


def _replacements() -> _Replacements:
    return _replacements_for(tuple(os.environ.items()), len(_learned), len(_public))


@lru_cache(maxsize=1)
def _replacements_for(variables: tuple[tuple[str, str], ...], *_sizes: int) -> _Replacements:
    """Longer texts come first, since one secret may hold another. The sizes only tell the cache of a change."""
    marks: dict[str, str] = {}
    for secret in (*in_variables(dict(variables)), *tuple(_learned)):
        if secret.text not in _public:
            mark = f"{secret.before}[hidden: {secret.name}]{secret.after}"
            marks.setdefault(secret.text, mark)
            marks.setdefault(_as_in_json(secret.text), _as_in_json(mark))
    return tuple(sorted(marks.items(), key=lambda pair: -len(pair[0])))


def _as_in_json(text: str) -> str:
    return json.dumps(text)[1:-1]
