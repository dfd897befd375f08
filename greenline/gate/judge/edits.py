"""One change to a test that existed, and the words in which a person is told of it."""

import difflib
import re
import textwrap
from collections.abc import Sequence
from typing import Literal, NamedTuple

from greenline.project_files import is_source

How = Literal["removed", "skipped", "changed", "added", "renamed", "moved"]  # in the order for a reader

EXAMPLE = "an example"  # stands for the name of a doctest, which has none
_EXCERPT = 100


class Edit(NamedTuple):
    """A change that bears on tests which existed."""

    path: str
    how: How
    name: str  # of the test or the helper; empty for the whole file
    before: str
    after: str
    new_name: str = ""  # or the file that it was moved to
    group: str = ""  # for a helper or a table inside a group, whose tests it bears on

    def is_about(self, test: str) -> bool:
        if self.name == EXAMPLE and not self.group:
            return test.startswith(f"{self.path}::")
        return bool(self.name) and is_about(test, self.path, self.group or self.name)

    @property
    def subject(self) -> str:
        name = f"{self.name} in {self.group}" if self.group else self.name
        return f"{self.path}: {name}" if name else self.path

    @property
    def line(self) -> str:
        subject = self.subject
        if self.how == "added":
            return f"{subject} was added, and may affect the old tests"
        if self.how != "changed":
            return f"{subject} was {self.how}{f' to {self.new_name}' if self.new_name else ''}"
        old, new = _excerpts(self._diff(0))
        if old and new:
            return f"{subject} was changed from {old} to {new}"
        if old or new:
            return f"{subject} {'lost' if old else 'gained'} {old or new}"
        return f"{subject} was changed"

    @property
    def shown(self) -> str:
        """A test whole, before and after. Of a file of data, just what differs."""
        if not self.name:
            return "\n".join([f"{self.path} was {self.how}:", *self._diff(3)])
        forms = [(when, text) for when, text in (("Before", self.before), ("After", self.after)) if text]
        texts = [f"{when}:\n{textwrap.indent(textwrap.dedent(text), '    ')}" for when, text in forms]
        return "\n".join([f"{self.subject} was {self.how}", *texts])

    def _diff(self, context: int) -> list[str]:
        if "\0" in self.before + self.after:
            return []
        return list(difflib.unified_diff(self.before.splitlines(), self.after.splitlines(), lineterm="", n=context))[2:]


def is_about(test: str, path: str, name: str) -> bool:
    """Whether a runner's id for a test is that of the named one in this file. Some runners do not give the file."""
    scope, _, rest = test.partition("::")
    if name.startswith("doc "):
        return scope == path and rest.startswith("doc") and name.endswith(re.split(r"::| ", rest)[-1] or "//!")
    in_file = scope == path or not is_source(scope)
    return in_file and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", rest or scope))


def _excerpts(diff: Sequence[str]) -> list[str]:
    """The lines that went and those that came. Long ones are shown from just before they first differ."""
    texts = [" ".join(" ".join(line[1:] for line in diff if line.startswith(sign)).split()) for sign in "-+"]
    same = next((at for at, (old, new) in enumerate(zip(*texts, strict=False)) if old != new), min(map(len, texts)))
    start = max(0, same - _EXCERPT // 2) if max(map(len, texts)) > _EXCERPT else 0
    cut = ["…" * bool(start) + text[start : start + _EXCERPT] + "…" * (len(text) > start + _EXCERPT) for text in texts]
    return [text and f"`{text}`" for text in cut]
