"""The tasks in a Markdown file: a checklist, headings with ids, Spec Kit's tasks, Kiro's nested plan, or a table."""

import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field
from itertools import groupby

from greenline.features.fields import meaning_of, state_named
from greenline.features.formats import table
from greenline.features.formats.markdown_text import Block, blocks, labelled
from greenline.features.source import MAX_DEPTH, TOO_DEEP, Entry, Findings, shown

_BOX = re.compile(r"\[(\s*+[xX✓✔✅~/>!?-]?\s*+)\](?!\()(?:\\?\*(?!\*))?\s*(.+)")
_ID = re.compile(
    r"(?P<open>\*\*|\[|`)?(?:(?P<word>Task|Story|Feature|Step) )?"
    r"(?P<id>(?P<prefix>[A-Z]{1,8}[-_]?|[a-z]{1,8}-|#)?\d+(?:[.-]\d+)*[a-z]?)"
    r"(?P<close>(?:\*\*|[\]`:.)])*)(?:\s+[-–—:](?=\s))?\s+(?=\S)"
)
_TAGS = re.compile(r"^(?:\[(?:P|US\d+)\]\s*)+")
_INLINE = re.compile(
    r"[(\[](?P<name>depends on|after|blocked by|deps):? (?P<value>[^()\[\]]{1,500})[)\]]"
    r"|[(\[]?(?<![\w`])[*_]{0,2}(?P<key>verify|verification|test|check|command)[*_]{0,2}:[*_]{0,2} "
    r"(?P<command>`[^`]+`)[)\]]?"
    r"|(?<=[\s,;.])(?P<last>depends on|blocked by): (?P<rest>[^`()]{1,500})$",
    re.IGNORECASE,
)
_UNWANTED = re.compile(
    r"\W*(out of scope|non.?goals?|won.?t (do|fix|have)|not (planned|doing)|rejected|cancell?ed|abandoned|dropped"
    r"|icebox|definition of done|(review|pr|merge) checklist)\W*(\(.*\))?",
    re.IGNORECASE,
)
_LISTED = {"command", "verification", "criteria", "depends_on", "blocked_by"}
_FIELDS = _LISTED | set("id state done blocker priority estimate scope may_edit holdout kind flow model".split())  # noqa: SIM905
_TO_THE_PLANNER = "or hand the file to the planner: greenline add --file"
_MARKS = {"x": "done", "✓": "done", "✔": "done", "✅": "done", "-": "active", "~": "active", "/": "active"}


@dataclass(eq=False)
class _Item:
    head: Block
    mark: str | None
    title: str
    sections: list[Block]  # the headings above it
    parent: "_Item | None"
    id: str | None = None
    body: list[Block] = field(default_factory=list)

    @property
    def around(self) -> list["_Item"]:
        return [self.parent, *self.parent.around] if self.parent else []


class Task(Entry):
    """A leaf of a checklist."""

    section = ""  # the heading above it
    within: tuple[str, ...] = ()  # the ids of the items around it, which stand for their leaves


def parse(text: str, findings: Findings) -> tuple[list[Entry], str]:
    """The entries, and the dialect's name. Whatever else the file says is named in a warning."""
    found = blocks(text)
    if deep := next((block for block in found if block.depth > MAX_DEPTH), None):
        findings.refuse(deep.line, TOO_DEEP)
    boxes, headings = _items(found, "item"), _items(found, "heading")
    _take_ids(boxes)
    headed = [item for item in headings if item.id or item.mark is not None]
    inside = {block for item in headed for block in item.body}
    outside = sum(box.head not in inside for box in boxes)
    tops = [box for box in boxes if box.parent is None]
    if (
        headed
        and not any(b.id and not b.id[0].isdigit() for b in boxes)
        and outside <= max(len(boxes) - outside, len(headed) - 1)
    ):
        items, dialect = headed, "Spec Kit"
    elif 2 * sum(bool(re.fullmatch(r"T\d{3,}\w?", box.id or "")) for box in tops) > len(tops):
        items, dialect = [box for box in boxes if [box, *box.around][-1].id], "Spec Kit"
    elif boxes:
        items, dialect = boxes, "Kiro" if all(box.id and box.id[0].isdigit() for box in tops) else "Markdown checklist"
    else:
        return _tables(found, findings), "Markdown table"
    # A plan may tick its tasks off in one place, and describe each under a heading of the same words.
    ticked = {box.head for box in boxes}
    described = {each.head.text: each.body for each in headings if ticked.isdisjoint(each.body)}
    for item in items if items is not headed else ():
        item.body += described.get(_BOX.sub(r"\2", item.head.text), [])
    items = [item for item in items if not any(_unwanted(each, dialect) for each in (item, *item.around))]
    used = {block for item in items for block in (item.head, *item.body)}
    _account(found, used, findings, 0.8 if any(re.match(r"T\d{3}", item.id or "") for item in items) else 0.5)
    return _leaves(items), dialect


def _items(found: list[Block], kind: str) -> list[_Item]:
    """The checkboxes, or the headings, each with what stands under it. Under a task, other headings are text."""
    items, around, sections = list[_Item](), list[_Item](), list[Block]()
    for block in found:
        if block.kind == "heading":
            sections = [*(each for each in sections if each.depth < block.depth), block]
        if kind == "heading":
            around = [item for item in around if item.head in sections]
        else:
            around = [
                item
                for item in around
                if block.kind != "heading" and item.head.depth + (block.kind == "item") <= block.depth
            ]
        box = _BOX.fullmatch(block.text)
        item = _Item(
            block, box and box[1].strip(), box[2] if box else block.text, sections, around[-1] if around else None
        )
        if block.kind == kind == "heading" and (named := _ID.match(item.title)) and _heads_a_task(named, around):
            item.id, item.title = named["id"], _after_id(item.title, named)
        is_task, in_task = item.id or box, around and (around[-1].id or around[-1].mark is not None)
        if block.kind == kind and (is_task or (kind == "heading" and not in_task)):
            item.parent = item.parent if in_task else None
            items.append(item)
            around.append(item)
        elif around:
            around[-1].body.append(block)
    return items


def _heads_a_task(named: re.Match[str], around: list[_Item]) -> bool:
    """`T001: Log in` and `Task 1 Log in` do. `S3 storage` and `M1: Beta` head sections."""
    set_off = named["close"] or named[0].split()[-1] in ("-", "–", "—", ":") or re.search(r"\D0\d", named["id"])
    if named["word"]:
        return named["word"] != "Step" or not any(item.id for item in around)
    return bool(set_off and named["prefix"] and named["prefix"] not in ("M", "P", "Q", "V", "W", "v"))


def _take_ids(items: list[_Item]) -> None:
    """`S3 uploads work` has no id. A word is one if it is set off, or if the items around it have its like."""
    found = [(item, named) for item in items if (named := _ID.match(item.title)) and named["word"] != "Step"]
    alike, tops = Counter(named["prefix"] for _, named in found), sum(item.parent is None for item in items)
    by_id: dict[str, _Item] = {}
    for item, named in found:
        usual = alike[named["prefix"]] > 1 and 2 * alike[named["prefix"]] >= tops
        padded = named["prefix"] and re.search(r"(?<!\d)0\d", named["id"])
        if named["close"] or named["word"] or padded or (usual and (named["prefix"] or "." in named["id"])):
            item.id, item.title = named["id"].removeprefix("#"), _after_id(item.title, named)
            if item.id.count(".") < MAX_DEPTH:  # Kiro does not always indent 2.1 under 2
                item.parent = item.parent or by_id.get(item.id.rpartition(".")[0])
            by_id[item.id] = item


def _after_id(title: str, named: re.Match[str]) -> str:
    rest = title[named.end() :]
    return rest.replace("**", "", 1) if named["open"] == "**" and "**" not in named["close"] else rest


def _unwanted(item: _Item, dialect: str) -> bool:
    """`[-]` is Kiro's mark for work in progress, and everyone else's for cancelled."""
    struck = re.match(r"~~.+~~", item.title) or (item.mark == "-" and dialect != "Kiro")
    return bool(struck or any(_UNWANTED.fullmatch(section.text) for section in item.sections))


def _account(found: list[Block], used: set[Block], findings: Findings, most: float) -> None:
    """Names what no feature holds, by section. Over the share `most`, the file is a plan and not a list."""
    section, left = "", dict[str, list[Block]]()
    for block in found:
        section = block.text if block.kind == "heading" else section
        if block not in used and block.kind != "heading":
            left.setdefault(section, []).append(block)
    for section, rest in left.items():
        for box in (boxes := [block for block in rest if _BOX.fullmatch(block.text)]):
            findings.warn(box.line, "left out, as marked unwanted or as no task like the others.", shown(box.text))
        if len(rest) > len(boxes):
            findings.warn(rest[0].line, "the text under these headings is not used.", shown(section or "(top)"))
    unused = sum(len(block.source) for rest in left.values() for block in rest if not _BOX.fullmatch(block.text))
    if unused > 500 and (share := unused / sum(len(block.source) for block in found)) > most:
        cure = f"Keep the tasks in a file of their own, {_TO_THE_PLANNER} {findings.name}"
        findings.unfit = f"{findings.name}: {share:.0%} of it belongs to no feature, and would be lost. {cure}"


def _leaves(items: list[_Item]) -> list[Entry]:
    """Under an item that has an id, checkboxes without one are its steps. Otherwise the leaves are the features."""
    tasks = []
    for item in items:
        if not item.id and (owner := next((each for each in item.around if each.id), None)):
            indent = item.head.source.removesuffix(item.head.source.lstrip())
            owner.body += [item.head._replace(source=f"{indent}- {item.title}"), *item.body]
        else:
            tasks.append(item)
    read, parents = {item: _task(item) for item in tasks}, {each for item in tasks for each in item.around}
    for item in (item for item in tasks if item not in parents):
        task, around = read[item], [read[each] for each in item.around if each in read]
        task.within = tuple(parent["id"] for parent in around if "id" in parent)
        for parent in around:
            task["description"] = (
                f"{task['description']}\n\nPart of: {parent['title']}\n{parent['description']}".strip()
            )
            for key in parent:
                if key in task and meaning_of(key) == "depends_on":
                    task[key] = [*task[key], *parent[key]]
                elif key not in task and meaning_of(key) in ("command", "verification", "depends_on", "priority"):
                    task[key], task.lines[key] = parent[key], parent.lines[key]
    return [read[item] for item in tasks if item not in parents]


def _task(item: _Item) -> Task:
    task = Task({"id": item.id} if item.id else {}, item.head.line)
    task.section = next((each.text for each in reversed(item.sections) if each is not item.head), "")

    def add(key: str, values: list[str], line: int) -> None:
        task[key] = [*task.get(key, []), *values] if meaning_of(key) in _LISTED else "\n".join(values)
        task.lines.setdefault(key, line)

    def take(found: re.Match[str]) -> str:
        name, value = filter(None, found.groups())
        if name.lower() == "after" and not _ID.match(value + " ."):
            return found[0]
        add(name.lower(), [value], item.head.line)
        return ""

    title = _INLINE.sub(take, _TAGS.sub("", item.title))
    task["title"] = " ".join(title.split()).rstrip(" -–—,;|") if title != item.title else title
    marks = {_MARKS.get(box[1].strip().lower()) for block in item.body if (box := _BOX.fullmatch(block.text))}
    if item.mark is None and (marks == {"done"} or "✅" in title):
        item.mark, task["title"] = "x", task["title"].replace("✅", "").strip()

    taken: set[Block] = set()
    for key, values, held in labelled(item.body, _FIELDS):
        names_a_file = key in ("test", "check") and bool(re.fullmatch(r"`[^`\s]*[./][^`\s]*`", values[0]))
        if not names_a_file and (meaning_of(key) != "state" or state_named(values[0])):
            add(key, values, held[0].line)
            taken.update(held)
    rest, end = "", 0
    for block in item.body:
        rest += "\n" * (block.line != end) + (f"{block.source}\n" if block not in taken else "")
        end = block.line + block.source.count("\n") + 1
    task["description"] = re.sub(r"\n{3,}", "\n\n", textwrap.dedent(rest)).strip()
    if state := _MARKS.get((item.mark or "").lower()):
        task["state"] = state
    return task


def _tables(found: list[Block], findings: Findings) -> list[Entry]:
    tables = [list(rows) for kind, rows in groupby(found, lambda block: block.kind) if kind == "row"]
    if not (ours := [rows for rows in tables if table.header_score(rows[0].text.split("\0")) > 1]):
        cure = f"Write each feature on a line like `- [ ] A user can log in`, {_TO_THE_PLANNER} {findings.name}"
        findings.refuse(None, f"holds no checklist. {cure}")
    _account(found, {row for rows in ours for row in rows}, findings, 0.5)
    cells = [[(row.line, row.text.split("\0")) for row in rows] for rows in ours]
    return [entry for rows in cells for entry in table.entries(rows[0][1], rows[1:], findings)]
