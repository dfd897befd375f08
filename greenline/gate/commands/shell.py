"""Reads shell text with tree-sitter. It expands nothing, and never fails on text that it cannot follow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

_SIMPLE = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
_SEQUENCES = {"list", "pipeline", "redirected_statement", "negated_command"}
_BRANCHING = {"if_statement", "case_statement", "for_statement", "c_style_for_statement", "while_statement"}
_BRANCHING |= {"function_definition", "negated_command"}
_PIPES = {"|", "|&"}
_PASSES_ON = {"tee", "tail", "head", "cat"}
_LITERAL = re.compile(r"""(?:'[^']*'|"[^"$`\\]*"|[\w@%+=:,./^-])+""")
_DEEPEST_SUBSHELL = 8

T = TypeVar("T")
Subshells = tuple[int, ...]  # a number for each subshell around a command, the outermost first


@dataclass
class Command:
    """A simple command."""

    words: list[str]  # without their quotes
    start: int  # its offset in the text's bytes
    subshells: Subshells  # brackets make one, as do a substitution, a part of a pipeline and a job in the background
    substituted: bool  # it runs to make a word of another command
    examined: bool  # what it prints is kept or looked at, so its exit code is not the verdict
    branches: bool = False  # a loop or a condition decides how often it runs, or what its failure means
    inputs: list[str] = field(default_factory=list)  # files given with `<`

    @property
    def outer_shells(self) -> list[Subshells]:
        """The shells around its own, the outermost first."""
        return [self.subshells[:depth] for depth in range(len(self.subshells))]

    def enter(self, states: dict[Subshells, T]) -> T:
        """Return the state of its shell. A subshell that is new to `states` starts with that of the shell around it."""
        for shell in (*self.outer_shells, self.subshells):
            states.setdefault(shell, states[shell[:-1]])
        return states[self.subshells]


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
    piped: set[int] = set()
    ahead: list[tuple[Node, Subshells, bool, bool]] = [(_parse(text), (), False, False)]
    while ahead:
        node, subshells, substituted, branches = ahead.pop()
        if node.type in ("subshell", *_SUBSTITUTIONS) or node.id in piped or _is_in_background(node):
            subshells = (*subshells, node.id)
        if node.type in _SIMPLE and not (node.parent and node.parent.type in _SIMPLE):
            by_node[node.id] = command = Command([], node.start_byte, subshells, substituted, substituted, branches)
            for part in [node] if node.type == "variable_assignment" else node.children:
                _add(command, part)
            found.append((node.end_byte, command))
        elif node.type in _SEQUENCES and not (node.parent and node.parent.type in _SEQUENCES):
            sequences.append(parts := _flattened(node))
            piped |= _piped(parts)
        substituted |= node.type in _SUBSTITUTIONS
        branches |= node.type in _BRANCHING or any(child.type == "||" for child in node.children)
        ahead += [(child, subshells, substituted, branches) for child in node.named_children]
    for parts in sequences:
        _connect(parts, by_node)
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


def _is_in_background(statement: Node) -> bool:
    return bool(statement.next_sibling and statement.next_sibling.type == "&")


def _piped(parts: Sequence[Node]) -> set[int]:
    """Return the ids of the parts of a statement that stand on either side of a pipe."""
    row = [part for part in parts if not part.type.endswith("_redirect")]
    return {part.id for pair in pairwise(row) if any(each.type in _PIPES for each in pair) for part in pair}


def _connect(parts: Sequence[Node], by_node: dict[int, Command]) -> None:
    """Gives each command of a statement its redirections, and notes whose output is piped to a reader."""
    last: Command | None = None
    piped: Command | None = None
    for part in parts:
        if part.type.endswith("_redirect"):
            if last:
                _add(last, part)
        elif part.type in _PIPES:
            piped = last
        else:
            last = by_node.get(part.id)
            if piped and last and last.words:
                piped.examined |= last.words[0] not in _PASSES_ON
            piped = None


def _links(block: Node, source: bytes, decides: bool, depth: int) -> Iterator[Link]:
    statements = [child for child in block.named_children if child.type != "comment"]
    for statement in statements:
        if _is_in_background(statement):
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
