"""Rust keeps tests in the file that they test: items that exist only under test, and examples in the documentation."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from greenline.project_files import is_test_file

_UNDER_TEST = re.compile(rb"#\[\s*(cfg\s*\(\s*(all\s*\(\s*)?test\b|(\w+::)?test\b)")
_DECLARES = re.compile(rb"\b(?:fn|struct|enum|trait|type|mod|const(?! fn)|static|union|macro_rules!)\s+\$?(\w+)")
_FENCE = re.compile(r"^```+([^\n]*)\n(.*?)(?:^```+\s*$|\Z)", re.M | re.S)
_RUNS = re.compile(r"(\s|,|rust|no_run|ignore|should_panic|compile_fail|edition\d+|E\d+)*")

Modules = tuple[bytes, ...]


class _Span(NamedTuple):
    start: int
    end: int


class _File(NamedTuple):
    source: bytes
    tests: dict[Modules, list[_Span]]
    ends: dict[Modules, int]  # where each module's last item may go
    docs: dict[str, _Span]  # by the item that each describes

    def text(self, span: _Span) -> bytes:
        return self.source[span.start : span.end]


def is_rust_code(path: str) -> bool:
    """Under `src`, only a module that is named for tests is not the product's."""
    in_library = "src" in path.split("/") and not re.search(r"(^|[/_])tests?(/|\.rs$)", path)
    return path.endswith(".rs") and (in_library or not is_test_file(path))


def inline_tests(source: str) -> str:
    """The items that exist only under test."""
    file = _read(source)
    return _decoded(b"\n".join(file.text(span) for spans in file.tests.values() for span in spans))


def examples(source: str) -> dict[str, list[str]]:
    """The examples that `cargo test` knows, by the item that they describe. An item with none is there too."""
    file = _read(source)
    return {item: _examples(file.text(span)) for item, span in file.docs.items()}


def with_tests_of(code: str, tests: str, docs: bool = True) -> str:
    """The code of one form of a file, under the inline tests of another, and with `docs` under its examples."""
    ours, theirs = _read(code), _read(tests)
    edits: list[tuple[_Span, bytes]] = []
    if inline_tests(code) != inline_tests(tests):
        edits += [(span, b"") for spans in ours.tests.values() for span in spans]
        for modules, end in ours.ends.items():
            items = [theirs.text(span) for span in theirs.tests.get(modules, ())]
            edits.append((_Span(end, end), b"".join(b"\n" + item + b"\n" for item in items)))
    for item, span in ours.docs.items() if docs else ():
        if item in theirs.docs and _examples(ours.text(span)) != _examples(doc := theirs.text(theirs.docs[item])):
            edits.append((span, doc))
    source = ours.source
    for span, text in sorted(edits, reverse=True):
        source = source[: span.start] + text + source[span.end :]
    return _decoded(source)


def _decoded(source: bytes) -> str:
    return source.decode(errors="surrogateescape")


def _examples(doc: bytes) -> list[str]:
    text = re.sub(r"(?m)^[ \t]*(//[/!]|/\*[*!]|\*(?!/))?[ \t]*", "", _decoded(doc))
    return [f"```{info}\n{body}```" for info, body in _FENCE.findall(text) if _RUNS.fullmatch(info)]


@cache
def _language() -> Language:
    return Language(tree_sitter_rust.language())


@lru_cache(maxsize=32)
def _read(text: str) -> _File:
    source = text.encode(errors="surrogateescape")
    file = _File(source, {}, {(): len(source)}, {})
    root = Parser(_language()).parse(source).root_node
    _find_tests(file, root, ())
    tests, seen = [span for spans in file.tests.values() for span in spans], Counter[str]()
    for item, span in sorted(_documented(file, root), key=lambda found: found[1]):
        if not any(test.start <= span.start < test.end for test in tests):
            seen[item] += 1
            file.docs[item if seen[item] == 1 else f"{item} #{seen[item]}"] = span
    return file


def _find_tests(file: _File, parent: Node, modules: Modules) -> None:
    leading: list[Node] = []
    for node in parent.named_children:
        if node.type == "attribute_item" or _is_doc(node, b"///"):
            leading.append(node)
        elif not node.type.endswith("comment"):
            name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
            if any(_UNDER_TEST.match(each.text or b"") for each in leading):
                file.tests.setdefault(modules, []).append(_Span(leading[0].start_byte, node.end_byte))
            elif node.type == "mod_item" and name and body:
                inner = (*modules, name.text or b"")
                file.ends[inner] = body.end_byte - 1
                _find_tests(file, body, inner)
            leading = []


def _is_doc(node: Node, *marks: bytes) -> bool:
    return node.type.endswith("comment") and (node.text or b"").startswith(marks)


def _documented(file: _File, root: Node) -> Iterator[tuple[str, _Span]]:
    """Each run of documentation, inside macros too. An item with none has an empty one where it would go."""
    ahead = [(root, "")]
    while ahead:
        parent, owner = ahead.pop()
        if subject := parent.child_by_field_name("type") if parent.type == "impl_item" else None:
            owner = _decoded(subject.text or b"").partition("<")[0] + "::"
        outer: list[Node] = []
        if inner := [node for node in parent.children if _is_doc(node, b"//!", b"/*!")]:
            yield f"{owner}//!", _Span(inner[0].start_byte, inner[-1].end_byte)
        for node in parent.children:
            if _is_doc(node, b"///", b"/**"):
                outer.append(node)
            elif node.type != "attribute_item" and not node.type.endswith("comment"):
                if outer or (node.type.endswith("_item") and node.child_by_field_name("name")):
                    at = node.start_byte
                    declared = _DECLARES.search(file.source, at, at + 300)
                    span = _Span(outer[0].start_byte, outer[-1].end_byte) if outer else _Span(at, at)
                    yield owner + (_decoded(declared[1]) if declared else node.type), span
                outer = []
                ahead += [(node, owner)] if node.type != "block" and node.child_count else []
