"""Splits source in a language with braces into its outermost statements, without knowing its grammar."""

import re
from dataclasses import dataclass
from functools import cached_property

_COMMENT = r"//[^\n]*|/\*.*?\*/"
_LITERALS = re.compile(
    _COMMENT + r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`"""
    r"""|(?:(?<=[(,=:])|(?<=[(,=:] ))/(?:\\.|\[[^\]\n]*\]|[^/\\\n])+/""",
    re.S,
)
_RUST_LITERALS = re.compile(_COMMENT + r"""|\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\[^']+|\\'|[^'\\])'""", re.S)
_DIRECTIVE = re.compile(r"//\s*(go:|\+build)|@(jest|vitest)-environment")  # comments that the runner obeys
_RUNS_ON = re.compile(r"(\A\s*(#\[.*\]|@\w+(\(.*\))?)|[=,.+&|?:]|=>)\s*\Z", re.S)
_GOES_ON = re.compile(r"\s*([.{?:]|where\b|->)")
_INLINE_TEST = re.compile(r"(#\[[^\]]*\] ?)*#\[(cfg\((all\()?test\b|(\w+::)?test\b)")


@dataclass(frozen=True)
class Statement:
    text: str
    start: int
    rust: bool

    @cached_property
    def code(self) -> str:
        """Without comments, and with one space wherever there was any."""
        return " ".join(_literals(self.rust).sub(_without_comment, self.text).split())

    @cached_property
    def dense(self) -> str:
        """Equal for two statements that differ only in comments and in the layout outside their strings."""
        pattern = re.compile(_literals(self.rust).pattern + r"|\s+", re.S)
        return pattern.sub(lambda match: _without_comment(match).strip(), self.text).rstrip(";")

    @cached_property
    def bare(self) -> str:
        """Without what is in strings, too."""
        return " ".join(_masked(self.text, self.rust).split())

    @property
    def brief(self) -> str:
        return self.code if len(self.code) < 50 else self.code[:49] + "…"

    @property
    def shell(self) -> str:
        """All but the inside of its last block."""
        start, end = self._block
        return Statement(self.text[:start] + self.text[end:], 0, self.rust).dense

    def members(self) -> list["Statement"]:
        start, end = self._block
        return split(self.text[start:end], self.rust)

    @cached_property
    def _block(self) -> tuple[int, int]:
        masked, depth = _masked(self.text, self.rust), 0
        end = masked.rfind("}")
        for at in range(end, -1, -1):
            depth += (masked[at] == "}") - (masked[at] == "{")
            if depth == 0:
                return at + 1, end
        return 0, 0


def _literals(rust: bool) -> re.Pattern[str]:
    return _RUST_LITERALS if rust else _LITERALS


def _is_comment(text: str) -> bool:
    return text.startswith(("//", "/*"))


def _without_comment(match: re.Match[str]) -> str:
    return " " if _is_comment(match[0]) and not _DIRECTIVE.search(match[0]) else match[0]


def _masked(text: str, rust: bool) -> str:
    """Of the same length, with comments blanked and the inside of each string too."""

    def mask(match: re.Match[str]) -> str:
        blank = _is_comment(match[0]) and not _DIRECTIVE.search(match[0])
        return " " * len(match[0]) if blank else '"' + " " * (len(match[0]) - 2) + '"'

    return _literals(rust).sub(mask, text)


def split(text: str, rust: bool) -> list[Statement]:
    masked, found, start, depth = _masked(text, rust) + "\n", [], 0, 0
    for mark in re.finditer(r"[][(){};\n]", masked):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        end = mark.end()
        ends_item = rust and mark[0] == "}" and not re.match(r"\s*[;.]", masked[end : end + 80])
        if depth > 0 or not (mark[0] in ";\n" or ends_item):
            continue
        code = masked[start:end]
        if mark[0] == "\n" and code.strip() and (rust or _RUNS_ON.search(code) or _GOES_ON.match(masked, end)):
            continue
        if code.strip(" \t\r\n;"):
            first = start + len(code) - len(code.lstrip())
            found.append(Statement(text[first:end], first, rust))
        start = end
    return [*found, Statement(text[start:], start, rust)] if masked[start:].strip() else found


def inline_tests(source: str) -> list[Statement]:
    """The items of a Rust file that exist only under test, those inside its modules included."""
    found = []
    for item in split(source, rust=True):
        if _INLINE_TEST.match(item.code):
            found.append(item)
        elif re.match(r"(#\[[^\]]*\] ?)*(pub(\(\w+\))? )?mod ", item.code):
            found += [member for member in item.members() if _INLINE_TEST.match(member.code)]
    return found


def with_tests_of(old: str, new: str) -> str:
    """The code of the Rust file `old`, under the outermost inline tests of `new`."""

    def outermost(source: str) -> list[Statement]:
        return [item for item in split(source, rust=True) if _INLINE_TEST.match(item.code)]

    if [item.dense for item in outermost(old)] == [item.dense for item in outermost(new)]:
        return old
    for item in reversed(outermost(old)):
        old = old[: item.start] + old[item.start + len(item.text) :]
    return "\n".join([old, *(item.text for item in outermost(new)), ""])
