"""The JSON export of a Trello board. Its cards are the features, and a card's list is its state."""

from typing import Any

from greenline.features.source import Entry


def is_board(document: Any) -> bool:
    return isinstance(document, Entry) and all(isinstance(document.get(key), list) for key in ("cards", "lists"))


def cards(board: Entry) -> list[Entry]:
    """Each card with the usual names for its fields. To Trello, `closed` means archived, and not done."""
    columns = {str(column.get("id")): column for column in _objects(board, "lists")}
    criteria: dict[str, list[Any]] = {}
    for checklist in _objects(board, "checklists"):
        items = [item.get("name") for item in _objects(checklist, "checkItems")]
        criteria.setdefault(str(checklist.get("idCard")), []).extend(items)
    found = []
    for card in _objects(board, "cards"):
        column = columns.get(str(card.get("idList")), Entry())
        fields = {
            "id": card.get("idShort") or card.get("id"),
            "title": card.get("name"),
            "description": card.get("desc"),
            "acceptance": criteria.get(str(card.get("id"))),
            "labels": [label.get("name") for label in _objects(card, "labels")],
            "status": "done" if card.get("dueComplete") else column.get("name"),
            "archived": card.get("closed") or column.get("closed"),
        }
        found.append(Entry({name: value for name, value in fields.items() if value}, card.line))
    return found


def _objects(holder: Entry, key: str) -> list[Entry]:
    value = holder.get(key)
    return [item for item in value if isinstance(item, Entry)] if isinstance(value, list) else []
