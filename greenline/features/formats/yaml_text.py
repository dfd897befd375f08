"""YAML, built from the parser's events, so that no tag runs code and no alias or depth can exhaust memory."""

from dataclasses import dataclass
from typing import Any

import yaml

from greenline.features.source import MAX_DEPTH, MAX_VALUES, TOO_DEEP, Entry, Findings

# All other scalars stay text: the id 1.10 is not 1.1, and the title `no` is not false.
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}
_CHARACTERS_A_VALUE = 16  # long text counts as many values, since an alias repeats it too


@dataclass
class _Node:
    value: Any
    line: int
    anchor: str | None = None
    size: int = 1
    height: int = 0
    key: "_Node | None" = None  # in a mapping: the key that waits for its value


def parse(text: str, findings: Findings) -> Any:
    """Several documents give a list."""
    try:
        documents = [document for document in _documents(text, findings) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark, begun = error.problem_mark, error.context_mark
        if "nesting depth" in str(error.problem):  # the scanner reads ahead, and may meet its own limit first
            findings.refuse(mark.line + 1 if mark else None, TOO_DEEP)
        within = f" ({error.context} from line {begun.line + 1})" if begun else ""
        findings.refuse(
            mark.line + 1 if mark else None,
            f"broken YAML: {error.problem}{within}. Indent with spaces, and put quotes around text that holds `: `.",
        )
    except yaml.YAMLError as error:
        findings.refuse(None, f"broken YAML: {str(error).splitlines()[0]}. Remove that character.")
    return documents[0] if len(documents) == 1 else documents


def _documents(text: str, findings: Findings) -> list[Any]:
    root = _Node([], 1)
    opened, size = [root], 0
    anchors: dict[str | None, _Node] = {}
    for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _CONSTANTS.get(event.value.lower(), event.value)
            if event.tag == "!":  # in `verify: ! grep x`, YAML takes the shell's `not` for a tag
                value = f"! {event.value}"
            node = _Node(value, line, event.anchor, 1 + len(event.value) // _CHARACTERS_A_VALUE)
            size += node.size
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Node(Entry(line=line) if isinstance(event, yaml.MappingStartEvent) else [], line))
            opened[-1].anchor = event.anchor
            if len(opened) - 1 > MAX_DEPTH:
                findings.refuse(line, TOO_DEEP)
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            node = opened.pop()
            node.height, size = node.height + 1, size + 1
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                findings.refuse(line, f"broken YAML: *{event.anchor} names no earlier anchor. Put a glob in quotes.")
            node = anchors[event.anchor]
            size += node.size
            if len(opened) - 1 + node.height > MAX_DEPTH:
                findings.refuse(line, TOO_DEEP)
        else:
            continue
        if size > MAX_VALUES:
            findings.refuse(line, f"with its aliases expanded it holds over {MAX_VALUES:,} values, which is the limit.")
        if node.anchor:
            anchors[node.anchor] = node
        _add(opened[-1], node)
    return root.value  # type: ignore[no-any-return]


def _add(parent: _Node, node: _Node) -> None:
    parent.size, parent.height = parent.size + node.size, max(parent.height, node.height)
    if isinstance(parent.value, list):
        parent.value.append(node.value)
    elif parent.key is None:
        parent.key = node
    else:
        entry, key = parent.value, str(parent.key.value)
        if key == "<<":
            for merged in node.value if isinstance(node.value, list) else [node.value]:
                entry.update({k: v for k, v in merged.items() if k not in entry} if isinstance(merged, dict) else {})
        else:
            if key in entry.lines and key not in entry.repeated:
                entry.repeated += (key,)
            entry[key], entry.lines[key] = node.value, parent.key.line
        parent.key = None
