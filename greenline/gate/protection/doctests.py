"""Python's doctests: examples in docstrings and in the documentation, which a project may run as tests."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from greenline.gate.judge.edits import EXAMPLE, Edit
from greenline.project_files import is_test_file

_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n[ \t]*(?!```|\"\"\"|''')\S.*)*", re.M)  # with its output
_Scope = ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef


class _Docstring(NamedTuple):
    start: int  # in bytes
    end: int
    examples: str
    gap: bytes = b""  # where there is none: what would part one from the code that follows


def may_hold_doctests(path: str) -> bool:
    return path.endswith((".py", ".md", ".rst", ".txt")) and not is_test_file(path)


def edited_doctests(path: str, before: str, after: str) -> list[Edit]:
    """Those of the functions and classes that exist on both sides."""
    if ">>>" not in before:
        return []
    if not path.endswith(".py"):
        old, new = _example_blocks(before), _example_blocks(after)
        gone, fresh = [each for each in old if each not in new], [each for each in new if each not in old]
        return [Edit(path, "changed", EXAMPLE, "\n".join(gone), "\n".join(fresh))] if old != new else []
    return [
        Edit(path, "changed", EXAMPLE, was.examples, now.examples, group=name)
        for name, was, now in _differing(before, after)
    ]


def with_doctests_of(path: str, code: str, tests: str) -> bytes:
    """The code of one form of a file, under the doctests of another."""
    if not path.endswith(".py"):
        return _encoded(tests)
    source = _encoded(code)
    for _, was, now in sorted(_differing(tests, code), key=lambda found: -found[2].start):
        source = source[: now.start] + _encoded(tests)[was.start : was.end] + now.gap + source[now.end :]
    return source


def _differing(before: str, after: str) -> Iterator[tuple[str, _Docstring, _Docstring]]:
    new = _docstrings(after)
    for name, was in _docstrings(before).items():
        if was.examples and name in new and new[name].examples != was.examples:
            yield name, was, new[name]


def _docstrings(text: str) -> dict[str, _Docstring]:
    """By what each describes, with an empty one where there is none. Code in a newer Python gives nothing."""
    source, starts, found = _encoded(text), [0], {}
    for line in source.splitlines(keepends=True):
        starts.append(starts[-1] + len(line))
    try:
        ahead: list[tuple[str, ast.AST]] = [("", ast.parse(source))]
    except (SyntaxError, ValueError, RecursionError):
        return {}
    for outer, node in ahead:
        name = f"{outer}.{node.name}".lstrip(".") if isinstance(node, _Scope) and hasattr(node, "name") else outer
        ahead += [(name, child) for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]
        if not (isinstance(node, _Scope) and node.body):
            continue
        first = [*getattr(node.body[0], "decorator_list", ()), node.body[0]][0]
        start = starts[first.lineno - 1] + first.col_offset
        if (words := ast.get_docstring(node)) is not None:
            end = starts[(first.end_lineno or 1) - 1] + (first.end_col_offset or 0)
            found[name] = _Docstring(start, end, _examples(words))
        else:
            start = source.rindex(b"@", 0, start) if isinstance(first, ast.expr) else start
            indent = source[source.rfind(b"\n", 0, start) + 1 : start]
            found.setdefault(name, _Docstring(start, start, "", b"; " if indent.strip() else b"\n" + indent))
    return found


def gains_examples(before: str, after: str) -> bool:
    """True if a document holds an example that it did not hold before."""
    return not set(_example_blocks(after)) <= set(_example_blocks(before))


def _example_blocks(text: str) -> list[str]:
    """Return the examples of each paragraph, which a reader takes as one."""
    return list(filter(None, map(_examples, re.split(r"\n\s*\n", text))))


def _examples(text: str) -> str:
    return "\n".join(_EXAMPLE.findall(text.replace("\r\n", "\n")))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
