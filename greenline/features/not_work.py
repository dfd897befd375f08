"""Takes out the items of a tracker that are not work: archived ones, and epics, which stand for their stories."""

import re
from collections.abc import Iterator, Sequence

from greenline.features.fields import by_meaning, folded
from greenline.features.mapping import Draft
from greenline.features.source import Findings

_TYPE_FIELDS = ("type", "issuetype", "workitemtype")
_EPICS = ("epic", "initiative", "theme")


def only_work(drafts: Sequence[Draft], findings: Findings) -> list[Draft]:
    """An item that is not work stays only if work depends on it. It is then blocked, unless it is done."""
    above = _ancestors(drafts)
    parents = {parent for ancestors in above.values() for parent in ancestors}
    # To Azure DevOps, a "feature" is a small epic. Elsewhere it is work, and has no stories below it.
    epics = {d for d in drafts if not d.is_native and (_type(d) in _EPICS or (_type(d) == "feature" and d in parents))}
    work = [draft for draft in drafts if draft not in epics and not draft.is_archived]
    _link_stories({story: [each for each in above[story] if each in epics] for story in work})
    needed = {name for draft in work for name in draft.fields["depends_on"]}
    kept = []
    for draft in drafts:
        what = "an epic" if draft in epics else "archived" if draft.is_archived else ""
        if what and draft.id not in needed:
            findings.warn(draft.entry.line_of(), f"left out, as it is {what}.", draft.label)
            continue
        if what:
            draft.fields["depends_on"] = ()
        if what and draft.fields["state"] != "passing":
            draft.fields |= {"state": "blocked", "blocker": f"the list says that it is {what}"}
        kept.append(draft)
    return kept


def _link_stories(epics_above: dict[Draft, list[Draft]]) -> None:
    """A story waits for all that its epics wait for, and to wait for an epic is to wait for its stories."""
    stories: dict[str | None, list[str | None]] = {}
    for story, epics in epics_above.items():
        for epic in epics:
            stories.setdefault(epic.id, []).append(story.id)
    for story, epics in epics_above.items() if stories else ():
        own = {epic.id for epic in epics}
        wanted = [name for each in (story, *epics) for name in each.fields["depends_on"] if name not in own]
        needs = (need for name in wanted for need in stories.get(name, [name]))
        story.fields["depends_on"] = tuple(dict.fromkeys(need for need in needs if need != story.id))
        if epics:
            story.entry["part_of"] = epics[0].fields["behavior"]


def _type(draft: Draft) -> str:
    return next((folded(str(value)) for key, value in draft.entry.items() if folded(key) in _TYPE_FIELDS), "")


def _ancestors(drafts: Sequence[Draft]) -> dict[Draft, list[Draft]]:
    """The items above each item, the nearest first."""
    parent_of, found = dict(_parents(drafts)), dict[Draft, list[Draft]]()
    for draft in drafts:
        found[draft], item = [], draft
        while (parent := parent_of.get(item)) and parent is not draft and parent not in found[draft]:
            found[draft].append(item := parent)
    return found


def _parents(drafts: Sequence[Draft]) -> Iterator[tuple[Draft, Draft]]:
    """An item names its parent by any of that one's ids. In Azure DevOps, `Title 2` is one below `Title 1`."""
    if not any(map(_type, drafts)):
        return
    by_id = {name: draft for draft in drafts for name in _values(draft, "id")}
    last_at_level: dict[int, Draft] = {}
    for draft in drafts:
        names = _values(draft, "parent")
        links = draft.entry.get("dependencies")
        for link in links if isinstance(links, list) else ():
            if isinstance(link, dict) and link.get("type") == "parent-child":  # as Beads keeps it
                names.append(str(link.get("depends_on_id")))
        parent = next((by_id[name] for name in names if name in by_id), None)
        for key in draft.entry:
            if level := re.fullmatch(r"title(\d)", folded(key)):
                last_at_level[int(level[1])] = draft
                parent = parent or last_at_level.get(int(level[1]) - 1)
        if parent:
            yield draft, parent


def _values(draft: Draft, meaning: str) -> list[str]:
    return [str(draft.entry[key]) for key in by_meaning(tuple(draft.entry)).get(meaning, ())]
