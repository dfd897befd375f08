"""Markdown: a checklist, Spec Kit's tasks, Kiro's nested plan, or a table."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from greenline.features.commands import Trust, command_in
from greenline.features.fields import meaning_of, state_named
from greenline.features.formats import table
from greenline.features.labels import FENCE, labelled
from greenline.features.source import MAX_DEPTH, TOO_DEEP, Entry, Findings, shown

CHECKBOX = re.compile(r"(\s*)(?:[-*+•]|\d+[.)])\s*\[(\s*+[xX✓✔✅~/>!?-]?\s*+)\](?!\()(?:\\?\*(?!\*))?\s*(.*)")
_HEADING = re.compile(r" {0,3}(#{1,6})\s+(?:\[(.?)\]\s*)?(.*)")
_ID = re.compile(
    r"(?P<open>\*\*|\[|`)?(?:(?P<word>Task|Story|Feature) )?"
    r"(?P<id>(?P<prefix>[A-Z]{1,8}[-_]?|[a-z]{1,8}-|#)?\d+(?:[.-]\d+)*[a-z]?)"
    r"(?P<close>(?:\*\*|[\]`:.)])*)(?:\s+[-–—:](?=\s))?\s+(?=\S)"
)
_MILESTONES = {"M", "P", "Q", "V", "W", "v"}
_TAGS = re.compile(r"(?:\[(?:P|US\d+)\]\s*)+")
_INLINE = re.compile(
    r"[(\[](?P<name>depends on|after|blocked by|deps):? (?P<value>[^()\[\]]{1,500})[)\]]"
    r"|[(\[]?(?<![\w`])[*_]{0,2}(?P<key>verify|verification|test|check|command)[*_]{0,2}:[*_]{0,2} "
    r"(?P<command>`[^`]+`)[)\]]?"
    r"|(?<=[\s,;.])(?P<last>depends on|blocked by): (?P<rest>[^`()]{1,500})$",
    re.IGNORECASE,
)
_TRAILING = re.compile(r"(?:\s[-–—:]\s|\s\()(`[^`]*test[^`]*`)\)?$")
_RULE = re.compile(r" {0,3}(?:[-*_] ?){3,}")
_FIELDS = {"id", "command", "verification", "criteria", "state", "done", "blocker", "depends_on", "blocked_by"}
_FIELDS |= {"priority", "estimate", "scope", "may_edit", "holdout", "kind", "flow", "model"}
_INHERITED = {"command", "verification", "depends_on", "priority"}
_MARKS = {"x": "done", "✓": "done", "✔": "done", "✅": "done", "-": "active", "~": "active", "/": "active"}


@dataclass(eq=False)
class _Item:
    line: int
    depth: int  # a checkbox's indent, or a heading's level
    mark: str | None
    title: str
    section: str
    id: str | None = None
    body: list[tuple[int, str]] = field(default_factory=list)
    parent: "_Item | None" = None


class Task(Entry):
    """A leaf of a checklist."""

    section = ""  # the heading above it
    within: tuple[str, ...] = ()  # the ids of the items around it, which stand for their leaves


def parse(text: str, findings: Findings) -> tuple[list[Entry], str]:
    """The entries, and the dialect's name."""
    lines = list(_lines(text))
    boxes, headed = _checkboxes(lines, findings), _headed(lines)
    _take_ids(boxes)
    under_headed = {number for item in headed for number, _ in item.body}
    outside = [box for box in boxes if box.line not in under_headed]
    named = any(box.id and not box.id[0].isdigit() for box in boxes)
    if headed and not named and len(outside) <= max(len(boxes) - len(outside), len(headed) - 1):
        _leave_out(outside, findings)
        return _leaves(headed), "Spec Kit"
    if not boxes:
        return _tables(lines, findings), "Markdown table"
    tops = [box for box in boxes if box.parent is None]
    if 2 * sum(bool(re.fullmatch(r"T\d{3,}\w?", box.id or "")) for box in tops) > len(tops):
        _leave_out([box for box in tops if not box.id], findings)
        return _leaves([box for box in boxes if _top(box).id]), "Spec Kit"
    numbered = all(box.id and box.id[0].isdigit() for box in tops)
    return _leaves(boxes), "Kiro" if numbered else "Markdown checklist"


def _leave_out(boxes: list[_Item], findings: Findings) -> None:
    for box in boxes:
        findings.warn(box.line, "left out, having no task id like the others.", shown(box.title))


def _lines(text: str) -> Iterator[tuple[int, str, bool]]:
    """Each line outside comments, with its number and whether it is fenced code."""
    fence, hidden = "", False
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = line.replace("\xa0", " ").expandtabs(4).rstrip()
        if fence or (not hidden and (opening := FENCE.match(line))):
            fence = opening[1] if not fence and opening else "" if line.strip().startswith(fence) else fence
            yield number, line, True
        elif hidden or line.lstrip().startswith("<!--"):
            hidden = "-->" not in line
        else:
            yield number, line.rpartition("<!--")[0].rstrip() if line.endswith("-->") else line, False


def _checkboxes(lines: list[tuple[int, str, bool]], findings: Findings) -> list[_Item]:
    items: list[_Item] = []
    around: list[_Item] = []
    section = ""
    for number, line, fenced in lines:
        indent = len(line) - len(line.lstrip())
        if not fenced and (box := CHECKBOX.fullmatch(line)):
            around = [item for item in around if item.depth + 1 < indent]
            if len(around) >= MAX_DEPTH:
                findings.refuse(number, TOO_DEEP)
            if box[3]:
                parent = around[-1] if around else None
                items.append(_Item(number, indent, box[2].strip(), box[3], section, parent=parent))
                around.append(items[-1])
        elif not fenced and (heading := _HEADING.fullmatch(line)):
            section, around = heading[3], []
        else:
            if line and (not fenced or FENCE.match(line)):
                around = [item for item in around if item.depth < indent]
            if around:
                around[-1].body.append((number, line))
    return items


def _headed(lines: list[tuple[int, str, bool]]) -> list[_Item]:
    """Tasks that are headings, such as `### T001: Add a login form`."""
    items: list[_Item] = []
    current, section = None, ""
    for number, line, fenced in lines:
        heading = None if fenced else _HEADING.fullmatch(line)
        named = heading and _ID.match(heading[3])
        if heading and ((named and _heads_a_task(named)) or heading[2] is not None):
            current = _Item(number, len(heading[1]), heading[2], heading[3], section)
            if named:
                current.id, current.title = named["id"], _after_id(heading[3], named)
            above = items[-1] if items else None
            while above and above.depth >= current.depth:
                above = above.parent
            current.parent = above
            items.append(current)
        elif heading and not (current and len(heading[1]) > current.depth):
            current, section = None, heading[3]
        elif current and (fenced or not _RULE.fullmatch(line)):
            current.body.append((number, line))
    for item in items:
        marks = {_MARKS.get(box[2].strip().lower()) for _, line in item.body if (box := CHECKBOX.fullmatch(line))}
        if item.mark is None and (marks == {"done"} or "✅" in item.title):
            item.mark, item.title = "x", item.title.replace("✅", "").strip()
    return items


def _heads_a_task(named: re.Match[str]) -> bool:
    """`T001: Log in` and `Task 1 Log in` do. `S3 storage` and `M1: Beta` head sections."""
    set_off = named["close"] or named[0].split()[-1] in ("-", "–", "—", ":") or re.search(r"\D0\d", named["id"])
    return bool(named["word"] or (set_off and named["prefix"] and named["prefix"] not in _MILESTONES))


def _take_ids(items: list[_Item]) -> None:
    """`S3 uploads work` has no id. A word is one if it is set off, or if the items around it have its like."""
    found = [(item, named) for item in items if (named := _ID.match(item.title))]
    alike = Counter(named["prefix"] for _, named in found)
    tops = sum(item.parent is None for item in items)
    by_id: dict[str, _Item] = {}
    for item, named in found:
        usual = alike[named["prefix"]] > 1 and 2 * alike[named["prefix"]] >= tops
        padded = named["prefix"] and re.search(r"(?<!\d)0\d", named["id"])
        if named["close"] or named["word"] or padded or (usual and (named["prefix"] or "." in named["id"])):
            item.id, item.title = named["id"].removeprefix("#"), _after_id(item.title, named)
            # Kiro does not always indent 2.1 under 2.
            if item.id.count(".") < MAX_DEPTH:
                item.parent = item.parent or by_id.get(item.id.rpartition(".")[0])
            by_id[item.id] = item


def _after_id(title: str, named: re.Match[str]) -> str:
    rest = title[named.end() :]
    return rest.replace("**", "", 1) if named["open"] == "**" and "**" not in named["close"] else rest


def _top(item: _Item) -> _Item:
    return _around(item)[-1] if item.parent else item


def _around(item: _Item) -> list[_Item]:
    return [item.parent, *_around(item.parent)] if item.parent else []


def _leaves(items: list[_Item]) -> list[Entry]:
    """Under an item that has an id, checkboxes without one are its steps. Otherwise the leaves are the features."""
    kept = []
    for item in items:
        if not item.id and (owner := next((each for each in _around(item) if each.id), None)):
            owner.body += [(item.line, f"{' ' * item.depth}- {item.title}"), *item.body]
        else:
            kept.append(item)
    tasks = {item: _task(item) for item in kept}
    parents = {each for item in kept for each in _around(item)}
    leaves = {item: task for item, task in tasks.items() if item not in parents}
    for item, task in leaves.items():
        around = [tasks[each] for each in _around(item) if each in tasks]
        task.within = tuple(parent["id"] for parent in around if "id" in parent)
        for parent in around:
            context = f"Part of: {parent['title']}\n{parent['description']}"
            task["description"] = f"{task['description']}\n\n{context}".strip()
            for key in parent:
                if key in task and meaning_of(key) == "depends_on":
                    task[key] = [*task[key], *parent[key]]
                elif key not in task and meaning_of(key) in _INHERITED:
                    task[key], task.lines[key] = parent[key], parent.lines[key]
    return list(leaves.values())


def _task(item: _Item) -> Task:
    task = Task({"id": item.id} if item.id else {}, item.line)
    task.section = item.section

    def add(name: str, values: list[str], line: int) -> None:
        key = name.lower()
        listed = meaning_of(key) in ("command", "verification", "criteria", "depends_on", "blocked_by")
        task[key] = [*task.get(key, []), *values] if listed else "\n".join(values)
        task.lines.setdefault(key, line)

    def take(found: re.Match[str]) -> str:
        if found["name"] and found["name"].lower() == "after" and not _ID.match(found["value"] + " ."):
            return found[0]
        name, value = filter(None, found.groups())
        add(name, [value], item.line)
        return ""

    title = _INLINE.sub(take, item.title[tags.end() if (tags := _TAGS.match(item.title)) else 0 :])
    if (trailing := _TRAILING.search(title)) and command_in(trailing[1], Trust.PROSE):
        add("verify", [trailing[1]], item.line)
        title = title[: trailing.start()]
    task["title"] = " ".join(title.split()).rstrip(" -–—,;|") if title != item.title else title

    body = [line for _, line in item.body]
    taken: set[int] = set()
    for label in labelled(body, _FIELDS):
        if label.values and (meaning_of(label.name) != "state" or state_named(label.values[0])):
            add(label.name, label.values, item.body[label.start][0])
            taken.update(range(label.start, label.end))
    rest = textwrap.dedent("\n".join(line for at, line in enumerate(body) if at not in taken))
    task["description"] = re.sub(r"\n{3,}", "\n\n", rest).strip()
    if state := _MARKS.get((item.mark or "").lower()):
        task["state"] = state
    return task


def _tables(lines: list[tuple[int, str, bool]], findings: Findings) -> list[Entry]:
    tables: list[list[table.Row]] = [[]]
    for number, line, fenced in lines:
        if fenced or "|" not in line:
            tables += [[]] if tables[-1] else []
        elif line.strip(" |:-"):
            cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
            tables[-1].append((number, [cell.strip().replace("\\|", "|") for cell in cells]))
    ours = [rows for rows in tables if rows and table.header_score(rows[0][1]) > 1]
    if not ours:
        findings.refuse(None, "holds no checklist. Write each feature on a line like `- [ ] A user can log in`.")
    return [entry for rows in ours for entry in table.entries(rows[0][1], rows[1:], findings)]
