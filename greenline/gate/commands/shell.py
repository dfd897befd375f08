"""Reads shell text with tree-sitter. It expands nothing, and never fails on text that it cannot follow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_SEQUENCES = {"list", "pipeline", "redirected_statement", "negated_command"}
_BRANCHING = {"if_statement", "case_statement", "for_statement", "c_style_for_statement", "while_statement"}
_BRANCHING |= {"function_definition", "negated_command"}
_PASSES_ON = {"tee", "tail", "head", "cat"}
_LITERAL = re.compile(r"""(?:'[^']*'|"[^"$`\\]*"|[\w@%+=:,./^-])+""")
_DEEPEST_SUBSHELL = 8


@dataclass
class Command:
    """A simple command."""

    words: list[str]  # without their quotes
    start: int  # its offset in the text's bytes
    depth: int  # the subshells around it
    examined: bool  # what it prints is kept or looked at, so its exit code is not the verdict
    branches: bool = False  # a loop or a condition decides how often it runs, or what its failure means
    inputs: list[str] = field(default_factory=list)  # files given with `<`


class Link(NamedTuple):
    """One step of a chain of `&&`, `;` and new lines. `a || b`, a pipeline and a loop are one step each."""

    text: str
    start: int  # its offsets in the bytes of the whole text
    end: int
    decides: bool  # if it fails, the whole text does


def encoded(text: str) -> bytes:
    """The bytes that offsets count in."""
    return text.encode(errors="surrogatepass")


def decoded(source: bytes) -> str:
    return source.decode(errors="surrogatepass")


def commands(text: str) -> list[Command]:
    """Every simple command in the text, in the order in which they would start."""
    found: list[tuple[int, Command]] = []
    by_node: dict[int, Command] = {}
    sequences = []
    ahead = [(_parse(text), 0, False, False)]
    while ahead:
        node, depth, examined, branches = ahead.pop()
        if node.type in _SIMPLE and not (node.parent and node.parent.type in _SIMPLE):
            by_node[node.id] = command = Command([], node.start_byte, depth, examined, branches)
            for part in [node] if node.type == "variable_assignment" else node.children:
                _add(command, part)
            found.append((node.end_byte, command))
        elif node.type in _SEQUENCES and not (node.parent and node.parent.type in _SEQUENCES):
            sequences.append(node)
        substitutes = node.type in _SUBSTITUTIONS
        depth += substitutes or node.type == "subshell"
        branches |= node.type in _BRANCHING or any(child.type == "||" for child in node.children)
        ahead += [(child, depth, examined or substitutes, branches) for child in node.named_children]
    for sequence in sequences:
        _connect(_flattened(sequence), by_node)
    return [command for _, command in sorted(found, key=lambda pair: pair[0]) if command.words]


def chain(text: str) -> list[Link]:
    """The text's steps, also inside its subshells.

    It is one step if it is a program with functions, or if a mark between two steps could change what it does.
    """
    root, source = _parse(text), encoded(text)
    takes_over_shell = any(command.words[0] == "exec" for command in commands(text))
    is_program = any(statement.type == "function_definition" for statement in root.children)
    delicate = root.has_error or takes_over_shell or is_program or "<<" in text or "PIPESTATUS" in text
    links = [] if delicate else list(_links(root, source, True, _DEEPEST_SUBSHELL))
    return links or [Link(text.strip(), 0, len(source), True)]


def literal_commands(text: str) -> list[list[str]] | None:
    """The words of each step in `a && b`. None if the shell would do anything else: expand, redirect or branch."""
    root = _parse(text)
    if root.has_error or root.child_count != 1:
        return None
    parts = [part for part in _flattened(root.children[0]) if part.type != "&&"]
    if not all(part.type == "command" for part in parts):
        return None
    if not all(_LITERAL.fullmatch(_text(word)) for part in parts for word in part.children):
        return None
    return [[_unquoted(word) for word in part.children] for part in parts]


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())


def _parse(text: str) -> Node:
    return Parser(_language()).parse(encoded(text)).root_node


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _unquoted(node: Node) -> str:
    if node.type == "raw_string":
        return _text(node)[1:-1]
    if node.type == "string":
        return re.sub(r'\\(["\\$`])', r"\1", _text(node)[1:-1])
    if node.type == "word":
        return re.sub(r"\\(.)", r"\1", _text(node))
    if node.type in ("concatenation", "command_name", "variable_assignment"):
        return "".join(map(_unquoted, node.children))
    return _text(node)


def _add(command: Command, part: Node) -> None:
    """Adds a word or a redirection to its command."""
    if part.type == "file_redirect":
        operator = next((child.type for child in part.children if not child.is_named), "")
        target, *arguments = [_unquoted(word) for word in part.children_by_field_name("destination")] or [""]
        command.words += arguments
        if operator == "<":
            command.inputs.append(target)
        elif operator in (">", ">>") and not part.child_by_field_name("descriptor"):
            command.examined |= target != "/dev/null"
    elif not part.type.endswith("_redirect") and part.type not in ("comment", "subshell") and part.text:
        command.words.append(_unquoted(part))


def _flattened(statement: Node) -> list[Node]:
    """A statement's commands, operators and redirections in a row. The grammar nests them unlike the shell."""
    found, ahead = [], [statement]
    while ahead:
        node = ahead.pop()
        if node.type in _SEQUENCES:
            ahead += reversed(node.children)
        elif node.type != "comment":
            found.append(node)
    return found


def _connect(parts: Sequence[Node], by_node: dict[int, Command]) -> None:
    """Gives each command of a statement its redirections, and notes whose output is piped to a reader."""
    last: Command | None = None
    piped: Command | None = None
    for part in parts:
        if part.type.endswith("_redirect"):
            if last:
                _add(last, part)
        elif part.type in ("|", "|&"):
            piped = last
        else:
            last = by_node.get(part.id)
            if piped and last and last.words:
                piped.examined |= last.words[0] not in _PASSES_ON
            piped = None


def _links(block: Node, source: bytes, decides: bool, depth: int) -> Iterator[Link]:
    statements = [child for child in block.named_children if child.type != "comment"]
    for statement in statements:
        if statement.next_sibling and statement.next_sibling.type == "&":
            continue
        is_last = decides and statement == statements[-1]
        for parts in _joined_by_and(_flattened(statement)):
            if len(parts) == 1 and parts[0].type == "subshell" and depth:
                yield from _links(parts[0], source, is_last, depth - 1)
            else:
                start, end = parts[0].start_byte, parts[-1].end_byte
                yield Link(decoded(source[start:end]), start, end, is_last)


def _joined_by_and(parts: Sequence[Node]) -> list[list[Node]]:
    """Splits at `&&`. All that comes before an `||` is one condition, and stays together."""
    last_or = max((at for at, part in enumerate(parts) if part.type == "||"), default=-1)
    groups: list[list[Node]] = [[]]
    for at, part in enumerate(parts):
        if part.type == "&&" and at > last_or:
            groups.append([])
        else:
            groups[-1].append(part)
    return [group for group in groups if group]
