"""Tells prose from code: whole files by their names, and comments and docstrings by a lexer."""

import ast
import re
import threading
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.lexers.special import TextLexer
from pygments.token import Comment, String

from greenline.project_files import is_test_file

_PROSE = re.compile(
    r"\.(md|mdx|markdown|rst|adoc|asciidoc|org|rdoc|pod|png|jpe?g|gif|svg|webp|avif|ico|pdf|drawio|mmd)$"
    r"|(^|/)(?-i:(?=[A-Z]|[^/]*\.txt$))"
    r"(readme|change(s|log)|history|news|licen[cs]e|copying|notice|authors|contribut(ors|ing)|todo|thanks)"
    r"([-_][\w-]+)?(\.txt)?$"
    r"|(^|/)(docs?|man|changelog\.d|changes|news(fragments)?)/(?!.*(requirements|constraints|cmakelists)).*"
    r"\.(txt|[1-9]|feature|bugfix|doc|removal|misc)$",
    re.I,
)
# Comments that a compiler or a runner obeys, or that end sooner for it than for the lexer.
_DIRECTIVE = re.compile(
    r"^#!|^//\s*(go:|\+build|export |line )|#cgo|#include|@(jest|vitest)-environment|@jsx|<reference "
    r"|^#.*coding[:=]|frozen_string_literal|^//\s*(unordered )?output:|[\u2028\u2029]|\\u+000[ad]",
    re.I,
)
_LOADING = threading.Lock()  # pygments loads each lexer on first use, which two threads must not do at once


class Line(NamedTuple):
    """One line of source that holds more than a comment. A string of several lines belongs to its first."""

    number: int  # from 0
    code: str  # without comments
    bare: str  # without the inside of strings too


def is_prose(path: str) -> bool:
    return bool(_PROSE.search(path)) and not is_test_file(path)


def differs_in_prose_only(path: str, before: str, after: str) -> bool:
    if "\0" in before + after:
        return False
    if path.endswith((".py", ".pyi")) and (old := _python(before)) and (new := _python(after)):
        return old == new and _directives(before) == _directives(after)
    return [line.code for line in code_lines(path, before)] == [line.code for line in code_lines(path, after)]


def _directives(text: str) -> list[str]:
    return [line for line in text.splitlines()[:2] if _DIRECTIVE.search(line)]


def _python(text: str) -> str | None:
    """None where the project's Python is newer than ours."""
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None
    for node in ast.walk(module):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [each for each in body if not _is_remark(each)]
    return ast.dump(module)


def _is_remark(node: ast.AST) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


@lru_cache(maxsize=64)
def code_lines(path: str, text: str) -> tuple[Line, ...]:
    """In a language that the lexer does not know, everything is code."""
    name = re.sub(r"\.[cm]([jt]s)$", r".\1", path.rpartition("/")[2])
    with _LOADING:
        lexer: Lexer = (find_lexer_class_for_filename(name) or TextLexer)(stripnl=False)
    lines, start, number, code, bare = list[Line](), 0, 0, "", ""
    tokens: Iterable[tuple[Any, str]] = lexer.get_tokens(text)
    for token, value in tokens:
        remark = token in Comment and token not in Comment.Preproc and token not in Comment.PreprocFile
        remark = (remark and not _DIRECTIVE.search(value)) or (token in String.Doc and value.startswith("/"))
        if token in String and not remark:
            code, bare, number = code + value, bare.removesuffix('""') + '""', number + value.count("\n")
            continue
        for at, piece in enumerate(value.split("\n")):
            if at:
                lines += [Line(start, code.rstrip(), bare.rstrip())] if code.strip() else []
                start, number, code, bare = number + 1, number + 1, "", ""
            if not remark:
                code, bare = code + piece, bare + piece
    return (*lines, Line(start, code.rstrip(), bare.rstrip())) if code.strip() else tuple(lines)
