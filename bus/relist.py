"""Joins what a project knows with the user's list and with what git shows. The result is what is left to build."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from greenline.bus.dossier import Dossier
from greenline.bus.entry import Dropped, Entry, Idle, first_listed, relisted, reverted
from greenline.bus.events.task import Kept
from greenline.bus.snapshot import GitShows, Snapshot
from greenline.features.feature import Feature


class Listing(NamedTuple):
    """The user's list."""

    features: tuple[Feature, ...]
    path: str | None = None
    is_record: bool = False  # it is the native list, which holds the record once the user has merged


def relist(project: Snapshot, listing: Listing, shown: GitShows) -> Snapshot:
    known = {entry.spec.id: as_git_shows(entry, shown) for entry in project.entries}
    entries = {feature.id: _listed(feature, known.get(feature.id), shown) for feature in listing.features}
    # What `add`, `revise` or `drop` asked for may be in no list of the user's, and goes on until it is done.
    entries |= {name: entry for name, entry in known.items() if name not in entries and _is_asked_for(entry)}
    entries |= _still_to_drop(known, entries)
    entries = {entry.spec.id: entry for entry in _with_parts(entries, known)}
    for name, entry in known.items():
        # Taking a merged feature out of the native list is how a user retires its proof.
        if name not in entries and entry.passing and not (listing.is_record and entry.landed and entry.landed.taken):
            entries[name] = entry.but(listed=False)
    same = {name for name in entries if name in known and _is_same_feature(known[name], entries[name])}
    return project.but(
        entries=tuple(entries.values()),
        ahead=project.ahead if shown.ahead is None else shown.ahead,
        checkout=shown.checkout or project.checkout,
        list_path=listing.path,
        efforts={name: effort for name, effort in project.efforts.items() if name in same},
        orders=tuple(order for order in project.orders if order.feature in same),
    )


def as_git_shows(entry: Entry, shown: GitShows) -> Entry:
    name = entry.spec.id
    if shown.ahead is None:
        return entry
    if entry.landed is None:
        is_dropped = isinstance(entry.work, Dropped)
        return entry.but(work=entry.work.but(taken=name in shown.taken)) if is_dropped else entry
    commits = shown.commits.get(name, entry.landed.commits)
    entry = entry.but(landed=entry.landed.but(commits=commits, taken=name in shown.taken))
    return reverted(entry, shown.reverted[name]) if name in shown.reverted else entry


def _listed(feature: Feature, known: Entry | None, shown: GitShows) -> Entry:
    if known is None:
        return first_listed(feature)
    note = shown.earlier_attempts.get(feature.id)
    return relisted(known, feature, Kept(dossier=Dossier(notes={"earlier attempt": note})) if note else None)


def _is_asked_for(entry: Entry) -> bool:
    return entry.ordered is not None or (entry.spec.requested and not isinstance(entry.work, Idle))


def _still_to_drop(known: dict[str, Entry], entries: dict[str, Entry]) -> dict[str, Entry]:
    """A feature whose drop is ordered gives way to another that the list has under its id, and is still dropped."""
    found = {}
    for name, entry in known.items():
        if entry.landed and entry.ordered and entry.ordered.action == "drop" and entries[name].landed is None:
            other = f"{name}@{(entry.landed.evidence or '')[:7]}"
            found[other] = entry.but(spec=entry.spec.but(id=other, depends_on=(), parts=()))
    return found


def _with_parts(entries: dict[str, Entry], known: dict[str, Entry]) -> Iterator[Entry]:
    """Each entry, followed by the parts that a planner made of it."""
    seen, waiting = set(entries), list(reversed(entries.values()))
    while waiting:
        yield (entry := waiting.pop())
        parts = [name for name in entry.spec.parts if name in known and name not in seen]
        seen.update(parts)
        waiting += [known[name].but(listed=True) for name in reversed(parts)]


def _is_same_feature(before: Entry, now: Entry) -> bool:
    """Unfinished work that is reworded keeps its history. A landed feature's id under other words is used again."""
    return before.spec.behavior == now.spec.behavior or not before.has_landed


def with_stored_ids(features: Iterable[Feature], made_up: Iterable[str], project: Snapshot) -> tuple[Feature, ...]:
    """An item that has no id in the list keeps the one under which the project knows its title."""
    features, stored = tuple(features), {entry.spec.id: entry.spec for entry in project.entries}
    listed = {feature.id: feature for feature in features}
    free = [spec for name, spec in stored.items() if name not in listed]
    by_words, by_title = {spec.behavior: spec.id for spec in free}, {spec.title: spec.id for spec in free}
    names: dict[str, str] = {}
    for name in (name for name in made_up if name in listed and name not in stored):
        old = by_words.get(listed[name].behavior) or by_title.get(listed[name].title)
        if old and old not in names.values():
            names[name] = old
    if not names:
        return features
    return tuple(
        f.but(id=names.get(f.id, f.id), depends_on=tuple(names.get(need, need) for need in f.depends_on))
        for f in features
    )
