"""Finds the features in a JSON or YAML document, whatever wraps them, and names the dialect."""

from typing import Any

from greenline.features.fields import CONTAINERS, DESCRIBING, by_meaning, folded, state_named
from greenline.features.formats import trello
from greenline.features.source import Entry, Findings, shown

# Inside a feature, `tasks` and `tests` are its own. These make it a group of features.
_GROUPING = ("features", "featurelist", "userstories", "stories", "items")


def entries_in(document: Any, findings: Findings) -> tuple[list[Entry], str]:
    """The entries, and the dialect's name."""
    if trello.is_board(document):
        return trello.cards(document), "Trello"
    found = _search(document, findings)
    if found is None:
        findings.refuse(None, 'holds no features. A list looks like [{"id": "F1", "behavior": "A user can log in"}].')
    container, entries = found
    entries = [entry for entry in entries if entry.get("status") != "tombstone"]  # what Beads has deleted
    return entries, _dialect(container, {folded(key) for entry in entries[:100] for key in entry})


def _search(node: Any, findings: Findings) -> tuple[str, list[Entry]] | None:
    if isinstance(node, list):
        return "", _entries(node, "", None, findings)
    if not isinstance(node, Entry):
        return None
    meanings = by_meaning(tuple(node))
    alone = "behavior" in meanings or ("id" in meanings and _describes(node))
    if (key := _container(node, CONTAINERS)) and not (alone and not _holds_entries(node[key])):
        for other in (other for other, value in node.items() if other != key and _holds_entries(value)):
            findings.warn(node.line_of(other), f"left out, as only `{key}` is read.", f"`{other}`")
        return folded(key), _entries(node[key], folded(key), node.line_of(key), findings)
    if alone:
        return "", [node]
    objects = {key: value for key, value in node.items() if isinstance(value, Entry)}
    if tags := {tag: value[key] for tag, value in objects.items() if (key := _container(value, ["tasks"]))}:
        filled = [tag for tag in tags if tags[tag]] or list(tags)
        tag = "master" if "master" in filled else filled[0]
        for other in (other for other in filled if other != tag):
            findings.warn(node.line_of(other), f"left out, as only the tag `{tag}` is read.", other)
        return "tag", _entries(tags[tag], "tasks", None, findings)
    if node and all(_describes(value) or _is_state(value) for value in node.values()):
        return "", _entries(node, "", None, findings)
    inner = [
        found
        for value in node.values()
        if (isinstance(value, Entry) or _holds_entries(value)) and (found := _search(value, findings)) and found[1]
    ]
    return (inner[0][0], [entry for _, entries in inner for entry in entries]) if inner else None


def _entries(node: Any, container: str, line: int | None, findings: Findings) -> list[Entry]:
    if isinstance(node, Entry):
        return _keyed(node, container, findings)
    found = []
    for item in node or ():
        if isinstance(item, Entry) and (key := _group(item, container)):
            found += _entries(item[key], folded(key), item.line_of(key), findings)
        elif isinstance(item, list):  # as `gh api --paginate` joins its pages
            found += _entries(item, container, line, findings)
        elif isinstance(item, Entry):
            found += [item] if any(not key.startswith(("_", "$", "//")) for key in item) else []
        elif isinstance(item, str):
            found.append(Entry({"title": item}, line))
        elif item is not None:
            findings.fault(line, f"{shown(item)} is not a feature. Write an object with an id and a behavior.")
    return found


def _keyed(node: Entry, container: str, findings: Findings) -> list[Entry]:
    """A map from ids to features or states, or from the names of groups to their features."""
    found = []
    for key in node.repeated:
        findings.fault(node.line_of(key), f"the id {key} is used twice. Give one of them another id.")
    for key, value in node.items():
        if isinstance(value, list):
            found += _entries(value, container, node.line_of(key), findings)
        elif isinstance(value, Entry) and (_group(value, container) or all(map(_describes, value.values()))):
            found += _entries([value] if _group(value, container) else value, container, None, findings)
        elif isinstance(value, Entry):
            if "id" not in by_meaning(tuple(value)):
                value["id"] = key
            if not _describes(value):
                value["title"] = key
            found.append(value)
        elif not key.startswith(("_", "$", "//")):
            is_state = _is_state(value) or container == "developmentstatus" or value is None
            fields = {"title": key, "status": value} if is_state else {"title": value}
            found.append(Entry({"id": key, **fields}, node.line_of(key)))
    return found


def _container(node: Entry, names: list[str] | tuple[str, ...]) -> str:
    """The key that holds features; an empty one only if there is no other."""
    keys = [key for key, value in node.items() if folded(key) in names and isinstance(value, list | dict | None)]
    return min(
        keys, key=lambda key: (not _holds_entries(node[key]), not node[key], names.index(folded(key))), default=""
    )


def _group(item: Entry, container: str) -> str:
    if not any(isinstance(value, list | dict) for value in item.values()):
        return ""
    meanings = by_meaning(tuple(item))
    if "behavior" in meanings or "verification" in meanings:
        return ""
    key = _container(item, _GROUPING if container or "done" in meanings else (*_GROUPING, "tasks"))
    return key if key and (_holds_entries(item[key]) or not _describes(item)) else ""


def _holds_entries(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(item, Entry) and (_describes(item) or _container(item, CONTAINERS)) for item in items)


def _describes(value: Any) -> bool:
    return isinstance(value, Entry) and any(meaning in DESCRIBING for meaning in by_meaning(tuple(value)))


def _is_state(value: Any) -> bool:
    return isinstance(value, bool) or (isinstance(value, str) and state_named(value) is not None)


def _dialect(container: str, keys: set[str]) -> str:
    signs = {
        "native": "behavior" in keys or "behaviour" in keys or not (keys or container),
        "Ralph": container == "userstories",
        "Task Master": container == "tag" or "teststrategy" in keys,
        "Beads": "issuetype" in keys,
        "GitHub issues": {"number", "title"} <= keys,
        "Anthropic harness": "passes" in keys,
    }
    return next((dialect for dialect, seen in signs.items() if seen), "")
