"""Tells whether one source file imports another, from the paths that its import statements spell."""

import ast
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

_QUOTED = re.compile(
    r"""(?: \b(?:from|import|require|require_relative)\s*\(?\s*
          | ^\s*\#\s*include\s*
          | ^\s*(?:\w+\ )?(?=".*"$)  # a line of Go's list of imports
        ) ["']([^"'\n]+)["']""",
    re.M | re.X,
)
_DOTTED = re.compile(r"^\s*(?:import|using|use)\s+(?:static\s+)?([\w.\\]+)", re.M)
_ENDING = re.compile(r"\.([cm]?[jt]sx?|py|rb|php|java|kt|cs|swift|h|hpp)$")


class Import(NamedTuple):
    path: str  # without an ending
    from_root: bool  # false where the language looks for it in places that are not known here


def imports_of(path: str, text: str) -> Iterator[Import]:
    folder = posixpath.dirname(path)
    if path.endswith(".py"):
        yield from _python_imports(folder, text)
        return
    for name in (_ENDING.sub("", each) for each in _QUOTED.findall(text)):
        yield Import(posixpath.normpath(posixpath.join(folder, name)), True)
        if not name.startswith("."):
            yield Import(re.sub(r"^[@~#$]\w*/", "", name), False)
    for name in _DOTTED.findall(text):
        yield Import(re.sub(r"[.\\]", "/", name), False)


def _python_imports(folder: str, text: str) -> Iterator[Import]:
    try:
        module = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name.replace(".", "/"), False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = posixpath.join(folder, *[".."] * (node.level - 1)) if node.level else ""
            source = posixpath.join(start, (node.module or "").replace(".", "/"))
            for name in ("", *(alias.name for alias in node.names)):
                yield Import(posixpath.normpath(posixpath.join(source, name)), bool(node.level))


def module_of(path: str) -> str:
    """Return the path by which a file is imported."""
    if path.endswith(".go"):
        return posixpath.dirname(path)
    return re.sub(r"/(__init__|index)$", "", _ENDING.sub("", path))


def leads_to(imported: Import, path: str, must_spell: str) -> bool:
    """An import that is looked for in unknown places counts only if it spells the given part of the file's path."""
    module = module_of(path)
    if imported.from_root:
        return imported.path == module
    short, long = sorted((f"/{imported.path}", f"/{module}"), key=len)
    return long.endswith(short) and must_spell in short.split("/")
