"""Finds what a merge can do to a source file although neither side did: break its syntax, or bind a name twice."""

import ast
import importlib
import posixpath
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from tree_sitter import Language, Node, Parser

_UNPARSED = "does not parse"
_GRAMMARS = {
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("tree_sitter_javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("tree_sitter_typescript", "language_typescript")),
    ".tsx": ("tree_sitter_typescript", "language_tsx"),
    ".go": ("tree_sitter_go", "language"),
    ".rs": ("tree_sitter_rust", "language"),
}
# Nodes that only hold others, nodes that are the name which they bind, and the field that names all the rest.
_HOLDERS = {
    *("program", "source_file", "export_statement", "export_clause", "import_statement", "import_clause"),
    *("named_imports", "namespace_import", "lexical_declaration", "variable_declaration", "object_pattern"),
    *("import_declaration", "import_spec_list", "use_declaration", "use_list"),
}
_NAMES = {"identifier", "type_identifier", "shorthand_property_identifier_pattern", "package_identifier"}
_MAY_REPEAT = {"method_declaration", "function_signature", "interface_declaration", "attribute_item", "comment"}


def faults_of_merge(path: str, merged: str, sides: Sequence[str]) -> list[str]:
    """Return the faults that the merged text has and none of its sides, each as the rest of a sentence."""
    faults = _faults(path, merged)
    return sorted(faults.difference(*(_faults(path, side) for side in sides))) if faults else []


def _faults(path: str, text: str) -> set[str]:
    ending, source = posixpath.splitext(path)[1], text.encode(errors="surrogateescape")
    try:
        if ending in (".py", ".pyi"):
            names = list(_python_names(_compiled(source).body, ""))
        elif ending in _GRAMMARS:
            names = _parsed_names(ending, source)
        else:
            return set()
    except (SyntaxError, ValueError, RecursionError):
        return {_UNPARSED}
    return {f"binds `{name}` twice" for name, count in Counter(names).items() if count > 1 and name != "_"}


def _compiled(source: bytes) -> ast.Module:
    """Only compiling finds an import from `__future__` that is not the first."""
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(source)
        compile(module, "merged", "exec", dont_inherit=True)
    return module


def _python_names(body: Sequence[ast.stmt], scope: str) -> Iterator[str]:
    imports: set[tuple[str, str]] = set()  # the same import twice does no harm
    for node in body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            source = ast.unparse(node).partition(" import ")[0] if isinstance(node, ast.ImportFrom) else ""
            imports |= {(each.asname or each.name, f"{source} {each.name}") for each in node.names if each.name != "*"}
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield scope + node.name
            yield from _python_names(node.body, f"{scope}{node.name}.") if isinstance(node, ast.ClassDef) else ()
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (scope + target.id for target in targets if isinstance(target, ast.Name))
    yield from (scope + name for name, _ in imports)


def _parsed_names(ending: str, source: bytes) -> list[str]:
    root = Parser(_language(*_GRAMMARS[ending])).parse(source).root_node
    if root.has_error:
        raise SyntaxError
    return [name for name in _bound(root) if name != "init"]  # Go allows any number of those


@cache
def _language(module: str, function: str) -> Language:
    return Language(getattr(importlib.import_module(module), function)())


def _bound(node: Node) -> Iterator[str]:
    if node.type in _NAMES:
        yield _text(node)
    elif node.type in _HOLDERS:
        yield from (name for child in node.named_children for name in _bound(child))
    elif node.type == "import_spec" and not node.child_by_field_name("name"):
        yield _text(node).strip('"').rpartition("/")[2]
    elif node.type not in _MAY_REPEAT:
        fields = (node.child_by_field_name(field) for field in ("alias", "list", "name"))
        if named := next(filter(None, fields), None):
            # What a module exports is another set of names than what it binds.
            yield from (f"export {name}" if node.type == "export_specifier" else name for name in _bound(named))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
