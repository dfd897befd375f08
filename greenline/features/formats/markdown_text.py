"""Markdown as a flat row of blocks, and the fields in it: `**Depends on**: T001`, or a fence under "Verify"."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

from markdown_it import MarkdownIt

from greenline.features.fields import folded, meaning_of
from greenline.features.source import MAX_DEPTH

_PARSER = MarkdownIt("commonmark", {"maxNesting": 2 * MAX_DEPTH + 4}).enable("table")
_PARSER.disable(["code", "lheading", "reference", "inline"])  # people indent and rule off their lists freely
_LOOSE_BOX = re.compile(r"(?m)^( *)[-*+•] ?(?=\[.?\](?!\())")
_LABEL = re.compile(r"(?:\[.?\]\s*)?[*_]{0,2}([^\W\d_][\w -]{1,24}?)[*_]{0,2}\s?(?::(?:[*_]{1,2}(?=\s|$))?\s*(.*?)_?)?")
_INSTRUCTIONS = ("command", "commands", "cmd")  # in running text they say what to do, and not what proves it
_WRAPPED_AT = 72  # the narrowest column at which editors usually wrap


class Block(NamedTuple):
    line: int
    kind: Literal["heading", "item", "text", "code", "row"]  # an item is the first line of one in a list
    depth: int  # a heading's level, or else the number of list items around it
    text: str  # without its bullet or its hashes; a row's cells are joined by NUL
    source: str


def blocks(text: str) -> list[Block]:
    """Without comments and rules. A paragraph gives one block for each line, but a wrapped item stays whole."""
    lines = [line.rstrip() for line in re.split(r"\r\n?|\n", text.replace("\xa0", " ").expandtabs(4))]
    tokens, found, depth = _PARSER.parse(_LOOSE_BOX.sub(r"\1- ", "\n".join(lines))), list[Block](), 0
    for at, token in enumerate(tokens):
        depth += token.nesting * token.type.startswith("list_item")
        start, end = token.map or (0, 0)
        if token.type == "fence":
            found.append(Block(start + 1, "code", depth, f"```\n{token.content}```", "\n".join(lines[start:end])))
        elif token.type == "heading_open":
            found.append(Block(start + 1, "heading", int(token.tag[1]), tokens[at + 1].content, lines[start]))
        elif token.type == "tr_open":
            close = next(later for later in range(at, len(tokens)) if tokens[later].type == "tr_close")
            cells = "\0".join(cell.content for cell in tokens[at + 2 : close : 3])
            found.append(
                Block(start + 1, "row", depth, cells, "\n".join(lines[start : end + (tokens[at - 1].tag == "thead")]))
            )
        elif token.type == "paragraph_open" or (
            token.type == "html_block" and not token.content.lstrip().startswith("<!--")
        ):
            for row, words in enumerate((token.content or tokens[at + 1].content).rstrip().split("\n"), start):
                first = row == start and tokens[at - 1].type == "list_item_open"
                words, source = (re.sub(r"\s*<!--.*-->$", "", each) for each in (words.strip(), lines[row]))
                if row > start and _continues(item := found[-1], words):
                    found[-1] = item._replace(text=f"{item.text} {words}", source=f"{item.source}\n{source}")
                else:
                    found.append(Block(row + 1, "item" if first else "text", depth, words, source))
    return found


def _continues(item: Block, line: str) -> bool:
    """Whether the line goes on with an item's sentence. It may instead be a field, or a description below a title."""
    label = _LABEL.fullmatch(line)
    if item.kind != "item" or not line or (label and label[2] is not None and meaning_of(label[1])):
        return False
    if item.text.endswith(",") or item.text.count("`") % 2 or item.text.count("(") > item.text.count(")"):
        return True
    if item.text.endswith((".", "!", "?", ":", "**")) or line.startswith(("**", "_", "[", "<")):
        return False
    return line[0].islower() or len(item.source.rpartition("\n")[2]) + len(line.split()[0]) >= _WRAPPED_AT


def labelled(body: Sequence[Block], meanings: Collection[str]) -> Iterator[tuple[str, list[str], Sequence[Block]]]:
    """Each label that has one of the meanings, with its values and its blocks. Values follow on its line, or below."""
    end = 0
    for start, block in enumerate(body):
        label = _LABEL.fullmatch(block.text) if start >= end and block.kind != "code" else None
        if not label or meaning_of(label[1]) not in meanings or folded(label[1]) in _INSTRUCTIONS:
            continue
        if label[2] is None and block.kind != "heading" and not block.text.startswith("**"):
            continue
        end, depth = start + 1, block.depth * (block.kind != "heading")
        while not label[2] and end < len(body) and (below := body[end]).kind != "heading":
            leads_up = end == start + 1 and below.kind == "text" and not re.match(r"[*_]|[\w ]{2,24}: ", below.text)
            if not (below.kind == "code" or below.depth > depth or leads_up):
                break
            end += 1
        values = [label[2]] if label[2] else [re.sub(r"^\[.?\]\s*", "", each.text) for each in body[start + 1 : end]]
        if values:
            yield label[1].lower(), values, body[start:end]
